"""Compares the environment that `export` is given with what a Stable-Baselines3 model shows of its training."""

from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.preprocessing import is_image_space

from stepwell._export.gym_wrappers import has_normaliser
from stepwell._export.layers import Layer, channels_first
from stepwell._export.pipeline import Normalize, Pipeline
from stepwell._export.plan import ExportError, Space, choices, fields_of
from stepwell._export.saved import load_normaliser, statistics_near

_AS_TRAINED = "pass env wrapped as it was in training"


def pipeline_of(model: BaseAlgorithm, env: Any, normalize: Normalize, saved_at: Path | None) -> Pipeline:
    pipeline = Pipeline(env, normalize)
    if normalize is None and not (pipeline.normalises or pipeline.has_vec_normalize):
        if found := _find_statistics(model, saved_at):
            pipeline = Pipeline(env, found)
        else:
            _refuse_missing_wrappers(model, pipeline.space)
    if normalize is not False and not pipeline.normalises and _was_normalised(model)[0]:
        raise choices(
            "The model was trained on normalised observations, but the VecNormalize for it has norm_obs=False.",
            "Pass the training environment, with its VecNormalize, as env.",
            'Pass env without one, and name the file that was saved in training, as normalize="vecnormalize.pkl".',
            "If the observations of env are what the model is to see, pass normalize=False.",
        )
    if model.num_timesteps:
        pipeline.refuse_new_statistics(model.num_timesteps // model.n_envs)
    _fit_shapes(pipeline, model.observation_space)

    name = "single_action_space" if hasattr(env, "single_action_space") else "action_space"
    given = getattr(env, name)
    # A squashed action is stretched to whatever bounds the environment of a run has.
    if not model.policy.squash_output and _bounds_differ(model.action_space, given):
        raise choices(
            f"The model was trained to act in {model.action_space}, but env takes {given}.",
            f"If a wrapper such as RescaleAction is missing, {_AS_TRAINED}.",
            f"If env is to take the model's actions unscaled, set env.{name} = model.action_space before the export.",
        )
    return pipeline


def _find_statistics(model: BaseAlgorithm, saved_at: Path | None) -> Path | None:
    """The file of the VecNormalize that the model was trained behind. Refuses if it had one that cannot be found."""
    certain, possible = _was_normalised(model)
    own, others = statistics_near(saved_at) if saved_at and possible else (None, [])
    off_policy = isinstance(model, OffPolicyAlgorithm)
    if own and (not off_policy or _explains(own, model)):
        return own
    nearby = [own] if own else others
    if not (certain or nearby or (possible and not off_policy)):
        return None
    rewards_only = "If only rewards were normalised (norm_obs=False), or nothing was, pass normalize=False."
    raise choices(
        "The model was trained behind VecNormalize, and its statistics were neither given nor found."
        if certain or not off_policy
        else "The model may have been trained behind VecNormalize, whose statistics lie near it.",
        'Name the file that VecNormalize.save wrote, as normalize="vecnormalize.pkl".',
        *(f'If {path} has the statistics of this very model, pass normalize="{path}".' for path in nearby),
        "Pass the training environment, with its VecNormalize, as env.",
        "If the environment that you will run normalises by itself, pass normalize=False." if certain else rewards_only,
    )


def _was_normalised(model: BaseAlgorithm) -> tuple[bool, bool]:
    """Whether it is certain, and whether it is possible, that a VecNormalize changed the model's observations.

    A model keeps its last observation, and as `_last_original_obs` one from beneath VecNormalize. An on-policy model
    has that only if there was a VecNormalize, and it is the first of its training. An off-policy model always has it:
    the last one, or without VecNormalize the one before.
    """
    if (own := model.get_vec_normalize_env()) is not None:
        return own.norm_obs, own.norm_obs
    boxes = {name: box for name, box in fields_of(model.observation_space).items() if isinstance(box, spaces.Box)}
    if model._last_original_obs is None or not boxes:
        return False, False
    if model._last_obs is None:  # Loading with an environment drops it.
        return False, True
    last, raw = _by_field(model._last_obs), _by_field(model._last_original_obs)
    changed = [name for name in boxes if last[name].dtype.kind == "f" and not np.array_equal(last[name], raw[name])]

    def shows(name: str) -> bool:
        # Raw observations keep to their dtype and bounds, but for the zeros that pad a stack of frames.
        box, seen, before = boxes[name], last[name], raw[name]
        if seen.shape != before.shape:
            return False
        strays = [np.any((values != 0) & ((values < box.low) | (values > box.high))) for values in (seen, before)]
        return bool(seen.dtype != before.dtype or (strays[0] and not strays[1]))

    return any(map(shows, changed)), bool(changed)


def _explains(statistics: Path, model: BaseAlgorithm) -> bool:
    """Whether they turn an off-policy model's last raw observation into the one that it saw."""
    normaliser = load_normaliser(statistics)
    last, raw = _by_field(model._last_obs), _by_field(model._last_original_obs)
    each = normaliser.obs_rms if normaliser.norm_obs else {}
    # A checkpoint's statistics are one step ahead of its observations.
    return normaliser.norm_obs and all(
        name in raw
        and raw[name].shape[1:] == rms.mean.shape
        and np.allclose(normaliser._normalize_obs(raw[name], rms), last[name], rtol=0.1, atol=0.1)
        for name, rms in _by_field(each).items()
    )


def _refuse_missing_wrappers(model: BaseAlgorithm, given: Space) -> None:
    wanted, fields = fields_of(model.observation_space), fields_of(given)
    if model.env is not None and has_normaliser(model.env):
        problem = "The model's own environment has a NormalizeObservation, which env lacks."
    elif any(_bounds_differ(space, fields.get(name)) for name, space in wanted.items()):
        problem = f"The model was trained on {model.observation_space}, but env gives {given}."
    else:
        return
    raise choices(
        problem,
        f"If a wrapper such as NormalizeObservation is missing, {_AS_TRAINED}, with the statistics that it had.",
        "If the observations of env are what the model is to see, pass normalize=False.",
    )


def _bounds_differ(trained: Space, given: Space | None) -> bool:
    """For two boxes of one size. Layouts may differ, and some environments write the largest float for infinity."""
    if not (isinstance(trained, spaces.Box) and isinstance(given, spaces.Box)) or trained.low.size != given.low.size:
        return False
    # NormalizeObservation changes nothing but the dtype of a space like MuJoCo's.
    if trained.dtype == np.float32 and given.dtype == np.float64 and np.isinf([trained.low, trained.high]).all():
        return True
    ours, theirs = (
        np.sort(np.array([box.low, box.high], float).reshape(2, -1).clip(-1e30, 1e30)) for box in (trained, given)
    )
    return not np.allclose(ours, theirs)


def _fit_shapes(pipeline: Pipeline, trained_on: Space) -> None:
    given, wanted = fields_of(pipeline.space), fields_of(trained_on)
    shapes = {name: space.shape or () for name, space in given.items()}
    for name, shape in shapes.items():
        # Stable-Baselines3 turns such images by itself, with or without a wrapper.
        if name in wanted and is_image_space(wanted[name]) and len(shape) == 3 and shape != wanted[name].shape:
            pipeline.layers.append(Layer([channels_first(name)], lambda batches, _: batches, trained_on))
            shapes[name] = (shape[2], shape[0], shape[1])
    if shapes != {name: space.shape for name, space in wanted.items()}:
        raise ExportError(
            f"The model was trained on {trained_on}, but env gives {' and '.join(map(str, given.values()))}. "
            f"A wrapper such as VecFrameStack is probably missing: {_AS_TRAINED}."
        )


def _by_field(values: Any) -> dict[str, Any]:
    return values if isinstance(values, dict) else {"": values}
