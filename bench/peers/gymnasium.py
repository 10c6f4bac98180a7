"""Gymnasium's `AsyncVectorEnv` with ONNX Runtime: `workers` processes of one environment, in lock step."""

from collections.abc import Iterator
from functools import partial

from gymnasium.vector import AsyncVectorEnv, AutoresetMode

from . import onnx_policy, shares
from .harness import Task, Totals, main


def steps(task: Task) -> Iterator[None]:
    makers = [partial(shares.lone_lane, task, index, task.workers) for index in range(task.workers)]
    vector = AsyncVectorEnv(makers, copy=False, context="fork", autoreset_mode=AutoresetMode.SAME_STEP)
    act = onnx_policy.load(task, vector.single_action_space)
    observations, _ = vector.reset()
    while True:
        observations, *_ = vector.step(act(observations))
        yield


def play(task: Task, _copy: int) -> Totals:
    return shares.drain(steps(task), range(task.workers))


if __name__ == "__main__":
    main(play, abandon=True)
