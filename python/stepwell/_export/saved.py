"""The files that Stable-Baselines3 and the RL Zoo save."""

import base64
import importlib.util
import json
import os
import re
import zipfile
from pathlib import Path
from typing import Any

import stable_baselines3
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.save_util import json_to_data
from stable_baselines3.common.vec_env import VecNormalize

from stepwell._export.pickles import read_pickle, space_from
from stepwell._export.plan import ExportError

_SPACES = ("observation_space", "action_space")
# Only training needs these. Schedules are saved as bytecode, which another version of Python cannot load, and a seed
# would be given to the caller's generators.
_UNUSED: dict[str, Any] = {
    **dict.fromkeys(("learning_rate", "lr_schedule", "clip_range", "exploration_schedule"), 0.0),
    **dict.fromkeys(("action_noise", "clip_range_vf", "replay_buffer_class", "seed")),
    "replay_buffer_kwargs": {},
    "buffer_size": 1,
    "verbose": 0,
}


def zip_file_at(given: str | os.PathLike[str]) -> Path:
    """As in Stable-Baselines3, the suffix may be left out."""
    path = Path(given).expanduser()
    for candidate in (path, Path(f"{path}.zip")):
        if candidate.is_file():
            return candidate
    raise ExportError(f"Expected the zip file of a Stable-Baselines3 model, but there is no file {path}.")


def load_model(path: Path) -> BaseAlgorithm:
    try:
        with zipfile.ZipFile(path) as archive:
            data = json.loads(archive.read("data"))
        pickled = {key: base64.b64decode(data[key][":serialized:"]) for key in _SPACES}
    except (zipfile.BadZipFile, KeyError, ValueError) as error:
        raise ExportError(f"{path} is not the zip file of a Stable-Baselines3 model: {error}") from error
    replaced = {key: space_from(read_pickle(content)) for key, content in pickled.items()} | _UNUSED
    policy = json_to_data(json.dumps({"policy_class": data["policy_class"]}))["policy_class"]
    return _algorithm_of(policy).load(path, device="cpu", custom_objects=replaced)


def _algorithm_of(policy: type) -> type[BaseAlgorithm]:
    """The file names only its policy's class. Algorithms that share one, as PPO and A2C do, act alike."""
    algorithms: list[Any] = [getattr(stable_baselines3, name) for name in ("PPO", "DQN", "SAC", "TD3")]
    if importlib.util.find_spec("sb3_contrib"):
        algorithms += vars(importlib.import_module("sb3_contrib")).values()
    for base in policy.__mro__:
        for algorithm in algorithms:
            if base in getattr(algorithm, "policy_aliases", {}).values():
                return algorithm  # type: ignore[no-any-return]
    raise ExportError(f"No known algorithm has the policy {policy.__name__}. Load it yourself, and pass the model.")


def load_normaliser(given: str | os.PathLike[str]) -> VecNormalize:
    """One that wraps nothing, and can only normalise observations."""
    path = Path(given).expanduser()
    try:
        record = read_pickle(path.read_bytes())
        if type(record).__name__ != "VecNormalize":
            raise TypeError(f"it holds a {type(record).__name__}")
        normaliser = object.__new__(VecNormalize)
        vars(normaliser).update({key: record.state[key] for key in ("norm_obs", "epsilon", "clip_obs")})
        vars(normaliser).update(num_envs=record.state.get("num_envs", 1), training=False)
        if normaliser.norm_obs:
            normaliser.obs_rms = _statistics_from(record.state["obs_rms"])
    except Exception as error:  # A damaged pickle may raise anything.
        raise ExportError(f"Cannot read {path} as a file that VecNormalize.save wrote: {error}") from error
    return normaliser


def _statistics_from(saved: Any) -> Any:
    if isinstance(saved, dict):
        return {key: _statistics_from(part) for key, part in saved.items()}
    statistics = RunningMeanStd()
    vars(statistics).update({key: saved.state[key] for key in ("mean", "var", "count")})
    return statistics


def statistics_near(model: Path) -> tuple[Path | None, list[Path]]:
    """The file of statistics that can only be this model's, if there is one, and all that may be."""
    folder, stem = model.parent, model.stem
    shared = [folder / "vecnormalize.pkl", folder / "vec_normalize.pkl"]
    if checkpoint := re.fullmatch(r"(.*)_(\d+_steps)", stem):
        named = [folder / f"{checkpoint[1]}_vecnormalize_{checkpoint[2]}.pkl"]
    else:
        # The Zoo's is ENV_ID/vecnormalize.pkl, beside ENV_ID.zip. Its best model and checkpoints had other statistics.
        named = [folder / stem / "vecnormalize.pkl", *(folder / f"{stem}{mark}vecnormalize.pkl" for mark in "-_")]
        if list(folder.glob("*.zip")) == [model]:
            named += shared
    own = [path for path in named if path.is_file()]
    # The Zoo keeps a model's settings with its statistics, which tells that folder from another run's.
    zoo = [path.with_name("vecnormalize.pkl") for path in folder.glob("*/config.yml")]
    return own[0] if len(own) == 1 else None, sorted({path for path in own + shared + zoo if path.is_file()})
