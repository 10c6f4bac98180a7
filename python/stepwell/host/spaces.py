"""Gymnasium's spaces as the protocol describes them, and the checks on values that claim to belong to one."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from ..wire import DTYPES, Array
from .errors import ContractError, describe_value, old_gym

Space = spaces.Space[Any]
Write = Callable[[int, Any], None]
"""Stores a value in a slot's row."""


def describe(space: Space) -> dict[str, Any]:
    if isinstance(space, spaces.Box):
        bounds = {} if space.dtype == np.bool_ else {"low": _bound(space.low), "high": _bound(space.high)}
        return {"type": "box", "shape": list(space.shape), "dtype": str(space.dtype), **bounds}
    if isinstance(space, spaces.Discrete):
        return {"type": "discrete", "n": int(space.n), "start": int(space.start)}
    if isinstance(space, spaces.MultiDiscrete):
        shape = {} if len(space.shape) == 1 else {"shape": list(space.shape)}
        start = space.start.ravel().tolist()
        return {"type": "multiDiscrete", "nvec": space.nvec.ravel().tolist(), "start": start, **shape}
    if isinstance(space, spaces.MultiBinary):
        return {"type": "multiBinary", "n": np.asarray(space.n).tolist()}
    if isinstance(space, spaces.Dict):
        parts = {str(key): describe(part) for key, part in space.spaces.items()}
        return {"type": "dict", "spaces": parts, **({} if list(parts) == sorted(parts) else {"order": list(parts)})}
    if isinstance(space, spaces.Tuple):
        return {"type": "tuple", "spaces": [describe(part) for part in space.spaces]}
    module = type(space).__module__
    fix = old_gym() if module.startswith("gym.") else "Add a wrapper that turns it into arrays of a fixed size."
    raise ContractError(
        "Expected Gymnasium's Box, Discrete, MultiDiscrete, MultiBinary, Dict or Tuple, but a space is "
        f"{module}.{type(space).__name__}. {fix}"
    )


def _bound(values: Array) -> Any:
    flat = values.ravel()
    uniform = flat.size > 0 and bool((flat == flat[0]).all())
    bounds = [str(value) if math.isinf(value) else value for value in (flat[:1] if uniform else flat).tolist()]
    return bounds[0] if uniform else bounds


def parts_of(space: Space) -> list[tuple[Any, Space]] | None:
    """The keys or indices of a Dict or Tuple, with their spaces. None for a leaf."""
    if isinstance(space, spaces.Dict):
        return list(space.spaces.items())
    return list(enumerate(space.spaces)) if isinstance(space, spaces.Tuple) else None


class Leaf(NamedTuple):
    name: str
    path: tuple[Any, ...]
    space: Any


def leaves_of(space: Space, name: str, path: tuple[Any, ...] = ()) -> Iterator[Leaf]:
    """Tensors are matched by name, so the order of a Dict's keys is the worker's alone to decide."""
    parts = parts_of(space)
    if parts is None:
        yield Leaf(name, path, space)
    for key, part in parts or ():
        yield from leaves_of(part, f"{name}.{key}", (*path, key))


def pick(value: Any, leaf: Leaf) -> Any:
    try:
        for key in leaf.path:
            value = value[key]
    except (LookupError, TypeError):
        raise ContractError(f"Expected {leaf.name}, as its space has it, but found {describe_value(value)}.") from None
    return value


def conform(value: Any, name: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """`value` as an array, where NumPy would have broadcast it, wrapped it round or dropped its fraction."""
    try:
        array = np.asarray(value)
    except ValueError:
        array = np.asarray(None)
    if array.dtype.kind not in "biuf":
        raise ContractError(f"Expected {name} to be {dtype} of shape {shape}, but it is {describe_value(value)}.")
    if array.shape == () and math.prod(shape) == 1:
        array = array.reshape(shape)
    if array.shape != shape:
        raise ContractError(
            f"Expected {name} to have shape {shape}, as its space says, but it has shape {array.shape}."
        )
    if dtype.kind == "f" or array.dtype == dtype:
        return array.astype(dtype, copy=False)
    with np.errstate(invalid="ignore"):
        cast = array.astype(dtype)
    if (changed := cast != array).any():
        raise ContractError(f"Expected {name} to be {dtype}, as its space says, but it holds {array[changed][0]}.")
    return cast


def writer(space: Space, name: str, columns: dict[str, Array]) -> Write:
    if parts_of(space) is None:
        return _leaf_writer(Leaf(name, (), space), columns[name])
    leaves = [(leaf, _leaf_writer(leaf, columns[leaf.name])) for leaf in leaves_of(space, name)]

    def write(slot: int, value: Any) -> None:
        for leaf, write_leaf in leaves:
            write_leaf(slot, pick(value, leaf))

    return write


def _leaf_writer(leaf: Leaf, column: Array) -> Write:
    name, shape, ndarray = leaf.name, leaf.space.shape, np.ndarray
    # Discrete values are stored in fewer bits than their space has, so they are checked against the column.
    dtype = DTYPES[leaf.space.dtype.name] if isinstance(leaf.space, spaces.Box) else column.dtype
    cells = column.reshape(-1).data

    # Many environments declare float32 and give float64, which storing rounds as `conform` would.
    wider = DTYPES["float64"] if dtype == np.float32 else dtype

    def write_array(slot: int, value: Any) -> None:
        exact = type(value) is ndarray and (value.dtype is dtype or value.dtype is wider) and value.shape == shape
        column[slot] = value if exact else conform(value, name, shape, dtype)

    def write_integer(slot: int, value: Any) -> None:
        try:
            cells[slot] = value  # A memoryview takes only integers that fit.
        except (TypeError, ValueError):
            write_array(slot, value)

    return write_integer if isinstance(leaf.space, spaces.Discrete) else write_array


def actions_of(space: Space, name: str, tensors: dict[str, Array]) -> list[Any]:
    """Each row's action, of the types that `space.sample()` has, in memory that is never written again."""
    parts = None if name in tensors else parts_of(space)
    if parts is None:
        rows = tensors[name].astype(space.dtype)
        if rows.ndim == 1 and isinstance(space, spaces.Box):
            return [rows[row, ...] for row in range(len(rows))]
        return list(rows)
    values = zip(*(actions_of(part, f"{name}.{key}", tensors) for key, part in parts), strict=True)
    if isinstance(space, spaces.Tuple):
        return list(values)
    keys = [key for key, _ in parts]
    return [dict(zip(keys, row, strict=True)) for row in values]


def options_of(leaf: Any) -> int:
    """The length of a leaf's mask."""
    if isinstance(leaf, spaces.Discrete):
        return int(leaf.n)
    if isinstance(leaf, spaces.MultiDiscrete):
        return int(leaf.nvec.sum())
    return 2 * math.prod(leaf.shape) if isinstance(leaf, spaces.MultiBinary) else 0


def flat_mask(value: Any) -> Array:
    """Gymnasium gives a MultiDiscrete one mask for each choice, where sb3-contrib lays them side by side."""
    if isinstance(value, tuple | list) and len(value) > 0 and isinstance(value[0], tuple | list | np.ndarray):
        return np.concatenate([flat_mask(part) for part in value])
    return np.ravel(value)
