"""Gymnasium's CartPole-v1, stepped as Python users step it, with ONNX Runtime where there is a policy.

Usage: gym_cartpole.py MODEL SECONDS sync|async|bare ENVS PROCESSES

`bare` has no policy and no vector environment: it is the limit for anything that steps this environment in Python.
"""

import json
import multiprocessing
import sys
import time

import gymnasium as gym
import numpy as np
import onnxruntime as ort


def vector(model: str, seconds: float, mode: str, num_envs: int) -> float:
    envs = gym.make_vec("CartPole-v1", num_envs, vectorization_mode=mode, vector_kwargs={"copy": False})
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    observations, _ = envs.reset(seed=0)
    steps = 0
    start = time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        (logits,) = session.run(None, {"observation": observations})
        observations, *_ = envs.step(logits.argmax(axis=1))
        steps += num_envs
    envs.close()
    return steps / elapsed


def bare(seconds: float) -> float:
    """Replays one balanced episode, so that resets are as rare as under the policy."""
    env = gym.make("CartPole-v1", disable_env_checker=True)
    observation, _ = env.reset(seed=0)
    actions = []
    for _ in range(500):
        actions.append(np.int64(observation @ (0.1, 0.3, 3, 1) > 0))
        observation, _, terminated, *_ = env.step(actions[-1])
        assert not terminated
    steps = 0
    start = time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        env.reset(seed=0)
        for action in actions:
            env.step(action)
        steps += len(actions)
    return steps / elapsed


if __name__ == "__main__":
    model, seconds, mode = sys.argv[1], float(sys.argv[2]), sys.argv[3]
    num_envs, processes = int(sys.argv[4]), int(sys.argv[5])
    work, arguments = (bare, (seconds,)) if mode == "bare" else (vector, (model, seconds, mode, num_envs))
    if processes == 1:
        rate = work(*arguments)
    else:
        with multiprocessing.Pool(processes) as pool:
            rate = sum(pool.starmap(work, [arguments] * processes, chunksize=1))
    print(json.dumps({"steps": round(rate * seconds), "seconds": seconds}))
