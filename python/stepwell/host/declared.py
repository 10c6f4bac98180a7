"""The spaces that a job goes by, and the checks that an instance still has them.

Some environments set their spaces in `reset`, often from its options. A host that suspects this resets its instance to
see them, and is then `spent`: it plays no episode, as the reset may have moved a counter anywhere in the process. The
hosts that do play are told what it saw.
"""

import copy
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .errors import ContractError
from .spaces import Space, describe
from .wrappers import layers_of
from .writes import may_change_spaces

SpacesOf = Callable[[Any], dict[Any, tuple[Space, Space]]]


class Declared:
    def __init__(self, env: Any, spaces_of: SpacesOf, opening: dict[str, Any], *, stock: bool) -> None:
        self._spaces_of = spaces_of
        self._settled = "settled" in opening
        options = opening.get("resetOptions")
        # Options are the usual cause of a change, and reading the code does not find every way to make one.
        self.spent = not (self._settled or stock) and (bool(options) or may_change_spaces(layers_of(env), "reset"))
        if self.spent:
            self._reset(env, options)
        self.fields: dict[str, Any] = opening["settled"] if self._settled else self._describe(env)
        """The spaces as the `ready` message has them."""
        self._by_name = {agent.get("name"): agent for agent in self.fields.get("agents", [self.fields])}
        self._stock = stock
        self.changes_in_steps = not stock and may_change_spaces(layers_of(env), "step", ("action_space",))

    def spaces(self, env: Any) -> dict[Any, tuple[Space, Space]]:
        """Each agent's spaces, for an instance that may not have been reset yet."""
        with suppress(Exception):
            if not self._settled or self._describe(env) == self.fields:
                return self._spaces_of(env)
        from .._gymnasium import space_of

        known = {str(agent): agent for agent in getattr(env, "possible_agents", None) or ()}
        return {
            known.get(name, name): (space_of(agent["observationSpace"]), space_of(agent["actionSpace"]))
            for name, agent in self._by_name.items()
        }

    def fits_new(self, env: Any) -> bool:
        return self._settled or self._describe(env) == self.fields

    def check(self, env: Any) -> None:
        """Actions are drawn and clipped by the job's space. Observations need no check here, as each gets its own."""
        if self._stock:
            return
        for agent, (_, space) in self._spaces_of(env).items():
            expected = self._by_name.get(None if agent is None else str(agent))
            if expected and describe(space) != expected["actionSpace"]:
                from .._gymnasium import space_of

                raise changed(space, space_of(expected["actionSpace"]))

    def _reset(self, env: Any, options: dict[str, Any] | None) -> None:
        try:
            env.reset(seed=0, **({} if options is None else {"options": copy.deepcopy(options)}))
        except Exception as error:
            # With spaces to go by, each episode can report its own failure.
            try:
                self._describe(env)
            except Exception:
                raise error from None

    def _describe(self, env: Any) -> dict[str, Any]:
        agents: dict[Any, dict[str, Any]] = {
            agent: {"observationSpace": describe(observations), "actionSpace": describe(actions)}
            for agent, (observations, actions) in self._spaces_of(env).items()
        }
        return agents.get(None) or {"agents": [{"name": str(name), **spaces} for name, spaces in agents.items()]}


def changed(now: Space, before: Space) -> ContractError:
    return ContractError(
        f"The action space has changed to {now}, and the job's actions are for {before}. Give the environment one "
        "space that holds the actions of all episodes, or run a job for each space."
    )
