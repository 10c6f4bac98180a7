"""Times each of a number of publishes of a module until its first fragment. publish.js runs it."""

import json
import sys
import time

import torch
from torch import nn

import stepwell

torch.set_num_threads(1)
module = nn.Sequential(nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 2))
ms = []
with stepwell.Client() as client, torch.no_grad():
    stream = client.open_stream("CartPole-v1", module, outputs=["logits"], envs=8, steps=1)
    for _ in range(int(sys.argv[1])):
        for parameter in module.parameters():
            parameter.add_(torch.randn_like(parameter), alpha=1e-3)
        start = time.perf_counter()
        version = stream.publish(module)
        fragment = next(stream)
        ms.append((time.perf_counter() - start) * 1000)
        assert (fragment.version == version).all()
print(json.dumps({"ms": ms}))
