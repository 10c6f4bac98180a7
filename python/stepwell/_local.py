"""A server that belongs to this process."""

import json
import os
import shutil
import subprocess
import sys
import weakref
from pathlib import Path
from typing import Any

from .errors import InputError, StepwellError

_lifelines: "weakref.WeakSet[Any]" = weakref.WeakSet()


def keep_from_forks(lifeline: Any) -> None:
    """For a pipe or socket whose closing tells a peer that this process has gone. A forked child would hold it open."""
    _lifelines.add(lifeline)


def _cut_lifelines() -> None:
    with open(os.devnull, "wb") as nothing:
        for lifeline in _lifelines:
            if not getattr(lifeline, "closed", False) and lifeline.fileno() >= 0:
                os.dup2(nothing.fileno(), lifeline.fileno(), inheritable=False)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_cut_lifelines)


class LocalServer:
    """`stepwell serve --private`, which ends when its standard input does, however this process ends."""

    def __init__(self, **flags: object) -> None:
        command = [_find_command(), "serve", "--private"]
        command += [f"--{name}={value}" for name, value in flags.items() if value is not None]
        environment = {**os.environ, "STEPWELL_PYTHON": os.environ.get("STEPWELL_PYTHON") or sys.executable}
        # A session of its own keeps Ctrl-C for the learner, which may want to go on.
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment, start_new_session=True
        )
        assert self._process.stdout
        keep_from_forks(self._process.stdin)
        try:
            line = self._process.stdout.readline()
            if not line.startswith(b'{"scheduler"'):
                raise StepwellError(f"`{' '.join(command)}` did not start a server. Its reason is on standard error.")
        except BaseException:
            self.close()
            raise
        access = json.loads(line)
        self.url: str = access["scheduler"]
        self.token: str = access["token"]

    def close(self) -> None:
        self._process.__exit__(None, None, None)


def _find_command() -> str:
    if given := os.environ.get("STEPWELL_BIN"):
        if found := shutil.which(os.path.expanduser(given)):
            return found
        raise InputError(f"STEPWELL_BIN is {given}, which is not a program. Give the path of the stepwell command.")
    folders = [str(folder / "node_modules" / ".bin") for folder in (Path.cwd(), *Path.cwd().parents)]
    if found := shutil.which("stepwell") or shutil.which("stepwell", path=os.pathsep.join(folders)):
        return found
    raise InputError(
        "A local server needs the stepwell command, which is neither on PATH nor in a node_modules/.bin here or above. "
        "Install the npm package, set STEPWELL_BIN to the command (dist/cli/main.js in a built checkout), or give a "
        "scheduler's URL."
    )
