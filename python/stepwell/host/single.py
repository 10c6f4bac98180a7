"""Gymnasium environments with one agent."""

from collections.abc import Callable
from time import perf_counter
from typing import Any

from ..wire import Array
from .atari import keep_loaded
from .errors import RESET_RESULT, STEP_RESULT, ContractError, unpack
from .group import SLOT, Seat, SlotGroup, describe_spaces, metrics_of, scalar
from .wrappers import Tally, layers_of, peel, tally_of


class SingleGroup(SlotGroup):
    @staticmethod
    def describe(env: Any) -> dict[str, Any]:
        return describe_spaces(env.observation_space, env.action_space)

    def prepare(self, env: Any) -> None:
        self._seat = Seat(self, "", env.observation_space, env.action_space)
        self._tallies: list[Tally | None] = [None] * self.size
        self._maskers: list[Callable[[], Any] | None] = [None] * self.size
        self._stepped: list[Any] = [None] * self.size
        self._limits = [0.0] * self.size
        self._steps_left = [0.0] * self.size
        self._new_life: Array | None = None
        self._has_maskers = False

    def provide(self, slot: int, seed: int) -> bool:
        if not super().provide(slot, seed):
            return False
        env = self.envs[slot]
        self._tallies[slot] = tally_of(env)
        layers = layers_of(env)
        keep_loaded(layers[-1])
        self._stepped[slot], self._limits[slot] = peel(env)
        maskers = (getattr(layer, "action_masks", None) for layer in layers)
        self._maskers[slot] = next(filter(callable, maskers), None)
        self._has_maskers |= self._maskers[slot] is not None
        return True

    def discard(self, slot: int) -> None:
        self._stepped[slot] = None
        super().discard(slot)

    def begin(self, slot: int, seed: int) -> None:
        if not self._restart(slot, self.reset_arguments(seed)):
            # A wrapper that ends an episode at each life ignores a reset in mid-game, seed and all.
            self.discard(slot)
            self.provide(slot, seed)
            if not self._restart(slot, self.reset_arguments(seed)):
                raise ContractError("reset() did not reach the wrapped game, so the episode would ignore its seed.")

    def step(self, slots: list[int], tensors: dict[str, Array]) -> None:
        # A fast step takes a few microseconds, so the usual one makes no call and no look-up that it can do without.
        envs, left, cursor, seconds, now = self._stepped, self._steps_left, self.cursor, self.seconds, perf_counter
        observe, rewards, rows, whole = self._seat.observe, self._seat.rewards, self._seat.rows, slice(None)
        always = self._has_maskers or self._seat.masked or bool(self.final)
        actions = self._seat.actions(tensors)
        if self._new_life is not None:
            self._new_life.fill(False)
        started = now()
        for slot, action in zip(slots, actions, strict=True):
            cursor[SLOT] = slot
            try:
                result = envs[slot].step(action)
                try:
                    observation, rewards[slot], terminated, truncated, info = result
                except (TypeError, ValueError):
                    observation, reward, terminated, truncated, info = unpack(result, "step", STEP_RESULT)
                    rewards[slot] = scalar(reward, "the reward")
                if rows is not None:
                    try:
                        rows[slot][whole] = observation
                    except (TypeError, ValueError, BufferError, NotImplementedError):
                        # An environment that gives another type or dtype is likely to go on doing so.
                        rows = self._seat.rows = None
                if rows is None:
                    observe(slot, observation)
                left[slot] = steps_left = left[slot] - 1.0
                noted = info and (type(info) is not dict or "timings_ms" in info or "action_mask" in info)
                if terminated or truncated or noted or always or steps_left <= 0.0:
                    self._conclude(slot, bool(terminated), steps_left <= 0 or bool(truncated), info or {})
            except Exception as error:
                self.fail(slot, error)
            ended = now()
            seconds[slot] = ended - started
            started = ended

    def _conclude(self, slot: int, terminated: bool, truncated: bool, info: dict[str, Any]) -> None:
        if "timings_ms" in info:
            self.add_timings(slot, info["timings_ms"])
        if not (terminated or truncated):
            self._store_mask(slot, info)
            if slot not in self.final:
                return
        metrics, tally = metrics_of(info), self._tallies[slot]
        score = tally.score if tally else None
        if tally and terminated and not truncated and not tally.over:
            # A wrapper ended the episode, but not the game. If a reset plays on, it was only a life that was lost.
            if self._restart(slot, {}, keep_final=True):
                score = tally.previous_score
            else:
                if self._new_life is None:
                    self._new_life = self.column("newLife", "bool")
                self._new_life[slot], terminated, score = True, False, tally.score
                if slot not in self.final:
                    return
        self.terminated[slot], self.truncated[slot] = terminated, truncated
        self.add_ending(slot, metrics, score)

    def _restart(self, slot: int, arguments: dict[str, Any], keep_final: bool = False) -> bool:
        """Calls `reset`, and tells whether a new game began. If one did, `keep_final` leaves its start unstored."""
        tally = self._tallies[slot]
        resets = tally and tally.resets
        observation, info = unpack(self.envs[slot].reset(**arguments), "reset", RESET_RESULT)
        self._steps_left[slot] = self._limits[slot]
        new_game = tally is None or tally.resets != resets
        if not (new_game and keep_final):
            self._seat.observe(slot, observation)
            self._store_mask(slot, info or {})
        return new_game

    def _store_mask(self, slot: int, info: dict[str, Any]) -> None:
        masker = self._maskers[slot]
        self._seat.mask(slot, masker() if masker else info.get("action_mask"))
