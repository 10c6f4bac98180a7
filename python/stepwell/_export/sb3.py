"""Stable-Baselines3 and sb3-contrib models."""

import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.dqn.policies import DQNPolicy

from stepwell._export.pipeline import Normalize
from stepwell._export.plan import Array, ExportError, Plan, Series, State, Tensors, fields_of, private_copy, repeat
from stepwell._export.training import pipeline_of


def plan_sb3(model: BaseAlgorithm, env: Any, normalize: Normalize, saved_at: Path | None) -> Plan:
    env = model.get_env() if env is None else env
    if not hasattr(env, "observation_space"):
        raise ExportError(
            "Expected the training environment, since a saved model does not hold the wrappers that it "
            f"had, got {type(env).__name__}. Call export(model, path, env) with env wrapped as in training."
        )
    for space in [model.action_space, *fields_of(model.observation_space).values()]:
        if np.any(getattr(space, "start", 0)):
            raise ExportError(f"Stable-Baselines3 ignores the start of {space}. Wrap the environment to count from 0.")
    pipeline = pipeline_of(model, env, normalize, saved_at)
    policy: Any = private_copy(model.policy)
    untouched = private_copy(model.policy)
    lstms = [lstm for name in ("lstm_actor", "lstm_critic") if (lstm := getattr(policy, name, None)) is not None]
    memory = [torch.zeros(1, lstm.num_layers, lstm.hidden_size) for lstm in lstms for _ in ("hidden", "cell")]

    def step(observations: Tensors, state: State) -> tuple[Tensors, State]:
        seen, frames = pipeline.step(observations, state[len(memory) :])
        outputs, remembered = _forward(policy, seen.get("", seen), lstms, state[: len(memory)])
        return outputs, [*remembered, *frames]

    def original(series: Series, rows: int) -> list[Tensors]:
        state: State = repeat(memory, rows)
        results, own_state = [], None
        for batch in pipeline.original(series, rows):
            observation = batch.get("", batch)
            outputs, state = _forward(policy, untouched.obs_to_tensor(observation)[0], lstms, state)
            actions, own_state = untouched.predict(observation, own_state, deterministic=True)
            if not _would_choose(policy, outputs, actions):
                raise ExportError(
                    f"{type(policy).__name__}.predict acts differently from the policy's own distribution, probably "
                    "because a subclass overrides it. Export a torch.nn.Module that returns its actions."
                )
            results.append(outputs)
        return results

    return Plan(
        pipeline.fields,
        policy,
        step,
        [*memory, *pipeline.state],
        original,
        model.action_space,
        policy.squash_output,
        pipeline.stacks,
        pipeline.wrappers,
        "apply" if "action_masks" in inspect.signature(model.predict).parameters else "ignore",
    )


def _forward(policy: Any, observation: Any, lstms: Sequence[torch.nn.LSTM], state: State) -> tuple[Tensors, State]:
    after = list(state)

    def one_step(features: torch.Tensor, _state: None, _starts: None, lstm: torch.nn.LSTM) -> tuple[torch.Tensor, None]:
        own = slice(2 * lstms.index(lstm), 2 * lstms.index(lstm) + 2)
        latent, parts = lstm(features[None], tuple(part.transpose(0, 1).contiguous() for part in state[own]))
        after[own] = [part.transpose(0, 1) for part in parts]
        return latent[0], None

    if lstms:
        # sb3-contrib's own version branches on which episodes start, which no graph with a free batch axis can do.
        policy._process_sequence = one_step
    return _outputs_of(policy, (observation, None, None) if lstms else (observation,)), after


def _outputs_of(policy: Any, arguments: tuple[Any, ...]) -> Tensors:
    # gSDE keeps its noise for many steps, so drawing anew at each would be another policy. It is exported as greedy.
    if hasattr(policy, "get_distribution"):
        result = policy.get_distribution(*arguments)
        distribution = result[0] if isinstance(result, tuple) else result
        head = {"action": distribution.mode()} if getattr(policy, "use_sde", False) else _parameters_of(distribution)
        return {**head, "value": policy.predict_values(*arguments)[:, 0]}
    if isinstance(policy, DQNPolicy):
        return {"q_values": policy.q_net(*arguments)}
    actor = getattr(policy, "actor", None)
    if actor is not None and hasattr(actor, "get_action_dist_params") and not actor.use_sde:
        mean, log_std, _ = actor.get_action_dist_params(*arguments)
        return {"mean": mean, "log_std": log_std}
    return {"action": policy._predict(*arguments, deterministic=True)}


def _parameters_of(distribution: Any) -> Tensors:
    inner = getattr(distribution, "distributions", None) or distribution.distribution
    if isinstance(inner, torch.distributions.Normal):
        return {"mean": inner.loc, "log_std": inner.scale.log()}
    parts = inner if isinstance(inner, list) else [inner]
    if all(isinstance(part, torch.distributions.Categorical | torch.distributions.Bernoulli) for part in parts):
        return {"logits": torch.cat([part.logits for part in parts], 1)}
    return {"action": distribution.mode()}


def _would_choose(policy: Any, outputs: Tensors, actions: Array) -> bool:
    """Whether the greedy reading of the outputs gives these actions."""
    space = policy.action_space
    kind, head = next((name, tensor.numpy()) for name, tensor in outputs.items())
    if isinstance(space, spaces.Box):
        head = head.reshape(actions.shape)
        if policy.squash_output:
            head = policy.unscale_action(np.tanh(head) if kind == "mean" else head)
        head = head.clip(space.low, space.high)
    elif kind != "action" and isinstance(space, spaces.MultiBinary):
        head = head > 0 if head.size == actions.size else head.reshape(-1, 2).argmax(1)
    elif kind != "action":
        ends = np.cumsum(getattr(space, "nvec", [head.shape[1]]))[:-1]
        head = np.stack([part.argmax(1) for part in np.split(head, ends, axis=1)], 1)
    return np.allclose(head.reshape(actions.shape), actions, rtol=1e-4, atol=1e-4)
