"""What a training stream delivers. docs/training.md describes every column."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from .wire import Array

Values = Any
"""An array, or a dict or tuple of them where the space is one."""

_DTYPES = {"discrete": "int64", "multiDiscrete": "int64", "multiBinary": "int8"}


@dataclass(frozen=True)
class Seat:
    """An agent that learns. Its spaces are given as plain data, and as Gymnasium's if that is installed."""

    name: str
    observation: Mapping[str, Any]
    action: Mapping[str, Any]

    @cached_property
    def observation_space(self) -> Any:
        return _space_of(self.observation)

    @cached_property
    def action_space(self) -> Any:
        return _space_of(self.action)


@dataclass(frozen=True)
class Incident:
    """Something that cut short the episodes of the environments `envs`."""

    envs: range
    message: str


@dataclass(frozen=True, repr=False)
class Columns:
    """One seat's steps. All arrays are writable, and stay as they are when the next fragment comes."""

    # [steps, envs, ...]
    observation: Values
    action: Values
    sampled_action: Values
    log_probability: Array
    value: Array
    mask: Array | None
    reward: Array
    terminated: Array
    truncated: Array
    valid: Array
    first: Array
    version: Array
    episode: Array
    step: Array
    # [envs, ...], by the name of the model's input
    state: dict[str, Array]
    # One entry for each row that the next one does not continue
    final_observation: Values
    final_index: Array
    # One entry for each episode that ended
    episode_return: Array
    episode_length: Array


@dataclass(frozen=True, repr=False)
class Fragment(Columns):
    """Its own columns are those of the first seat, which is usually the only one."""

    round: int
    seats: dict[str, Columns]
    lost: list[Incident]
    failures: list[Incident]
    traceparent: str


def read_fragment(header: Mapping[str, Any], tensors: Mapping[str, Array], seats: list[Seat]) -> Fragment:
    columns = {seat.name: _read_columns(f"{index}/", tensors, seat) for index, seat in enumerate(seats)}
    lost, failures = (
        [Incident(range(one["firstEnv"], one["firstEnv"] + one["envs"]), one["message"]) for one in header[kind]]
        for kind in ("lost", "failures")
    )
    return Fragment(
        **vars(columns[seats[0].name]),
        round=header["round"],
        seats=columns,
        lost=lost,
        failures=failures,
        traceparent=header["traceparent"],
    )


def _read_columns(prefix: str, tensors: Mapping[str, Array], seat: Seat) -> Columns:
    flat = {name.removeprefix(prefix): array for name, array in tensors.items() if name.startswith(prefix)}
    nested = {
        "observation": _nest(flat, "observation", seat.observation),
        "final_observation": _nest(flat, "final_observation", seat.observation),
        "action": _nest(flat, "action", seat.action),
        "sampled_action": _nest(flat, "sampled_action", seat.action, box_dtype="float32"),
        "state": {name.removeprefix("state."): array for name, array in flat.items() if name.startswith("state.")},
    }
    return Columns(**{name: nested.get(name, flat.get(name)) for name in Columns.__dataclass_fields__})  # type: ignore[arg-type, unused-ignore]


def _nest(flat: Mapping[str, Array], name: str, space: Mapping[str, Any], box_dtype: str | None = None) -> Values:
    if space["type"] == "dict":
        return {key: _nest(flat, f"{name}.{key}", part, box_dtype) for key, part in sorted(space["spaces"].items())}
    if space["type"] == "tuple":
        return tuple(_nest(flat, f"{name}.{index}", part, box_dtype) for index, part in enumerate(space["spaces"]))
    return flat[name].astype(_DTYPES.get(space["type"]) or box_dtype or space["dtype"], copy=False)


def _space_of(description: Mapping[str, Any]) -> Any:
    from ._gymnasium import space_of

    return space_of(description)
