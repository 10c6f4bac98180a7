"""One of RLlib's env runners, with `envs` environments.

The benchmark starts one on each core, as RLlib does, but not as Ray actors. That spares them Ray's own processes and
the sending of episodes, and opens no port.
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

from . import envs
from .harness import Task, serve
from .torch_policy import Policy


class Module(TorchRLModule):
    def setup(self) -> None:
        self.policy = Policy(self.model_config["path"])

    def _forward(self, batch: dict[str, Any], **_: Any) -> dict[str, Any]:
        return {Columns.ACTIONS: self.policy(batch[Columns.OBS])}


def collect(task: Task) -> Iterator[int]:
    torch.set_num_threads(task.threads)
    native = task.env == envs.NATIVE_CARTPOLE
    register_env("workload", lambda _: envs.make(task.env))
    config = (
        PPOConfig()
        .environment("CartPole-v1" if native else "workload", normalize_actions=False, disable_env_checking=True)
        .env_runners(
            num_env_runners=0,
            num_envs_per_env_runner=task.envs,
            gym_env_vectorize_mode="vector_entry_point" if native else "sync",
            episodes_to_numpy=False,
        )
        .rl_module(rl_module_spec=RLModuleSpec(Module, model_config={"path": task.model}))
    )
    runner = SingleAgentEnvRunner(config=config)
    while True:
        episodes = runner.sample(num_timesteps=task.envs * envs.FRAGMENT_STEPS, explore=False)
        # It keeps finished episodes until its metrics are read.
        runner.get_metrics()
        yield sum(len(episode) for episode in episodes)


if __name__ == "__main__":
    serve(collect)
