"""The client on a server of its own. python.test.js runs it in the folder of the environments."""

import os
import tempfile
import unittest
from pathlib import Path
from unittest import mock

import numpy as np
from gymnasium import Env, spaces
from numpy.testing import assert_array_equal

import stepwell

CONSTANT, COUNTING, EXTERNAL = (os.environ.get(name) for name in ("CONSTANT", "COUNTING", "EXTERNAL"))


class Nested(Env):
    observation_space = spaces.Dict(
        {
            "b": spaces.Tuple([spaces.Discrete(9, start=-1), spaces.MultiBinary(2)]),
            "10": spaces.Box(0, 255, (2, 3), np.uint8),
            "2": spaces.Box(-np.inf, np.inf, (1,), np.float16),
            "wide": spaces.Box(0, 2**50, (1,), np.int64),
        }
    )
    action_space = spaces.Dict({"move": spaces.MultiDiscrete([2, 3]), "push": spaces.Box(-1, 1, (2,), np.float64)})

    def reset(self, seed=None, options=None):
        self.count = 0
        return self.observe(), {}

    def step(self, action):
        self.count += 1
        return self.observe(), 1.0, False, self.count == 2, {}

    def observe(self):
        count = self.count
        return {
            "b": (count - 1, np.int8([0, 1])),
            "10": np.full((2, 3), count, np.uint8),
            "2": np.float16([count / 2]),
            "wide": np.int64([2**40 + count]),
        }


