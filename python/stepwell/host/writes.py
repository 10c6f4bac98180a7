"""Tells from its bytecode whether an environment's `reset` or `step` may change its spaces.

Finding out by a reset costs an instance and a process, and checking at each step costs time, so both are kept for the
few environments that this picks. A change that it misses is still caught after each reset, and fails the episode.
"""

import dis
import functools
import inspect
from collections.abc import Iterator
from itertools import dropwhile
from types import CodeType
from typing import Any

from .wrappers import is_custom

_SPACES = ("observation_space", "action_space")
_MUTATORS = ("__init__", "append", "clear", "extend", "fill", "pop", "setdefault", "update")
_INDEXING = ("LOAD_", "BUILD_SLICE", "BINARY_SUBSCR", "EXTENDED_ARG")
_STORING = ("STORE_SUBSCR", "STORE_SLICE", "COPY", "DUP_TOP")


def may_change_spaces(layers: list[Any], method: str, spaces: tuple[str, ...] = _SPACES) -> bool:
    """Whether `method`, or what it calls, writes to one of `spaces` or to something that one is computed from."""
    fields = [field for layer in layers for field in getattr(layer, "__dict__", {}).items()]
    owners = [*layers, *(value for _, value in fields)]
    classes = frozenset(base for owner in owners for base in type(owner).__mro__ if is_custom(base))
    held = [value for name, value in fields if any(space in name for space in spaces) and value is not None]
    aliases = {name for name, value in fields if any(value is space for space in held)}
    sources = {name for space in spaces for code in _reached(classes, space) for name in code.co_names}
    written = {name for code in _reached(classes, method) for name in _written(code)}
    return any(
        name in aliases or name in sources or name == "possible_agents" or any(space in name for space in spaces)
        for name in written
    )


@functools.cache
def _reached(classes: frozenset[type], start: str) -> list[CodeType]:
    """The code of the methods named `start`, and of all the methods and functions that it names, and so on."""
    found: dict[CodeType, None] = {}
    pending = [vars(kind).get(start) for kind in classes]
    while pending:
        function = _function_of(pending.pop())
        if function is None or function.__code__ in found:
            continue
        for code in _nested(function.__code__):
            found[code] = None
            for name in code.co_names:
                pending += [function.__globals__.get(name), *(vars(kind).get(name) for kind in classes)]
    return list(found)


def _function_of(member: Any) -> Any:
    if isinstance(member, property):
        member = member.fget
    if isinstance(member, staticmethod | classmethod):
        member = member.__func__
    if inspect.isfunction(member):
        member = inspect.unwrap(member)
    return member if inspect.isfunction(member) and is_custom(member) else None


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


@functools.cache
def _written(code: CodeType) -> set[str]:
    """The attributes that it assigns, as in `self.a = …`, or changes in place, as in `self.a.b[0] = …`."""
    names = set()
    if {"setattr", "set_wrapper_attr", "__dict__", "vars"} & set(code.co_names):
        # The names of keyword arguments are kept as a tuple.
        constants = [each for held in code.co_consts for each in (held if isinstance(held, tuple) else [held])]
        names = {constant for constant in constants if isinstance(constant, str) and constant.isidentifier()}
    steps = list(dis.get_instructions(code))
    for at, step in enumerate(steps):
        if step.opname == "STORE_ATTR" or (step.opname == "LOAD_ATTR" and _is_changed(step, steps[at + 1 : at + 12])):
            names.add(step.argval)
    return names


def _is_changed(load: dis.Instruction, following: list[dis.Instruction]) -> bool:
    if following[0].opname.startswith("STORE_FAST") and load.argval in _SPACES:
        return True
    for step in following:
        if step.opname == "STORE_ATTR" or (step.opname.startswith("LOAD_") and step.argval in _MUTATORS):
            return True
        if step.opname not in ("LOAD_ATTR", "LOAD_METHOD"):
            break
    last = next(dropwhile(lambda step: step.opname.startswith(_INDEXING), following), None)
    return last is not None and last.opname.startswith(_STORING)
