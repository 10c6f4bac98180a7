"""Finds an environment's `action_masks`, which may be a method, a property or a plain attribute."""

from typing import Any


def mask_holders(layers: list[Any]) -> list[Any]:
    """The layers that have it, outermost first. A property is not read for this, so an error in it is not missed."""
    return [
        layer
        for layer in layers
        if hasattr(type(layer), "action_masks") or getattr(layer, "action_masks", _ABSENT) is not _ABSENT
    ]


def read_mask(holders: list[Any]) -> Any:
    """The first mask that one of them gives, or None. True or False under that name is a setting, and no mask."""
    for holder in holders:
        mask = holder.action_masks
        if callable(mask):
            mask = mask()
        if mask is not None and not isinstance(mask, bool):
            return mask
    return None


_ABSENT = object()
