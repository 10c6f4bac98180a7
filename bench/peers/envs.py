"""The workloads' environments, as Gymnasium has them."""

from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv

Env = gym.Env[Any, Any]

# Stands for the fastest CartPole that a peer can run, natively vectorised or compiled.
NATIVE_CARTPOLE = "native-cartpole"
# Steps of each environment in one delivery, for the peers that collect fragments.
FRAGMENT_STEPS = 32


class FrameStack(gym.Wrapper[Any, Any, Any, Any]):
    """The last four frames, channels first, with one copy a step. Stepwell does this for a policy."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self.observation_space = gym.spaces.Box(0, 255, (4, 84, 84), np.uint8)
        self.blank = self.frames = np.zeros((4, 84, 84), np.uint8)

    def push(self, frame: np.ndarray) -> np.ndarray:
        self.frames = np.concatenate((self.frames[1:], frame.reshape(1, 84, 84)))
        return self.frames

    def reset(self, **arguments: Any) -> tuple[np.ndarray, dict[str, Any]]:
        frame, info = self.env.reset(**arguments)
        self.frames = self.blank
        return self.push(frame), info

    def step(self, action: Any) -> Any:
        frame, *rest = self.env.step(action)
        return self.push(frame), *rest


def make(name: str) -> Env:
    if name == "atari":
        import atari

        return FrameStack(atari.make())
    if name == "waiting":
        from waiting_env import Waiting

        return Waiting()
    return gym.make(name, disable_env_checker=True)


def make_vector(name: str, count: int, autoreset: AutoresetMode = AutoresetMode.NEXT_STEP) -> VectorEnv[Any, Any, Any]:
    """`count` environments in this process. NumPy's CartPole always resets on the next step."""
    if name == NATIVE_CARTPOLE:
        return gym.make_vec("CartPole-v1", count, vectorization_mode="vector_entry_point")
    return SyncVectorEnv([partial(make, name)] * count, copy=False, autoreset_mode=autoreset)


def real_steps(terminated: np.ndarray, truncated: np.ndarray) -> int:
    """Where a reset takes the place of the next step, each ending means one call that is not a step."""
    return len(terminated) - int(np.count_nonzero(terminated | truncated))
