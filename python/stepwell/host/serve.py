"""The host's side of the protocol."""

import faulthandler
import gc
import mmap
import os
import signal
import socket
import sys
import time
import traceback
from typing import Any, NoReturn

import numpy as np

from ..wire import Connection
from .errors import ContractError, report
from .fingerprint import fingerprint
from .frames import answer_render
from .games import ParallelGroup, TurnGroup
from .group import Group
from .instances import Instances
from .loading import explain, load_factory
from .single import SingleGroup
from .vector import VectorGroup
from .wrappers import class_names

PROTOCOL = 1
SOCKET_FD = 3
CURSOR_FD = 4


def main() -> None:
    target, sys.argv[1:] = sys.argv[1:], []
    for descriptor in (SOCKET_FD, CURSOR_FD):
        os.set_inheritable(descriptor, False)
    # The stack at a crash, or when the worker gives up on a hang, follows the cursor in its file.
    faulthandler.enable(CURSOR_FD)
    faulthandler.register(signal.SIGTERM, CURSOR_FD, chain=True)
    os.register_at_fork(after_in_child=lambda: faulthandler.unregister(signal.SIGTERM))
    try:
        _serve(Connection(socket.socket(fileno=SOCKET_FD)), target)
    except BaseException as error:
        _die(error)


def _die(error: BaseException) -> NoReturn:
    """Exits at once: an ordinary exit waits for the environment's threads, and would be taken for a hang."""
    if not isinstance(error, ConnectionError):
        traceback.print_exception(error)
    os._exit(error.code if isinstance(error, SystemExit) and isinstance(error.code, int) else 1)


def _serve(connection: Connection, target: list[str]) -> None:
    opening = connection.receive()
    if opening is None:
        return
    loaded_before = set(sys.modules)
    try:
        instances = Instances(load_factory(target, opening.header["args"], opening.header.get("render", False)))
        env = instances.first
        kind = _kind_of(env)
        description = kind.describe(env)
        version = fingerprint(env, set(sys.modules) - loaded_before, registered=target[0] == "gym")
    except Exception as error:
        connection.send({"type": "error", **report(error), **explain(error)})
        return
    connection.send({"type": "ready", "protocol": PROTOCOL, "version": version, **description})
    # Otherwise each full collection walks all that was imported, and shows up as a slow step.
    gc.freeze()

    cursor = memoryview(mmap.mmap(CURSOR_FD, 8)).cast("i")
    group: Group | None = None
    while request := connection.receive():
        if group is None or request.header["type"] == "start":
            # A second `start` comes when a job takes over the host of its trial episodes.
            if group:
                group.give_back()
            group = kind(instances, request.header, opening.header.get("resetOptions"), cursor)
        elif request.header["type"] == "render":
            connection.send(*answer_render(group.envs[request.header["slot"]]))
        else:
            header, tensors = group.answer(request)
            connection.send(header, {**tensors, "cpuSeconds": np.array(time.process_time())})
    instances.close()
    # What stays frozen is never finalised: files would go unflushed, and native libraries would report leaks.
    gc.unfreeze()


def _kind_of(env: Any) -> type[Group]:
    # Told by name, so that neither PettingZoo nor Stable-Baselines3 need be installed.
    names = class_names(env)
    if "VecEnv" in names:
        raise ContractError(
            f"The factory returned Stable-Baselines3's {type(env).__name__}, which resets itself and cannot be seeded "
            "for each episode. Return one environment with its wrappers, such as AtariWrapper(gym.make(…)). "
            "VecFrameStack and VecNormalize belong to the policy: stepwell.export puts them in its file."
        )
    if "VectorEnv" in names:
        return VectorGroup
    if "AECEnv" in names or hasattr(type(env), "agent_iter"):
        return TurnGroup
    if "ParallelEnv" in names or callable(getattr(env, "action_space", None)):
        return ParallelGroup
    if all(hasattr(env, name) for name in ("observation_space", "action_space", "reset", "step")):
        return SingleGroup
    raise ContractError(
        "The factory must return a Gymnasium or PettingZoo environment, with observation_space, action_space, reset "
        f"and step, but returned {repr(env)[:80]}."
    )
