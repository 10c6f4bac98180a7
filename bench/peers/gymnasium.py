"""Gymnasium's vector environments with ONNX Runtime: `envs` in this process, or `workers` with a process each."""

from collections.abc import Iterator
from functools import partial

from gymnasium.vector import AsyncVectorEnv

from . import envs, onnx_policy
from .harness import Task, serve


def collect(task: Task) -> Iterator[int]:
    if task.workers:
        vector = AsyncVectorEnv([partial(envs.make, task.env)] * task.workers, copy=False, context="fork")
    else:
        vector = envs.make_vector(task.env, task.envs)
    act = onnx_policy.load(task)
    observations, _ = vector.reset(seed=0)
    while True:
        observations, _, terminated, truncated, _ = vector.step(act(observations))
        yield envs.real_steps(terminated, truncated)


if __name__ == "__main__":
    serve(collect)
