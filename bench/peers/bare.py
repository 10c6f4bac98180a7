"""One environment with no policy and no vector: the limit for anything that steps it in Python."""

from collections.abc import Iterator

from . import envs, onnx_policy
from .harness import Task, serve

TAPE_STEPS = 500


def collect(task: Task) -> Iterator[int]:
    """Replays the policy's own actions, so that steps cost what they do under it and resets are as rare."""
    env, act = envs.make(task.env), onnx_policy.load(task)
    observation, _ = env.reset(seed=0)
    tape = []
    for _ in range(TAPE_STEPS):
        tape.append(act(observation[None])[0])
        observation, _, terminated, truncated, _ = env.step(tape[-1])
        if terminated or truncated:
            observation, _ = env.reset()
    if isinstance(env, envs.FrameStack):
        env = env.env
    # Only CartPole's episodes need the tape to fit their start. Seeding Atari would load the game again.
    seed = 0 if task.env == "CartPole-v1" else None
    env.reset(seed=seed)
    while True:
        for action in tape:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset(seed=seed)
        yield len(tape)


if __name__ == "__main__":
    serve(collect)
