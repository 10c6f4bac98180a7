"""Makes a framework play a job's own episodes, although it resets environments when it likes and with no seed.

A share is every n-th episode of the job. Its lanes take the next seed at each reset, and idle once none is left. When
all of them idle, the share leaves its totals in the current folder, where any process can find them.
"""

import json
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from . import envs
from .harness import Task, Totals, added

# Steps of each environment in one delivery, for the frameworks that collect fragments.
FRAGMENT_STEPS = 32


def file_of(index: int) -> Path:
    return Path(f"share-{index}.json")


class Share:
    def __init__(self, task: Task, index: int, count: int) -> None:
        self.env, self.index = task.env, index
        self.episodes = range(index, task.episodes, count)
        self.seeds = iter(self.episodes)
        self.totals = Totals(0, 0.0, 0)
        self.add(self.totals)

    def add(self, played: Totals) -> None:
        self.totals = added((self.totals, played))
        if self.totals.episodes == len(self.episodes):
            draft = file_of(self.index).with_suffix(".draft")
            draft.write_text(json.dumps(self.totals))
            draft.rename(file_of(self.index))


class Lane(gym.Env[Any, Any]):
    """It stands in for the checking wrapper of `gymnasium.make`, so a step passes through no more layers than usual."""

    def __init__(self, share: Share) -> None:
        self.share, self.env = share, envs.make(share.env, disable_env_checker=True)
        self.observation_space, self.action_space = self.env.observation_space, self.env.action_space
        self.first = np.zeros(self.observation_space.shape, self.observation_space.dtype)
        self.episode: int | None = None
        self.steps, self.reward = 0, 0.0

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        """An episode that is under way starts again, as after TorchRL's trial steps. One with no step is left alone."""
        untouched = self.episode is not None and self.steps == 0
        if self.episode is None:
            self.episode = next(self.share.seeds, None)
        if self.episode is not None and not untouched:
            self.first, _ = self.env.reset(seed=self.episode)
            self.steps, self.reward = 0, 0.0
        return self.first, {}

    def step(self, action: Any) -> Any:
        if self.episode is None:
            return self.first, 0.0, False, False, {}
        observation, reward, terminated, truncated, _ = self.env.step(action)
        self.steps += 1
        self.reward += float(reward)
        if terminated or truncated:
            self.episode = None
            self.share.add(Totals(self.steps, self.reward, 1))
        return observation, reward, terminated, truncated, {}


def lone_lane(task: Task, index: int, count: int) -> Lane:
    return Lane(Share(task, index, count))


def vector(task: Task, share: Share, autoreset: AutoresetMode = AutoresetMode.SAME_STEP) -> SyncVectorEnv:
    return SyncVectorEnv([partial(Lane, share)] * task.envs, copy=False, autoreset_mode=autoreset)


def drain(deliveries: Iterable[Any], indexes: Iterable[int]) -> Totals:
    """Takes a framework's deliveries until these shares have been played."""
    files = [file_of(index) for index in indexes]
    for _ in deliveries:
        if all(file.exists() for file in files):
            break
    return added(json.loads(file.read_text()) for file in files)
