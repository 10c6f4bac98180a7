"""The whole numbers and lengths that an environment holds and reads, such as a curriculum's count of episodes."""

import ast
import functools
import sys
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .modules import file_of, is_own_file, own_modules
from .wrappers import layers_of

DEPTH = 3
MAX_MEMBERS = 200
FILLERS = ("append", "extend", "add")


def counters_of(env: Any) -> dict[str, int]:
    """Those of the game and of the user's own wrappers, by path. Libraries' wrappers keep totals that nothing reads."""
    layers = layers_of(env)
    found: dict[str, int] = {}
    for layer in layers:
        kind = type(layer)
        if is_own := _is_own(kind.__module__):
            found.update(_walk(kind.__module__, vars(sys.modules[kind.__module__]), layers))
        if is_own or layer is layers[-1]:
            found.update(_walk(kind.__name__, {**vars(kind), **getattr(layer, "__dict__", {})}, layers))
    unread = _unread(type(layers[-1]).__module__)
    return {path: value for path, value in found.items() if unread.isdisjoint(path.replace("[", ".").split(".")[1:])}


def _walk(path: str, members: dict[Any, Any], layers: list[Any], depth: int = 1) -> Iterator[tuple[str, int]]:
    for key, value in list(members.items())[:MAX_MEMBERS]:
        name, kind = f"{path}.{key}" if isinstance(key, str) else f"{path}[{key!r}]", type(value)
        if issubclass(kind, int | np.integer) and kind is not bool and abs(int(value)) < 2**53:
            yield name, int(value)
        elif issubclass(kind, list | dict | set | deque) and key != "__builtins__":
            yield name, len(value)
            if depth < DEPTH and issubclass(kind, list | dict):
                yield from _walk(
                    name, value if issubclass(kind, dict) else dict(enumerate(value[:8])), layers, depth + 1
                )
        elif depth < DEPTH and _is_own(kind.__module__) and not any(value is each for each in layers):
            yield from _walk(name, getattr(value, "__dict__", {}), layers, depth + 1)


@functools.cache
def _is_own(module: str) -> bool:
    return is_own_file(file_of(sys.modules.get(module)))


@functools.cache
def _unread(game: str) -> set[str]:
    """The names that the user's code and the game's only ever assign, add to or append to."""
    files = {file_of(sys.modules.get(name)) for name in {*own_modules(set(sys.modules)), game}}
    try:
        trees = [ast.parse(Path(file).read_bytes()) for file in files if file.endswith(".py")]
    except (OSError, SyntaxError):
        return set()
    nodes = [node for tree in trees for node in ast.walk(tree)]
    filled = {id(node.value) for node in nodes if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store)}
    filled |= {id(node.value) for node in nodes if isinstance(node, ast.Attribute) and node.attr in FILLERS}
    names: dict[bool, set[str]] = {True: set(), False: set()}
    for node in nodes:
        if isinstance(node, ast.Name | ast.Attribute):
            is_read = isinstance(node.ctx, ast.Load) and id(node) not in filled
            names[is_read].add(node.id if isinstance(node, ast.Name) else node.attr)
    return names[False] - names[True]
