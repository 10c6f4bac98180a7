"""A wrapper's work on observations, as tensor operations that a graph can hold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from stepwell._export.plan import Array, Space, State


@dataclass(frozen=True)
class Stage:
    """One wrapper's work on one field. A stage that has `state` takes it, and returns the next, after its values."""

    field: str
    apply: Callable[..., tuple[torch.Tensor, ...]]
    state: State = ()


@dataclass(frozen=True)
class Statistics:
    """A normaliser's running mean and variance. Both libraries start their count at 1e-4."""

    running: Any
    #: The number of observations that one reset adds.
    lanes: int
    updating: bool

    def is_new(self) -> bool:
        """Whether they are as a new normaliser has them, before its first reset or just after."""
        untouched = not np.any(self.running.mean) and np.all(self.running.var == 1)
        return bool(untouched or np.isclose(self.running.count, [1 + 1e-4, self.lanes + 1e-4], rtol=1e-6).any())

    def missed(self, steps: int) -> bool:
        """Whether they count each observation, and have fewer than that. Ones set by hand have counted none."""
        return bool(self.updating and 1 <= self.running.count < steps)


@dataclass(frozen=True)
class Layer:
    stages: Sequence[Stage]
    #: The same work by the wrapper's own code, on a series of batches with that many rows. It changes no wrapper.
    original: Callable[[list[Any], int], list[Any]]
    #: What comes out of it.
    space: Space
    #: A normaliser's running statistics, for each field that has them.
    statistics: Sequence[Statistics] = ()


def normalise(field: str, statistics: Any, epsilon: float) -> Stage:
    # In float64: a feature that hardly varies would magnify a rounded mean ten thousand times.
    mean, std = torch.tensor(statistics.mean).double(), torch.tensor(np.sqrt(statistics.var + epsilon)).double()
    return Stage(field, lambda values: (((values.double() - mean) / std).float(),))


def clip(field: str, low: Array | float, high: Array | float) -> Stage:
    least, most = torch.tensor(low).float(), torch.tensor(high).float()
    return Stage(field, lambda values: (values.maximum(least).minimum(most),))


def channels_first(field: str) -> Stage:
    return Stage(field, lambda images: (images.permute(0, 3, 1, 2),))
