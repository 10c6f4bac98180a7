"""Sample Factory's sampler with no learner: `workers` double-buffered rollout workers, and `servers` inference workers.

Each half of a worker holds `envs` environments as one vector, which is its batched sampling.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from sample_factory.algo.sampling.simplified_sampling_api import SyncSamplingAPI
from sample_factory.algo.utils.context import global_model_factory
from sample_factory.algo.utils.env_info import extract_env_info
from sample_factory.algo.utils.make_env import BatchedListToDictWrapper, make_env_func_batched
from sample_factory.algo.utils.tensor_dict import TensorDict
from sample_factory.cfg.arguments import parse_full_cfg, parse_sf_args
from sample_factory.envs.env_utils import register_env
from sample_factory.model.actor_critic import ActorCritic

from . import shares
from .harness import Task, Totals, main
from .torch_policy import Policy

HALVES = 2


def forward_attribute(wrapper: gym.Wrapper[Any, Any, Any, Any], name: str) -> Any:
    if name not in ("num_agents", "is_multiagent"):
        raise AttributeError(name)
    return getattr(wrapper.env, name)


# Sample Factory reads those through this wrapper, as Gymnasium allowed before 1.0.
BatchedListToDictWrapper.__getattr__ = forward_attribute


class Vector(gym.Env[Any, Any]):
    """Sample Factory takes a vector of environments as one with many agents."""

    is_multiagent = True

    def __init__(self, task: Task, _name: str, _cfg: Any, place: Any, *_: Any, **__: Any) -> None:
        # One with no place is made only to be asked for its spaces.
        lanes = task if place else replace(task, envs=1)
        self.vector = shares.vector(lanes, shares.Share(task, place.env_id if place else 0, HALVES * task.workers))
        self.num_agents = task.envs
        self.observation_space = self.vector.single_observation_space
        self.action_space = self.vector.single_action_space

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        return self.vector.reset(seed=seed)[0], {}

    def step(self, actions: Any) -> Any:
        observations, rewards, terminated, truncated, _ = self.vector.step(np.asarray(actions))
        return observations, rewards.astype(np.float32), terminated, truncated, {}


class Actor(ActorCritic):
    """It has no critic and draws no sample. Zeros fill their columns."""

    def __init__(self, task: Task, cfg: Any, observation_space: Any, action_space: Any) -> None:
        super().__init__(observation_space, action_space, cfg)
        self.policy = Policy(task)

    def device_for_input_tensor(self, _: str) -> torch.device:
        return torch.device("cpu")

    def type_for_input_tensor(self, _: str) -> torch.dtype:
        return torch.float32

    def forward(self, observations: dict[str, torch.Tensor], states: torch.Tensor, values_only: bool = False) -> Any:
        head = self.policy.head(observations["obs"])
        zeros = torch.zeros(len(head))
        return TensorDict(
            actions=self.policy.choose(head),
            action_logits=head if self.policy.discrete else torch.cat((head, head), 1),
            log_prob_actions=zeros,
            values=zeros,
            new_rnn_states=states,
        )


def play(task: Task, _copy: int) -> Totals:
    register_env("workload", partial(Vector, task))
    global_model_factory().register_actor_critic_factory(partial(Actor, task))
    settings = {
        "env": "workload",
        "device": "cpu",
        "num_workers": task.workers,
        "policy_workers_per_policy": task.servers,
        "num_envs_per_worker": HALVES,
        "worker_num_splits": HALVES,
        "batched_sampling": True,
        "rollout": shares.FRAGMENT_STEPS,
        "batch_size": task.envs * shares.FRAGMENT_STEPS,
        "benchmark": True,
        "decorrelate_experience_max_seconds": 0,
        **dict.fromkeys(("use_rnn", "normalize_input", "normalize_returns", "decorrelate_envs_on_one_worker"), False),
        **dict.fromkeys(("env_gpu_observations", "log_to_file", "with_wandb"), False),
    }
    flags = [f"--{name}={value}" for name, value in settings.items()]
    cfg = parse_full_cfg(parse_sf_args(flags)[0], flags)
    torch.set_num_threads(1)
    sampler = SyncSamplingAPI(cfg, extract_env_info(make_env_func_batched(cfg, env_config=None), cfg))
    sampler.start()
    return shares.drain(iter(sampler.get_trajectories_sync, None), range(HALVES * task.workers))


if __name__ == "__main__":
    main(play, abandon=True)
