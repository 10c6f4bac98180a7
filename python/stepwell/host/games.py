"""PettingZoo's parallel and turn-based games."""

from abc import abstractmethod
from time import perf_counter
from typing import Any

from ..wire import Array
from .errors import RESET_RESULT, STEP_RESULT, ContractError, describe_value, unpack
from .group import SLOT, Group, Seat, SlotGroup
from .spaces import Space
from .values import metrics_of, scalar
from .wrappers import is_custom, layers_of, overrides


class Player(Seat):
    def __init__(self, group: Group, name: str, observation_space: Space, action_space: Space) -> None:
        super().__init__(group, f"{name}/", observation_space, action_space)
        self.name = name
        self.acting: Any = group.column(f"{name}/acting", "bool").data
        self.terminated: Any = group.column(f"{name}/terminated", "bool").data
        self.truncated: Any = group.column(f"{name}/truncated", "bool").data

    def has_ended(self, slot: int) -> bool:
        return bool(self.terminated[slot] or self.truncated[slot])

    def prompt(self, slot: int, observation: Any, info: Any) -> None:
        """The agent is to act in the next step."""
        self.observe(slot, observation)
        self.mask(slot, info.get("action_mask") if isinstance(info, dict) else None)
        self.acting[slot] = True


class GameGroup(SlotGroup):
    @staticmethod
    def spaces_of(env: Any) -> dict[Any, tuple[Space, Space]]:
        if not getattr(env, "possible_agents", None):
            raise ContractError(
                "The game has no possible_agents. Stepwell needs every agent that may ever join listed there."
            )
        return {agent: (env.observation_space(agent), env.action_space(agent)) for agent in env.possible_agents}

    def prepare(self, env: Any) -> None:
        spaces = self.declared.spaces(env)
        self._players = {agent: Player(self, str(agent), *pair) for agent, pair in spaces.items()}
        self._custom = any(is_custom(type(layer)) for layer in layers_of(env))
        self._metrics: list[dict[str, float]] = [{} for _ in range(self.size)]

    @abstractmethod
    def deal(self, slot: int, seed: int) -> None:
        """Resets the game, and prompts those who act first."""

    @abstractmethod
    def play(self, slot: int, actions: dict[Any, Any]) -> None:
        """Takes a step, stores its rewards, retires those whom it ended, and prompts those who act next."""

    @abstractmethod
    def infos(self, slot: int) -> dict[Any, Any]: ...

    def begin(self, slot: int, seed: int) -> None:
        self._metrics[slot] = {}
        for player in self._players.values():
            player.acting[slot] = player.terminated[slot] = player.truncated[slot] = False
        self.deal(slot, seed)
        if self._custom:
            self.declared.check(self.envs[slot])
        if not self._is_running(slot):
            raise ContractError("No agent is left to act after reset().")

    def step(self, slots: list[int], tensors: dict[str, Array]) -> None:
        players = [(agent, player, player.actions(tensors)) for agent, player in self._players.items()]
        for row, slot in enumerate(slots):
            self.cursor[SLOT] = slot
            started = perf_counter()
            actions = {agent: rows[row] for agent, player, rows in players if player.acting[slot]}
            for _, player, _ in players:
                player.acting[slot], player.rewards[slot] = False, 0.0
            try:
                self.play(slot, actions)
                self._conclude(slot)
            except Exception as error:
                self.fail(slot, error)
            self.seconds[slot] = perf_counter() - started

    def player(self, agent: Any) -> Player:
        if agent not in self._players:
            raise ContractError(f"Agent {agent!r} is not in possible_agents, which must list all who may ever join.")
        return self._players[agent]

    def retire(self, slot: int, player: Player, terminated: Any, truncated: Any, info: Any) -> None:
        player.terminated[slot], player.truncated[slot] = bool(terminated), bool(truncated)
        # The episode ends as its last agents do. Both flags are cleared again if the game goes on.
        self.terminated[slot] |= bool(terminated)
        self.truncated[slot] |= bool(truncated)
        self._metrics[slot].update(metrics_of(info, f"{player.name}."))

    def _is_running(self, slot: int) -> bool:
        return any(player.acting[slot] for player in self._players.values())

    def _conclude(self, slot: int) -> None:
        if self._is_running(slot):
            self.terminated[slot] = self.truncated[slot] = False
            if slot not in self.final:
                if self.declared.changes_in_steps:
                    self.declared.check(self.envs[slot])
                return
            for agent, info in self.infos(slot).items():
                if agent in self._players:
                    self._metrics[slot].update(metrics_of(info, f"{agent}."))
        elif not self.truncated[slot]:
            self.terminated[slot] = True
        self.add_ending(slot, self._metrics[slot])


