"""Gymnasium's wrappers. A normaliser and its clipping go into the file, and the others stay with the environment."""

import copy
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import gymnasium
import numpy as np
from gymnasium import wrappers

from stepwell._export.layers import Layer, Stage, Statistics, clip, normalise
from stepwell._export.plan import Array, Space, choices
from stepwell.host.wrapper_names import affects_policy, wrapper_names
from stepwell.host.wrappers import class_names, layers_of, local_members_of

_NORMALISERS = (wrappers.NormalizeObservation, wrappers.vector.NormalizeObservation)
_TRANSFORMS = (wrappers.TransformObservation, wrappers.vector.TransformObservation)
_FLATTENERS = (wrappers.FlattenObservation, wrappers.vector.FlattenObservation)
_LEAVE_OUT = "To leave the normaliser out, pass normalize=False, and run on a factory that restores and freezes it."


@dataclass(frozen=True)
class GymWrappers:
    #: What the file is given.
    space: Space
    #: The wrappers that the environment of a run must have.
    needs: list[str]
    #: The wrappers whose work the file does, and which that environment must therefore not have.
    includes: list[str] = field(default_factory=list)
    #: That work, innermost first.
    layers: list[Layer] = field(default_factory=list)


def observation_space_of(env: Any) -> Space:
    space: Space = getattr(env, "single_observation_space", env.observation_space)
    return space


def has_normaliser(env: Any) -> bool:
    """Whether any wrapper normalises observations, in this process or another."""
    outer = layers_of(env)
    inner = [layer for member in local_members_of(env) for layer in layers_of(member)]
    return any(map(_normalises, outer + inner)) or any(map(_is_named_normaliser, _remote_kinds(outer[-1])))


def read_wrappers(env: Any, take_normaliser: bool) -> GymWrappers:
    """`env` is a Gymnasium environment, single or vector, or what lies beneath Stable-Baselines3's vector wrappers."""
    outer = layers_of(env)
    members, remote = local_members_of(env), _remote_kinds(outer[-1])
    chain = outer + (layers_of(members[0]) if members else [])
    if take_normaliser and any(map(_is_named_normaliser, remote)):
        raise choices(
            f"The NormalizeObservation in env is in the processes of {type(outer[-1]).__name__}, out of reach.",
            'Make an environment in this process, give its wrapper env.get_attr("obs_rms")[0], and pass that as env.',
            _LEAVE_OUT,
        )
    taken = max((depth + 1 for depth, layer in enumerate(chain) if take_normaliser and _normalises(layer)), default=0)
    if not taken:
        return GymWrappers(observation_space_of(env), wrapper_names([*map(type, chain), *remote]))
    if len({_statistics_of(member) for member in members}) > 1:
        raise choices(
            f"Each of the {len(members)} environments in env has normalisation statistics of its own.",
            "To write the first one's into the file, pass env.unwrapped.envs[0] as env, in any VecFrameStack it had.",
            _LEAVE_OUT,
        )

    above = {layer: _layer_of(layer) for layer in reversed(chain[:taken])}
    kept = [layer for layer in chain if not above.get(layer)]
    return GymWrappers(
        observation_space_of(chain[taken]),
        wrapper_names([*map(type, kept), *remote]),
        wrapper_names(type(wrapper) for wrapper, layer in above.items() if layer),
        [layer for layer in above.values() if layer],
    )


def _layer_of(wrapper: Any) -> Layer | None:
    """The work of a normaliser or of a wrapper above one. None where that leaves observations alone."""
    # Types are matched exactly, since a subclass may do anything.
    kind, statistics = type(wrapper), []
    if kind in _NORMALISERS:
        statistics = [Statistics(wrapper.obs_rms, getattr(wrapper, "num_envs", 1), wrapper.update_running_mean)]
        wrapper = copy.copy(wrapper)
        wrapper.update_running_mean = False
        stage = normalise("", wrapper.obs_rms, wrapper.epsilon)
    elif kind in _FLATTENERS:
        stage = Stage("", lambda values: (values.flatten(1),))
    elif kind in _TRANSFORMS and (bounds := _clipping_of(wrapper)):
        stage = clip("", *bounds)
    elif not affects_policy(kind) or isinstance(
        wrapper, gymnasium.ActionWrapper | gymnasium.vector.VectorActionWrapper
    ):
        return None
    elif _normalises(wrapper):
        raise choices(
            f"env is wrapped in {kind.__module__}.{kind.__name__}, a normaliser whose formula is not known.",
            "If it works as Gymnasium's NormalizeObservation does, give one of those its obs_rms, and pass that.",
            _LEAVE_OUT,
        )
    else:
        raise choices(
            f"env has {kind.__name__} above its NormalizeObservation, where only clipping can go into the file.",
            f"If {kind.__name__} leaves observations and actions alone, pass an env without it.",
            _LEAVE_OUT,
        )
    observe = _observer_of(wrapper)
    return Layer(
        [stage],
        lambda batches, _: [np.stack([observe(row) for row in batch]) for batch in batches],
        observation_space_of(wrapper),
        statistics,
    )


def _observer_of(wrapper: Any) -> Callable[[Array], Array]:
    """What the wrapper makes of one observation."""
    if isinstance(wrapper, gymnasium.ObservationWrapper):
        return lambda row: np.array(wrapper.observation(row.copy()))
    return lambda row: np.array(wrapper.observations(np.stack([row] * wrapper.num_envs))[0])


def _clipping_of(wrapper: Any) -> tuple[Array, Array] | None:
    """The bounds that its function clips to, or None if that does anything else."""
    observe, shape = _observer_of(wrapper), observation_space_of(wrapper.env).shape or ()
    draws = np.random.default_rng(0).standard_normal((64, *shape), np.float32)
    trials = [draw * 2.0 ** (index % 16 - 4) for index, draw in enumerate(draws)]
    try:
        with np.errstate(all="ignore"):
            low, high = (observe(np.full(shape, end, np.float32)) for end in (-np.inf, np.inf))
            clips = all(np.allclose(observe(trial), trial.clip(low, high), rtol=1e-6) for trial in trials)
    except Exception:  # The function is the user's, and one that fails on these is no clipping.
        return None
    return (low, high) if clips and low.shape == shape else None


def _normalises(layer: Any) -> bool:
    return "obs_rms" in getattr(layer, "__dict__", ()) and bool(class_names(layer) & {"Wrapper", "VectorWrapper"})


def _is_named_normaliser(kind: type) -> bool:
    return any(base.__name__ == "NormalizeObservation" for base in kind.__mro__)


def _statistics_of(env: Any) -> bytes:
    found = [layer.obs_rms for layer in layers_of(env) if _normalises(layer)]
    return b"".join(np.array([each.mean, each.var]).tobytes() for each in found if hasattr(each, "mean"))


def _remote_kinds(core: Any) -> list[type]:
    """The classes of the wrappers in a vector environment's first process, which is asked only for their names."""
    names = class_names(core)
    if not names & {"AsyncVectorEnv", "SubprocVecEnv"}:
        return []
    ask = core.call if "AsyncVectorEnv" in names else core.env_method
    known = {kind.__name__: kind for kind in _subclasses_of(gymnasium.Wrapper)}
    # A wrapper prints itself as <Name<what it wraps>>.
    return [known[name] for name in re.findall(r"<(\w+)", ask("__str__")[0]) if name in known]


def _subclasses_of(kind: Any) -> Iterator[type]:
    for child in kind.__subclasses__():
        yield child
        yield from _subclasses_of(child)
