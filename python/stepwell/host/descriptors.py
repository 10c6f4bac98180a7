"""The descriptors that a host is started with, and the stack that it writes when it crashes or is given up on."""

import faulthandler
import os
import signal

SOCKET_FD = 3
CURSOR_FD = 4
CURSOR_BYTES = 8

_forking_host = False


def claim() -> None:
    for descriptor in (SOCKET_FD, CURSOR_FD):
        os.set_inheritable(descriptor, False)
    # The stack follows the cursor in its file.
    faulthandler.enable(CURSOR_FD)
    faulthandler.register(signal.SIGTERM, CURSOR_FD, chain=True)
    os.register_at_fork(after_in_child=_leave_stack)


def _leave_stack() -> None:
    if not _forking_host:
        faulthandler.unregister(signal.SIGTERM)


def fork_host() -> int:
    """A fork that goes on writing its stack, as those that an environment makes do not."""
    global _forking_host
    _forking_host = True
    try:
        return os.fork()
    finally:
        _forking_host = False
