"""Tells whether forks of this process would behave as processes that had each imported for themselves."""

import gc
import os
import random
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from .file_log import listen
from .modules import is_own_file

_OWN_PLACE_EVENTS = {"socket.bind", "tempfile.mkdtemp", "tempfile.mkstemp"}
"""An import that takes a port or a temporary name expects to be the only one that has it."""
_SYSTEM_FOLDERS = tuple(
    os.path.join(os.path.realpath(root), folder)
    for root in ("/", "/usr", "/usr/local", sys.prefix, sys.base_prefix)
    for folder in ("lib", "bin")
)


def resources() -> tuple[Any, ...]:
    """This process's threads, open descriptors and whether it has children."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        children = True
    except ChildProcessError:
        children = False
    return (len(os.listdir("/proc/self/task")), set(os.listdir("/proc/self/fd")), children)


class ImportWatch:
    """Watches an import. Following what it opens slows a few built-ins for good, so it is only for `users_code`."""

    def __init__(self, users_code: bool) -> None:
        self.read: set[str] = set()
        """The files and folders that the import has read, besides modules."""
        self.started_ns = time.time_ns()
        self._users_code = users_code
        self._written: set[str] = set()
        self._watching = self._unique = False
        self._resources = resources()
        self._states = _global_states()
        self._sources = {name: getattr(os, name) for name in ("getpid", "urandom")}

    def __enter__(self) -> None:
        self._watching = True
        if self._users_code:
            listen({*_OWN_PLACE_EVENTS, "open", "os.listdir", "os.scandir"}, self._audit)
            for name, source in self._sources.items():
                setattr(os, name, self._noting(source))

    def __exit__(self, *_: object) -> None:
        self._watching = False
        self.read -= self._written
        for name, source in self._sources.items():
            setattr(os, name, source)

    def can_fork(self) -> bool:
        """False where a thread would be lost, or where forks would share what each process had to itself."""
        if self._unique or resources() != (1, self._resources[1], False) or _global_states() != self._states:
            return False
        with open("/proc/self/maps", "rb") as maps:
            mappings = os.fsdecode(maps.read()).splitlines()
        if any(" rw-s " in line or (self._users_code and _is_own_native_code(line)) for line in mappings):
            return False
        return not (self._users_code and any(map(_may_be_unseeded, gc.get_objects())))

    def reseed(self) -> None:
        """Gives a fork global generators of its own. Python does so for `random`."""
        np.random.seed(np.frombuffer(os.urandom(16), np.uint32))
        generator = getattr(sys.modules.get("torch"), "default_generator", None)
        if generator is not None and generator.initial_seed() >= 2**32:
            generator.seed()

    def _noting(self, source: Callable[..., Any]) -> Callable[..., Any]:
        def note(*args: Any) -> Any:
            if self._watching:
                frame: Any = sys._getframe(1)
                if frame.f_globals.get("__name__") == "uuid":
                    frame = frame.f_back
                self._unique |= is_own_file(frame.f_code.co_filename)
            return source(*args)

        return note

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        if not self._watching:
            return
        if event in _OWN_PLACE_EVENTS:
            self._unique = True
        elif not isinstance(args[0], int):
            caller = sys._getframe(2).f_code.co_filename
            # Those that look for modules and packages list the job's folder, which each new run changes.
            finds_packages = event != "open" and ("importlib" in caller or "pkg_resources" in caller)
            if finds_packages or caller.startswith("<frozen importlib"):
                return
            path = os.path.abspath(os.fsdecode(args[0] or "."))
            writes = event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)
            if not path.startswith(("/dev/", "/proc/", "/sys/")):
                (self._written if writes else self.read).add(path)


def _is_own_native_code(mapping: str) -> bool:
    """What the user's own library set up as it loaded, such as a generator, cannot be looked into."""
    _, access, *_, path = mapping.split(maxsplit=5)
    return "x" in access and not path.startswith(_SYSTEM_FOLDERS) and is_own_file(path)


def _global_states() -> tuple[Any, ...]:
    state: Any = np.random.get_state(legacy=False)["state"]
    return (random.getstate(), repr(state.get("pos")), np.asarray(state.get("key", 0)).tobytes())


def _may_be_unseeded(value: Any) -> bool:
    """Every fork would draw the same numbers from a generator, and a seed does not show where it came from."""
    kind = type(value)
    if issubclass(kind, np.random.SeedSequence | np.random.BitGenerator):
        return value is not np.random.mtrand.get_bit_generator()
    return issubclass(kind, random.Random) and not issubclass(kind, random.SystemRandom)
