"""Trains cartpole.onnx, a 4-64-64-2 tanh network, with PPO.

$(scripts/python-env.sh heavy) examples/train_cartpole.py
"""

import argparse
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--steps", type=int, default=300_000, help="to train for")
parser.add_argument("--score", type=int, default=500, help="that it must reach on every seed to be saved")
parser.add_argument("--out", default=Path(__file__).with_name("cartpole.onnx"))
args = parser.parse_args()

torch.set_num_threads(1)
model = PPO(
    "MlpPolicy",
    make_vec_env("CartPole-v1", n_envs=32, seed=0),
    n_steps=64,
    batch_size=512,
    gamma=0.99,
    gae_lambda=0.9,
    learning_rate=lambda remaining: 2e-3 * remaining,
    seed=0,
    device="cpu",
).learn(args.steps)
actor = torch.nn.Sequential(model.policy.mlp_extractor.policy_net, model.policy.action_net).eval()

# An episode scores a point for each step, up to the time limit of 500.
envs = gym.make_vec("CartPole-v1", num_envs=1000, vectorization_mode="sync")
observations, _ = envs.reset(seed=0)
for _ in range(args.score):
    observations, _, fell, _, _ = envs.step(actor(torch.as_tensor(observations)).argmax(1).numpy())
    if fell.any():
        raise SystemExit(f"The policy fails on seeds {np.flatnonzero(fell)}, so it was not saved.")

torch.onnx.export(
    actor,
    (torch.zeros(1, 4),),
    args.out,
    input_names=["observation"],
    output_names=["logits"],
    dynamic_axes={"observation": {0: "batch"}, "logits": {0: "batch"}},
    dynamo=False,  # The newer exporter writes the paths of local source files into the model.
)
print(f"Scored {args.score} on each of seeds 0 to 999.")
