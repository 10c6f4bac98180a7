"""Plain PyTorch modules, through both of its exporters."""

import torch
from gymnasium import spaces
from script import CHOICE, TORQUE, VECTOR, Script, path_of, scramble
from torch import nn


class Recurrent(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.rnn, self.head = kind(5, 6), nn.Linear(6, 4)

    def forward(self, obs, *state):
        latent, after = self.rnn(obs[None], state if len(state) > 1 else state[0])
        return self.head(latent[0]), *(after if len(state) > 1 else [after])


class Gaussian(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.log_std = nn.Linear(5, 3), nn.Parameter(torch.zeros(2))

    def forward(self, obs):
        out = self.body(obs)
        return out[:, :2], self.log_std.expand(obs.shape[0], 2), out[:, 2]


class TwoInputs(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(4, 4)

    def forward(self, position, goal):
        return self.head(torch.cat([position, goal], 1))


class Squeezed(nn.Module):
    def __init__(self, *axis):
        super().__init__()
        self.head, self.axis = nn.Linear(5, 4), axis

    def forward(self, obs):
        return self.head(obs).squeeze(*self.axis)


def mlp(width):
    return nn.Sequential(nn.Linear(5, width), nn.Tanh(), nn.Linear(width, 4))


def record(name, module, inputs=None, outputs=None, space=VECTOR, action_space=CHOICE, states=0, **options):
    torch.manual_seed(1)
    dtype = next(scramble(module).eval().parameters()).dtype
    state = [torch.zeros(1, 1, 6) for _ in range(states)]

    def arguments(observation):
        parts = [observation[key] for key in inputs] if isinstance(observation, dict) else [observation]
        return (*(torch.as_tensor(part, dtype=dtype)[None] for part in parts), *state)

    def act(observation):
        result = module(*arguments(observation))
        head, *rest = result if isinstance(result, tuple) else [result]
        state[:] = rest[:states]
        return head.argmax() if action_space is CHOICE else head[0].numpy().clip(TORQUE.low, TORQUE.high)

    env = Script(space, action_space)
    example = arguments(env.observations[0])
    torch.onnx.export(module, example, path_of(name), input_names=inputs, output_names=outputs, **options)
    env.play(act).save(name)


# The inputs are in another order than the keys, and alike in shape, so only their names tell them apart.
GOAL = spaces.Dict({key: spaces.Box(-3, 3, (2,)) for key in ["goal", "position"]})
for suffix, dynamo in [("", False), ("-dynamo", True)]:
    names = ["obs", "h_in", "c_in"], ["logits", "h_out", "c_out"]
    record(f"torch-lstm{suffix}", Recurrent(nn.LSTM), *names, states=2, dynamo=dynamo)
    record(
        f"torch-gru{suffix}", Recurrent(nn.GRU), ["obs", "hidden"], ["logits", "next_hidden"], states=1, dynamo=dynamo
    )
    record(f"torch-two-inputs{suffix}", TwoInputs(), ["position", "goal"], ["logits"], GOAL, dynamo=dynamo)
    record(f"torch-float16{suffix}", mlp(8).half(), ["obs"], ["logits"], dynamo=dynamo)
    record(f"torch-gaussian{suffix}", Gaussian(), ["obs"], ["mean", "log_std", "value"], VECTOR, TORQUE, dynamo=dynamo)
record("torch-unnamed", mlp(8), dynamo=False)
record("torch-unnamed-gru", Recurrent(nn.GRU), states=1, dynamo=False)
record("torch-external-weights", mlp(64), dynamo=True, external_data=True)
FREE_ROWS = {"dynamic_axes": {"obs": {0: "batch"}, "logits": {0: "batch"}}, "dynamo": False}
record("torch-squeezed", Squeezed(), ["obs"], ["logits"], **FREE_ROWS)
record("torch-squeezed-first", Squeezed(0), ["obs"], ["logits"], **FREE_ROWS)
