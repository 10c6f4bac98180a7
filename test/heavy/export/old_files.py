"""Saves a model and its VecNormalize as the RL Zoo has them: with old `gym`'s spaces, and NumPy 1's names."""

import base64
import json
import pickle
import sys
import types
import zipfile
from collections import OrderedDict
from unittest import mock

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecNormalize

MODULES = {name: types.ModuleType(name) for name in ("gym", "gym.spaces")}
for kind in ("Box", "Dict", "Discrete"):
    setattr(MODULES["gym.spaces"], kind, type(kind, (), {"__module__": "gym.spaces"}))


def old_space(space):
    old = getattr(MODULES["gym.spaces"], type(space).__name__)()
    old.shape, old.dtype, old._np_random = space.shape, space.dtype, np.random.RandomState(0)
    if isinstance(space, spaces.Dict):
        old.spaces = OrderedDict((key, old_space(part)) for key, part in space.spaces.items())
    vars(old).update({key: value for key, value in vars(space).items() if key in ("low", "high", "n")})
    return old


def old_normaliser(normaliser):
    """What `VecNormalize.load` gives where `gym` is installed."""
    old = object.__new__(VecNormalize)
    vars(old).update(vars(normaliser), obs_spaces=None)
    old.observation_space, old.action_space = old_space(old.observation_space), old_space(old.action_space)
    del old.norm_obs_keys
    return old


def dumps(value):
    with mock.patch.dict(sys.modules, MODULES):
        return pickle.dumps(value, protocol=3).replace(b"numpy._core", b"numpy.core")


def save(model, path):
    model.save(path)
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    data = json.loads(members["data"])
    for key in ("observation_space", "action_space"):
        data[key][":serialized:"] = base64.b64encode(dumps(old_space(getattr(model, key)))).decode()
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {"data": json.dumps(data)}).items():
            archive.writestr(name, content)
    path.with_suffix("").mkdir()
    (path.with_suffix("") / "vecnormalize.pkl").write_bytes(dumps(old_normaliser(model.get_vec_normalize_env())))