class ParallelGroup(GameGroup):
    def deal(self, slot: int, seed: int) -> None:
        observations, infos = unpack(self.envs[slot].reset(**self.reset_arguments(seed)), "reset", RESET_RESULT)
        self._prompt(slot, observations, infos or {}, retired=set())

    def play(self, slot: int, actions: dict[Any, Any]) -> None:
        acted = list(actions)
        result = unpack(self.envs[slot].step(actions), "step", STEP_RESULT)
        for name, value in zip(STEP_RESULT[:-1], result, strict=False):
            if not isinstance(value, dict):
                raise ContractError(f"step() must give {name} as a dict by agent, but gave {describe_value(value)}.")
        observations, rewards, terminations, truncations, infos = result
        self._infos = infos = infos or {}
        first = next(iter(infos.values()), None)
        if isinstance(first, dict) and "timings_ms" in first:
            self.add_timings(slot, first["timings_ms"])
        for agent, reward in rewards.items():
            self.player(agent).rewards[slot] = scalar(reward, f"the reward of {agent}")

        present, retired = set(self.envs[slot].agents), set()
        for agent, player in self._players.items():
            terminated, truncated = terminations.get(agent), truncations.get(agent)
            if not (terminated or truncated) and (agent in present or agent in acted):
                # RLlib's way to end an episode, which games that were ported from it keep.
                terminated, truncated = terminations.get("__all__"), truncations.get("__all__")
            vanished = agent not in present and agent in acted
            if not (terminated or truncated or vanished):
                continue
            retired.add(agent)
            if not player.has_ended(slot):
                if agent in observations:
                    player.observe(slot, observations[agent])
                self.retire(slot, player, terminated or not truncated, truncated, infos.get(agent))
        self._prompt(slot, observations, infos, retired)

    def infos(self, slot: int) -> dict[Any, Any]:
        return dict(self._infos)

    def _prompt(self, slot: int, observations: Any, infos: dict[Any, Any], retired: set[Any]) -> None:
        for agent in self.envs[slot].agents:
            player = self.player(agent)
            if agent in retired:
                continue
            if player.has_ended(slot):
                raise ContractError(_RETURNED.format(agent))
            if not isinstance(observations, dict) or agent not in observations:
                raise ContractError(f"Agent {agent!r} is in env.agents, but was given no observation.")
            player.prompt(slot, observations[agent], infos.get(agent))


class TurnGroup(GameGroup):
    """A step is one agent's move. The turns on which PettingZoo expects None from an ended agent are not steps."""

    def prepare(self, env: Any) -> None:
        super().prepare(env)
        self._paid: list[dict[Any, float]] = [{} for _ in range(self.size)]
        """How much of what `last()` would give each agent has been passed on already."""
        self._own_last = any(overrides(layer, "last") for layer in layers_of(env))
        """Whether `last()` may give other rewards than those that the game has added up."""

    def deal(self, slot: int, seed: int) -> None:
        self._paid[slot] = {}
        self.envs[slot].reset(**self.reset_arguments(seed))
        self._next_turn(slot)

    def play(self, slot: int, actions: dict[Any, Any]) -> None:
        ((agent, action),) = actions.items()
        self.envs[slot].step(action)
        self._paid[slot][agent] = 0.0
        self._pay(slot)
        self._next_turn(slot)
        if slot in self.final:
            # The episode is about to be cut, so those who wait for their turn need a final observation too.
            for waiting in self.envs[slot].agents:
                player = self.player(waiting)
                if not (player.acting[slot] or player.has_ended(slot)):
                    self._look(slot, waiting)

    def infos(self, slot: int) -> dict[Any, Any]:
        return dict(self.envs[slot].infos)

    def _look(self, slot: int, agent: Any) -> None:
        observation = self.envs[slot].observe(agent)
        if observation is not None:
            self.player(agent).observe(slot, observation)

    def _pay(self, slot: int) -> None:
        """Passes on rewards in the step that earns them, where `last()` holds them back until the agent's next turn."""
        paid = self._paid[slot]
        for agent, value in self.envs[slot]._cumulative_rewards.items():
            player, total = self.player(agent), scalar(value, f"the reward of {agent}")
            if not player.has_ended(slot):
                player.rewards[slot] += total - paid.get(agent, 0.0)
                paid[agent] = total

    def _next_turn(self, slot: int) -> None:
        env = self.envs[slot]
        while env.agents:
            selected = env.agent_selection
            if self.player(selected).has_ended(slot):
                raise ContractError(_RETURNED.format(selected))
            ended = [agent for agent in env.agents if env.terminations[agent] or env.truncations[agent]]
            if selected not in ended or self._own_last:
                observation, reward, *_, info = env.last()
                if self._own_last:
                    owed = scalar(reward, f"the reward of {selected}") - self._paid[slot].get(selected, 0.0)
                    self.player(selected).rewards[slot] += owed
            if selected not in ended:
                self.player(selected).prompt(slot, observation, info)
                return
            over = len(ended) == len(env.agents) and not self._own_last
            for agent in ended if over else [selected]:
                self._look(slot, agent)
                flags = env.terminations[agent], env.truncations[agent]
                self.retire(slot, self.player(agent), *flags, env.infos.get(agent))
            if over:
                return
            env.step(None)
            self._pay(slot)


_RETURNED = "Agent {!r} is to act after its episode ended. An ended agent must leave env.agents, and cannot come back."
