"""A Gymnasium environment with an argument, an action mask and a metric. It imports nothing from Stepwell.

stepwell run --env py:examples/maze.py:make --env-arg size=6 --policy random --episodes 200
"""

from typing import Any

import gymnasium as gym
import numpy as np

MOVES = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])


class Maze(gym.Env[np.ndarray, np.int64]):
    """Walk from one corner of a grid to the other, round pillars that move from episode to episode."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.observation_space = gym.spaces.Box(0, size - 1, (2,), np.float32)
        self.action_space = gym.spaces.Discrete(len(MOVES))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        # Pillars stand only on odd rows and columns, so they never close the way.
        self.pillars = np.zeros((self.size, self.size), bool)
        places = self.pillars[1:-1:2, 1:-1:2]
        places[:] = self.np_random.random(places.shape) < 0.7
        self.position = np.zeros(2, int)
        return self.position.astype(np.float32), self.info()

    def step(self, action: np.int64) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if self.is_open(self.position + MOVES[action]):
            self.position += MOVES[action]
        info = self.info()
        return self.position.astype(np.float32), 1.0 if info["success"] else -0.01, info["success"], False, info

    def is_open(self, cell: np.ndarray) -> bool:
        return bool(cell.min() >= 0 and cell.max() < self.size and not self.pillars[tuple(cell)])

    def info(self) -> dict[str, Any]:
        return {
            "action_mask": np.array([self.is_open(self.position + move) for move in MOVES], np.int8),
            "success": bool((self.position == self.size - 1).all()),
        }


def make(size: int = 5) -> gym.Env[np.ndarray, np.int64]:
    return gym.wrappers.TimeLimit(Maze(size), max_episode_steps=4 * size * size)
