"""What listing an environment's files costs: `python bench/file_log.py`, with Gymnasium installed."""

import copy
import os
import sys
import time
from pathlib import Path

import gymnasium

sys.path.insert(0, str(Path(__file__).parents[1] / "python"))
from stepwell.host.file_log import FileLog

ROUNDS, CALLS = 200, 200
env = gymnasium.make("CartPole-v1", disable_env_checker=True)
env.reset(seed=0)
state = {"board": list(range(16)), "players": [{"x": 1.0}, {"x": 2.0}]}


def step():
    if env.step(0)[2]:
        env.reset()


WORK = {"a CartPole step": step, "a small deepcopy": lambda: copy.deepcopy(state), "a read": Path(__file__).read_bytes}


def best_microseconds(work):
    def once():
        started = time.perf_counter()
        for _ in range(CALLS):
            work()
        return (time.perf_counter() - started) / CALLS * 1e6

    return min(once() for _ in range(ROUNDS))


before = {name: best_microseconds(work) for name, work in WORK.items()}
log = FileLog()
log.start()
log.write_to(os.devnull)
for name, work in WORK.items():
    after = best_microseconds(work)
    print(f"{name}: {before[name]:.2f} µs, and {after:.2f} with the hook ({after / before[name] - 1:+.1%})")
