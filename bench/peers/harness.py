"""Times a collector for `suite/contender-process.js`.

The one argument is a task, as JSON. Each line of standard input is a number of seconds to collect for, and is answered
with a line of JSON on descriptor 3, since libraries print to standard output.
"""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

WARM_UP_SECONDS = 0.4
# A collector that delivers long fragments is timed over several, however long that takes.
FEWEST_DELIVERIES = 4


@dataclass(frozen=True)
class Task:
    """A workload's environment and ONNX file, and the settings under trial. Each peer says which it reads."""

    env: str
    model: str
    envs: int = 1
    workers: int = 0
    servers: int = 1
    threads: int = 1
    mode: str = ""


def timed(deliveries: Iterator[int], seconds: float) -> dict[str, float]:
    """The window opens and closes at a delivery, so that it holds whole fragments."""
    steps, count, start = 0, 0, time.perf_counter()
    while True:
        steps += int(next(deliveries))
        count += 1
        elapsed = time.perf_counter() - start
        if elapsed >= seconds and count >= FEWEST_DELIVERIES:
            return {"steps": steps, "seconds": elapsed}


def serve(collect: Callable[[Task], Iterator[int]]) -> None:
    """`collect` never ends, and yields the number of steps made since it last did."""
    deliveries = collect(Task(**json.loads(sys.argv[1])))
    with os.fdopen(3, "w") as replies:
        print(json.dumps(timed(deliveries, WARM_UP_SECONDS)), file=replies, flush=True)
        for line in sys.stdin:
            timed(deliveries, WARM_UP_SECONDS)
            print(json.dumps(timed(deliveries, float(line))), file=replies, flush=True)
