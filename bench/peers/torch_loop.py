"""One PyTorch pass for each step, on the rows of `envs` agents.

The environments of these workloads are TypeScript, so this loop steps none: a real one can only be slower.
"""

from collections.abc import Iterator

import numpy as np
import torch

from .harness import Task, serve
from .torch_policy import Policy


def collect(task: Task) -> Iterator[int]:
    torch.set_num_threads(task.threads)
    policy = Policy(task.model)
    observations = np.random.default_rng(0).random((task.envs, *policy.shape), np.float32)
    with torch.inference_mode():
        while True:
            policy(torch.from_numpy(observations)).numpy()
            yield 1


if __name__ == "__main__":
    serve(collect)
