"""Stable-Baselines3's vector wrappers, whose work on observations goes into the file."""

import copy
from typing import Any

import numpy as np
import torch
from stable_baselines3.common import vec_env

from stepwell._export.layers import Layer, Stage, Statistics, channels_first, clip, normalise
from stepwell._export.plan import ExportError, Space, choices, fields_of

_HARMLESS = (vec_env.VecCheckNan, vec_env.VecMonitor, vec_env.VecVideoRecorder)


def unwrap(env: Any) -> tuple[Any, list[Any]]:
    """What lies beneath the vector wrappers, and those of them that matter, innermost first."""
    wrappers: list[Any] = []
    while isinstance(env, vec_env.VecEnvWrapper):
        if type(env) not in _HARMLESS:
            wrappers.insert(0, env)
        env = env.venv
    return env, wrappers


def insert_normaliser(normaliser: vec_env.VecNormalize, wrappers: list[Any], space: Space) -> None:
    """Puts one that was read from a file at the lowest place where its statistics fit. `space` is beneath them all."""
    if any(isinstance(wrapper, vec_env.VecNormalize) for wrapper in wrappers):
        raise ExportError("env has a VecNormalize, and normalize names another. Leave one of them out.")
    wanted = {name: each.mean.shape for name, each in _statistics_of(normaliser).items()}
    for place, given in enumerate([space, *(wrapper.observation_space for wrapper in wrappers)]):
        if wanted.items() <= {name: leaf.shape for name, leaf in fields_of(given).items()}.items():
            return wrappers.insert(place, normaliser)
    raise choices(
        f"The statistics have the shape {' and '.join(map(str, wanted.values()))}, but env gives {space}.",
        "If they are this model's, pass env with the other wrappers that it had in training.",
        "Otherwise name the right file, as normalize=PATH.",
    )


def sidecar_stacks(wrapper: Any) -> dict[str, dict[str, object]]:
    """A VecFrameStack as the sidecar's `stack` for each field. Empty for any other wrapper."""
    if type(wrapper) is not vec_env.VecFrameStack:
        return {}
    return {
        name: {"depth": stack.n_stack, "axis": "first" if stack.channels_first else "last", "padding": "zeros"}
        for name, stack in _stacks_of(wrapper.stacked_obs).items()
    }


def layer_of(wrapper: Any, beneath: Space) -> Layer:
    # Types are matched exactly, since a subclass may do anything.
    kind = type(wrapper)
    if kind is vec_env.VecNormalize:
        return _normalising(wrapper, beneath)
    if kind is vec_env.VecFrameStack:
        return _stacking(wrapper)
    if kind is vec_env.VecTransposeImage:
        images = [] if wrapper.skip else vars(wrapper).get("image_space_keys", [""])
        return Layer(
            [channels_first(name) for name in images],
            lambda batches, _: [wrapper.transpose_observations(batch) for batch in batches],
            wrapper.observation_space,
        )
    raise ExportError(
        f"env is wrapped in {kind.__name__}, whose effect on observations and actions is not known. If it has none, "
        "pass an env without it. Otherwise move its work into a Gymnasium wrapper, which Stepwell runs as it is."
    )


def _statistics_of(wrapper: Any) -> dict[str, Any]:
    if not wrapper.norm_obs:
        return {}
    return wrapper.obs_rms if isinstance(wrapper.obs_rms, dict) else {"": wrapper.obs_rms}


def _normalising(wrapper: Any, beneath: Space) -> Layer:
    statistics, limit = _statistics_of(wrapper), wrapper.clip_obs
    stages = [normalise(name, each, wrapper.epsilon) for name, each in statistics.items()]
    stages += [clip(name, -limit, limit) for name in statistics]
    # One that was loaded from an old file has the spaces of the `gym` package, and may not list its keys.
    twin = object.__new__(vec_env.VecNormalize)
    vars(twin).update(vars(wrapper), norm_obs_keys=list(statistics))
    kept = [Statistics(each, wrapper.num_envs, wrapper.training) for each in statistics.values()]
    return Layer(stages, lambda batches, _: list(map(twin.normalize_obs, batches)), beneath, kept)


def _stacking(wrapper: Any) -> Layer:
    def original(batches: list[Any], rows: int) -> list[Any]:
        stack = copy.deepcopy(wrapper.stacked_obs)
        for part in _stacks_of(stack).values():
            part.stacked_obs = np.zeros((rows, *part.stacked_shape), part.stacked_obs.dtype)
        return [copy.deepcopy(stack.update(batch, np.zeros(rows, bool), [{}] * rows)[0]) for batch in batches]

    stages = [_stack(name, stack) for name, stack in _stacks_of(wrapper.stacked_obs).items()]
    return Layer(stages, original, wrapper.observation_space)


def _stacks_of(stack: Any) -> dict[str, Any]:
    return dict(getattr(stack, "sub_stacked_observations", {"": stack}))


def _stack(field: str, stack: Any) -> Stage:
    """Keeps earlier frames as recurrent state, whose zeros at an episode's start are the wrapper's padding."""
    axis = stack.stack_dimension
    empty = torch.from_numpy(np.zeros((1, *stack.stacked_shape), stack.stacked_obs.dtype))
    width = empty.shape[axis] // stack.n_stack
    kept = empty.shape[axis] - width

    def apply(frame: torch.Tensor, earlier: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        frames = torch.cat([earlier, frame.to(earlier.dtype)], axis)
        return frames, frames.narrow(axis, width, kept)

    if not kept:
        return Stage(field, lambda frame: (frame.to(empty.dtype),))
    return Stage(field, apply, [empty.narrow(axis, width, kept)])
