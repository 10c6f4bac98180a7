"""Makes checkpoints in both formats, or evaluates them as a Stable-Baselines3 user would."""

import json
import sys
import time
from pathlib import Path

import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy


def make(folder: Path, count: int, trained: str) -> dict:
    """A path from random weights to the trained ones stands in for a training run."""
    import onnx
    from onnx import numpy_helper

    graph = onnx.load(trained)
    stored = {tensor.name: tensor for tensor in graph.graph.initializer}
    tensors = [stored[name] for node in graph.graph.node if node.op_type == "Gemm" for name in node.input[1:]]
    ends = [numpy_helper.to_array(tensor).copy() for tensor in tensors]
    model = PPO("MlpPolicy", "CartPole-v1", seed=0, device="cpu")
    parameters = [*model.policy.mlp_extractor.policy_net.parameters(), *model.policy.action_net.parameters()]
    random = np.random.default_rng(0)
    for index in range(count):
        share = index / (count - 1)
        for tensor, end, parameter in zip(tensors, ends, parameters, strict=True):
            weights = (share * end + (1 - share) * random.normal(0, end.std(), end.shape)).astype(np.float32)
            tensor.CopyFrom(numpy_helper.from_array(weights, tensor.name))
            parameter.data.copy_(torch.from_numpy(weights))
        onnx.save(graph, folder / f"step-{index:02}.onnx")
        model.save(folder / f"step-{index:02}.zip")
    return {}


def evaluate(folder: Path, episodes: int, max_steps: int, envs: int) -> dict:
    started = time.perf_counter()
    torch.set_num_threads(1)
    env = make_vec_env("CartPole-v1", envs, env_kwargs={"max_episode_steps": max_steps})
    steps, means = 0, []
    for path in sorted(folder.glob("*.zip")):
        env.seed(0)
        returns, lengths = evaluate_policy(PPO.load(path, device="cpu"), env, episodes, return_episode_rewards=True)
        steps += int(sum(lengths))
        means.append(float(np.mean(returns)))
    return {"steps": steps, "seconds": time.perf_counter() - started, "means": means}


if __name__ == "__main__":
    verb, folder, *rest = sys.argv[1:]
    result = make(Path(folder), int(rest[0]), rest[1]) if verb == "make" else evaluate(Path(folder), *map(int, rest))
    print(json.dumps(result))
