"""Names an environment's code in a way that is the same on every machine that has that code."""

import codecs
import hashlib
import importlib.metadata
import json
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from .wrappers import class_names, layers_of

_STANDARD_LIBRARY = Path(os.__file__).parent
_SIMULATORS = {"ale_py", "Box2D", "dm_control", "mujoco", "pybullet", "pymunk"}


def fingerprint(env: Any, imported: set[str], *, registered: bool) -> str:
    """Covers the user's own modules among `imported`, the classes of `env`, and the packages that these name.

    The rest of what happens to be imported, NumPy included, is left out: it differs between machines that run the
    environment alike.
    """
    own = {name for name in imported if _is_own(sys.modules.get(name))}
    classes = {base.__module__ for layer in layers_of(env) for base in type(layer).__mro__}
    defining = {name for name in classes if _is_installed(sys.modules.get(name))}
    named = {_origin_of(value) for name in own for value in vars(sys.modules[name]).values()}
    packages = {name.partition(".")[0] for name in defining | named | _SIMULATORS} - {"numpy"}
    parts = {
        "sources": sorted(_digest(_file_of(sys.modules[name])) for name in own | defining),
        "versions": {name: _version_of(name) for name in sorted(packages) if _is_installed(sys.modules.get(name))},
        "spec": registered and _plain([env.unwrapped.spec.id, env.unwrapped.spec.kwargs, _time_limits(env)]),
    }
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def _time_limits(env: Any) -> list[int]:
    return [layer._max_episode_steps for layer in layers_of(env) if "TimeLimit" in class_names(layer)]


def _file_of(module: ModuleType | None) -> Path:
    # Read from the dict, because a lazy module would import something to answer getattr.
    file = object.__getattribute__(module, "__dict__").get("__file__") if issubclass(type(module), ModuleType) else None
    return Path(file if isinstance(file, str) else "")


def _is_installed(module: ModuleType | None) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(_file_of(module).parts)


def _is_own(module: ModuleType | None) -> bool:
    file = _file_of(module)
    if not file.is_absolute() or _is_installed(module) or file.is_relative_to(_STANDARD_LIBRARY):
        return False
    # multiprocessing lists the host's entry point again, under another name.
    return module is not sys.modules["__main__"] and file.is_file()


def _origin_of(value: object) -> str:
    if isinstance(value, ModuleType):
        return value.__name__
    return str(getattr(value, "__module__", "")) if callable(value) else ""


def _digest(file: Path) -> str:
    if not file.is_file():
        return file.name
    content = file.read_bytes()
    if file.suffix == ".py":
        content = content.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
    return hashlib.sha256(content).hexdigest()


def _version_of(package: str) -> str:
    try:
        version = vars(sys.modules[package]).get("__version__") or importlib.metadata.version(package)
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
