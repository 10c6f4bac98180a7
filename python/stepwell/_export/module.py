"""PyTorch modules, whose outputs the user names."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, Literal

import torch
from gymnasium import spaces
from torch.utils import _pytree as pytree

from stepwell._export.pipeline import Normalize, Pipeline
from stepwell._export.plan import ExportError, Plan, Series, Space, State, Tensors, path_to, repeat
from stepwell.fragment import Seat
from stepwell.stream import Stream

Output = Literal["logits", "q_values", "action", "unit_action", "mean", "squashed_mean", "log_std", "value"]

_HEADS = [
    {"logits"},
    {"q_values"},
    {"action"},
    {"unit_action"},
    {"mean", "log_std"},
    {"squashed_mean", "log_std"},
]
_SQUASHED = {"unit_action": "action", "squashed_mean": "mean"}


def plan_module(
    module: torch.nn.Module,
    env: Any,
    outputs: Sequence[Output] | None,
    initial_state: Callable[[int], Any] | None,
    normalize: Normalize = None,
) -> Plan:
    if not hasattr(env, "observation_space"):
        raise ExportError(
            f"Expected env to be an environment, got {type(env).__name__}. Its spaces give the file's inputs: "
            "call export(module, path, gymnasium.make(ID), outputs=[...])."
        )
    if not outputs or len(set(outputs)) < len(outputs) or set(outputs) - {"value"} not in _HEADS:
        raise ExportError(
            f"Expected outputs to list what forward returns, in order, got {outputs!r}. Use one of "
            f"{', '.join(str(sorted(head, reverse=True)) for head in _HEADS)}, and add 'value' if there is one."
        )
    pipeline = Pipeline(env, normalize)
    pipeline.refuse_new_statistics()
    space = pipeline.space
    names = [_SQUASHED.get(output, output) for output in outputs]
    dtype = next((weight.dtype for weight in module.parameters() if weight.is_floating_point()), torch.float32)
    zeros, layout, row_axes = _read_state(initial_state)
    parameters = inspect.signature(module.forward).parameters
    by_keyword = isinstance(space, spaces.Dict) and all(key in parameters for key in space.spaces)

    def forward(observations: Tensors, state: State) -> tuple[Tensors, State]:
        observation = _assemble(space, observations, dtype)
        parts = [part.movedim(0, axis).contiguous() for part, axis in zip(state, row_axes, strict=True)]
        rest = [pytree.tree_unflatten(parts, layout)] if parts else []
        if by_keyword:
            others = [name for name in parameters if name not in observation]
            result = module(**observation, **dict(zip(others, rest, strict=False)))
        else:
            result = module(observation, *rest)
        tensors = pytree.tree_leaves(result)
        if len(tensors) != len(names) + len(parts) or not all(isinstance(part, torch.Tensor) for part in tensors):
            raise ExportError(
                f"Expected forward to return a tensor for each of {list(outputs)} and {len(parts)} of state, got "
                f"{[type(part).__name__ for part in tensors]}. Name each, and pass initial_state for the state."
            )
        named = dict(zip(names, tensors, strict=False))
        if "log_std" in named:
            named["log_std"] = named["log_std"].expand_as(named["mean"])
        return named, [part.movedim(axis, 0) for part, axis in zip(tensors[len(names) :], row_axes, strict=True)]

    def step(observations: Tensors, state: State) -> tuple[Tensors, State]:
        observations, frames = pipeline.step(observations, state[len(zeros) :])
        named, remembered = forward(observations, state[: len(zeros)])
        return named, [*remembered, *frames]

    def original(series: Series, rows: int) -> list[Tensors]:
        state: State = repeat(zeros, rows)
        results = []
        for batch in pipeline.original(series, rows):
            named, state = forward({name: torch.tensor(values) for name, values in batch.items()}, state)
            results.append(named)
        return results

    return Plan(
        pipeline.fields,
        module,
        step,
        [*zeros, *pipeline.state],
        original,
        getattr(env, "single_action_space", env.action_space),
        any(output in _SQUASHED for output in outputs),
        pipeline.stacks,
        pipeline.wrappers,
        # A stream plays a module within the masks unless it is told not to, so that is how it was trained.
        (getattr(env, "masks", None) or "apply") if isinstance(env, Seat | Stream) else None,
    )


def _read_state(initial_state: Callable[[int], Any] | None) -> tuple[State, pytree.TreeSpec, list[int]]:
    """One row's state with its rows on axis 0, how its parts nest, and where the module keeps the rows of each."""
    (one, layout), (two, _) = (pytree.tree_flatten(initial_state(rows) if initial_state else ()) for rows in (1, 2))
    axes = []
    for small, large in zip(one, two, strict=True):
        grown = [axis for axis, size in enumerate(small.shape) if large.shape[axis] != size]
        if len(grown) != 1 or small.shape[grown[0]] != 1:
            raise ExportError(
                "Expected initial_state(rows) to give tensors with one axis of that length, got "
                f"{list(small.shape)} for 1 and {list(large.shape)} for 2."
            )
        if small.any():
            raise ExportError(
                "Expected initial_state to give zeros, as Stepwell does when an episode starts. "
                "Have forward add the learned start to its state, and subtract it from the next."
            )
        axes.append(grown[0])
    return [part.detach().cpu().movedim(axis, 0) for part, axis in zip(one, axes, strict=True)], layout, axes


def _assemble(space: Space, observations: Tensors, dtype: torch.dtype, name: str = "") -> Any:
    """An observation nested as its space is. Choices stay integers, and all else gets the dtype of the weights."""
    if isinstance(space, spaces.Dict):
        return {key: _assemble(part, observations, dtype, path_to(name, key)) for key, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_assemble(part, observations, dtype, path_to(name, key)) for key, part in enumerate(space.spaces))
    return observations[name].to(torch.int64 if isinstance(space, spaces.Discrete | spaces.MultiDiscrete) else dtype)
