"""The wrappers round an environment. They are told by name, since CleanRL and others copy them."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from gymnasium.wrappers import OrderEnforcing, TimeLimit

RECORDERS = {"Monitor", "RecordEpisodeStatistics"}
RESCALERS = {"ClipReward", "ClipRewardEnv", "NormalizeReward"}
LIFE_ENDERS = {"EpisodicLifeEnv"}
_VECTORS = {"VectorEnv", "VecEnv"}
_LIBRARIES = {"abc", "ale_py", "builtins", "gymnasium", "numpy", "pettingzoo", "stable_baselines3", "typing"}
_likenesses: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()


def _forwarded(*operations: Callable[..., Any]) -> list[Any]:
    return [lambda tap, *args, operation=each: operation(tap._stepwell_game, *args) for each in operations]


class Tap:
    """Stands in for the environment that a wrapper holds, and shows that wrapper's steps and resets to a tally."""

    __slots__ = ("_stepwell_game", "_stepwell_tally")

    def __init__(self, game: Any, tally: Any) -> None:
        object.__setattr__(self, "_stepwell_game", game)
        object.__setattr__(self, "_stepwell_tally", tally)

    @staticmethod
    def beneath(wrapper: Any, new_tally: Callable[[], Any]) -> Any:
        """The tally beneath a wrapper, which gets a new one if it has none."""
        if type(wrapper.env) is not Tap:
            wrapper.env = Tap(wrapper.env, new_tally())
        return wrapper.env._stepwell_tally

    def step(self, *args: Any, **kwargs: Any) -> Any:
        return self._stepwell_tally.step(self._stepwell_game, args, kwargs)

    def reset(self, *args: Any, **kwargs: Any) -> Any:
        self._stepwell_tally.note_reset()
        return self._stepwell_game.reset(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stepwell_game, name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """What `isinstance` goes by."""
        return type(self._stepwell_game)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return Tap, (self._stepwell_game, self._stepwell_tally)

    # Python looks for these in the class, and never asks `__getattr__`.
    __setattr__, __delattr__, __dir__ = _forwarded(setattr, delattr, dir)
    __repr__, __str__, __bool__, __eq__, __hash__ = _forwarded(repr, str, bool, operator.eq, hash)
    __len__, __iter__, __next__, __reversed__, __contains__ = _forwarded(len, iter, next, reversed, operator.contains)
    __getitem__, __setitem__, __delitem__ = _forwarded(operator.getitem, operator.setitem, operator.delitem)


def class_names(env: Any) -> frozenset[str]:
    return _names_of(type(env))  # type: ignore[arg-type]


@functools.cache
def _names_of(kind: type) -> frozenset[str]:
    return frozenset(base.__name__ for base in kind.__mro__)


def is_custom(definition: Any) -> bool:
    """Whether a class or a function is from outside the few libraries whose ways the host knows."""
    return str(definition.__module__).partition(".")[0] not in _LIBRARIES


def overrides(layer: Any, method: str) -> bool:
    """Whether the layer's method is custom code."""
    owner = next((base for base in type(layer).__mro__ if method in vars(base)), object)
    return is_custom(owner)


def layers_of(env: Any) -> list[Any]:
    """The environment and all that it wraps, outermost first."""
    layers = [env]
    while True:
        fields = getattr(layers[-1], "__dict__", {})
        inner = fields.get("env", fields.get("aec_env", fields.get("venv")))
        if type(inner) is Tap:
            inner = inner._stepwell_game
        if not hasattr(inner, "step") or any(inner is layer for layer in layers):
            return layers
        layers.append(inner)


def local_members_of(env: Any) -> list[Any]:
    """The environments of a vector environment that keeps them in this process."""
    core = layers_of(env)[-1]
    members = getattr(core, "envs", None) if class_names(core) & _VECTORS else None
    return list(members) if isinstance(members, list | tuple) else []


def members_of(env: Any) -> list[Any]:
    """The environments in a vector environment. Where they are in other processes, a closed one like the first."""
    core = layers_of(env)[-1]
    if not (class_names(core) & _VECTORS and getattr(core, "envs", None) is None and hasattr(core, "env_fns")):
        return local_members_of(core)
    if core not in _likenesses:
        _likenesses[core] = core.env_fns[0]()
        _likenesses[core].close()
    return [_likenesses[core]]


def all_layers(env: Any) -> list[Any]:
    """`layers_of` the environment, and then of each of its members."""
    return [layer for each in (env, *members_of(env)) for layer in layers_of(each)]


def peel(env: Any) -> tuple[Any, float]:
    """What to step in place of `env`, and the number of steps after which to truncate it.

    `gymnasium.make` adds two wrappers whose work the host can do for all its slots at once. Going through them is a
    fifteenth of a fast step. Only the outermost can be passed by, since nothing else sees what they do.
    """
    limit = math.inf
    while type(env) in (OrderEnforcing, TimeLimit) and "step" not in vars(env):
        if type(env) is TimeLimit:
            limit = min(limit, float(env._max_episode_steps))
        env = env.env
    return env, limit
