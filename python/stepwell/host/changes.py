"""Tells whether importing again could give other code than a fork server holds."""

import os
import sys
import time

from .modules import file_of, is_standard

_IMPORTABLE = (".py", ".so", ".pth", ".dist-info", ".egg-info", ".egg-link")


class Snapshot:
    """The state of the imported modules, the files in `read`, and the folders that modules are looked for in."""

    def __init__(self, read: set[str], started_ns: int) -> None:
        modules = {file_of(module) for module in list(sys.modules.values())}
        self._files = [path for path in modules | read if path and not is_standard(path)]
        self._folders = [entry for entry in sys.path if isinstance(entry, str) and not is_standard(entry)]
        self._state = self._look()
        # A file that changed during the import may have been read before it did.
        now_ns = time.time_ns()
        self._torn = any(stamp and started_ns <= stamp[0] <= now_ns for stamp in self._state[0])

    def is_stale(self) -> bool:
        return self._torn or self._look() != self._state

    def _look(self) -> tuple[list[tuple[int, ...]], list[set[str]]]:
        return list(map(_stamp, self._files)), list(map(_importable, self._folders))


def _stamp(path: str) -> tuple[int, ...]:
    try:
        found = os.stat(path)
    except OSError:
        return ()
    return found.st_ctime_ns, found.st_mtime_ns, found.st_size, found.st_ino


def _importable(folder: str) -> set[str]:
    """Names, since the folder's own time changes with every run that is written into it."""
    try:
        return {name for name in os.listdir(folder) if name.endswith(_IMPORTABLE)}
    except OSError:
        return set()
