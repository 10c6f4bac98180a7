"""Times one of inference-networks.js's networks in PyTorch, from main memory to main memory, and prints JSON.

Usage: inference-torch.py NETWORK DTYPE cpu|cuda ROWS...
"""

import json
import statistics
import sys
import time
from itertools import pairwise

import torch
from torch import nn


def mlp(sizes: list[int], activation: type[nn.Module]) -> list[nn.Module]:
    return [part for a, b in pairwise(sizes) for part in (nn.Linear(a, b), activation())][:-1]


def build(name: str) -> tuple[list[nn.Module], tuple[int, ...]]:
    if name == "arena":
        return mlp([231, 256, 256, 256, 90], nn.LeakyReLU), (231,)
    if name == "frames":
        return mlp([72960, 1024, 512, 256, 128, 3], nn.ReLU), (72960,)
    shapes = [(4, 32, 8, 4), (32, 64, 4, 2), (64, 64, 3, 1)]
    convolutions = [part for shape in shapes for part in (nn.Conv2d(*shape), nn.ReLU())]
    return [*convolutions, nn.Flatten(), *mlp([3136, 512, 6], nn.ReLU)], (4, 84, 84)


name, dtype, device, *batches = sys.argv[1:]
torch.backends.cudnn.allow_tf32 = False
layers, shape = build(name)
network = nn.Sequential(*layers).to(device).eval()
medians_ms = []
with torch.inference_mode():
    for rows in batches:
        observations = torch.randint(0, 256, (int(rows), *shape)).to(getattr(torch, dtype))
        times_ms = []
        while len(times_ms) < 4 or sum(times_ms[1:]) < 500:
            start = time.perf_counter()
            network(observations.to(device).float()).cpu()
            times_ms.append((time.perf_counter() - start) * 1000)
        medians_ms.append(statistics.median(times_ms[1:]))
print(json.dumps(medians_ms))
