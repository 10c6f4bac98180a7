"""The workloads' environments, as Gymnasium has them. `python -m peers.envs ID` prints the sizes of one's spaces."""

import json
import sys
from typing import Any

import gymnasium as gym
import numpy as np

Env = gym.Env[Any, Any]


class WholeGames(gym.Wrapper[Any, Any, Any, Any]):
    """Atari as Stepwell plays it: the last four frames, channels first, and a lost life only clears them."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self.observation_space = gym.spaces.Box(0, 255, (4, 84, 84), np.uint8)
        self.blank = self.frames = np.zeros((4, 84, 84), np.uint8)

    def push(self, frame: np.ndarray) -> np.ndarray:
        self.frames = np.concatenate((self.frames[1:], frame.reshape(1, 84, 84)))
        return self.frames

    def reset(self, **arguments: Any) -> tuple[np.ndarray, dict[str, Any]]:
        self.env.set_wrapper_attr("was_real_done", True)
        return self.begin_life(**arguments), {}

    def begin_life(self, **arguments: Any) -> np.ndarray:
        frame, _ = self.env.reset(**arguments)
        self.frames = self.blank
        return self.push(frame)

    def step(self, action: Any) -> Any:
        frame, reward, terminated, truncated, _ = self.env.step(action)
        if terminated and not self.env.get_wrapper_attr("was_real_done"):
            return self.begin_life(), reward, False, False, {}
        return self.push(frame), reward, terminated, truncated, {}


def make(name: str, **options: Any) -> Env:
    if name == "atari":
        return WholeGames(make_atari(**options))
    if name == "waiting":
        from waiting_env import Waiting

        return Waiting()
    return gym.make(name, **options)


def make_atari(**options: Any) -> Env:
    """That of examples/atari.py, with the game's own score for a reward."""
    from stable_baselines3.common.atari_wrappers import AtariWrapper

    return AtariWrapper(gym.make("ale_py:BreakoutNoFrameskip-v4", **options), clip_reward=False)


if __name__ == "__main__":
    env = make(sys.argv[1])
    inputs, outputs = map(gym.spaces.flatdim, (env.observation_space, env.action_space))
    discrete = isinstance(env.action_space, gym.spaces.Discrete)
    print(json.dumps({"inputs": inputs, "outputs": outputs, "discrete": discrete}))
