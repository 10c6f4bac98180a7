"""Gymnasium VectorEnvs, which step and reset all their lanes at once. Lane `i` is slot `i`.

Episodes start together, in a wave. A lane that has ended, or has no episode, idles on its last action until the wave is
over, so what the environment does about resetting it never reaches the results.
"""

import copy
from typing import Any

import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array, iterate

from ..wire import Array
from .errors import RESET_RESULT, STEP_RESULT, ContractError, unpack
from .group import STARTING, Group, Seat
from .lanes import Lanes, check_score
from .spaces import Space
from .values import metrics_of, scalar


class VectorGroup(Group):
    @staticmethod
    def spaces_of(env: Any) -> dict[Any, tuple[Space, Space]]:
        return {None: (env.single_observation_space, env.single_action_space)}

    @staticmethod
    def describe(env: Any) -> dict[str, Any]:
        check_score(env)
        return {"slots": int(env.num_envs)}

    def prepare(self, env: Any) -> None:
        del self.columns["seconds"]
        observation_space, action_space = self.declared.spaces(env)[None]
        self._seat = Seat(self, "", observation_space, action_space)
        self._actions = [action_space.sample()] * self.size
        self._running: set[int] = set()
        mode = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
        self._mode = getattr(mode, "value", mode)

    def reset(self, slots: list[int], seeds: list[int]) -> None:
        self._running = set(slots)
        try:
            if self.fresh_instance:
                self.discard(0)
            if self.envs[0] is None:
                self.envs[0] = self.make(0)
                self._inside = Lanes(self.envs[0], self.clock)
            env = self.envs[0]
            seed: list[int] | int
            if hasattr(env.unwrapped, "env_fns"):
                by_slot = dict(zip(slots, seeds, strict=True))
                seed = [by_slot.get(slot, seeds[0]) for slot in range(self.size)]
            else:
                # Lanes often count up from the one seed, which would repeat the starts of another wave's episodes.
                seed = int(np.random.SeedSequence(seeds).generate_state(1)[0] >> 2)
            batch, infos = unpack(self._inside.reset(self.reset_arguments(seed)), "reset", RESET_RESULT)
            self.declared.check(env)
            masks = self._inside.masks()
            observations = self._lanes(iterate(env.observation_space, batch), "observations")
            for slot in slots:
                self._seat.observe(slot, observations[slot])
                self._store_mask(slot, masks, _lane_of(infos or {}, slot))
        except Exception as error:
            self._fail_all(slots, error)

    def step(self, slots: list[int], tensors: dict[str, Array]) -> None:
        for slot, action in zip(slots, self._seat.actions(tensors), strict=True):
            if slot in self._running:
                self._actions[slot] = action
            else:
                self.add_error(slot, ContractError("The VectorEnv was reset or stepped without this episode."))
        self._running.intersection_update(slots)
        try:
            if self._running:
                self._step(self.envs[0])
        except Exception as error:
            self._fail_all(sorted(self._running), error)

    def _step(self, env: Any) -> None:
        space = env.single_action_space
        empty: Any = create_empty_array(space, self.size)
        actions = concatenate(space, self._actions, empty)
        batch, *numbers, infos = unpack(env.step(actions), "step", STEP_RESULT)
        observations = self._lanes(iterate(env.observation_space, batch), "observations")
        rewards, terminated, truncated = map(self._lanes, numbers, ("rewards", "terminations", "truncations"))
        masks = self._inside.masks()
        ended = np.array([bool(one or other) for one, other in zip(terminated, truncated, strict=True)])
        for slot in self._running:
            try:
                self._seat.rewards[slot] = scalar(rewards[slot], "the reward")
                self.terminated[slot], self.truncated[slot] = bool(terminated[slot]), bool(truncated[slot])
                self._store(slot, observations[slot], bool(ended[slot]), masks, _lane_of(infos or {}, slot))
            except ContractError as error:
                self.add_error(slot, error)
        if all(ended[slot] or slot in self.final for slot in self._running):
            return
        if self.declared.changes_in_steps:
            self.declared.check(env)
        if self._mode == "Disabled" and ended.any():
            env.reset(options={**copy.deepcopy(self.options or {}), "reset_mask": ended})

    def _store(self, slot: int, observation: Any, ended: bool, masks: Any, info: dict[str, Any]) -> None:
        if "timings_ms" in info:
            self.add_timings(slot, info["timings_ms"])
        restarted = False
        if not ended:
            self._store_mask(slot, masks, info)
        elif final_key := next((key for key in ("final_obs", "final_observation") if key in info), None):
            observation, info, restarted = info[final_key], info.get("final_info", {}), True
        elif self._mode == "SameStep":
            raise ContractError('The VectorEnv resets in the same step, but gave no info["final_obs"].')
        self._seat.observe(slot, observation)
        if ended or slot in self.final:
            self.add_ending(slot, metrics_of(info), self._inside.score(slot, info, restarted=restarted))

    def _store_mask(self, slot: int, masks: Any, info: dict[str, Any]) -> None:
        self._seat.mask(slot, info.get("action_mask"), None if masks is None else masks[slot])

    def _lanes(self, values: Any, name: str) -> list[Any]:
        lanes = list(values)
        if len(lanes) != self.size:
            raise ContractError(f"The VectorEnv has {self.size} environments, but gave {len(lanes)} {name}.")
        return lanes

    def _fail_all(self, slots: list[int], error: Exception) -> None:
        for slot in slots:
            self.add_error(slot, error, suspect=len(slots) > 1)
        self.cursor[STARTING] = 0
        self._running.clear()
        self.discard(0)


def _lane_of(infos: dict[str, Any], lane: int) -> dict[str, Any]:
    """Gymnasium keeps an array for each key, and under `_key` which lanes gave it."""
    info: dict[str, Any] = {}
    for key, values in infos.items():
        given = infos.get(f"_{key}")
        if str(key).startswith("_") or (given is not None and not given[lane]):
            continue
        if isinstance(values, dict):
            info[key] = _lane_of(values, lane)
        elif isinstance(values, list | tuple) or np.ndim(values) > 0:
            info[key] = values[lane]
    return info
