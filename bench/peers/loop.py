"""The loop that a user would write: `envs` environments in each copy, and one ONNX Runtime pass for all of them.

With the mode `seed-once`, only an environment's first reset is seeded.
"""

import numpy as np

from . import envs, onnx_policy
from .harness import Task, Totals, main


def play(task: Task, copy: int) -> Totals:
    episodes = range(copy, task.episodes, task.copies)
    if not episodes:
        return Totals(0, 0.0, 0)
    playing = [envs.make(task.env) for _ in episodes[: task.envs]]
    observations = [env.reset(seed=seed)[0] for env, seed in zip(playing, episodes, strict=False)]
    waiting = iter(episodes[task.envs :])
    act = onnx_policy.load(task, playing[0].action_space)
    steps, total = 0, 0.0
    while playing:
        actions = act(np.array(observations))
        steps += len(playing)
        stepping, playing, observations = playing, [], []
        # Environments take a Python integer faster than one of NumPy's.
        for env, action in zip(stepping, actions.tolist() if actions.ndim == 1 else actions, strict=True):
            observation, reward, terminated, truncated, _ = env.step(action)
            total += float(reward)
            if terminated or truncated:
                if (seed := next(waiting, None)) is None:
                    continue
                observation, _ = env.reset(seed=None if task.mode == "seed-once" else seed)
            playing.append(env)
            observations.append(observation)
    return Totals(steps, total, len(episodes))


if __name__ == "__main__":
    main(play)
