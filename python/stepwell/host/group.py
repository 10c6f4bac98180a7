"""What every kind of environment shares: columns indexed by slot, instances, the cursor and the reply."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Collection
from time import perf_counter
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from ..wire import DTYPES, Array
from .counters import counters_of
from .declared import Declared
from .errors import ContractError, report
from .generators import pin, stir
from .instances import Instances
from .setbacks import is_setback
from .spaces import Space, actions_of, conform, flat_mask, leaves_of, options_of, pick, writer
from .values import metrics_of

SLOT, STARTING = 0, 1
"""The cursor's cells."""


class Group(ABC):
    def __init__(
        self,
        instances: Instances,
        declared: Declared,
        start: dict[str, Any],
        options: dict[str, Any] | None,
        cursor: memoryview,
    ) -> None:
        self.instances = instances
        self.declared = declared
        self.size: int = start["slots"]
        self.dtypes: dict[str, str] = start["dtypes"]
        self.fresh_instance: bool = start["freshInstance"]
        self.own_process: bool = start["ownProcess"]
        self.pinned: bool = start.get("pinned", False)
        self.tells_counters: bool = start.get("counters", False)
        self.options = options
        self.cursor = cursor
        self.columns: dict[str, Array] = {}
        self.terminated = self.column("terminated", "bool")
        self.truncated = self.column("truncated", "bool")
        # A memoryview stores one number in half the time that an array takes.
        self.seconds: Any = self.column("seconds", "float64").data
        self.envs: list[Any] = [None] * self.size
        self.final: Collection[int] = ()
        """The slots whose episodes the worker will cut after this step."""
        self._variants = [0] * self.size
        self.clock = [0]
        """The number of resets and steps that it has been asked for."""
        self._reply: dict[str, Any] = {}
        self.prepare(instances.first)

    @staticmethod
    @abstractmethod
    def spaces_of(env: Any) -> dict[Any, tuple[Space, Space]]:
        """Each agent's observation space and action space. The only agent of an environment is None."""

    @staticmethod
    def describe(env: Any) -> dict[str, Any]:
        """The fields of the `ready` message besides the spaces."""
        return {}

    @abstractmethod
    def prepare(self, env: Any) -> None:
        """Adds the columns that this kind needs."""

    @abstractmethod
    def reset(self, slots: list[int], seeds: list[int]) -> None: ...

    @abstractmethod
    def step(self, slots: list[int], tensors: dict[str, Array]) -> None: ...

    def answer(self, stepping: bool, tensors: dict[str, Array], final: Collection[int]) -> dict[str, Any]:
        """Takes a reset or a step, and leaves its result in the columns. Gives the fields of the result's header."""
        self._reply = {}
        self.clock[0] += 1
        self.final = final
        self.terminated.fill(False)
        self.truncated.fill(False)
        if stepping:
            self.step(tensors["slot"].tolist(), tensors)
        else:
            self.reset(tensors["slot"].tolist(), tensors["seed"].tolist())
        self.cursor[SLOT] = -1
        return self._reply

    def column(self, name: str, dtype: str, shape: tuple[int, ...] = ()) -> Array:
        """Adds a tensor to every reply from now on."""
        self.columns[name] = np.zeros((self.size, *shape), DTYPES[dtype])
        return self.columns[name]

    def make(self, variant: int) -> Any:
        self.cursor[STARTING] = 1
        env = self.instances.take(variant)
        if env is not self.instances.first and not self.declared.fits_new(env):
            self.instances.discard(env)
            raise ContractError("A new instance has other spaces than the first one had. They must all be alike.")
        self.cursor[STARTING] = 0
        return env

    def reset_arguments(self, seed: Any) -> dict[str, Any]:
        return {"seed": seed} if self.options is None else {"seed": seed, "options": copy.deepcopy(self.options)}

    def discard(self, slot: int) -> None:
        env, self.envs[slot] = self.envs[slot], None
        if env is not None:
            self.instances.discard(env)

    def give_back(self) -> None:
        """Leaves the instances to the next group."""
        for variant, env in zip(self._variants, self.envs, strict=True):
            if env is not None:
                self.instances.give_back(variant, env)

    def fail(self, slot: int, error: Exception) -> None:
        """Ends the slot's episode. Its instance may be in any state, so the next one gets another."""
        self.add_error(slot, error)
        self.cursor[STARTING] = 0
        self.discard(slot)

    def add_error(self, slot: int, error: Exception, **fields: bool) -> None:
        fields.update(starting=bool(self.cursor[STARTING]), setback=is_setback(error))
        self._reply.setdefault("errors", []).append({"slot": slot, **fields, **report(error)})

    def add_ending(self, slot: int, metrics: dict[str, float], score: float | None = None) -> None:
        if score is not None and not math.isfinite(score):
            raise ContractError(f"The game's score is {score}.")
        if metrics or score is not None:
            self._reply.setdefault("endings", []).append({"slot": slot, "metrics": metrics, "score": score})

    def add_timings(self, slot: int, given: Any) -> None:
        """Passes on what `info["timings_ms"]` says the parts of a step took."""
        ms = metrics_of(given) if isinstance(given, dict) else None
        if ms is None or len(ms) != len(given) or min(ms.values(), default=0) < 0:
            raise ContractError(
                f'timings_ms must hold milliseconds by name, such as {{"physics": 1.5}}, not {given!r}.'
            )
        self._reply.setdefault("timings", []).append({"slot": slot, "ms": ms})


