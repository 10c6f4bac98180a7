"""Stable-Baselines3's vector environments: `envs` in this process, or `workers` with a process each.

The network is called directly, which spares it the checks of `predict` and the critic and buffer of `collect_rollouts`.
"""

from collections.abc import Iterator
from functools import partial

import torch
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

from . import envs
from .harness import Task, serve
from .torch_policy import Policy


def collect(task: Task) -> Iterator[int]:
    make = partial(envs.make, task.env)
    vector = SubprocVecEnv([make] * task.workers, "fork") if task.workers else DummyVecEnv([make] * task.envs)
    torch.set_num_threads(task.threads)
    policy = Policy(task.model)
    observations = vector.reset()
    with torch.inference_mode():
        while True:
            observations, *_ = vector.step(policy(torch.as_tensor(observations)).numpy())
            yield vector.num_envs


if __name__ == "__main__":
    serve(collect)
