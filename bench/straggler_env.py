"""The Python twin of straggler-env.js."""

import time

import gymnasium as gym
import numpy as np


class Waiting(gym.Env):
    observation_space = gym.spaces.Box(-1, 1, (4,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, straggler):
        self.straggler = straggler

    def reset(self, *, seed=None, options=None):
        self.left, self.wait_seconds = (7, 0.5) if self.straggler and seed == 0 else (20, 0.005)
        return np.zeros(4, np.float32), {}

    def step(self, action):
        time.sleep(self.wait_seconds)
        self.left -= 1
        return np.zeros(4, np.float32), 1.0, self.left == 0, False, {"endSeconds": time.time()}
