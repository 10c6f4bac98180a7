"""What Stable-Baselines3's wrappers do to observations, as tensor operations that a graph can hold."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from stable_baselines3.common import vec_env
from stable_baselines3.common.preprocessing import is_image_space

from stepwell._export.plan import ExportError, Series, Space, State, Tensors, fields_of

_HARMLESS = (vec_env.VecCheckNan, vec_env.VecMonitor, vec_env.VecVideoRecorder)


@dataclass(frozen=True)
class _Stage:
    """One wrapper's work on one field. A stage that has `state` takes it, and returns the next, after its values."""

    field: str
    apply: Callable[..., tuple[torch.Tensor, ...]]
    state: State = ()


class Pipeline:
    """The way from an environment's own observations to the ones that a policy was trained on."""

    def __init__(self, env: Any, trained_on: Space) -> None:
        self._wrappers: list[Any] = []
        while isinstance(env, vec_env.VecEnvWrapper):
            if type(env) not in _HARMLESS:
                self._wrappers.insert(0, env)
            env = env.venv
        self.stacks: dict[str, dict[str, object]] = {}
        # Stepwell can stack an environment's own frames, which spares sending them back as state at every step.
        if self._wrappers and type(self._wrappers[0]) is vec_env.VecFrameStack:
            env = self._wrappers.pop(0)
            for name, stack in _stacks_of(env.stacked_obs).items():
                axis = "first" if stack.channels_first else "last"
                self.stacks[name] = {"depth": stack.n_stack, "axis": axis, "padding": "zeros"}
        self.fields = fields_of(env.observation_space)
        self._stages = [stage for wrapper in self._wrappers for stage in _stages_of(wrapper)]
        given = fields_of((self._wrappers or [env])[-1].observation_space)
        wanted = fields_of(trained_on)

        shapes = {name: space.shape or () for name, space in given.items()}
        for name, shape in shapes.items():
            # Stable-Baselines3 turns such images by itself, with or without a wrapper.
            if name in wanted and is_image_space(wanted[name]) and len(shape) == 3 and shape != wanted[name].shape:
                self._stages.append(_Stage(name, _channels_first))
                shapes[name] = (shape[2], shape[0], shape[1])
        if shapes != {name: space.shape for name, space in wanted.items()}:
            raise ExportError(
                f"The model was trained on {trained_on}, but env gives {' and '.join(map(str, given.values()))}. "
                "A wrapper such as VecFrameStack is probably missing: pass env wrapped as it was in training."
            )
        self.state = [part for stage in self._stages for part in stage.state]

    def step(self, observations: Tensors, state: State) -> tuple[Any, State]:
        values, before, after = dict(observations), iter(state), []
        for stage in self._stages:
            values[stage.field], *kept = stage.apply(values[stage.field], *(next(before) for _ in stage.state))
            after += kept
        return values.get("", values), after

    def original(self, series: Series, rows: int) -> list[Any]:
        """The same by the wrappers' own code, none of which changes them."""
        batches: list[Any] = [batch.get("", dict(batch)) for batch in series]
        for wrapper in self._wrappers:
            if isinstance(wrapper, vec_env.VecNormalize):
                batches = [wrapper.normalize_obs(batch) for batch in batches]
            elif isinstance(wrapper, vec_env.VecTransposeImage):
                batches = [wrapper.transpose_observations(batch) for batch in batches]
            elif isinstance(wrapper, vec_env.VecFrameStack):
                stack = copy.deepcopy(wrapper.stacked_obs)
                for part in _stacks_of(stack).values():
                    part.stacked_obs = np.zeros((rows, *part.stacked_shape), part.stacked_obs.dtype)
                batches = [
                    copy.deepcopy(stack.update(batch, np.zeros(rows, bool), [{}] * rows)[0]) for batch in batches
                ]
        return batches


def _stages_of(wrapper: Any) -> list[_Stage]:
    # Types are matched exactly, since a subclass may do anything.
    kind = type(wrapper)
    if kind is vec_env.VecNormalize:
        if not wrapper.norm_obs:
            return []
        statistics = wrapper.obs_rms if isinstance(wrapper.obs_rms, dict) else {"": wrapper.obs_rms}
        return [_normalise(name, rms, wrapper.epsilon, wrapper.clip_obs) for name, rms in statistics.items()]
    if kind is vec_env.VecFrameStack:
        return [_stack(name, stack) for name, stack in _stacks_of(wrapper.stacked_obs).items()]
    if kind is vec_env.VecTransposeImage:
        images = [] if wrapper.skip else vars(wrapper).get("image_space_keys", [""])
        return [_Stage(name, _channels_first) for name in images]
    raise ExportError(
        f"env is wrapped in {kind.__name__}, whose effect on observations and actions is not known. If it has none, "
        "pass an env without it. Otherwise move its work into a Gymnasium wrapper, which Stepwell runs as it is."
    )


def _stacks_of(stack: Any) -> dict[str, Any]:
    return dict(getattr(stack, "sub_stacked_observations", {"": stack}))


def _channels_first(images: torch.Tensor) -> tuple[torch.Tensor]:
    return (images.permute(0, 3, 1, 2),)


def _normalise(field: str, statistics: Any, epsilon: float, limit: float) -> _Stage:
    # In float64, as the wrapper works: a feature that hardly varies would magnify a rounded mean ten thousand times.
    mean, std = torch.tensor(statistics.mean).double(), torch.tensor(np.sqrt(statistics.var + epsilon)).double()
    return _Stage(field, lambda values: (((values.double() - mean) / std).float().clamp(-limit, limit),))


def _stack(field: str, stack: Any) -> _Stage:
    """Keeps earlier frames as recurrent state, whose zeros at an episode's start are the wrapper's padding."""
    axis = stack.stack_dimension
    empty = torch.from_numpy(np.zeros((1, *stack.stacked_shape), stack.stacked_obs.dtype))
    width = empty.shape[axis] // stack.n_stack
    kept = empty.shape[axis] - width

    def apply(frame: torch.Tensor, earlier: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        frames = torch.cat([earlier, frame.to(earlier.dtype)], axis)
        return frames, frames.narrow(axis, width, kept)

    if not kept:
        return _Stage(field, lambda frame: (frame.to(empty.dtype),))
    return _Stage(field, apply, [empty.narrow(axis, width, kept)])
