"""EnvPool's own C++ environments with ONNX Runtime: `envs` on `workers` threads.

`async` acts on the first half that is ready, while the others step.
"""

from collections.abc import Iterator
from typing import Any

import envpool

from . import envs, onnx_policy
from .harness import Task, serve

TASKS: dict[str, dict[str, Any]] = {
    envs.NATIVE_CARTPOLE: {"task_id": "CartPole-v1"},
    "HalfCheetah-v5": {"task_id": "HalfCheetah-v5"},
    "atari": {"task_id": "Breakout-v5", "episodic_life": True, "reward_clip": True},
}


def collect(task: Task) -> Iterator[int]:
    batch = task.envs // 2 if task.mode == "async" else task.envs
    pool = envpool.make_gymnasium(**TASKS[task.env], num_envs=task.envs, batch_size=batch, num_threads=task.workers)
    act = onnx_policy.load(task)
    pool.async_reset()
    while True:
        observations, _, terminated, truncated, info = pool.recv()
        pool.send(act(observations), info["env_id"])
        yield envs.real_steps(terminated, truncated)


if __name__ == "__main__":
    serve(collect)
