"""Stable-Baselines3's PPO with the defaults of examples/ppo.py, and its rule for stopping."""

import argparse
import json
import time

import numpy as np
import torch
from gymnasium.wrappers import TransformReward
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env

GAMMA = 0.98

parser = argparse.ArgumentParser()
parser.add_argument("--seed", type=int, default=0)
seed = parser.parse_args().seed
torch.set_num_threads(1)


class StopWhenSolved(BaseCallback):
    solved = False

    def _on_rollout_end(self):
        returns = [episode["r"] for episode in self.model.ep_info_buffer]
        if len(returns) == 100 and np.mean(returns) >= 475:
            self.solved, self.end = True, time.perf_counter()

    def _on_step(self):
        return not self.solved


def scaled(env):
    """Outside the monitor, so returns stay the environment's own."""
    return TransformReward(env, lambda reward: (1 - GAMMA) * reward)


model = PPO(
    "MlpPolicy",
    make_vec_env("CartPole-v1", n_envs=64, seed=seed, wrapper_class=scaled),
    n_steps=64,
    n_epochs=4,
    batch_size=512,
    learning_rate=2e-3,
    gamma=GAMMA,
    gae_lambda=0.9,
    policy_kwargs={"optimizer_kwargs": {"eps": 1e-5, "fused": True}},
    seed=seed,
    device="cpu",
)
stop, start = StopWhenSolved(), time.perf_counter()
model.learn(2_000_000, stop)
seconds = (stop.end if stop.solved else time.perf_counter()) - start
print(json.dumps({"solved": stop.solved, "steps": model.num_timesteps, "seconds": seconds}))
