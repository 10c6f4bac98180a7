"""Tells whether importing again could give other code than a fork server holds."""

import os
import sys
import time
from collections.abc import Iterator
from itertools import islice

from .modules import file_of, is_own_file, is_standard

_IMPORTABLE = (".py", ".so", ".pth", ".dist-info", ".egg-info", ".egg-link")
_NEARBY_LIMIT = 2000
_NOT_DATA = {"run.json", "pyvenv.cfg", "conda-meta"}
"""A folder that holds one of these is a run's, or a Python's."""


class Snapshot:
    """The state of the imported modules, the files in `read`, and the folders that modules are looked for in.

    What native code has read, such as a MuJoCo model, cannot be known, so the files near the user's modules stand in.
    """

    def __init__(self, read: set[str], started_ns: int) -> None:
        modules = {file_of(module) for module in list(sys.modules.values())}
        self._files = [path for path in modules | read if path and not is_standard(path)]
        self._folders = [entry for entry in sys.path if isinstance(entry, str) and not is_standard(entry)]
        self._state = self._look()
        # A file that changed during the import may have been read before it did.
        now_ns = time.time_ns()
        self._torn = any(stamp and started_ns <= stamp[0] <= now_ns for stamp in self._state[0])
        own = {os.path.dirname(path) for path in modules if is_own_file(path)}
        self._roots = own and {*own, os.getcwd()}
        self._nearby = self._look_nearby()

    def is_stale(self, nearby: bool) -> bool:
        """An environment may write logs beside its code, so `nearby` files are not looked at for every host."""
        if self._torn or self._look() != self._state:
            return True
        return nearby and self._look_nearby() != self._nearby

    def _look_nearby(self) -> dict[str, tuple[int, ...]]:
        return {path: _stamp(path) for path in islice(_files_in(self._roots), _NEARBY_LIMIT)}

    def _look(self) -> tuple[list[tuple[int, ...]], list[set[str]]]:
        return list(map(_stamp, self._files)), list(map(_importable, self._folders))


def _stamp(path: str) -> tuple[int, ...]:
    try:
        found = os.stat(path)
    except OSError:
        return ()
    return found.st_ctime_ns, found.st_mtime_ns, found.st_size, found.st_ino


def _files_in(roots: set[str]) -> Iterator[str]:
    """The nearest first."""
    folders = sorted(roots)
    for folder in islice(folders, _NEARBY_LIMIT):
        try:
            with os.scandir(folder) as found:
                entries = [entry for entry in islice(found, _NEARBY_LIMIT) if not entry.name.startswith(".")]
            if folder in roots or _NOT_DATA.isdisjoint(entry.name for entry in entries):
                yield from (entry.path for entry in entries if entry.is_file())
                inner = (entry for entry in entries if entry.name not in ("__pycache__", "node_modules"))
                folders += (entry.path for entry in inner if entry.is_dir() and entry.path not in roots)
        except OSError:
            continue


def _importable(folder: str) -> set[str]:
    """Names, since the folder's own time changes with every run that is written into it."""
    try:
        return {name for name in os.listdir(folder) if name.endswith(_IMPORTABLE)}
    except OSError:
        return set()
