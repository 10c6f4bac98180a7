"""The single numbers in a step's result."""

import math
from typing import Any

import numpy as np

from .errors import ContractError, describe_value


def scalar(value: Any, name: str) -> float:
    """A reward or a flag. An array or a tensor of one is taken too, as a reward is often computed from the action."""
    if isinstance(value, (float, int, np.float32)):
        return float(value)
    # A tensor on a GPU, or one with a gradient, gives its values in this way alone.
    number = value.tolist() if hasattr(value, "tolist") else value
    while isinstance(number, list | tuple) and len(number) == 1:
        number = number[0]
    if isinstance(number, list | tuple):
        raise ContractError(
            f"Expected {name} to be one number, but it is {describe_value(value)}. Add a wrapper that combines them."
        )
    if isinstance(number, np.ndarray):
        return scalar(number, name)
    if not hasattr(number, "__float__"):
        raise ContractError(f"Expected {name} to be one number, but it is {describe_value(value)}.")
    return float(number)


def metrics_of(info: Any, prefix: str = "") -> dict[str, float]:
    if not info:
        return {}
    values = ((key, value.item() if _holds_one(value) else value) for key, value in info.items())
    numbers = (int, float, np.floating)
    return {
        f"{prefix}{key}": float(value) for key, value in values if isinstance(value, numbers) and math.isfinite(value)
    }


def _holds_one(value: Any) -> bool:
    """Whether it is one of NumPy's scalars, or an array or a tensor of one value."""
    shape = getattr(value, "shape", None)
    return isinstance(shape, tuple) and all(length == 1 for length in shape) and hasattr(value, "item")