class SlotGroup(Group):
    """A group with an instance in each slot."""

    @abstractmethod
    def begin(self, slot: int, seed: int) -> None:
        """Resets the slot's instance and stores what it returns."""

    def reset(self, slots: list[int], seeds: list[int]) -> None:
        for slot, seed in zip(slots, seeds, strict=True):
            self.cursor[SLOT] = slot
            started = perf_counter()
            try:
                if self.provide(slot, seed):
                    started = perf_counter()
                if self.pinned:
                    pin(self.envs[slot], seed)
                self.begin(slot, seed)
                if self.tells_counters:
                    self._reply["counters"] = counters_of(self.envs[slot])
            except Exception as error:
                self.fail(slot, error)
            self.seconds[slot] = perf_counter() - started

    def provide(self, slot: int, seed: int) -> bool:
        """Gives the slot the instance that this seed needs. False when it has it already."""
        variant = seed % self.instances.variants
        if self.fresh_instance:
            self.discard(slot)
        if self.envs[slot] is not None:
            if variant == self._variants[slot]:
                return False
            self.instances.give_back(self._variants[slot], self.envs[slot])
            self.envs[slot] = None
        self.envs[slot], self._variants[slot] = self.make(variant), variant
        # Either is set only where the user asks for it, or episodes were seen to depend on more than their seed.
        if self.fresh_instance or self.own_process:
            stir(self.envs[slot], seed)
        return True


class Seat:
    """One agent's columns. `prefix` starts the names of its tensors."""

    def __init__(self, group: Group, prefix: str, observation_space: Space, action_space: Space) -> None:
        self._group = group
        self._prefix = prefix
        self._action_space = action_space
        for leaf in leaves_of(observation_space, f"{prefix}observation"):
            group.column(leaf.name, group.dtypes[leaf.name], leaf.space.shape)
        self.observe = writer(observation_space, f"{prefix}observation", group.columns)
        self.rows: list[Any] | None = None
        """For a flat Box, each slot's row. Assigning to one checks the dtype and the length in a third of the time."""
        if isinstance(observation_space, Box) and len(observation_space.shape) == 1:
            column = group.columns[f"{prefix}observation"]
            self.rows = [row.data for row in column] if column.dtype == observation_space.dtype else None
        self.rewards: Any = group.column(f"{prefix}reward", "float64").data
        self._choices = [leaf for leaf in leaves_of(action_space, f"{prefix}mask") if options_of(leaf.space)]
        self.masked = False
        """Whether a mask has ever been given, after which a missing one must be stored too."""

    def actions(self, tensors: dict[str, Array]) -> list[Any]:
        return actions_of(self._action_space, f"{self._prefix}action", tensors)

    def mask(self, slot: int, in_info: Any, own: Any = None) -> None:
        """Stores the mask from `action_masks`, which is `own`, or else the one in `info`. None allows every action."""
        mask = in_info if own is None else own
        if mask is None and not self.masked:
            return
        if not self.masked:
            self.masked = True
            for leaf in self._choices:
                self._group.column(leaf.name, "bool", (options_of(leaf.space),)).fill(True)
        try:
            for leaf in self._choices:
                column = self._group.columns[leaf.name]
                part = None if mask is None else pick(mask, leaf)
                column[slot] = part is None or conform(
                    flat_mask(part), "the action mask", column.shape[1:], column.dtype
                )
        except ContractError as error:
            source = 'info["action_mask"]' if own is None else "action_masks()"
            raise ContractError(f"{error} The mask is from {source}.") from None
