"""Random generators that an environment does not seed from `reset`'s seed."""

import gc
import random
import sys
from collections import deque
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from .wrappers import layers_of

MAX_OBJECTS = 20_000
"""How many objects are looked through, nearest first."""


def stir(env: Any, seed: int) -> None:
    """Mixes an episode's seed into the generators that a new instance may draw from.

    One loop over one instance gets different episodes from such a generator, but every new instance would start the
    same ones again. A generator's own state goes into the mix, so one that was never seeded stays unpredictable.
    """
    for generator in _generators_of(env):
        _reseed(generator, seed, keep=True)


def pin(env: Any, seed: int) -> None:
    """Has the same generators depend on the seed alone, so that whatever else changes an episode can be seen."""
    # Gymnasium makes an environment's own generator when it is first asked for.
    getattr(layers_of(env)[-1], "np_random", None)
    for generator in _generators_of(env):
        _reseed(generator, seed, keep=False)


def _reseed(generator: Any, seed: int, keep: bool) -> None:
    if isinstance(generator, np.random.Generator):
        bits = generator.bit_generator
        bits.state = type(bits)([keep * int(generator.integers(2**32)), seed]).state
    elif generator is np.random or isinstance(generator, np.random.RandomState):
        generator.seed([*generator.bytes(8 * keep), seed])
    elif generator is random or type(generator) is random.Random:
        generator.seed(keep * generator.getrandbits(32) << 32 | seed)
    else:
        # On the CPU, PyTorch uses only a seed's low 32 bits.
        drawn = int(sys.modules["torch"].randint(2**31, (), generator=generator))
        generator.manual_seed(keep * drawn ^ seed)


def _generators_of(env: Any) -> Iterator[Any]:
    """The global ones, and those that the instance or its module leads to without passing through other code."""
    torch = sys.modules.get("torch")
    kinds: tuple[type, ...] = (np.random.Generator, np.random.RandomState, random.Random)
    yield from (np.random, random)
    layers = layers_of(env)
    module = getattr(sys.modules.get(type(layers[-1]).__module__), "__dict__", {})
    waiting = deque([*layers, *(value for name, value in module.items() if not name.startswith("__"))])
    waiting.extend(vars(type(layers[-1])).values())
    if torch:
        waiting.appendleft(torch.default_generator)
    seen: dict[int, Any] = {}
    while waiting and len(seen) < MAX_OBJECTS:
        value = waiting.popleft()
        if id(value) in seen or isinstance(value, type | ModuleType | random.SystemRandom):
            continue
        seen[id(value)] = value
        if torch and isinstance(value, torch.Generator):
            if value.device.type == "cpu":
                yield value
        elif isinstance(value, kinds):
            if type(value) is random.Random or not isinstance(value, random.Random):
                yield value
        elif isinstance(value, FunctionType):
            waiting.extend(value.__closure__ or ())
        else:
            waiting.extend(gc.get_referents(value)[:MAX_OBJECTS])
