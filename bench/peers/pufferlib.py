"""PufferLib's vectors with ONNX Runtime: `envs` in this process or in each of `workers`.

`async` acts on half of the workers while the others step. Its own CartPole is in C, and ends at 200 steps.
"""

from collections.abc import Iterator
from typing import Any

import pufferlib.emulation
import pufferlib.vector

from . import envs, onnx_policy
from .harness import Task, serve


def make_vector(task: Task) -> Any:
    native = task.env == envs.NATIVE_CARTPOLE

    def create(buf: Any = None, seed: int = 0) -> Any:
        if not native:
            return pufferlib.emulation.GymnasiumPufferEnv(envs.make(task.env), buf=buf, seed=seed)
        from pufferlib.ocean.cartpole.cartpole import Cartpole

        return Cartpole(task.envs, report_interval=2**30, buf=buf, seed=seed)

    each = 1 if native else task.envs
    if not task.workers:
        backend = pufferlib.PufferEnv if native else pufferlib.vector.Serial
        return pufferlib.vector.make(create, backend=backend, num_envs=each)
    count = each * task.workers
    return pufferlib.vector.make(
        create,
        backend=pufferlib.vector.Multiprocessing,
        num_envs=count,
        num_workers=task.workers,
        batch_size=each * max(1, task.workers // 2) if task.mode == "async" else count,
        zero_copy=task.workers % 2 == 0,
        overwork=True,
    )


def collect(task: Task) -> Iterator[int]:
    vector, act = make_vector(task), onnx_policy.load(task)
    vector.async_reset(0)
    while True:
        observations, _, terminated, truncated, *_ = vector.recv()
        steps = len(terminated) if task.env == envs.NATIVE_CARTPOLE else envs.real_steps(terminated, truncated)
        vector.send(act(observations))
        yield steps


if __name__ == "__main__":
    serve(collect)
