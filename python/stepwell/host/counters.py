"""Numbers in an environment that go on growing from one episode to the next, as a curriculum's do.

One may do no harm, or none for a thousand episodes. So it only tells the worker that a longer check is worth its time.
"""

import functools
import sys
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from .modules import file_of, is_own_file
from .wrappers import layers_of

DEPTH = 3
MAX_MEMBERS = 200
Path = tuple[Any, ...]


class Counters:
    def __init__(self) -> None:
        self._last: dict[Path, float] = {}
        self._risen: set[Path] = set()
        self._fallen: set[Path] = set()

    def any_grows(self, env: Any) -> bool:
        """Call after each reset. True while some number has risen and never fallen."""
        for path, value in _numbers_of(env):
            last, self._last[path] = self._last.get(path, value), value
            if value != last:
                (self._risen if value > last else self._fallen).add(path)
        return not self._risen <= self._fallen


def _numbers_of(env: Any) -> Iterator[tuple[Path, float]]:
    """Those of the game itself and of the user's own wrappers. Libraries' wrappers keep totals that nothing reads."""
    layers = layers_of(env)
    for index, layer in enumerate(layers):
        if is_own := _is_own(type(layer).__module__):
            yield from _walk((index, "module"), vars(sys.modules[type(layer).__module__]), layers)
        if is_own or layer is layers[-1]:
            yield from _walk((index, "class"), dict(vars(type(layer))), layers)
            yield from _walk((index,), getattr(layer, "__dict__", {}), layers)


@functools.cache
def _is_own(module: str) -> bool:
    return is_own_file(file_of(sys.modules.get(module)))


def _walk(path: Path, members: dict[Any, Any], layers: list[Any], depth: int = 1) -> Iterator[tuple[Path, float]]:
    for name, value in list(members.items())[:MAX_MEMBERS]:
        kind = type(value)
        if issubclass(kind, int | float | np.integer | np.floating):
            yield (*path, name), value
        elif issubclass(kind, list | dict | set | deque) and name != "__builtins__":
            yield (*path, name), len(value)
            if depth < DEPTH and issubclass(kind, list | dict):
                yield from _walk(
                    (*path, name), value if issubclass(kind, dict) else dict(enumerate(value[:8])), layers, depth + 1
                )
        elif depth < DEPTH and _is_own(kind.__module__) and not any(value is each for each in layers):
            yield from _walk((*path, name), getattr(value, "__dict__", {}), layers, depth + 1)
