"""Random generators that an environment seeds once, in its constructor or at import, and never from `reset`'s seed."""

import random
import sys
from typing import Any

import numpy as np

from .wrappers import layers_of


def stir(env: Any, seed: int) -> None:
    """Mixes an episode's seed into the generators that a new instance may draw from.

    One loop over one instance gets different episodes from such a generator, but every new instance would start the
    same ones again. A generator's own state goes into the mix, so one that was never seeded stays unpredictable.
    """
    layers = layers_of(env)
    values = [value for layer in layers for value in _values_of(layer)]
    deeper = [inner for value in values for inner in _values_of(value)]
    at_import = _values_of(sys.modules.get(type(layers[-1]).__module__))
    for value in {id(value): value for value in (np.random, random, *values, *deeper, *at_import)}.values():
        if isinstance(value, np.random.Generator):
            bits = value.bit_generator
            bits.state = type(bits)([int(value.integers(2**32)), seed]).state
        elif value is np.random or isinstance(value, np.random.RandomState):
            value.seed([*value.bytes(8), seed])
        elif value is random or type(value) is random.Random:
            value.seed(value.getrandbits(32) << 32 | seed)


def _values_of(holder: Any) -> list[Any]:
    return list(getattr(holder, "__dict__", {}).values())
