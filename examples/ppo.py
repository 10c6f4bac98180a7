"""PPO in one file. Stepwell steps the environments and runs the policy; this process only learns.

pip install './python[export]'
python examples/ppo.py
python examples/ppo.py --env gym:Pendulum-v1 --gamma 0.9 --target -250
"""

import argparse
import json
import time
from collections import deque

import numpy as np
import torch
from gymnasium import spaces
from torch import nn

import stepwell

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--env", default="CartPole-v1", help="with a flat Box observation, and a Discrete or Box action")
parser.add_argument("--scheduler", help="a cluster's URL; without it, a server is started on this machine")
parser.add_argument("--target", type=float, default=475, help="stop at this mean return over 100 episodes")
parser.add_argument("--total-steps", type=int, default=2_000_000, help="give up after this many")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--envs", type=int, default=64)
parser.add_argument("--steps", type=int, default=64, help="of each environment, between updates")
parser.add_argument("--epochs", type=int, default=4)
parser.add_argument("--batch-size", type=int, default=512)
parser.add_argument("--learning-rate", type=float, default=2e-3)
parser.add_argument("--gamma", type=float, default=0.98)
parser.add_argument("--gae-lambda", type=float, default=0.9)
parser.add_argument("--clip", type=float, default=0.2)
args = parser.parse_args()

torch.manual_seed(args.seed)
# A network this small gains nothing from more threads, and the environments need the cores.
torch.set_num_threads(1)


def network(inputs, outputs, last_gain):
    layers = [nn.Linear(inputs, 64), nn.Linear(64, 64), nn.Linear(64, outputs)]
    for layer, gain in zip(layers, [2**0.5, 2**0.5, last_gain], strict=True):
        nn.init.orthogonal_(layer.weight, gain)
        nn.init.zeros_(layer.bias)
    return nn.Sequential(layers[0], nn.Tanh(), layers[1], nn.Tanh(), layers[2])


class Agent(nn.Module):
    def __init__(self, observation_space, action_space):
        super().__init__()
        self.discrete = isinstance(action_space, spaces.Discrete)
        self.outputs = ["logits", "value"] if self.discrete else ["mean", "log_std", "value"]
        self.first_action = int(action_space.start) if self.discrete else 0
        size = int(action_space.n) if self.discrete else action_space.shape[0]
        self.actor = network(observation_space.shape[0], size, last_gain=0.01)
        self.critic = network(observation_space.shape[0], 1, last_gain=1)
        self.log_std = None if self.discrete else nn.Parameter(torch.zeros(size))

    def forward(self, observation):
        """What Stepwell runs. It samples the actions itself."""
        head, value = self.actor(observation), self.critic(observation)
        return (head, value) if self.discrete else (head, self.log_std, value)

    def judge(self, observation, action):
        """The log-probability of each action, and the value of each observation."""
        head, value = self.actor(observation), self.critic(observation)[:, 0]
        if self.discrete:
            return head.log_softmax(1).gather(1, action[:, None] - self.first_action)[:, 0], value
        return torch.distributions.Normal(head, self.log_std.exp(), validate_args=False).log_prob(action).sum(1), value


@torch.no_grad()
def advantages_of(fragment, agent):
    """Generalised advantage estimation. An ending is worth nothing, but a time limit or the fragment's end is not."""
    next_value = np.roll(fragment.value, -1, axis=0)
    final_value = agent.critic(torch.from_numpy(fragment.final_observation).float())
    next_value.flat[fragment.final_index] = final_value[:, 0].numpy()
    next_value[fragment.terminated] = 0
    # Scaled so that a value is about as large as one reward, whatever the horizon.
    advantage = (1 - args.gamma) * fragment.reward + args.gamma * next_value - fragment.value
    carried = np.full_like(advantage, args.gamma * args.gae_lambda)
    carried.flat[fragment.final_index] = 0
    for step in reversed(range(len(advantage) - 1)):
        advantage[step] += carried[step] * advantage[step + 1]
    return advantage


def learn(fragment, agent, optimizer):
    """Returns how far the stream's probability ratios and values were from the learner's own."""
    columns = (fragment.observation, fragment.sampled_action, fragment.log_probability, fragment.value)
    # A row is not valid if its environment failed in that step.
    observation, action, old_log_probability, old_value, advantage = (
        torch.from_numpy(column[fragment.valid]) for column in (*columns, advantages_of(fragment, agent))
    )
    observation, target = observation.float(), old_value + advantage

    with torch.no_grad():
        log_probability, value = agent.judge(observation, action)
        ratio = (log_probability - old_log_probability).exp()
        mismatch = max((ratio - 1).abs().max().item(), (value - old_value).abs().max().item())
    assert mismatch < 1e-4, f"The stream does not act on the learner's weights: they differ by {mismatch}."

    for _ in range(args.epochs):
        for rows in torch.randperm(len(target)).split(args.batch_size):
            log_probability, value = agent.judge(observation[rows], action[rows])
            ratio = (log_probability - old_log_probability[rows]).exp()
            gain = advantage[rows]
            gain = (gain - gain.mean()) / (gain.std(correction=0) + 1e-8)
            policy_loss = -torch.min(ratio * gain, ratio.clamp(1 - args.clip, 1 + args.clip) * gain).mean()
            optimizer.zero_grad()
            (policy_loss + 0.5 * nn.functional.mse_loss(value, target[rows])).backward()
            nn.utils.clip_grad_norm_(agent.parameters(), 0.5, foreach=True)
            optimizer.step()
    return mismatch


with stepwell.Client(args.scheduler) as client:
    seat = client.describe(args.env)
    agent = Agent(seat.observation_space, seat.action_space)
    optimizer = torch.optim.Adam(agent.parameters(), args.learning_rate, eps=1e-5, fused=True)
    stream = client.open_stream(
        args.env, agent, outputs=agent.outputs, envs=args.envs, steps=args.steps, seed=args.seed
    )

    returns, steps, mismatch, start = deque(maxlen=100), 0, 0.0, time.perf_counter()
    for fragment in stream:
        steps += int(fragment.valid.sum())
        returns.extend(fragment.episode_return)
        mean = float(np.mean(returns)) if returns else None
        solved = len(returns) == returns.maxlen and mean >= args.target
        if solved or steps >= args.total_steps:
            break
        with stream.training():
            mismatch = max(mismatch, learn(fragment, agent, optimizer))
        version = stream.publish(agent)
        if version % 10 == 0 and returns:
            print(f"version {version:4}  steps {steps:8}  mean return {mean:7.1f}", flush=True)

    seconds = time.perf_counter() - start
    print(json.dumps({"solved": solved, "meanReturn": mean, "steps": steps, "seconds": seconds, "mismatch": mismatch}))
