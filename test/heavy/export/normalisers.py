"""A normaliser's statistics reach the file, or the export is refused."""

import json
import os
import pickle
import tempfile
from functools import partial
from pathlib import Path

import envs
import gymnasium as gym
import numpy as np
import old_files
import onnx
import onnxruntime
import safety
import torch
from gymnasium import wrappers
from safety import vector_env
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.callbacks import CheckpointCallback
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from torch import nn

import stepwell


def trained(env, algorithm=PPO, policy="MlpPolicy", **options):
    settings = {"n_steps": 64, "n_epochs": 1} if algorithm is PPO else {"buffer_size": 100}
    return algorithm(policy, env, seed=0, policy_kwargs={"net_arch": [8]}, **settings).learn(64, **options)


def used(env):
    for seed in range(3):
        env.reset(seed=seed)
    return env


class Normalisers(safety.Case):
    def setUp(self):
        super().setUp()
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def saved(self, model, name="model.zip"):
        model.save(self.folder / name)
        return self.folder / name

    def refuses_module(self, pattern, env, **options):
        self.refuses(pattern, nn.Linear(3, 4), env, outputs=["logits"], **options)

    def assert_gives(self, output, observations, expected):
        (actual,) = onnxruntime.InferenceSession(self.path).run([output], observations)
        np.testing.assert_allclose(actual, expected.detach(), atol=1e-4)

    def test_an_on_policy_model_without_its_statistics(self):
        model = trained(VecNormalize(vector_env("offset")))
        path, env = self.saved(model), envs.make("offset")
        # Its last observation is far outside the bounds, so it is not only the rewards that were normalised.
        for given in (model, path, PPO.load(path)):
            self.refuses(r"(?s)^The model was trained behind VecNormalize(?!.*only rewards)", given, env)
        self.refuses("(?s)trained behind VecNormalize.*only rewards", PPO.load(path, env))
        self.refuses("normaliser in env is new", PPO.load(path), VecNormalize(vector_env("offset")))
        self.refuses("but normalize is False", model, normalize=False)

    def test_a_normaliser_that_is_not_the_one_from_training(self):
        model, file = trained(VecNormalize(vector_env("offset"))), self.folder / "other.pkl"
        path, env = self.saved(model), envs.make("offset")
        other = VecNormalize(DummyVecEnv([partial(envs.make, "offset")] * 4))
        other.reset()
        other.save(file)
        self.refuses("normaliser in env is new", path, other)
        self.refuses("normaliser in env is new", path, env, normalize=file)
        lanes = wrappers.vector.NormalizeObservation(gym.vector.SyncVectorEnv([partial(envs.make, "choice")] * 4))
        lanes.reset(seed=0)
        self.refuses_module("normaliser in env is new", lanes)

        other.reset()
        self.refuses("fewer observations", path, other)
        other.training = False
        stepwell.export(path, self.path, other)
        seen = other.get_original_obs()
        expected = model.policy.predict_values(torch.tensor(other.normalize_obs(seen)))[:, 0]
        self.assert_gives("value", {"observation": seen}, expected)

        rewards_only = VecNormalize(vector_env("offset"), norm_obs=False)
        rewards_only.save(file)
        self.refuses("has norm_obs=False", path, rewards_only)
        self.refuses("has norm_obs=False", path, env, normalize=file)

    def test_a_model_with_normalised_rewards_alone(self):
        model = trained(VecNormalize(vector_env(), norm_obs=False))
        self.refuses("If only rewards were normalised", self.saved(model), envs.make("choice"))
        stepwell.export(self.saved(model), self.path, envs.make("choice"), normalize=False)
        seen = np.float32([[1, 0, -1]])
        self.assert_gives("value", {"observation": seen}, model.policy.predict_values(torch.tensor(seen))[:, 0])

    def test_an_off_policy_model_without_its_statistics(self):
        env = envs.make("offset")
        self.refuses("was trained behind", self.saved(trained(VecNormalize(vector_env("offset")), SAC)), env)
        stepwell.export(self.saved(trained(vector_env("offset"), SAC)), self.path, env)

    def test_statistics_are_found_only_where_they_can_be_no_other_models(self):
        normaliser, env = VecNormalize(vector_env()), envs.make("choice")
        model = trained(normaliser, DQN, callback=CheckpointCallback(32, self.folder, save_vecnormalize=True))
        stepwell.export(self.folder / "rl_model_32_steps", self.path, env)
        early = VecNormalize.load(self.folder / "rl_model_vecnormalize_32_steps.pkl", vector_env())
        seen = np.float32([[1, 0, -1]])
        q_net = DQN.load(self.folder / "rl_model_32_steps").q_net
        self.assert_gives("q_values", {"observation": seen}, q_net(torch.tensor(early.normalize_obs(seen))))

        normaliser.save(self.folder / "vecnormalize.pkl")
        self.refuses(r'pass normalize=".*/vecnormalize.pkl"', self.saved(model, "best_model.zip"), env)
        normaliser.obs_rms.mean += 5
        normaliser.save(self.folder / "best_model_vecnormalize.pkl")
        self.refuses("statistics of this very model", self.folder / "best_model.zip", env)

    def test_statistics_of_a_dict_with_the_spaces_of_old_gym(self):
        model = trained(VecNormalize(vector_env("goal")), policy="MultiInputPolicy")
        old_files.save(model, self.folder / "model.zip")
        statistics = self.folder / "model/vecnormalize.pkl"
        seen = {"goal": np.float32([[1, 0, -1]]), "position": np.float32([[2, 2, 0]])}
        expected = model.policy.predict_values(model.policy.obs_to_tensor(model.env.normalize_obs(seen))[0])[:, 0]
        for given, env, options in [
            (self.folder / "model.zip", envs.make("goal"), {"normalize": statistics}),
            (model, old_files.old_normaliser(model.env), {}),
        ]:
            stepwell.export(given, self.path, env, **options)
            self.assert_gives("value", {f"observation.{key}": part for key, part in seen.items()}, expected)
        self.refuses("normalize names another", model, normalize=statistics)
        self.refuses_module("The statistics have the shape", envs.make("choice"), normalize=statistics)

    def test_a_file_of_statistics_runs_no_code(self):
        made, path = self.folder / "made", self.folder / "statistics.pkl"

        class Other:
            def __reduce__(self):
                return os.mkdir, (str(made),)

        for content in (pickle.dumps(Other()), b"", b"text"):
            path.write_bytes(content)
            self.refuses_module("Cannot read", envs.make("choice"), normalize=path)
        self.assertFalse(made.exists())

    def test_a_model_without_its_gymnasium_wrappers(self):
        model = trained(envs.normalised(envs.make("torque")))
        self.refuses("own environment has a NormalizeObservation", model, envs.make("torque"))
        self.refuses("such as NormalizeObservation is missing", self.saved(model), envs.make("torque"))
        self.refuses("normaliser in env is new", self.saved(model), envs.normalised(envs.make("torque")))

    def test_an_environment_with_other_bounds_for_its_actions(self):
        model, env = trained(envs.rescaled("torque")), envs.make("torque")
        self.refuses("(?s)Choose one.*RescaleAction is missing.*env.action_space = model.action_space", model, env)
        env.action_space = model.action_space
        stepwell.export(model, self.path, env)
        seen = np.float32([[1, 0, -1]])
        self.assert_gives("mean", {"observation": seen}, model.policy.get_distribution(torch.tensor(seen)).mode())

    def test_gymnasium_wrappers_that_cannot_go_into_the_file(self):
        class Own(wrappers.NormalizeObservation):
            pass

        def make():
            return wrappers.NormalizeObservation(envs.make("choice"))

        self.refuses_module("normaliser in env is new", make())
        self.refuses_module("formula is not known", used(Own(envs.make("choice"))))
        self.refuses_module("FrameStackObservation above", wrappers.FrameStackObservation(used(make()), 2))
        for function in (np.tanh, lambda values: values * 2, lambda values: values[::-1].clip(-5, 5)):
            self.refuses_module("only clipping", wrappers.TransformObservation(used(make()), function, None))
        self.refuses_module("Each of the 2 environments", used(gym.vector.SyncVectorEnv([make, make])))
        self.refuses("Each of the 2 environments", trained(DummyVecEnv([make, make])))
        remote = gym.vector.AsyncVectorEnv([make])
        self.addCleanup(remote.close)
        self.refuses_module("in the processes of AsyncVectorEnv", remote)

    def test_a_module_behind_vec_normalize_says_what_it_needs_and_what_it_was_told(self):
        class Shaped(gym.RewardWrapper):
            def reward(self, reward):
                return -reward

        def make(kind):
            return wrappers.StickyAction(Shaped(wrappers.TimeLimit(envs.make(kind), 5)), 0.5)

        env, network, seen = VecNormalize(DummyVecEnv([partial(make, "choice")])), nn.Linear(3, 4), np.ones((1, 3), "f")
        env.obs_rms.mean += 10
        stepwell.export(network, self.path, env, outputs=["logits"], masks="ignore")
        self.assert_gives("logits", {"observation": seen}, network(torch.tensor(seen) - 10))
        settings = json.loads(onnx.load(self.path).metadata_props[-1].value)
        self.assertEqual((settings["wrappers"], settings["masks"]), ({"needs": ["StickyAction"]}, "ignore"))
