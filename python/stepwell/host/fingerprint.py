"""Names an environment's code in a way that is the same on every machine that has that code."""

import codecs
import hashlib
import json
import os
import sys
from types import ModuleType
from typing import Any

from .modules import file_of, is_installed
from .wrappers import class_names, layers_of

_SIMULATORS = {"ale_py", "Box2D", "dm_control", "mujoco", "pybullet", "pymunk"}


def fingerprint(env: Any, own: set[str], *, registered: bool) -> str:
    """Covers the user's `own` modules, the classes of `env`, and the packages that these name.

    The rest of what happens to be imported, NumPy included, is left out: it differs between machines that run the
    environment alike.
    """
    classes = {base.__module__ for layer in layers_of(env) for base in type(layer).__mro__}
    defining = {name for name in classes if _is_installed(name)}
    named = {_origin_of(value) for name in own for value in vars(sys.modules[name]).values()}
    packages = {name.partition(".")[0] for name in defining | named | _SIMULATORS} - {"numpy"}
    parts = {
        "sources": sorted(_digest(file_of(sys.modules[name])) for name in own | defining),
        "versions": {name: _version_of(name) for name in sorted(packages) if _is_installed(name)},
        "spec": registered and _plain([env.unwrapped.spec.id, env.unwrapped.spec.kwargs, _time_limits(env)]),
    }
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def _time_limits(env: Any) -> list[int]:
    return [layer._max_episode_steps for layer in layers_of(env) if "TimeLimit" in class_names(layer)]


def _is_installed(name: str) -> bool:
    return is_installed(file_of(sys.modules.get(name)))


def _origin_of(value: object) -> str:
    if isinstance(value, ModuleType):
        return value.__name__
    return str(getattr(value, "__module__", "")) if callable(value) else ""


def _digest(file: str) -> str:
    if not os.path.isfile(file):
        return os.path.basename(file)
    with open(file, "rb") as source:
        content = source.read()
    if file.endswith(".py"):
        content = content.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
    return hashlib.sha256(content).hexdigest()


def _version_of(package: str) -> str:
    version = vars(sys.modules[package]).get("__version__")
    if not version:
        import importlib.metadata  # It takes 18 ms, and most packages say their version.

        try:
            version = importlib.metadata.version(package)
        except importlib.metadata.PackageNotFoundError:
            return ""
    # What follows a plus names the build, such as +cpu.
    return str(version).partition("+")[0]


def _plain(value: object) -> object:
    """Drops what differs between machines: the folders of files, and the addresses in an object's repr."""
    if isinstance(value, dict):
        return sorted((str(key), json.dumps(_plain(item))) for key, item in value.items())
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, str):
        return os.path.basename(value) if os.path.isabs(value) else value
    return value if isinstance(value, int | float | None) else type(value).__name__
