"""An Atari game in Stable-Baselines3's usual wrappers. Returns are whole games' own scores, not clipped lives.

pip install ale-py opencv-python-headless stable-baselines3
stepwell run --env py:examples/atari.py:make --env-arg game=SpaceInvaders --policy random --episodes 10
"""

from typing import Any

import ale_py
import gymnasium as gym
from stable_baselines3.common.atari_wrappers import AtariWrapper

gym.register_envs(ale_py)


def make(game: str = "Breakout") -> gym.Env[Any, Any]:
    # The frame stack belongs to the policy: stepwell.export puts a VecFrameStack in the policy's file.
    return AtariWrapper(gym.make(f"{game}NoFrameskip-v4"))
