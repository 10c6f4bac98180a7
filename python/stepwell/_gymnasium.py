"""Gymnasium's spaces and environment for what a recording describes."""

import dataclasses
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from .host.loading import load_factory


def space_of(space: Any) -> gymnasium.Space[Any]:
    match space["type"]:
        case "box":
            return _box_of(space)
        case "discrete":
            return spaces.Discrete(space["n"], start=space.get("start", 0))
        case "multiDiscrete":
            nvec = np.reshape(space["nvec"], space.get("shape", -1))
            return spaces.MultiDiscrete(
                nvec, start=np.reshape(space["start"], nvec.shape) if "start" in space else None
            )
        case "multiBinary":
            return spaces.MultiBinary(space["n"])
        case "tuple":
            return spaces.Tuple([space_of(part) for part in space["spaces"]])
        case _:
            keys = space.get("order") or sorted(space["spaces"])
            return spaces.Dict([(key, space_of(space["spaces"][key])) for key in keys])


def _box_of(space: Any) -> spaces.Box:
    dtype: Any = np.dtype(space["dtype"])
    least, most = {"f": (-np.inf, np.inf), "b": (0, 1)}.get(dtype.kind) or (np.iinfo(dtype).min, np.iinfo(dtype).max)

    def bound(given: Any) -> Any:
        # Python's numbers compare exactly, where NumPy would round the largest integers past their limit.
        values = [min(max(float(value), least), most) for value in (given if isinstance(given, list) else [given])]
        return np.resize(np.array(values, dtype), space["shape"])

    return spaces.Box(bound(space.get("low", least)), bound(space.get("high", most)), space["shape"], dtype)


def env_spec_of(about: Any) -> EnvSpec | None:
    """None unless the environment has a Gymnasium id, as built-ins do."""
    name = about["env"]
    if not name.startswith("gym:") and name not in gymnasium.registry:
        return None
    env = load_factory(["gym", name.removeprefix("gym:")], about["envArgs"], render=False)()
    spec: EnvSpec = env.spec
    env.close()
    limits = [limit for limit in (spec.max_episode_steps, about.get("maxSteps")) if limit]
    return dataclasses.replace(spec, max_episode_steps=min(limits, default=None))
