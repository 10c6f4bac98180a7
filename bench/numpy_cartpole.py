"""Gymnasium's NumPy-vectorised CartPole and ONNX Runtime in one process.

Usage: numpy_cartpole.py MODEL SECONDS ENVS THREADS
"""

import json
import sys
import time

import gymnasium as gym
import onnxruntime as ort

model, seconds, num_envs, threads = sys.argv[1], float(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4])
options = ort.SessionOptions()
options.intra_op_num_threads = threads
session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
envs = gym.make_vec("CartPole-v1", num_envs, vectorization_mode="vector_entry_point")
observations, _ = envs.reset(seed=0)

steps = 0
start = time.perf_counter()
while time.perf_counter() - start < seconds:
    (logits,) = session.run(None, {"observation": observations})
    observations, *_ = envs.step(logits.argmax(axis=1))
    steps += num_envs
print(json.dumps({"steps": steps, "seconds": time.perf_counter() - start}))
