"""Stable-Baselines3's vector environments: `envs` in this process, or `workers` with a process each.

The network is called directly, which spares it the checks of `predict` and the critic and buffer of `collect_rollouts`.
"""

from collections.abc import Iterator
from functools import partial

import torch
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv

from . import shares
from .harness import Task, Totals, main
from .torch_policy import Policy


def make_vector(task: Task) -> VecEnv:
    if task.workers:
        makers = [partial(shares.lone_lane, task, index, task.workers) for index in range(task.workers)]
        return SubprocVecEnv(makers, "fork")
    return DummyVecEnv([partial(shares.Lane, shares.Share(task, 0, 1))] * task.envs)


def steps(task: Task) -> Iterator[None]:
    vector = make_vector(task)
    torch.set_num_threads(task.threads)
    policy = Policy(task)
    observations = vector.reset()
    with torch.inference_mode():
        while True:
            observations, *_ = vector.step(policy(torch.as_tensor(observations)).numpy())
            yield


def play(task: Task, _copy: int) -> Totals:
    return shares.drain(steps(task), range(task.workers or 1))


if __name__ == "__main__":
    main(play, abandon=True)
