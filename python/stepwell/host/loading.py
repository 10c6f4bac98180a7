"""Finds the function that makes an environment."""

import copy
import functools
import importlib
import importlib.machinery
import importlib.util
import inspect
import os
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium

from .errors import ContractError, old_gym
from .frames import MODE

Factory = Callable[[], Any]


def load_factory(target: list[str], args: dict[str, Any], render: bool) -> Factory:
    kind, name, *rest = target
    make: Callable[..., Any]
    if render and not {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ):
        # Otherwise pygame prints an error about the screen that it does not need.
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    module = _import(kind, name)
    if module is None:
        # The host checks every step itself, so Gymnasium's checker would only cost a call.
        args = {"disable_env_checker": True, **args, "id": name}
        make = gymnasium.make
    else:
        make = _function_of(module, rest[0], args)
        is_own = getattr(make, "__module__", None) == module.__name__ or rest[0] in getattr(module, "__all__", ())
        if kind == "own-file" and not is_own:
            # Otherwise a job could call whatever the file imports, with arguments of its choosing.
            raise ContractError(
                f"A worker calls only what the file itself defines or lists in __all__, and {rest[0]} is neither."
            )
    if render and _takes_render_mode(make):
        args = {**args, "render_mode": MODE}
    # Copied, so that an instance which changes an argument does not change the next one's.
    return lambda: make(**copy.deepcopy(args))


def is_stock(target: list[str]) -> bool:
    """Whether it is an id of Gymnasium's or the Arcade Learning Environment's, and so imports nothing of the user's."""
    return target[0] == "gym" and ":" not in target[1]


def preload(target: list[str]) -> None:
    """Imports what `load_factory` and, for an id, `gymnasium.make` would, and makes nothing."""
    kind, name = target[:2]
    if _import(kind, name):
        return
    module, _, env_id = name.rpartition(":")
    if module:
        importlib.import_module(module)
    versions = [spec for known, spec in gymnasium.registry.items() if env_id in (known, known.rpartition("-v")[0])]
    entry_point = max(versions, key=lambda spec: spec.version or 0).entry_point if versions else None
    if isinstance(entry_point, str):
        importlib.import_module(entry_point.partition(":")[0])


@functools.cache
def _import(kind: str, name: str) -> ModuleType | None:
    """The factory's module, or None for an id."""
    # As under `python -m`, modules in the working folder can be imported.
    sys.path.insert(0, os.getcwd())
    if kind == "gym":
        _register(name)
        return None
    return _import_file(Path(name)) if kind.endswith("file") else importlib.import_module(name)


def explain(error: Exception) -> dict[str, str]:
    """A message with the fix, for the usual reasons why an environment does not load."""
    if isinstance(error, ModuleNotFoundError | gymnasium.error.DependencyNotInstalled):
        return {
            "message": f"{str(error).rstrip('.')}. Install it for {sys.executable}, or activate the virtualenv that "
            "has it, or set STEPWELL_PYTHON."
        }
    if isinstance(error, gymnasium.error.UnregisteredEnv) and "gym" in sys.modules:
        return {"message": f"{error} Was it registered with `gym.register`? {old_gym()}", "detail": ""}
    if isinstance(error, gymnasium.error.UnregisteredEnv | gymnasium.error.DeprecatedEnv):
        return {"message": f"{error} If a package registers the id, name it too: gym:package:Id.", "detail": ""}
    return {}


def _takes_render_mode(make: Callable[..., Any]) -> bool:
    try:
        inspect.signature(make).bind_partial(render_mode=MODE)
    except (TypeError, ValueError):
        return False
    return True


def _register(name: str) -> None:
    """Atari's ids exist only once ale_py is imported, which nobody expects to have to say."""
    if ":" in name or any(known == name or known.startswith(f"{name}-v") for known in gymnasium.registry):
        return
    if name.startswith("ALE/") or "NoFrameskip" in name or importlib.util.find_spec("ale_py"):
        importlib.import_module("ale_py")


class _UncachedLoader(importlib.machinery.SourceFileLoader):
    """Python trusts cached bytecode whose source kept its size and its second, so a quick edit would be missed."""

    def get_code(self, fullname: str) -> Any:
        return self.source_to_code(self.get_data(self.path), self.path)


def _import_file(path: Path) -> ModuleType:
    # As when it is run as a script, the file can import its neighbours.
    sys.path.insert(0, str(path.parent))
    folder, parts = path.parent, [path.stem]
    while (folder / "__init__.py").exists() and folder.name.isidentifier():
        folder, parts = folder.parent, [folder.name, *parts]
    if len(parts) > 1:
        sys.path.insert(0, str(folder))
        return importlib.import_module(".".join(parts).removesuffix(".__init__"))

    name = path.stem if path.stem not in sys.modules and "." not in path.stem else "_stepwell_environment"
    spec = importlib.machinery.ModuleSpec(name, loader := _UncachedLoader(name, str(path)), origin=str(path))
    spec.has_location = True
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def _nearest(name: str, names: list[str]) -> list[str]:
    import difflib

    return difflib.get_close_matches(name, names, n=1)


def _function_of(module: ModuleType, name: str, args: dict[str, Any]) -> Callable[..., Any]:
    function: Callable[..., Any] | None = getattr(module, name, None)
    if not callable(function):
        names = [key for key, value in vars(module).items() if callable(value) and not key.startswith("_")]
        own = [key for key in names if getattr(vars(module)[key], "__module__", None) == module.__name__]
        offered = _nearest(name, names) or own or names
        hint = f"Did you mean {' or '.join(offered[:8])}?" if offered else "Add one that returns the environment."
        raise ContractError(f"It has no function or class named {name}. {hint}")
    try:
        signature = inspect.signature(function)
    except ValueError:  # A native function may not have one.
        return function
    try:
        signature.bind(**args)
    except TypeError as error:
        unknown = [key for key in args if key not in signature.parameters]
        near = [match for key in unknown for match in _nearest(key, list(signature.parameters))]
        hint = f"Did you mean {near[0]}? " if near else ""
        raise ContractError(
            f"{name}({', '.join(signature.parameters)}) does not fit the environment's arguments: {error}. {hint}"
            "Each --env-arg is passed as a keyword argument."
        ) from None
    return function
