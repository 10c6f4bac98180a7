"""Q-learning for the courier of warehouse.py, which updates and publishes its table after every step.

python learn.py URL
"""

import sys
from pathlib import Path

import numpy as np

import stepwell

scheduler, job = sys.argv[1].split("/v1/simulations/")
table = np.full((16, 4), 20, np.float32)

with stepwell.Client(scheduler) as client:
    policy = Path(__file__).with_name("courier.onnx")
    stream = client.open_stream(f"simulation:{job}", policy, seats=["courier"], envs=1, steps=1, actions="greedy")
    print("Learning. Start the simulator.", flush=True)
    try:
        # Each fragment is one step. The simulator's next call waits until this loop comes round again.
        for step in stream:
            # The courier acts at every step. An agent that takes turns gets its rewards and its ending in the rows
            # that are not valid, so it could not skip them: see "Learning from simulators" in docs/simulators.md.
            if not step.valid.item():
                continue
            with stream.training():
                future = 0 if step.terminated.item() else table[step.final_observation.item()].max()
                # The warehouse has no chance in it, so the temporal-difference error is applied in full.
                table[step.observation.item(), step.action.item()] = step.reward.item() + future
            stream.publish({"table": table})
    except stepwell.StepwellError as error:
        print(error)
