"""What the wrappers round an environment do to its score. They are told by name, since CleanRL and others copy them."""

import math
from typing import Any

from gymnasium.wrappers import OrderEnforcing, TimeLimit

RECORDERS = {"Monitor", "RecordEpisodeStatistics"}
RESCALERS = {"ClipReward", "ClipRewardEnv", "NormalizeReward"}
LIFE_ENDERS = {"EpisodicLifeEnv"}
_MARKS = RECORDERS | RESCALERS | LIFE_ENDERS


def class_names(env: Any) -> set[str]:
    return {base.__name__ for base in type(env).__mro__}


def layers_of(env: Any) -> list[Any]:
    """The environment and all that it wraps, outermost first."""
    layers = [env]
    while True:
        fields = getattr(layers[-1], "__dict__", {})
        inner = fields.get("env", fields.get("aec_env", fields.get("venv")))
        if not hasattr(inner, "step") or any(inner is layer for layer in layers):
            return layers
        layers.append(inner)


def members_of(env: Any) -> list[Any]:
    """The environments in a vector environment. Where they are in other processes, a closed one like the first."""
    core = layers_of(env)[-1]
    if not class_names(core) & {"VectorEnv", "VecEnv"}:
        return []
    if members := getattr(core, "envs", None):
        return list(members) if isinstance(members, list | tuple) else []
    if not hasattr(core, "env_fns"):
        return []
    member = core.env_fns[0]()
    member.close()
    return [member]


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


class Tally:
    """Adds up a game's rewards beneath the wrappers that change them, and sees when it ends and restarts."""

    def __init__(self, game: Any) -> None:
        self.score = 0.0
        self.previous_score = 0.0
        self.over = False
        self.resets = 0
        self._step, self._reset = game.step, game.reset
        game.step, game.reset = self.step, self.reset

    def step(self, action: Any) -> Any:
        result = self._step(action)
        self.score += float(result[1])
        self.over = bool(result[2] or result[3])
        return result

    def reset(self, **kwargs: Any) -> Any:
        self.previous_score, self.score = self.score, 0.0
        self.over = False
        self.resets += 1
        return self._reset(**kwargs)


def tally_of(env: Any) -> Tally | None:
    """The tally that keeps an instance's score, or None where the sum of its rewards is the score."""
    layers = layers_of(env)
    marked = [depth for depth, layer in enumerate(layers[:-1]) if class_names(layer) & _MARKS]
    if "AtariEnv" in class_names(layers[-1]):
        game = layers[-1]
    elif marked:
        game = layers[marked[-1] + 1]
    else:
        return None
    for layer in layers:
        # Gymnasium's wrapper starts a new game at each reset, so a whole one can only be played without its endings.
        if "AtariPreprocessing" in class_names(layer):
            layer.terminal_on_life_loss = False
    tally = getattr(game.step, "__self__", None)
    return tally if isinstance(tally, Tally) else Tally(game)
