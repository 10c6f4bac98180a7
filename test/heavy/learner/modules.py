"""Publishes modules whose weights an exporter would merge, fold or drop."""

import copy
import tempfile
import unittest
from pathlib import Path

import gymnasium as gym
import torch
from torch import nn
from torch.testing import assert_close

import stepwell

OUTPUTS = ["logits", "value"]


class Awkward(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.zeros(4))
        self.register_buffer("variance", torch.ones(4), persistent=False)
        self.convolution = nn.Sequential(nn.Conv1d(1, 2, 1), nn.BatchNorm1d(2), nn.Flatten())
        self.first, self.tied = nn.Linear(8, 8), nn.Linear(8, 8)
        self.tied.weight = self.first.weight
        self.normed = nn.utils.parametrizations.weight_norm(nn.Linear(8, 8))
        self.transposed = nn.Parameter(torch.randn(8, 8) / 3)
        self.log_scale = nn.Parameter(torch.zeros(()))
        self.dropout = nn.Dropout()
        self.actor, self.critic, self.unused = nn.Linear(8, 2), nn.Linear(8, 1), nn.Linear(3, 3)
        self.temperature = 1.0
        for name, parameter in self.named_parameters():
            if name.endswith("bias"):
                nn.init.zeros_(parameter)

    def forward(self, observation):
        hidden = self.convolution(((observation - self.mean) / self.variance.sqrt())[:, None])
        hidden = self.normed(self.tied(self.first(hidden).tanh()).tanh())
        hidden = self.dropout(hidden @ self.transposed.T * self.log_scale.exp())
        return self.actor(hidden) / self.temperature, self.critic(hidden)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.memory, self.actor, self.critic = nn.LSTM(4, 8, num_layers=2), nn.Linear(8, 2), nn.Linear(8, 1)

    def forward(self, observation, state):
        hidden, state = self.memory(observation[None], state)
        return self.actor(hidden[0]), self.critic(hidden[0]), state


class Gaussian(nn.Module):
    """The exporter names a value after its operator, and one of these has an output's name."""

    def __init__(self):
        super().__init__()
        self.hidden, self.log_std = nn.Linear(3, 8), nn.Parameter(torch.zeros(1))

    def forward(self, observation):
        return self.hidden(observation).mean(1, keepdim=True) * 2, self.log_std


@torch.no_grad()
def nudge(tensor):
    tensor.add_(torch.rand_like(tensor) / 5)


