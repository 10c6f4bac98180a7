"""Gymnasium's CartPole in NumPy, `envs` wide in each copy, with ONNX Runtime. It has one seed for all its episodes."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym

from . import onnx_policy
from .harness import Task, Totals, count_steps, main


def batches(task: Task, copy: int) -> Iterator[Any]:
    vector = gym.make_vec(task.env, task.envs, vectorization_mode="vector_entry_point")
    act = onnx_policy.load(task, vector.single_action_space)
    observations, _ = vector.reset(seed=copy)
    while True:
        observations, rewards, terminated, truncated, _ = vector.step(act(observations))
        yield slice(None), rewards, terminated | truncated


def play(task: Task, copy: int) -> Totals:
    return count_steps(task, batches(task, copy), reset_steps=1)


if __name__ == "__main__":
    main(play)
