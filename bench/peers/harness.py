"""A contender is a whole command: its one argument is a task as JSON, and its last line is the result."""

import json
import multiprocessing
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np


@dataclass(frozen=True)
class Task:
    """A job, and the contender's settings. Each contender says which it reads.

    Episode i is reset with seed i, as in a Stepwell job with the default seed. A contender that cannot seed each
    episode makes `steps` steps instead. `copies` forked processes share the job.
    """

    env: str
    model: str
    episodes: int
    steps: int = 0
    copies: int = 1
    envs: int = 1
    workers: int = 0
    servers: int = 1
    threads: int = 1
    mode: str = ""


class Totals(NamedTuple):
    steps: int
    reward: float
    episodes: int


def added(parts: Iterable[Totals]) -> Totals:
    return Totals(*map(sum, zip(*parts, strict=True)))


def count_steps(task: Task, batches: Iterator[tuple[Any, np.ndarray, np.ndarray]], reset_steps: int) -> Totals:
    """Takes batches of (index of their environments, rewards, endings) until this copy has made its part of the steps.

    `reset_steps` is 1 where a reset takes the place of the step after an ending, and so is no step. The reward is that
    of the episodes that ended.
    """
    steps, reward, episodes = 0, 0.0, 0
    returns = np.zeros(task.envs * max(1, task.workers), np.float32)
    while steps * task.copies < task.steps:
        index, rewards, endings = next(batches)
        returns[index] += rewards
        steps += len(rewards)
        if ended := int(np.count_nonzero(endings)):
            steps -= reset_steps * ended
            episodes += ended
            reward += float(returns[index][endings].sum())
            returns[index] *= ~endings
    return Totals(steps, reward, episodes)


def main(play: Callable[[Task, int], Totals], *, abandon: bool = False) -> None:
    """`play` is given the task and which of its copies to be.

    With `abandon` the process ends at the result, so that a framework is not charged for winding down its workers.
    """
    task = Task(**json.loads(sys.argv[1]))
    if task.copies == 1:
        totals = play(task, 0)
    else:
        with ProcessPoolExecutor(task.copies, multiprocessing.get_context("fork")) as pool:
            totals = added(pool.map(play, [task] * task.copies, range(task.copies)))
    mean = totals.reward / totals.episodes if totals.episodes else None
    print(json.dumps({"steps": totals.steps, "meanReturn": mean}), flush=True)
    if abandon:
        os._exit(0)
