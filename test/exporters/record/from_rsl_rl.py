"""rsl_rl, exported by its runner."""

from types import SimpleNamespace

import numpy as np
import torch
from gymnasium import spaces
from rsl_rl.runners import OnPolicyRunner
from script import RECORDED, VECTOR, Script, scramble
from tensordict import TensorDict


def batch_of(observations):
    return TensorDict({"policy": observations}, batch_size=[len(observations)])


def record(name, **network):
    torch.manual_seed(1)
    network = {"hidden_dims": [8], "obs_normalization": True, **network}
    config = {
        "num_steps_per_env": 4,
        "obs_groups": {"actor": ["policy"], "critic": ["policy"]},
        "algorithm": {"class_name": "PPO"},
        "actor": {**network, "distribution_cfg": {"class_name": "GaussianDistribution"}},
        "critic": network,
    }
    sizes = SimpleNamespace(num_envs=1, num_actions=2, cfg={}, get_observations=lambda: batch_of(torch.zeros(1, 5)))
    runner = OnPolicyRunner(sizes, config)
    scramble(runner.alg.get_policy()).update_normalization(batch_of(torch.randn(64, 5) * 2 + 1))
    policy = runner.get_inference_policy()
    env = Script(VECTOR, spaces.Box(-np.inf, np.inf, (2,)))
    env.play(lambda observation: policy(batch_of(torch.as_tensor(observation)[None]))[0])
    runner.export_policy_to_onnx(RECORDED, f"{name}.onnx")
    env.save(name)


record("rsl-rl-mlp", class_name="MLPModel")
record("rsl-rl-lstm", class_name="RNNModel", rnn_type="lstm", rnn_hidden_dim=6, rnn_num_layers=2)
record("rsl-rl-gru", class_name="RNNModel", rnn_type="gru", rnn_hidden_dim=6)
