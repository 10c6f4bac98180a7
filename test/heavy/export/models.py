"""Exports models into the working folder, and prints for each, as a line of JSON, how it plays in its own framework."""

import json
from functools import partial
from pathlib import Path

import envs
import gymnasium as gym
import numpy as np
import old_files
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
    assert len(set(returns)) > 1 or kind == "Taxi-v4"
    print(json.dumps({"name": name, "kind": kind, "returns": returns, "samples": samples}), flush=True)


def scramble(network):
    """Stands in for long training: a new network acts almost alike on every observation."""
    for name, parameter in network.named_parameters():
        inputs = parameter[0].numel()
        nn.init.normal_(parameter, -0.5 if name == "log_std" else 0, 1.5 / inputs**0.5 if inputs > 1 else 0.1)


def make(kind):
    return gym.make(kind) if "-v" in kind else envs.make(kind)


def sb3(name, algorithm, kind, *wrappers, policy="MlpPolicy", sampled=False, inner=None, zoo=False, **options):
    env = DummyVecEnv([lambda: inner(make(kind)) if inner else make(kind)])
    for wrapper in wrappers:
        env = wrapper(env)
    options.update({"buffer_size": 100} if algorithm in (DQN, SAC, TD3) else {"n_steps": 64})
    model = algorithm(policy, env, seed=0, policy_kwargs={"net_arch": [16], **options.pop("network", {})}, **options)
    model.learn(64)
    scramble(model.policy)
    if kind == "Taxi-v4":
        # It always wants to drop off a passenger, which costs 10 where the mask rules it out.
        model.policy.action_net.bias.data[5] = 100
    if zoo:
        old_files.save(model, Path(f"{name}.zip"))
        stepwell.export(f"{name}.zip", f"{name}.onnx", stack(DummyVecEnv([partial(make, kind)])))
    else:
        stepwell.export(model, f"{name}.onnx")

    env = model.get_env()
    env.unwrapped.envs[0].set_wrapper_attr("update_running_mean", False)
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


def behind_vector_normaliser(name):
    torch.manual_seed(0)
    network = nn.Linear(3, 2).requires_grad_(False)
    normaliser = gym.wrappers.vector.NormalizeObservation(gym.vector.SyncVectorEnv([partial(envs.make, "offset")]))
    env = gym.wrappers.vector.TransformObservation(normaliser, lambda values: values.clip(-1, 1))
    env = gym.wrappers.vector.ClipAction(env)
    for seed in range(20):
        env.reset(seed=seed)
    stepwell.export(network, f"{name}.onnx", env, outputs=["action"])
    assert normaliser.update_running_mean
    assert round(normaliser.obs_rms.count) == 20
    normaliser.update_running_mean = False
    returns = []
    for seed in range(EPISODES):
        (observation, _), total, done = env.reset(seed=seed), 0.0, False
        while not done:
            observation, (reward,), (done,), _, _ = env.step(network(torch.tensor(observation)).numpy())
            total += reward
        returns.append(total)
    report(name, "offset", returns)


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
sb3("ppo-gymnasium-normalized-dict", PPO, "goal", stack, inner=envs.normalised)
sb3("a2c-from-the-zoo", A2C, "offset", VecNormalize, stack, zoo=True)
sb3("ppo-taxi", PPO, "Taxi-v4")
sb3("maskable-ppo-taxi", MaskablePPO, "Taxi-v4", inner=envs.MaskedTaxi)
behind_vector_normaliser("module-behind-a-vector-normaliser")
memory = Memory()
module(
    "recurrent-module", memory, "pair", act_with_memory, outputs=["value", "logits"], initial_state=memory.initial_state
)
module("module-with-two-inputs", Reacher(), "goal", reach, outputs=["squashed_mean", "log_std"])

# The test runs these on the factories that they fit, and on those that they do not.
torch.manual_seed(0)
linear = nn.Linear(3, 2)
stepwell.export(linear, "includes.onnx", envs.restored("torque"), outputs=["action"])
stepwell.export(linear, "leaves.onnx", envs.restored("torque"), outputs=["action"], normalize=False)
stepwell.export(linear, "rescaled.onnx", envs.rescaled("torque"), outputs=["action"])
