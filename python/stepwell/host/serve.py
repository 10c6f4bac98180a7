"""The host's side of the protocol."""

import atexit
import gc
import mmap
import os
import socket
import sys
import traceback
from typing import Any, NoReturn

from .declared import Declared
from .descriptors import CURSOR_BYTES, CURSOR_FD, SOCKET_FD, claim
from .errors import ContractError, report
from .file_log import FileLog
from .fingerprint import fingerprint
from .forking import serve_forks
from .frames import answer_render
from .group import Group
from .hazards import resources
from .instances import Instances
from .link import Link
from .loading import explain, is_stock, load_factory
from .modules import own_modules
from .mujoco_timers import stop_timers
from .normalisers import still_updating
from .setbacks import exit_code
from .single import SingleGroup
from .wrapper_names import wrapper_names
from .wrappers import all_layers, class_names, layers_of, members_of

PROTOCOL = 1


def main() -> None:
    target, sys.argv[1:] = sys.argv[1:], []
    claim()
    loaded_before = set(sys.modules)
    files = FileLog()
    if not is_stock(target):
        files.start()
    try:
        forked = False
        if len(target) > 2 and target[-1] == "--fork-server":
            target.pop()
            forked = serve_forks(target)
        holds_nothing = _serve(Link(socket.socket(fileno=SOCKET_FD)), target, loaded_before, forked, files)
    except BaseException as error:
        _die(error)
    if holds_nothing:
        # Tearing the interpreter down would copy every page that the host shares, which takes from 30 to 400 ms.
        gc.collect()
        atexit._run_exitfuncs()
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(0)
    # What stays frozen is never finalised: files would go unflushed, and native libraries would report leaks.
    gc.unfreeze()


def _die(error: BaseException) -> NoReturn:
    """Exits at once: an ordinary exit waits for the environment's threads, and would be taken for a hang."""
    if not isinstance(error, ConnectionError):
        traceback.print_exception(error)
    os._exit(exit_code(error))


def _serve(connection: Link, target: list[str], loaded_before: set[str], forked: bool, files: FileLog) -> bool:
    """True if it ends with no file, thread, child or finaliser of the environment's left to see to."""
    opening = connection.receive()
    if opening is None:
        return False
    cursor = memoryview(mmap.mmap(CURSOR_FD, CURSOR_BYTES)).cast("i")
    held = resources() if forked else None
    try:
        files.write_to(opening.header.get("fileLog"))
        instances = Instances(load_factory(target, opening.header["args"], opening.header.get("render", False)))
        env = instances.first
        if is_stock(target):
            stop_timers(env.unwrapped)
        kind = _kind_of(env)
        description = kind.describe(env)
        if updating := still_updating([layer for each in instances.firsts for layer in all_layers(each)]):
            description["updating"] = updating
        if wrappers := wrapper_names(type(layer) for each in (env, *members_of(env)[:1]) for layer in layers_of(each)):
            description["wrappers"] = wrappers
        own = own_modules(set(sys.modules) - loaded_before)
        version = fingerprint(env, own, registered=target[0] == "gym")
        declared = Declared(env, kind.spaces_of, opening.header, stock=is_stock(target))
        description.update(declared.fields, **({"spent": True} if declared.spent else {}))
    except Exception as error:
        connection.send({"type": "error", **report(error), **explain(error)})
        return False
    connection.send({"type": "ready", "protocol": PROTOCOL, "bare": True, "version": version, **description})
    # Otherwise each full collection walks all that was imported, and shows up as a slow step.
    gc.freeze()

    group: Group | None = None
    while request := connection.receive():
        if group is None or request.header["type"] == "start":
            # A second `start` comes when a job takes over the host of its trial episodes.
            if group:
                group.give_back()
            group = kind(instances, declared, request.header, opening.header.get("resetOptions"), cursor)
            connection.forget()
        elif request.header["type"] == "render":
            connection.send(*answer_render(group.envs[request.header["slot"]]))
        else:
            connection.answer(group, request)
        connection.answer_bare(group)
    instances.close()
    return forked and held == resources() and not _has_finalisers(env, own)


def _has_finalisers(env: Any, own: set[str]) -> bool:
    defined = [value for name in own for value in vars(sys.modules[name]).values() if isinstance(value, type)]
    return any(hasattr(kind, "__del__") for kind in (*defined, *map(type, layers_of(env))))


def _kind_of(env: Any) -> type[Group]:
    # Told by name, so that neither PettingZoo nor Stable-Baselines3 need be installed. The rarer kinds load when met.
    names = class_names(env)
    if "VecEnv" in names:
        raise ContractError(
            f"The factory returned Stable-Baselines3's {type(env).__name__}, which resets itself and cannot be seeded "
            "for each episode. Return one environment with its wrappers, such as AtariWrapper(gym.make(…)). "
            "VecFrameStack and VecNormalize belong to the policy: stepwell.export puts them in its file."
        )
    if "VectorEnv" in names:
        from .vector import VectorGroup

        return VectorGroup
    if "AECEnv" in names or hasattr(type(env), "agent_iter"):
        from .games import TurnGroup

        return TurnGroup
    if "ParallelEnv" in names or callable(getattr(env, "action_space", None)):
        from .games import ParallelGroup

        return ParallelGroup
    if all(hasattr(env, name) for name in ("reset", "step")):
        return SingleGroup
    raise ContractError(
        "The factory must return a Gymnasium or PettingZoo environment, with observation_space, action_space, reset "
        f"and step, but returned {repr(env)[:80]}."
    )
