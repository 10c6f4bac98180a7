"""An environment that shows the same observations whatever is done, and writes down the actions that it is given."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnx
import torch
from gymnasium import spaces

RECORDED = Path(__file__).parent.parent / "recorded"
STEPS = 16

VECTOR = spaces.Box(-3, 3, (5,))
CHOICE = spaces.Discrete(4)
# Lopsided, so that clipping an action and rescaling it give different results.
TORQUE = spaces.Box(np.float32([-2, 0]), np.float32([2, 5]))


class Script(gym.Env):
    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space
        observation_space.seed(0)
        self.observations = [observation_space.sample() for _ in range(STEPS + 1)]
        self.actions = []

    def reset(self, *, seed=None, options=None):
        self.index = 0
        return self.observations[0], {}

    def step(self, action):
        self.actions.append(action)
        self.index += 1
        return self.observations[self.index], 0.0, self.index == STEPS, False, {}

    def play(self, act):
        with torch.no_grad():
            for observation in self.observations[:STEPS]:
                self.actions.append(act(observation))
        return self

    def save(self, name):
        """Writes NAME.json beside the NAME.onnx that an exporter has made."""
        actions = [plain(action) for action in self.actions[:STEPS]]
        assert len(set(map(str, actions))) > 1, f"{name} always acts alike, so it would prove little"
        record = {
            "observationSpace": describe(self.observation_space),
            "actionSpace": describe(self.action_space),
            "observations": [plain(observation) for observation in self.observations],
            "actions": actions,
        }
        (RECORDED / f"{name}.json").write_text(json.dumps(record, separators=(",", ":")) + "\n")
        drop_stack_traces(path_of(name))


def path_of(name):
    return str(RECORDED / f"{name}.onnx")


def scramble(network):
    """Stands in for training: a new network's outputs are all close to zero."""
    with torch.no_grad():
        for parameter in network.parameters():
            parameter.normal_(0, 0.5 if parameter.dim() > 1 else 0.1)
    return network


def plain(value):
    if isinstance(value, dict):
        return {key: plain(part) for key, part in value.items()}
    return np.asarray(value).tolist()


def describe(space):
    if isinstance(space, spaces.Dict):
        return {"type": "dict", "spaces": {key: describe(part) for key, part in space.items()}}
    if isinstance(space, spaces.Discrete):
        return {"type": "discrete", "n": int(space.n)}
    if isinstance(space, spaces.MultiDiscrete):
        return {"type": "multiDiscrete", "nvec": plain(space.nvec)}
    if isinstance(space, spaces.MultiBinary):
        return {"type": "multiBinary", "n": space.n}
    bounds = {"low": plain(space.low.ravel()), "high": plain(space.high.ravel())} if space.is_bounded() else {}
    return {"type": "box", "shape": space.shape, "dtype": space.dtype.name, **bounds}


def drop_stack_traces(path):
    """The dynamo exporter notes local paths on every node. Nothing else in the file is changed."""
    model = onnx.load(path, load_external_data=False)
    for node in model.graph.node:
        for entry in [entry for entry in node.metadata_props if entry.key == "pkg.torch.onnx.stack_trace"]:
            node.metadata_props.remove(entry)
    Path(path).write_bytes(model.SerializeToString())
    weights = Path(f"{path}.data")
    if weights.exists() and weights.stat().st_size == 0:
        weights.unlink()
