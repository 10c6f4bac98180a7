"""TorchRL's collectors: `workers` asynchronous ones, each with its own copy of the policy and `envs` environments.

They hold a Gymnasium vector, which TorchRL steps as one batch. It resets itself, or with `manual` TorchRL resets it.
"""

from collections.abc import Iterator
from functools import partial

from gymnasium.vector import AutoresetMode
from tensordict.nn import TensorDictModule
from torchrl.collectors import MultiAsyncCollector
from torchrl.envs import EnvBase, GymWrapper

from . import envs
from .harness import Task, serve
from .torch_policy import Policy


def make_env(task: Task) -> EnvBase:
    mode = AutoresetMode.DISABLED if task.mode == "manual" else AutoresetMode.SAME_STEP
    vector = envs.make_vector(task.env, task.envs, mode)
    # TorchRL refuses NumPy's CartPole unless told this. Its resets then count as steps, which adds 0.2% to the rate.
    vector.autoreset_mode = mode
    return GymWrapper(vector, categorical_action_encoding=True)


def collect(task: Task) -> Iterator[int]:
    collector = MultiAsyncCollector(
        [partial(make_env, task)] * task.workers,
        TensorDictModule(Policy(task.model), in_keys=["observation"], out_keys=["action"]),
        frames_per_batch=task.envs * envs.FRAGMENT_STEPS,
        num_threads=1,
        num_sub_threads=task.threads,
        trust_policy=True,
    )
    for batch in collector:
        yield batch.numel()


if __name__ == "__main__":
    serve(collect)
