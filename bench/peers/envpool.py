"""EnvPool's own C++ version of a task, with ONNX Runtime: `envs` on `workers` threads. It seeds each only once.

`async` acts on the first half that is ready, while the others step.
"""

from collections.abc import Iterator
from typing import Any

import envpool

from . import onnx_policy
from .harness import Task, Totals, count_steps, main


def batches(task: Task) -> Iterator[Any]:
    batch = task.envs // 2 if task.mode == "async" else task.envs
    pool = envpool.make_gymnasium(task.env, num_envs=task.envs, batch_size=batch, num_threads=task.workers)
    act = onnx_policy.load(task, pool.action_space)
    pool.async_reset()
    while True:
        observations, rewards, terminated, truncated, info = pool.recv()
        pool.send(act(observations), info["env_id"])
        yield info["env_id"], rewards, terminated | truncated


def play(task: Task, _copy: int) -> Totals:
    return count_steps(task, batches(task), reset_steps=1)


if __name__ == "__main__":
    main(play, abandon=True)
