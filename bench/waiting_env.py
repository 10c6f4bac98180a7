"""An environment whose steps wait 1 to 50 ms: half of them under 2 ms, a tenth over 10 ms, and 4.9 ms on average."""

import time
from typing import Any

import gymnasium as gym
import numpy as np

STEPS = 50


class Waiting(gym.Env[np.ndarray, np.int64]):
    observation_space = gym.spaces.Box(-1, 1, (4,))
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.steps = 0
        return np.zeros(4, np.float32), {}

    def step(self, action: np.int64) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        time.sleep(0.001 / max(self.np_random.random(), 1 / 50))
        self.steps += 1
        return np.zeros(4, np.float32), 1.0, self.steps == STEPS, False, {}
