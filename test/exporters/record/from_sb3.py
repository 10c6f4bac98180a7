"""Stable-Baselines3, exported as its guide says, and by Godot RL's exporter."""

from functools import partial
from unittest.mock import patch

import torch
from godot_rl.wrappers.onnx.stable_baselines_export import export_model_as_onnx
from gymnasium import spaces
from script import CHOICE, TORQUE, VECTOR, Script, path_of, scramble
from stable_baselines3 import DQN, PPO, SAC

# The dynamo exporter cannot follow these checks, which branch on data.
torch.distributions.Distribution.set_default_validate_args(False)


class Deterministic(torch.nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, observation):
        return self.network(observation, deterministic=True)


def make(algorithm, observation_space, action_space):
    env = Script(observation_space, action_space)
    kind = "MultiInputPolicy" if isinstance(observation_space, spaces.Dict) else "MlpPolicy"
    model = algorithm(kind, env, policy_kwargs={"net_arch": [8]}, seed=1)
    scramble(model.policy)
    return model, env.play(lambda observation: model.predict(observation, deterministic=True)[0])


def by_the_guide(name, algorithm, action_space, part, dynamo):
    model, env = make(algorithm, VECTOR, action_space)
    example = torch.zeros(1, *VECTOR.shape)
    torch.onnx.export(part(model), example, path_of(name), opset_version=17, input_names=["input"], dynamo=dynamo)
    env.save(name)


def by_godot(name, algorithm, observation_space, action_space):
    model, env = make(algorithm, observation_space, action_space)
    # This exporter was written when TorchScript was PyTorch's default.
    with patch("torch.onnx.export", partial(torch.onnx.export, dynamo=False)):
        export_model_as_onnx(model, path_of(name), use_obs_array=algorithm is SAC)
    env.save(name)


for suffix, dynamo in [("", False), ("-dynamo", True)]:
    by_the_guide(f"sb3-ppo-discrete{suffix}", PPO, CHOICE, lambda model: Deterministic(model.policy), dynamo)
    by_the_guide(f"sb3-ppo-box{suffix}", PPO, TORQUE, lambda model: Deterministic(model.policy), dynamo)
    by_the_guide(f"sb3-sac{suffix}", SAC, TORQUE, lambda model: Deterministic(model.policy.actor), dynamo)
    by_the_guide(f"sb3-dqn{suffix}", DQN, CHOICE, lambda model: Deterministic(model.policy), dynamo)
by_the_guide("sb3-dqn-q-values", DQN, CHOICE, lambda model: model.q_net, False)
for name, space in [("multi-discrete", spaces.MultiDiscrete([3, 2])), ("multi-binary", spaces.MultiBinary(3))]:
    by_the_guide(f"sb3-ppo-{name}", PPO, space, lambda model: Deterministic(model.policy), False)

UNIT = spaces.Box(-1, 1, (2,))
GODOT = spaces.Dict({"obs": VECTOR})
by_godot("godot-ppo-box", PPO, GODOT, UNIT)
by_godot("godot-ppo-multi-discrete", PPO, GODOT, spaces.MultiDiscrete([3, 2]))
by_godot("godot-sac", SAC, VECTOR, UNIT)
