"""Lists the files that an environment opens. src/envs/file-log.ts describes the list, which the worker judges."""

import contextlib
import importlib.util
import json
import os
import stat
import sys
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qs, unquote

from .modules import is_supplied

_MAX_LINES = 20_000
_NOT_DATA = ("/dev/", "/proc/", "/sys/", *(os.path.join(sys.prefix, name, "") for name in ("lib", "share", "ssl")))
_WRITES = os.O_WRONLY | os.O_TRUNC | os.O_CREAT | os.O_APPEND
_CHANGES = {"os.rename": 1, "os.link": 1, "os.symlink": 1, "os.remove": 0, "os.truncate": 0}
"""The other audit events that change a file, and which of their arguments names it."""

Listener = Callable[[str, tuple[Any, ...]], None]
_listeners: dict[str, list[Listener]] = {}


def listen(events: set[str], listener: Listener) -> None:
    """An audit hook is called for every `id()` and cannot be removed, so all listeners share one that does little."""
    if not _listeners:
        sys.addaudithook(_hook)
    for event in events:
        _listeners.setdefault(event, []).append(listener)


def _hook(event: str, args: tuple[Any, ...]) -> None:
    if event in _listeners:
        for listener in _listeners[event]:
            listener(event, args)


class FileLog:
    def __init__(self) -> None:
        self._path: str | None = None
        self._held: list[str] | None = []
        """What the import opened, until a job says where its list is."""
        self._stamps: dict[str, str | None] = {}
        """What was last listed for each file, which is None once it has been written."""
        self._writable: set[str] = set()
        self._lines = {"read": 0, "written": 0}

    def start(self) -> None:
        listen({"open", *_CHANGES}, self._audit)
        listen({"sqlite3.connect"}, self._audit_database)

    def write_to(self, path: str | None) -> None:
        held, self._held = self._held, None
        if path and _listeners:
            self._path = path
            self._append("".join(held or ()), os.O_CREAT)

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        path = self._path_of(args[_CHANGES.get(event, 0)])
        if path is None:
            return
        writes = event != "open" or bool(args[2] & _WRITES)
        if path.endswith(".pyc") and not writes:
            self._note_bytecode(path)
        elif "/__pycache__/" in path:
            return
        elif writes:
            self._note(path, None)
        elif (stamp := _stamp(path)) or not _is_importing():
            self._note(path, stamp, writable=bool(args[2] & os.O_RDWR))

    def _audit_database(self, _event: str, args: tuple[Any, ...]) -> None:
        if not isinstance(args[0], str | bytes | os.PathLike):
            return
        name, mode = _parse_database(os.fsdecode(args[0]))
        if name not in ("", ":memory:") and mode != "memory" and (path := self._path_of(name)):
            self._note(path, _stamp(path), writable=mode != "ro")

    def _path_of(self, name: object) -> str | None:
        """None for a descriptor, and for a file that is never listed."""
        if not isinstance(name, str | bytes | os.PathLike):
            return None
        try:
            path = os.path.abspath(os.fsdecode(name))
        except FileNotFoundError:  # The working folder has been removed.
            return None
        return None if path == self._path or path.startswith(_NOT_DATA) or is_supplied(path) else path

    def _note_bytecode(self, path: str) -> None:
        try:
            source = importlib.util.source_from_cache(path)
            outdated = os.stat(path).st_mtime_ns <= os.stat(source).st_ctime_ns
        except (ValueError, OSError):
            return
        if is_supplied(source):
            return
        self._note(source, _stamp(source))
        if outdated and _is_importing():
            # Python would trust it if the source had kept its size and its second. This has it compile the source.
            raise FileNotFoundError(path)

    def _note(self, path: str, stamp: str | None, writable: bool = False) -> None:
        listed = path in self._stamps
        if listed and self._stamps[path] is None:
            return
        if stamp is not None and (path in self._writable or (self._stamps.get(path) == stamp and not writable)):
            return
        kind = "written" if stamp is None else "read"
        # Whatever the count, the worker must hear that a file which it is watching may be the environment's own.
        if self._lines[kind] >= _MAX_LINES and not (listed and (stamp is None or writable)):
            return
        line = f"{json.dumps([path, stamp, True] if writable else [path, stamp])}\n"
        if self._held is None:
            self._append(line)
        else:
            self._held.append(line)
        self._stamps[path] = stamp
        self._lines[kind] += 1
        if writable:
            self._writable.add(path)

    def _append(self, lines: str, flags: int = 0) -> None:
        if self._path:
            # The list is removed when its job ends, which is before the environment is closed.
            flags |= os.O_WRONLY | os.O_APPEND
            with contextlib.suppress(FileNotFoundError), open(os.open(self._path, flags, 0o600), "wb") as file:
                file.write(lines.encode())


def _is_importing() -> bool:
    """Whether it is Python's import machinery that is opening the file."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals is globals():
        frame = frame.f_back
    return frame.f_code.co_filename.startswith(("<frozen importlib", "<frozen zipimport"))


def _parse_database(name: str) -> tuple[str, str]:
    """The file and the mode that SQLite takes from a path or a URI."""
    if not name.startswith("file:"):
        return name, "rwc"
    path, _, query = name.removeprefix("file:").partition("#")[0].partition("?")
    if path.startswith("//"):
        path = "/" + path[2:].partition("/")[2]
    return unquote(path), parse_qs(query).get("mode", ["rwc"])[-1]


def _stamp(path: str) -> str:
    try:
        found = os.stat(path)
    except (OSError, ValueError):
        return ""
    return f"{found.st_ctime_ns} {found.st_size} {found.st_ino}" if stat.S_ISREG(found.st_mode) else ""
