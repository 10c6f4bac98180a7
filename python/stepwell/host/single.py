"""Gymnasium environments with one agent."""

from time import perf_counter
from typing import Any

from ..wire import Array
from .atari import keep_loaded
from .errors import RESET_RESULT, STEP_RESULT, ContractError, unpack
from .group import SLOT, Seat, SlotGroup
from .masks import mask_holders, read_mask, screen_for
from .spaces import Space
from .tallies import NewGame, Tally, scoring_wrapper, tally_of
from .values import metrics_of, scalar
from .wrappers import LIFE_ENDERS, class_names, is_custom, layers_of, overrides, peel


class SingleGroup(SlotGroup):
    @staticmethod
    def spaces_of(env: Any) -> dict[Any, tuple[Space, Space]]:
        if not (hasattr(env, "observation_space") and hasattr(env, "action_space")):
            raise ContractError(
                f"The environment must have an observation_space and an action_space, but {repr(env)[:80]} lacks one."
            )
        return {None: (env.observation_space, env.action_space)}

    def prepare(self, env: Any) -> None:
        observation_space, action_space = self.declared.spaces(env)[None]
        self._seat = Seat(self, "", observation_space, action_space)
        self._screen = screen_for(action_space)
        self._tallies: list[Tally | None] = [None] * self.size
        self._maskers: list[list[Any]] = [[]] * self.size
        self._life_enders: list[list[Any]] = [[]] * self.size
        self._custom = [False] * self.size
        """Whether a layer is custom code, which may add a mask or wrap another game at any reset."""
        self._stepped: list[Any] = [None] * self.size
        self._limits = [0.0] * self.size
        self._steps_left = [0.0] * self.size
        self._new_life: Array | None = None
        self._always_conclude = self.declared.changes_in_steps

    def provide(self, slot: int, seed: int) -> bool:
        if not super().provide(slot, seed):
            return False
        env = self.envs[slot]
        layers = layers_of(env)
        self._tallies[slot], self._maskers[slot] = tally_of(env), []
        self._life_enders[slot] = _life_enders_of(layers)
        self._custom[slot] = any(is_custom(type(layer)) for layer in layers) or bool(mask_holders(layers))
        keep_loaded(layers[-1])
        self._stepped[slot], self._limits[slot] = peel(env)
        return True

    def discard(self, slot: int) -> None:
        self._stepped[slot] = None
        super().discard(slot)

    def begin(self, slot: int, seed: int) -> None:
        tally = self._tallies[slot]
        in_mid_game = tally is not None and tally.steps > 0 and not tally.over
        result, new_game = self._reset(slot, self.reset_arguments(seed))
        if not new_game and in_mid_game and self._life_enders[slot]:
            # A wrapper that ends an episode at each life ignores a reset in mid-game, seed and all.
            self.discard(slot)
            self.provide(slot, seed)
            return self.begin(slot, seed)
        if tally := self._tallies[slot]:
            if not new_game:
                if any(class_names(layer) & LIFE_ENDERS for layer in self._life_enders[slot]):
                    raise ContractError("reset() did not reach the wrapped game, so the episode would ignore its seed.")
                # A wrapper starts games in a way of its own, so a reset that is not seen says nothing of lives.
                self._life_enders[slot] = []
                tally.note_reset()
            tally.begin(self.clock)
        self._start_from(slot, *result)

    def step(self, slots: list[int], tensors: dict[str, Array]) -> None:
        # A fast step takes a few microseconds, so the usual one makes no call and no look-up that it can do without.
        envs, left, cursor, seconds, now = self._stepped, self._steps_left, self.cursor, self.seconds, perf_counter
        observe, rewards, rows, whole = self._seat.observe, self._seat.rewards, self._seat.rows, slice(None)
        always = self._always_conclude or self._seat.masked or bool(self.final)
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
                    over = terminated or truncated or False
                except (TypeError, ValueError, RuntimeError):
                    observation, reward, terminated, truncated, info = unpack(result, "step", STEP_RESULT)
                    rewards[slot] = scalar(reward, "the reward")
                    over = scalar(terminated, "terminated") or scalar(truncated, "truncated")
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
                if over or noted or always or steps_left <= 0.0:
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
                if self.declared.changes_in_steps:
                    self.declared.check(self.envs[slot])
                return
        metrics = metrics_of(info)
        # A wrapper that goes back to a copy of what it wraps has the copy's tally.
        tally = self._tallies[slot] = self._tallies[slot] and tally_of(self.envs[slot])
        game_goes_on = tally and terminated and not (truncated or tally.over or tally.just_reset)
        if tally and game_goes_on and self._plays_on(slot, tally):
            if self._new_life is None:
                self._new_life = self.column("newLife", "bool")
            self._new_life[slot], terminated = True, False
            if slot not in self.final:
                return
        self.terminated[slot], self.truncated[slot] = terminated, truncated
        self.add_ending(slot, metrics, tally.score() if tally else None)

    def _plays_on(self, slot: int, tally: Tally) -> bool:
        """A wrapper ended the episode, but not the game. If a reset plays on, it was only a life that was lost.

        If the reset sets out to start a new game, it is stopped and undone, as a plain loop would not have made it.
        """
        enders = self._life_enders[slot]
        if not enders:
            return False
        before = [(vars(layer), dict(vars(layer))) for layer in layers_of(self.envs[slot])[:-1]]
        tally.refuses_reset = True
        try:
            result, new_game = self._reset(slot, {})
        except (NewGame, Exception):
            # A wrapper that cannot reset without a seed or options has no lives either.
            if not tally.refuses_reset:
                raise
            for fields, saved in before:
                fields.update(saved)
            return False
        finally:
            tally.refuses_reset = False
        if not new_game:
            self._start_from(slot, *result)
        return not new_game

    def _reset(self, slot: int, arguments: dict[str, Any]) -> tuple[tuple[Any, ...], bool]:
        """What `reset` returned, and whether a new game began."""
        env, tally = self.envs[slot], self._tallies[slot]
        resets = tally and tally.resets
        result = unpack(env.reset(**arguments), "reset", RESET_RESULT)
        if self._custom[slot]:
            self._tallies[slot] = tally_of(env)
        return result, tally is None or tally is not self._tallies[slot] or tally.resets != resets

    def _start_from(self, slot: int, observation: Any, info: dict[str, Any] | None) -> None:
        if self._custom[slot]:
            self.declared.check(self.envs[slot])
            self._maskers[slot] = mask_holders(layers_of(self.envs[slot]))
            self._always_conclude |= bool(self._maskers[slot])
        self._steps_left[slot] = self._limits[slot]
        self._seat.observe(slot, observation)
        self._store_mask(slot, info or {})

    def _store_mask(self, slot: int, info: dict[str, Any]) -> None:
        self._seat.mask(slot, info.get("action_mask"), read_mask(self._maskers[slot], self._screen))


def _life_enders_of(layers: list[Any]) -> list[Any]:
    """The wrappers that could end an episode in mid-game, and play on at the next reset."""
    wrapper = scoring_wrapper(layers)
    depth = next((depth for depth, layer in enumerate(layers) if layer is wrapper), -1)
    return [
        layer
        for layer in layers[: depth + 1]
        if class_names(layer) & LIFE_ENDERS or (overrides(layer, "step") and overrides(layer, "reset"))
    ]