class LocalServer(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.client = stepwell.Client(threads=1)
        cls.addClassCleanup(cls.client.close)

    def open(self, env, policy=CONSTANT, **settings):
        stream = self.client.open_stream(env, policy, actions="greedy", **settings)
        self.addCleanup(stream.close)
        return stream

    def test_a_setting_given_in_both_spellings_is_refused(self):
        with self.assertRaisesRegex(stepwell.InputError, "maxSteps is given twice, as 1 and as 2"):
            self.client.submit("./three.mjs", "random", episodes=1, max_steps=1, maxSteps=2)

    def test_fragments_continue_and_keep_what_bootstrapping_needs(self):
        stream = self.open("./three.mjs", COUNTING, envs=2, steps=4)
        first, second = next(stream), next(stream)
        assert_array_equal(first.observation[:, 1, 0], [0, 1, 2, 0])
        assert_array_equal(second.observation[:, 1, 0], [1, 2, 0, 1])
        following = np.roll(first.observation, -1, axis=0)
        following.reshape(-1, 4)[first.final_index] = first.final_observation
        assert_array_equal(following[..., 0].T, [[1, 2, 3, 1]] * 2)
        assert_array_equal([first.state["h"], second.state["h"]], [[[0], [0]], [[1], [1]]])
        self.assertEqual([first.terminated.dtype, first.reward.dtype, second.round], [bool, np.float32, 1])
        first.reward[:] = 5
        assert_array_equal(second.reward, 1)

    def test_nested_spaces_arrive_as_gymnasium_has_them(self):
        stream = self.open(f"py:{__file__}:Nested", "random", envs=1, steps=3)
        self.assertEqual(
            [stream.observation_space, stream.action_space], [Nested.observation_space, Nested.action_space]
        )
        fragment = next(stream)
        for observation, counts in [(fragment.observation, [[0], [1], [0]]), (fragment.final_observation, [2, 1])]:
            counts = np.int64(counts)
            self.assertEqual(list(observation), ["10", "2", "b", "wide"])
            self.assertIsInstance(observation["b"], tuple)
            assert_array_equal(observation["b"][0], counts - 1, strict=True)
            assert_array_equal(observation["10"][..., 1, 2], counts.astype(np.uint8), strict=True)
            assert_array_equal(observation["2"][..., 0], (counts / 2).astype(np.float16), strict=True)
            assert_array_equal(observation["wide"][..., 0], 2**40 + counts, strict=True)
            self.assertEqual(observation["b"][1].dtype, np.int8)
        self.assertTrue(Nested.action_space.contains({key: part[0, 0] for key, part in fragment.action.items()}))
        self.assertEqual([part.dtype for part in fragment.action.values()], [np.int64, np.float64])

    def test_every_action_is_its_versions(self):
        stream = self.open("./three.mjs", envs=3, steps=2, max_lag=1)
        self.assertEqual(stream.parameters["k"], (np.float32, (1,)))
        for k, fragment in zip(range(1, 21), stream, strict=False):
            assert_array_equal(fragment.action[..., 0], fragment.version)
            self.assertEqual(stream.publish({"k": np.float32([k])}), k)

    def test_a_refusal_leaves_the_stream_as_it_was_and_a_file_replaces_all(self):
        stream = self.open("./three.mjs", envs=1, steps=1)
        for update, reason in [
            ({"k": [1.0]}, r"k is float64\[1\], but the graph's is float32\[1\]"),
            ({"k": ["one"]}, "a message holds only"),
            (object(), "Expected an ONNX file or arrays"),
            ("missing.onnx", "cannot be read"),
            (__file__, "not a whole ONNX model"),
        ]:
            self.assertRaisesRegex(stepwell.InputError, reason, stream.publish, update)
        self.assertEqual([next(stream).action.item(), stream.publish(EXTERNAL), next(stream).action.item()], [0, 1, 7])
        stream.close()
        self.assertRaisesRegex(stepwell.StepwellError, "is closed", next, stream)

    def test_a_failure_is_logged_whether_or_not_it_is_read(self):
        with self.assertLogs("stepwell") as logs:
            fragment = next(self.open("./flaky.mjs", envs=1, steps=5))
        self.assertRegex(logs.output[-1], "(?s)round 0, environment 0: .*slipped")
        self.assertEqual([fragment.failures[0].envs, fragment.valid.sum()], [range(1), 4])

    def test_seats_are_by_name(self):
        fragment = next(self.open("./turns.mjs", envs=1, steps=5))
        self.assertEqual({name: seat.episode_return[0] for name, seat in fragment.seats.items()}, {"x": 1, "o": -1})

    def test_opponents_are_drawn_for_each_episode_and_stay_frozen(self):
        stream = self.open(
            "./duel.mjs", opponents={"o": [CONSTANT, {"policy": EXTERNAL, "weight": 2}]}, envs=8, steps=8
        )
        stream.publish({"k": np.float32([3])})
        fragment = next(stream)
        self.assertEqual([[*fragment.seats], {*fragment.action.flat}, {*fragment.reward.flat}], [["x"], {3}, {0, 7}])

    def test_a_job_gives_its_summary_and_episodes(self):
        job = self.client.submit("./three.mjs", [Path(EXTERNAL), CONSTANT], episodes=np.int64(900), max_steps=2)
        summary = job.wait()
        self.assertEqual([summary["status"], *(one["meanReturn"] for one in summary["policies"])], ["completed", 2, 2])
        episodes = [(one["policy"], one["episode"]) for one in self.client.job(job.id).episodes()]
        self.assertEqual(episodes, [(name, index) for name in ("extérieur", "p") for index in range(900)])

    def test_bad_input_is_refused_with_the_reason(self):
        client = self.client
        for call, reason in [
            (lambda: client.submit("CartPole-v1", "random", episodes=1, max_stpes=3), "maxStpes"),
            (lambda: client.submit("CartPole-v1", "random", episodes=1, env_args={"a": object()}), "JSON"),
            (lambda: client.submit("CartPol-v1", "random", episodes=1).wait(), "CartPole-v1"),
            (lambda: client.open_stream("CartPole-v1", "random", envs=0, steps=1), "envs"),
            (lambda: client.job("nothing").summary(), "nothing"),
            (lambda: stepwell.Client("localhost:7700"), "should be a URL"),
        ]:
            self.assertRaisesRegex(stepwell.InputError, reason, call)


class FindingTheCommand(unittest.TestCase):
    def test_node_modules_above_is_found_and_nothing_is_explained(self):
        with tempfile.TemporaryDirectory() as top, mock.patch.dict(os.environ, STEPWELL_BIN="", PATH=top):
            self.addCleanup(os.chdir, os.getcwd())
            command = Path(top, "node_modules/.bin/stepwell")
            command.parent.mkdir(parents=True)
            os.chdir(command.parent.parent)
            self.assertRaisesRegex(stepwell.InputError, "set STEPWELL_BIN", stepwell.Client)
            command.write_text("#!/bin/sh\nexit 1\n")
            command.chmod(0o700)
            self.assertRaisesRegex(stepwell.StepwellError, r"\.bin/stepwell serve --private` did not", stepwell.Client)


if __name__ == "__main__":
    unittest.main()
