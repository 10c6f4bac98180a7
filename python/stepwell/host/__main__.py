"""Run by path, as `python __main__.py gym ID`, `… file PATH FUNCTION` or `… module NAME FUNCTION`.
With `--fork-server` after that, it is a fork server.

Nothing needs installing, and nothing of the user's is shadowed: this folder leaves `sys.path`, and the package takes a
private name, so that `import stepwell` or `import spaces` in an environment finds what it would find anywhere else.
"""

import gc
import importlib
import os
import sys
import types
from typing import NoReturn


def refuse(message: str) -> NoReturn:
    """Answers the worker's first message with an error. A fork server leaves that to the host that replaces it."""
    if sys.argv[-1] != "--fork-server":
        import socket

        peer = socket.socket(fileno=importlib.import_module("_stepwell.host.descriptors").SOCKET_FD)
        connection = importlib.import_module("_stepwell.wire").Connection(peer)
        connection.receive()
        connection.send({"type": "error", "message": message})
        connection.receive()
    sys.exit(1)


if __name__ == "__main__":
    if sys.version_info < (3, 10):  # noqa: UP036
        sys.exit("Stepwell needs Python 3.10 or later. Set STEPWELL_PYTHON to one.")
    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != here]
    package = sys.modules["_stepwell"] = types.ModuleType("_stepwell")
    package.__path__ = [os.path.dirname(here)]
    # Collecting while NumPy and Gymnasium load takes time, and finds next to nothing.
    gc.disable()
    versions = importlib.import_module("_stepwell._versions")
    try:
        versions.require("gymnasium")
        serve = importlib.import_module("_stepwell.host.serve")
    except versions.TooOldError as error:
        refuse(f"{error} Or set STEPWELL_PYTHON to another Python.")
    except ModuleNotFoundError as error:
        sys.exit(
            f"{sys.executable} has no module named {error.name}. Run `{sys.executable} -m pip install gymnasium`, "
            "or activate the virtualenv that has it, or set STEPWELL_PYTHON."
        )
    gc.freeze()
    gc.enable()
    serve.main()
