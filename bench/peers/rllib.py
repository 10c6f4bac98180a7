"""One of RLlib's env runners in each copy, with `envs` environments.

They are forked, and are not Ray actors. That spares them Ray's own processes, a second import and the sending of
episodes, and opens no port.
"""

from collections.abc import Iterator
from typing import Any

import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner
from ray.tune.registry import register_env

from . import shares
from .harness import Task, Totals, main
from .torch_policy import Policy


class Module(TorchRLModule):
    def setup(self) -> None:
        self.policy = Policy(self.model_config["task"])

    def _forward(self, batch: dict[str, Any], **_: Any) -> dict[str, Any]:
        return {Columns.ACTIONS: self.policy(batch[Columns.OBS])}


def samples(task: Task, share: shares.Share) -> Iterator[Any]:
    torch.set_num_threads(task.threads)
    register_env("workload", lambda _: shares.Lane(share))
    config = (
        PPOConfig()
        .environment("workload", normalize_actions=False, disable_env_checking=True)
        .env_runners(
            num_env_runners=0,
            num_envs_per_env_runner=task.envs,
            gym_env_vectorize_mode="sync",
            episodes_to_numpy=False,
        )
        .rl_module(rl_module_spec=RLModuleSpec(Module, model_config={"task": task}))
    )
    runner = SingleAgentEnvRunner(config=config)
    while True:
        yield runner.sample(num_timesteps=task.envs * shares.FRAGMENT_STEPS, explore=False)
        # It keeps finished episodes until its metrics are read.
        runner.get_metrics()


def play(task: Task, copy: int) -> Totals:
    return shares.drain(samples(task, shares.Share(task, copy, task.copies)), [copy])


if __name__ == "__main__":
    main(play, abandon=True)
