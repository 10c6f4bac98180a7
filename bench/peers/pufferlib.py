"""PufferLib's own CartPole, in C, with ONNX Runtime: `envs` in each copy, or in each of `workers`.

Its episodes end at 200 steps, and have no seeds of their own. Half of the workers step while the others are acted on.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pufferlib.vector
from pufferlib.ocean.cartpole.cartpole import Cartpole

from . import onnx_policy
from .harness import Task, Totals, count_steps, main


def make_vector(task: Task) -> Any:
    create = partial(Cartpole, task.envs, report_interval=2**30)
    if not task.workers:
        return pufferlib.vector.make(create, backend=pufferlib.PufferEnv)
    return pufferlib.vector.make(
        create,
        backend=pufferlib.vector.Multiprocessing,
        num_envs=task.workers,
        num_workers=task.workers,
        batch_size=max(1, task.workers // 2),
        zero_copy=task.workers % 2 == 0,
        overwork=True,
    )


def batches(task: Task, copy: int) -> Iterator[Any]:
    vector = make_vector(task)
    act = onnx_policy.load(task, vector.single_action_space)
    vector.async_reset(copy)
    observations, *_ = vector.recv()
    while True:
        vector.send(act(observations))
        observations, rewards, *_, index, _ = vector.recv()
        # It does not flag its time limit, but only an episode's last step has no reward.
        yield index if task.workers else slice(None), rewards, rewards == 0


def play(task: Task, copy: int) -> Totals:
    return count_steps(task, batches(task, copy), reset_steps=0)


if __name__ == "__main__":
    main(play, abandon=True)
