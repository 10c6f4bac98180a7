"""What is inside a vector environment: each lane's own score, mask and action space."""

from inspect import getattr_static
from typing import Any

import numpy as np

from .declared import changed
from .errors import ContractError
from .masks import mask_holders, read_mask, screen_for
from .spaces import describe
from .tallies import LaneTally, scoring_wrapper, tally_of
from .values import scalar
from .wrappers import (
    LIFE_ENDERS,
    RECORDERS,
    RESCALERS,
    Tap,
    class_names,
    is_custom,
    layers_of,
    members_of,
    overrides,
)

_REWARD_WRAPPERS = {"RewardWrapper", "VectorRewardWrapper", *RESCALERS}


class Lanes:
    """Members in this process are looked at directly, and those in others are asked."""

    def __init__(self, env: Any, clock: list[int]) -> None:
        self._env, self._clock = env, clock
        self._layers, members = layers_of(env), members_of(env)
        self._core = self._layers[-1]
        self._members = members if hasattr(self._core, "envs") else []
        self._remote = layers_of(members[0]) if members and not self._members else []
        """The layers of an environment like those in the other processes."""
        self._custom = any(is_custom(type(layer)) for member in members for layer in layers_of(member))
        self._tallies = [tally_of(member) for member in self._members]
        self._recorder = next((layer for layer in self._remote[-2::-1] if class_names(layer) & RECORDERS), None)
        wrapper = scoring_wrapper(self._layers)
        self._tally: LaneTally | None = wrapper and Tap.beneath(wrapper, lambda: LaneTally(env.num_envs))

    def reset(self, arguments: dict[str, Any]) -> Any:
        """Starts a wave."""
        if self._tally:
            self._tally.starting = True
        result = self._env.reset(**arguments)
        if self._tally:
            self._tally.starting = False
        self._tallies = [tally_of(member) for member in self._members]
        for tally in filter(None, self._tallies):
            tally.begin(self._clock)
        self._holders = mask_holders(self._layers)
        self._member_holders = [mask_holders(layers_of(member)) for member in self._members]
        self._asks_masks = bool(
            self._custom and self._remote and all(self._core.call("has_wrapper_attr", "action_masks"))
        )
        self._asks_method = any(callable(getattr_static(layer, "action_masks", None)) for layer in self._remote)
        self._screen = screen_for(self._env.single_action_space)
        if self._custom:
            self._check_members()
        return result

    def masks(self) -> Any:
        """A mask or None for each lane, or None for all."""
        if (masks := read_mask(self._holders, self._screen_lanes)) is not None:
            return masks
        if self._asks_masks:
            masks = self._core.call("action_masks")
            return [mask if self._asks_method and not isinstance(mask, bool) else self._screen(mask) for mask in masks]
        return [read_mask(each, self._screen) for each in self._member_holders] if any(self._member_holders) else None

    def _screen_lanes(self, value: Any) -> list[Any] | None:
        """The rows of a vector environment's own attribute that can be masks, or None if there is none."""
        if not np.iterable(value) or len(rows := list(value)) != self._env.num_envs:
            return None
        masks = [self._screen(row) for row in rows]
        return masks if any(mask is not None for mask in masks) else None

    def score(self, lane: int, info: dict[str, Any], *, restarted: bool) -> float | None:
        """The score at the lane's last step, whose `info` this is. None where it is the sum of the rewards."""
        if self._tallies and (tally := self._tallies[lane]):
            return tally.score()
        if self._recorder is not None:
            return self._recorded(lane, info, restarted)
        return self._tally.scores[lane] if self._tally else None

    def _recorded(self, lane: int, info: dict[str, Any], restarted: bool) -> float | None:
        record = info.get(vars(self._recorder).get("_stats_key", "episode"))
        if isinstance(record, dict) and "r" in record:
            return scalar(record["r"], "the recorded return")
        # The episode was ended from outside the recorder, which has therefore reported nothing.
        if not restarted and "Monitor" in class_names(self._recorder):
            return float(sum(self._core.get_attr("rewards")[lane]))
        if not restarted:
            return scalar(self._core.get_attr("episode_returns")[lane], "the recorded return")
        above = [*self._layers[:-1], *self._remote[: self._remote.index(self._recorder)]]
        for layer in above:
            if class_names(layer) & _REWARD_WRAPPERS or overrides(layer, "step"):
                raise _hidden_by(layer)
        return None

    def _check_members(self) -> None:
        """A vector environment keeps the spaces that its members had when it was made."""
        expected = self._core.single_action_space
        spaces = self._core.get_attr("action_space") if self._remote else [each.action_space for each in self._members]
        for space in spaces:
            if describe(space) != describe(expected):
                raise changed(space, expected)


def check_score(env: Any) -> None:
    """Refuses a VectorEnv whose episodes are lives, or whose rewards are rescaled before anything records them."""
    for inner in [layers_of(member) for member in members_of(env)] or [[]]:
        recorded = False
        for layer in reversed(layers_of(env) + inner):
            names = class_names(layer)
            recorded = recorded or bool(names & RECORDERS)
            ends_lives = names & {*LIFE_ENDERS, "AtariVectorEnv"} or vars(layer).get("terminal_on_life_loss")
            if ends_lives or (names & RESCALERS and not recorded):
                raise _hidden_by(layer)


def _hidden_by(layer: Any) -> ContractError:
    return ContractError(
        f"The VectorEnv holds {type(layer).__name__}, which hides the game's own score. Return one "
        "environment with its wrappers instead: Stepwell runs many of them in parallel."
    )
