"""TorchRL's collectors: `workers` asynchronous ones, each with its own copy of the policy and `envs` environments.

They hold a Gymnasium vector, which TorchRL steps as one batch. It resets itself, or with `manual` TorchRL resets it.
"""

import multiprocessing
from functools import partial

from gymnasium.vector import AutoresetMode
from tensordict.nn import TensorDictModule
from torchrl.collectors import MultiAsyncCollector
from torchrl.envs import EnvBase, GymWrapper

from . import shares
from .harness import Task, Totals, main
from .torch_policy import Policy


def make_env(task: Task, index: int) -> EnvBase:
    mode = AutoresetMode.DISABLED if task.mode == "manual" else AutoresetMode.SAME_STEP
    vector = shares.vector(task, shares.Share(task, index, task.workers), mode)
    return GymWrapper(vector, categorical_action_encoding=True)


def play(task: Task, _copy: int) -> Totals:
    # Otherwise each collector would import PyTorch again.
    multiprocessing.set_start_method("fork", force=True)
    collector = MultiAsyncCollector(
        [partial(make_env, task, index) for index in range(task.workers)],
        TensorDictModule(Policy(task), in_keys=["observation"], out_keys=["action"]),
        frames_per_batch=task.envs * shares.FRAGMENT_STEPS,
        num_threads=1,
        num_sub_threads=task.threads,
        trust_policy=True,
    )
    return shares.drain(collector, range(task.workers))


if __name__ == "__main__":
    main(play, abandon=True)