class Modules(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        torch.manual_seed(0)
        cls.client = stepwell.Client(threads=1)
        cls.addClassCleanup(cls.client.close)

    def open(self, module, **settings):
        stream = self.client.open_stream("CartPole-v1", module, outputs=OUTPUTS, **settings)
        self.addCleanup(stream.close)
        return stream

    def assert_acted(self, fragment, step, logits, value):
        chosen = logits.log_softmax(1).gather(1, torch.from_numpy(fragment.action[step])[:, None])[:, 0]
        for ours, theirs in [(chosen, fragment.log_probability), (value[:, 0], fragment.value)]:
            assert_close(torch.from_numpy(theirs[step]), ours.detach(), rtol=1e-5, atol=1e-5)

    def assert_acts_as(self, stream, module):
        fragment = next(stream)
        self.assert_acted(fragment, 0, *copy.deepcopy(module).eval()(torch.from_numpy(fragment.observation[0])))

    def test_each_tensor_reaches_the_graph_and_all_else_is_refused(self):
        module = Awkward()
        stream = self.open(module, envs=8, steps=1)
        self.assert_acts_as(stream, module)
        for name, tensor in [*module.named_parameters(), *module.named_buffers()]:
            if tensor.is_floating_point():
                with self.subTest(name):
                    nudge(tensor)
                    stream.publish(module)
                    self.assert_acts_as(stream, module)
        self.assertTrue(module.dropout.training)
        self.assertEqual(module.convolution[1].num_batches_tracked, 0)

        other = Awkward()
        version = stream.publish(other)
        warmer, untied, wider, diverged = (copy.deepcopy(module) for _ in range(4))
        warmer.temperature = 1.01
        untied.tied.weight = nn.Parameter(torch.randn(8, 8))
        wider.actor = nn.Linear(8, 3)
        diverged.log_scale.data.fill_(torch.nan)
        for refused, reason in [
            (warmer, "register_buffer"),
            (untied, "not published"),
            (wider, r"actor.weight as torch.float32 \[2, 8\]"),
            (diverged, "diverged"),
            (nn.Linear(4, 2), "lacks it"),
            (module.state_dict(), "the module itself"),
        ]:
            self.assertRaisesRegex(stepwell.InputError, reason, stream.publish, refused)
        self.assert_acts_as(stream, other)
        self.assertEqual(stream.publish(module), version + 1)

        with tempfile.TemporaryDirectory() as folder:
            stream.publish(stepwell.export(other, Path(folder, "whole.onnx"), stream, outputs=OUTPUTS))
            # This one says nothing of masks, where the stream's own file does.
            stream.publish(stepwell.export(other, Path(folder, "whole.onnx"), gym.make("CartPole-v1"), outputs=OUTPUTS))
        self.assert_acts_as(stream, other)
        self.assertRaisesRegex(stepwell.InputError, "graph that it made", stream.publish, module)

    def test_a_gaussian_keeps_its_draw_and_the_environment_gets_it_clipped(self):
        module = Gaussian()
        with self.client.open_stream("Pendulum-v1", module, outputs=["mean", "log_std"], envs=64, steps=1) as stream:
            module.log_std.data.fill_(1.5)
            stream.publish(module)
            fragment = next(stream)
        mean, log_std = module(torch.from_numpy(fragment.observation[0]))
        drawn = torch.from_numpy(fragment.sampled_action[0])
        self.assertGreater(drawn.abs().max(), 2)
        assert_close(torch.from_numpy(fragment.action[0]), drawn.clamp(-2, 2))
        expected = torch.distributions.Normal(mean, log_std.exp()).log_prob(drawn)[:, 0]
        assert_close(torch.from_numpy(fragment.log_probability[0]), expected)

    def test_a_module_keeps_to_a_mask_unless_it_is_told_not_to(self):
        class Scaled(nn.Linear):
            def forward(self, observation):
                return super().forward(observation.float()[:, None] / 500)

        module = Scaled(1, 6)
        for masks, all_legal in [(None, True), ("ignore", False)]:
            with self.client.open_stream(
                "gym:Taxi-v4", module, outputs=["logits"], envs=4, steps=20, masks=masks
            ) as stream:
                fragment = next(stream)
                legal = torch.from_numpy(fragment.mask).gather(2, torch.from_numpy(fragment.action)[..., None])
                self.assertEqual(bool(legal.all()), all_legal)
                with tempfile.TemporaryDirectory() as folder:
                    stream.publish(stepwell.export(module, Path(folder, "whole.onnx"), stream, outputs=["logits"]))

    def test_an_lstm_is_replayed_from_the_state_at_the_start_of_each_fragment(self):
        module = Recurrent()
        stream = self.open(
            module,
            initial_state=lambda rows: (torch.zeros(2, rows, 8), torch.zeros(2, rows, 8)),
            envs=6,
            steps=7,
            max_steps=10,
        )
        for parameter, fragment in zip(module.parameters(), stream, strict=False):
            state = [torch.from_numpy(part).movedim(0, 1) for part in fragment.state.values()]
            for step, observation in enumerate(torch.from_numpy(fragment.observation)):
                goes_on = torch.from_numpy(fragment.step[step] > 0)[:, None]
                logits, value, state = module(observation, tuple(part * goes_on for part in state))
                self.assert_acted(fragment, step, logits, value)
            nudge(parameter)
            stream.publish(module)


if __name__ == "__main__":
    unittest.main()
