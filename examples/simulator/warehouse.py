"""A simulator with a loop of its own, which asks Stepwell for its two agents' actions.

python warehouse.py URL [EPISODES]

  C . # .      A courier (C) must pass a door (D) to reach the dock (X). Each move costs 1 and the dock pays 20.
  . . # .      The shortest way takes 6 moves, so the best return is 14.
  . . D .      The door is an agent too, which pays 1 for each step that it is open.
  . . # X
"""

import json
import os
import secrets
import sys
import time
import urllib.request

from stepwell.simulator import Episode, Simulator

WALLS, DOOR, DOCK = {2, 6, 14}, 10, 15
MOVES = [(-1, 0), (0, -1), (1, 0), (0, 1)]
MAX_STEPS = 50
COLLECTOR = os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT")


def move(cell: int, action: int, door_open: bool) -> int:
    row, column = cell // 4 + MOVES[action][0], cell % 4 + MOVES[action][1]
    target = row * 4 + column
    blocked = target in WALLS or (target == DOOR and not door_open)
    return target if 0 <= row < 4 and 0 <= column < 4 and not blocked else cell


def play(episode: Episode, traced: bool) -> int:
    cell, total = 0, 0
    actions = episode.step({"courier": cell, "door": cell})
    for step in range(1, MAX_STEPS + 1):
        cell = move(cell, actions["courier"], actions["door"] == 1)
        observations = {"courier": cell, "door": cell}
        rewards = {"courier": 19 if cell == DOCK else -1, "door": -actions["door"]}
        total += rewards["courier"]
        if cell == DOCK or step == MAX_STEPS:
            break
        actions = traced_step(episode, observations, rewards) if traced else episode.step(observations, rewards)
    episode.end(observations, rewards, terminated=cell == DOCK, truncated=cell != DOCK)
    return total


def traced_step(episode: Episode, observations: dict, rewards: dict) -> dict:
    """Stands in for a service's own tracing library: makes a span, and passes its ids on as `traceparent`."""
    span = {"traceId": secrets.token_hex(16), "spanId": secrets.token_hex(8), "name": "warehouse.tick", "kind": 3}
    span["attributes"] = [{"key": "warehouse.cell", "value": {"intValue": observations["courier"]}}]
    span["startTimeUnixNano"] = str(time.time_ns())
    actions = episode.step(observations, rewards, traceparent=f"00-{span['traceId']}-{span['spanId']}-01")
    span["endTimeUnixNano"] = str(time.time_ns())
    resource = {"attributes": [{"key": "service.name", "value": {"stringValue": "warehouse"}}]}
    body = json.dumps({"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": [span]}]}]}).encode()
    request = urllib.request.Request(f"{COLLECTOR}/v1/traces", body, {"content-type": "application/json"})
    urllib.request.urlopen(request, timeout=10).close()
    print(f"trace {span['traceId']}")
    return actions


if __name__ == "__main__":
    episodes = int(sys.argv[2]) if len(sys.argv) > 2 else 15
    with Simulator(sys.argv[1]) as stepwell:
        for index in range(episodes):
            with stepwell.episode() as episode:
                total = play(episode, traced=bool(COLLECTOR) and index == episodes - 1)
            print(f"episode {episode.number}: return {total} of 14", flush=True)
