"""Exports models into the working folder, and prints for each, as a line of JSON, how it plays in its own framework."""

import json
from functools import partial

import envs
import gymnasium as gym
import numpy as np
import torch
from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO, SAC, TD3
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecMonitor, VecNormalize, VecTransposeImage
from torch import nn

import stepwell

EPISODES = 8
SAMPLES = 2000
torch.set_num_threads(1)


def report(name, kind, returns, samples=None):
    assert len(set(returns)) > 1
    print(json.dumps({"name": name, "kind": kind, "returns": returns, "samples": samples}), flush=True)


def scramble(network):
    """Stands in for long training: a new network acts almost alike on every observation."""
    for name, parameter in network.named_parameters():
        inputs = parameter[0].numel()
        nn.init.normal_(parameter, -0.5 if name == "log_std" else 0, 1.5 / inputs**0.5 if inputs > 1 else 0.1)


def sb3(name, algorithm, kind, *wrappers, policy="MlpPolicy", sampled=False, **options):
    env = DummyVecEnv([partial(gym.make if kind.endswith("-v1") else envs.make, kind)])
    for wrapper in wrappers:
        env = wrapper(env)
    options.update({"buffer_size": 100} if algorithm in (DQN, SAC, TD3) else {"n_steps": 64})
    model = algorithm(policy, env, seed=0, policy_kwargs={"net_arch": [16], **options.pop("network", {})}, **options)
    model.learn(64)
    scramble(model.policy)
    stepwell.export(model, f"{name}.onnx")

    env = model.get_env()
    if normalizer := model.get_vec_normalize_env():
        normalizer.training = normalizer.norm_reward = False
    returns = []
    for seed in range(EPISODES):
        env.seed(seed)
        observation, state, total, done = env.reset(), None, 0.0, False
        while not done:
            masks = {"action_masks": env.env_method("action_masks")[0]} if algorithm is MaskablePPO else {}
            action, state = model.predict(observation, state, deterministic=True, **masks)
            observation, (reward,), (done,), _ = env.step(action)
            total += float(reward)
        returns.append(total)
    report(name, kind, returns, sample_returns(model, kind) if sampled else None)


def sample_returns(model, kind):
    env = envs.make(kind, frozen=True)
    actions, _ = model.predict(np.repeat(env.reset()[0][None], SAMPLES, 0))
    return [env.reset() and env.step(action)[1] for action in actions]


class Memory(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.drop, self.head = nn.LSTM(3, 8, num_layers=2), nn.Dropout(), nn.Linear(8, 5)

    def initial_state(self, rows):
        return torch.zeros(2, rows, 8), torch.zeros(2, rows, 8)

    def forward(self, observation, state):
        vector, gain = observation
        latent, state = self.lstm((vector * gain[:, None])[None], state)
        out = self.head(self.drop(latent[0]))
        return out[:, 4], out[:, :4], state


class Reacher(nn.Module):
    def __init__(self):
        super().__init__()
        self.head, self.log_std = nn.Linear(6, 2), nn.Parameter(torch.zeros(2))

    def forward(self, position, goal):
        return self.head(torch.cat([position, goal], 1)), self.log_std


def module(name, network, kind, act, **options):
    torch.manual_seed(0)
    scramble(network)
    env = envs.make(kind)
    stepwell.export(network, f"{name}.onnx", env, **options)
    network.eval().requires_grad_(False)
    returns = []
    for seed in range(EPISODES):
        (observation, _), state, total, done = env.reset(seed=seed), None, 0.0, False
        while not done:
            action, state = act(network, observation, state)
            observation, reward, done, _, _ = env.step(action.numpy())
            total += reward
        returns.append(total)
    report(name, kind, returns)


def act_with_memory(network, observation, state):
    _, logits, state = network([torch.tensor(part)[None] for part in observation], state)
    return logits[0].argmax(), state


def reach(network, observation, _):
    mean, _ = network(**{key: torch.tensor(part)[None] for key, part in observation.items()})
    return torch.tensor([0, 2.5]) + torch.tensor([2, 2.5]) * mean[0].tanh(), None


stack = partial(VecFrameStack, n_stack=3)
cnn = {"features_extractor_kwargs": {"features_dim": 16}}
sb3("ppo-normalized-pendulum", PPO, "Pendulum-v1", partial(VecNormalize, clip_obs=1.5))
sb3("ppo-stacked-images", PPO, "image", VecMonitor, stack, policy="CnnPolicy", network=cnn)
sb3("ppo-normalized-then-stacked", PPO, "offset", VecNormalize, stack)
sb3(
    "a2c-stacked-then-normalized-dict",
    A2C,
    "camera",
    stack,
    partial(VecNormalize, norm_obs_keys=["value"]),
    policy="MultiInputPolicy",
)
sb3("a2c-normalized-dict-image", A2C, "camera", VecNormalize, policy="MultiInputPolicy")
sb3("a2c-discrete-observations", A2C, "grid", policy="MultiInputPolicy")
sb3("ppo-gaussian", PPO, "torque", sampled=True)
sb3("sac", SAC, "torque", sampled=True)
sb3("sac-gsde", SAC, "torque", use_sde=True)
sb3("td3", TD3, "torque")
sb3("dqn-transposed-then-stacked", DQN, "image", VecTransposeImage, stack, policy="CnnPolicy", network=cnn)
sb3("recurrent-ppo", RecurrentPPO, "choice", policy="MlpLstmPolicy", network={"lstm_hidden_size": 8}, batch_size=64)
sb3("maskable-ppo", MaskablePPO, "masked")
sb3("ppo-categorical", PPO, "choice", sampled=True)
memory = Memory()
module(
    "recurrent-module", memory, "pair", act_with_memory, outputs=["value", "logits"], initial_state=memory.initial_state
)
module("module-with-two-inputs", Reacher(), "goal", reach, outputs=["squashed_mean", "log_std"])
