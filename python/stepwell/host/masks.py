"""Finds an environment's `action_masks`, which may be a method, a property or a plain attribute."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.spaces import MultiBinary, MultiDiscrete

from ..wire import DTYPES, Array
from .errors import ContractError
from .spaces import Space, conform, flat_mask, leaves_of, options_of, pick


def mask_holders(layers: list[Any]) -> list[Any]:
    """The layers that have it, outermost first. A property is not read for this, so an error in it is not missed."""
    return [
        layer
        for layer in layers
        if hasattr(type(layer), "action_masks") or getattr(layer, "action_masks", _ABSENT) is not _ABSENT
    ]


def read_mask(holders: list[Any], screen: Callable[[Any], Any]) -> Any:
    """The first mask that one of them gives, or None. A method is taken at its word, and any other value screened."""
    for holder in holders:
        value = holder.action_masks
        mask = value() if callable(value) else screen(value)
        if mask is not None and not isinstance(mask, bool):
            return mask
    return None


def screen_for(action_space: Space) -> Callable[[Any], Any]:
    """Gives a value back if it can be a mask for these actions, and None otherwise.

    An attribute of that name may as well be a setting, a table of masks or a buffer that is not filled yet.
    """
    leaves = [
        (leaf, size, _starts(leaf.space)) for leaf in leaves_of(action_space, "") if (size := options_of(leaf.space))
    ]

    def screen(value: Any) -> Any:
        try:
            parts = [(part, size, starts) for leaf, size, starts in leaves if (part := pick(value, leaf)) is not None]
            for part, size, starts in parts:
                allowed = conform(flat_mask(part), "", (size,), DTYPES["bool"])
                if isinstance(part, bool) or not np.logical_or.reduceat(allowed, starts).all():
                    return None
        except (ContractError, RuntimeError, TypeError, ValueError):
            return None
        return value if parts else None

    return screen


def _starts(leaf: Space) -> Array:
    """Where each choice's options begin in the leaf's mask."""
    if isinstance(leaf, MultiDiscrete):
        return np.cumsum([0, *leaf.nvec.ravel().tolist()[:-1]])
    return np.arange(0, options_of(leaf), 2) if isinstance(leaf, MultiBinary) else np.zeros(1, int)


_ABSENT = object()
