"""What `stepwell.export` refuses, and what it leaves alone."""

import pickle
import tempfile
import unittest
from functools import partial
from pathlib import Path

import envs
import numpy as np
import onnx
import onnxruntime
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize
from torch import nn

import stepwell

torch.set_num_threads(1)


def vector_env(kind="choice"):
    return DummyVecEnv([partial(envs.make, kind)])


class Custom(nn.Module):
    def __init__(self, finish):
        super().__init__()
        self.head, self.finish = nn.Linear(3, 4), finish

    def forward(self, observation, *state):
        return self.finish(self.head(observation), *state)


class Case(unittest.TestCase):
    def setUp(self):
        self.path = Path(self.enterContext(tempfile.TemporaryDirectory())) / "modèle final.onnx"

    def refuses(self, pattern, model, *env, **options):
        self.path.write_text("the last good export")
        with self.assertRaisesRegex(stepwell.ExportError, pattern):
            stepwell.export(model, self.path, *env, **options)
        self.assertEqual(self.path.read_text(), "the last good export")
        self.assertEqual(list(self.path.parent.iterdir()), [self.path])


class Export(Case):
    def refuses_module(self, pattern, finish, outputs=("logits",), **options):
        self.refuses(pattern, Custom(finish), envs.make("choice"), outputs=outputs, **options)

    def test_training_goes_on_as_if_there_had_been_no_export(self):
        def train(between):
            model = PPO("MlpPolicy", VecFrameStack(VecNormalize(vector_env()), 2), n_steps=64, n_epochs=1, seed=0)
            between(model.learn(64))
            self.assertTrue(model.policy.training)
            return model.learn(64, reset_num_timesteps=False).policy.parameters_to_vector()

        np.testing.assert_array_equal(train(lambda model: stepwell.export(model, self.path)), train(lambda _: None))

    def test_a_module_keeps_its_mode_and_buffers_and_gives_the_same_bytes_twice(self):
        network, env = nn.Sequential(nn.BatchNorm1d(3), nn.Linear(3, 4)), envs.make("choice")
        spaces = pickle.dumps(env.observation_space)
        first, second = (stepwell.export(network, self.path, env, outputs=["logits"]).read_bytes() for _ in range(2))
        self.assertEqual(first, second)
        self.assertNotIn(b'"masks"', first)
        self.assertNotIn(b".py", first)
        self.assertTrue(network.training)
        self.assertEqual(network[0].num_batches_tracked, 0)
        self.assertEqual(pickle.dumps(env.observation_space), spaces)

    def test_a_loaded_image_model_gives_its_values_and_runs_its_convolutions_once(self):
        PPO("CnnPolicy", vector_env("image")).save(self.path.with_suffix(".zip"))
        model, env = PPO.load(self.path.with_suffix(".zip")), envs.make("image")
        stepwell.export(model, self.path, env)
        images = np.stack([env.observation_space.sample() for _ in range(5)])
        (values,) = onnxruntime.InferenceSession(self.path).run(["value"], {"observation": images})
        expected = model.policy.predict_values(model.policy.obs_to_tensor(images)[0])
        np.testing.assert_allclose(values, expected.detach()[:, 0], atol=1e-4)
        self.assertEqual([node.op_type for node in onnx.load(self.path).graph.node].count("Conv"), 3)

    def test_a_model_without_its_wrappers(self):
        model = PPO("MlpPolicy", VecFrameStack(vector_env(), 2))
        self.refuses("VecFrameStack is probably missing", model, vector_env())
        model.env = None
        self.refuses("Expected the training environment", model)

    def test_weights_that_no_file_can_hold(self):
        self.refuses("take 4.0 GiB", nn.Linear(2**15, 2**15, device="meta"), envs.make("choice"), outputs=["logits"])

    def test_an_unknown_wrapper(self):
        class Whitening(VecNormalize):
            pass

        self.refuses("wrapped in Whitening", PPO("MlpPolicy", Whitening(vector_env())))

    def test_a_policy_that_overrides_its_actions(self):
        class Contrary(ActorCriticPolicy):
            def _predict(self, observation, deterministic=False):
                return 3 - super()._predict(observation, deterministic)

        self.refuses("Contrary.predict acts differently", PPO(Contrary, vector_env()))

    def test_a_module_that_cannot_be_converted_faithfully(self):
        self.refuses_module("branches on a tensor", lambda logits: logits if logits.sum() > 0 else -logits)
        self.refuses_module("draws random numbers", lambda logits: logits + torch.randn_like(logits))
        self.refuses_module("holds NaN", lambda logits: logits.log())
        self.refuses_module("rows on axis 0", lambda logits: logits.T)

    def test_a_module_that_is_described_wrongly(self):
        self.refuses_module("Expected outputs to list", nn.Identity(), outputs=None)
        self.refuses_module("Expected outputs to list", nn.Identity(), outputs=["mean"])
        self.refuses_module("a tensor for each of", lambda logits: (logits, logits))
        self.refuses_module("to give zeros", lambda *both: both, initial_state=lambda rows: torch.ones(rows, 2))
        self.refuses_module("Expected masks to be", nn.Identity(), masks=True)
        self.refuses_module("Expected normalize to be", nn.Identity(), normalize=True)
        self.refuses("to be an environment", nn.Linear(4, 2), "CartPole-v1", outputs=["logits"])
        self.refuses("there is no file model.zip", "model.zip")
        self.refuses("is not the zip file", __file__)
        self.refuses("got dict", {})
