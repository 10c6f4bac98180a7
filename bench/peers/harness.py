"""A contender is a whole command: its one argument is a task as JSON, and its last line is the result."""

import json
import multiprocessing
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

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


def count_steps(task: Task, batches: Iterator[tuple[np.ndarray, np.ndarray]], reset_steps: int) -> Totals:
    """Takes batches of (rewards, endings) until this copy has made its part of `task.steps`.

    `reset_steps` is 1 where a reset takes the place of the step after an ending, and so is no step.
    """
    steps, reward, episodes = 0, 0.0, 0
    while steps * task.copies < task.steps:
        rewards, endings = next(batches)
        ended = int(np.count_nonzero(endings))
        steps += len(rewards) - reset_steps * ended
        reward += float(rewards.sum())
        episodes += ended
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
