"""Records Gymnasium's classic-control episodes, and NumPy's first draws, into gymnasium.json beside this file."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np

SEEDS = [0, 1, 42, 123456789, 1700000001, 2**31 - 1]
BOUNDS = {"low": -0.3, "high": 0.28}
CASES = [
    ("CartPole-v1", {}, None),
    ("CartPole-v1", {"sutton_barto_reward": True, "max_episode_steps": 30}, BOUNDS),
    ("Acrobot-v1", {}, None),
    ("Acrobot-v1", {"max_episode_steps": 40}, BOUNDS),
    ("MountainCar-v0", {}, None),
    ("MountainCar-v0", {"goal_velocity": 0.045}, BOUNDS),
    ("MountainCarContinuous-v0", {}, None),
    ("MountainCarContinuous-v0", {"goal_velocity": 0.06, "max_episode_steps": 300}, BOUNDS),
    ("Pendulum-v1", {}, None),
    ("Pendulum-v1", {"g": 3.7}, {"x_init": 0.5, "y_init": 4}),
]


def choose(name, skilled, observation, noise):
    """A digit: a discrete action, or a level of a continuous one. Skilled play reaches goals and time limits."""
    if name.startswith("CartPole"):
        return int(observation @ [0.1, 0.5, 3, 1] > 0) if skilled else noise % 2
    if name.startswith("Acrobot"):
        return 2 * int(observation[5] > 0) if skilled else noise % 3
    if name == "MountainCar-v0":
        return 2 * int(observation[1] > 0) if skilled else noise % 3
    return (9 - noise % 2 if observation[-1] > 0 else noise % 2) if skilled else noise % 10


def play(name, args, options, seed, skilled):
    env = gym.make(name, **args)
    noise = np.random.default_rng(seed + 1)
    observation, _ = env.reset(seed=seed, options=options)
    first, digits, total, terminated, truncated = observation.tolist(), "", 0.0, False, False
    while not (terminated or truncated):
        action = digit = choose(name, skilled, observation, int(noise.integers(30)))
        if isinstance(env.action_space, gym.spaces.Box):
            action = np.array([(digit / 4.5 - 1) * float(env.action_space.high[0])], np.float32)
        observation, reward, terminated, truncated, _ = env.step(action)
        digits += str(digit)
        total += float(reward)
    ending = {"last": observation.tolist(), "return": total, "terminated": terminated, "truncated": truncated}
    return {"seed": seed, "first": first, "actions": digits, **ending}


def record(name, args, options):
    episodes = [play(name, args, options, seed, index % 2 == 0) for index, seed in enumerate(SEEDS)]
    space = gym.make(name).observation_space
    bounds = {"low": [str(float(x)) for x in space.low], "high": [str(float(x)) for x in space.high]}
    return {"env": name, "args": args, "resetOptions": options or {}, **bounds, "episodes": episodes}


draws = {seed: np.random.default_rng(seed).random(1000)[[0, 1, 2, 999]].tolist() for seed in SEEDS}
recorded = {"gymnasium": gym.__version__, "numpy": np.__version__, "draws": draws, "cases": [record(*c) for c in CASES]}
Path(__file__).with_name("gymnasium.json").write_text(json.dumps(recorded, separators=(",", ":")) + "\n")
