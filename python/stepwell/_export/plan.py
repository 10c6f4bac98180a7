"""What each kind of model is reduced to before it is converted and checked."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray

Array = NDArray[Any]
Space = spaces.Space[Any]
Tensors = Mapping[str, torch.Tensor]
Series = Sequence[Mapping[str, Array]]
State = Sequence[torch.Tensor]
Masks = Literal["apply", "ignore"]
Model = TypeVar("Model", bound=torch.nn.Module)


class ExportError(Exception):
    """The model was not exported. The message names the cause and the fix."""


def choices(problem: str, *lines: str) -> ExportError:
    return ExportError("\n- ".join([f"{problem} Choose one:", *lines]))


@dataclass(frozen=True)
class Plan:
    """Observations are keyed as in `fields`, and every tensor has its rows on axis 0."""

    fields: Mapping[str, Space]
    #: Holds every parameter that `step` uses.
    weights: torch.nn.Module
    #: What is traced: from observations and state, to outputs named by their meaning and the next state.
    step: Callable[[Tensors, State], tuple[Tensors, State]]
    #: The state of one row when an episode starts.
    state: State
    #: Gives the original's outputs for each of a series of batches with that many rows.
    original: Callable[[Series, int], Sequence[Tensors]]
    action_space: Space
    #: Whether a continuous action lies in -1 to 1, after a tanh if it is a Gaussian's, and stands for the bounds.
    squashed: bool
    #: The sidecar's `stack` for the fields whose frames Stepwell is to stack. `fields` has their stacked shapes.
    stacks: Mapping[str, Mapping[str, object]] = field(default_factory=dict)
    #: The sidecar's `wrappers`.
    wrappers: Mapping[str, Sequence[str]] = field(default_factory=dict)
    #: The sidecar's `masks`, where it is known.
    masks: Masks | None = None


def input_name(field: str) -> str:
    """Has a prefix, so that a key called 'value' or 'action' does not clash with an output."""
    return f"observation.{field}" if field else "observation"


def repeat(state: State, rows: int) -> list[torch.Tensor]:
    return [part.repeat_interleave(rows, 0) for part in state]


def fields_of(space: Space, name: str = "") -> dict[str, Space]:
    """The leaves of a space, by their path joined with dots. A space that is itself a leaf has the name ''."""
    if isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        return {name: space}
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        raise ExportError(f"Expected a space of arrays of fixed size, got {space}. Wrap the environment to give one.")
    parts = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
    return {path: leaf for key, part in parts for path, leaf in fields_of(part, path_to(name, key)).items()}


def path_to(parent: str, key: str | int) -> str:
    return f"{parent}.{key}" if parent else str(key)


def sample(fields: Mapping[str, Space], rows: int, seed: int) -> dict[str, Array]:
    """Random observations, which leave the generators of the user's spaces alone."""
    batch = {}
    for index, (name, space) in enumerate(fields.items()):
        if isinstance(space, spaces.Box) and space.dtype is not None and space.dtype.kind == "f":
            # Bounds are often the largest float, where any network overflows.
            near = np.zeros_like(space.low).clip(space.low, space.high)
            space = spaces.Box(
                np.maximum(space.low, near - 3), np.minimum(space.high, near + 3), dtype=space.dtype.type
            )
        space = copy.deepcopy(space)
        space.seed(seed * len(fields) + index)
        batch[name] = np.stack([space.sample() for _ in range(rows)])
    return batch


class _DetachWhenCopying(torch.overrides.TorchFunctionMode):
    """A model in training keeps results of its last pass, such as a distribution, which `deepcopy` refuses."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach().clone()
        return func(*args, **(kwargs or {}))


def private_copy(model: Model) -> Model:
    """A copy on the CPU and in evaluation mode, so that the user's model keeps its device, mode and buffers."""
    size_bytes = sum(weight.nbytes for weight in model.parameters())
    if size_bytes >= 2**31:
        raise ExportError(
            f"The weights take {size_bytes / 2**30:.1f} GiB, and one ONNX file holds less than 2. "
            "Use torch.onnx.export with external_data=True, and a sidecar."
        )
    with _DetachWhenCopying():
        return copy.deepcopy(model).cpu().eval()
