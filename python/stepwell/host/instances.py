import functools
import inspect
import sys
from typing import Any

from .errors import ContractError, report
from .loading import Factory
from .wrappers import class_names


class Instances:
    """Makes environments, lends them to slots, and closes them.

    A bare SyncVectorEnv or DummyVecEnv is only a list of environments, so it is taken apart, and each episode then has
    its own seed, faults and score. Its members may differ, so an episode's seed picks the member that plays it.
    """

    def __init__(self, factory: Factory) -> None:
        self._factory = factory
        self._open: dict[int, Any] = {}
        self._spare = [[env] for env in self._make()]
        self.firsts = [env for (env,) in self._spare]
        """The first instance of each variant."""
        self.first = self.firsts[0]
        self.variants = len(self._spare)

    def take(self, variant: int) -> Any:
        if not self._spare[variant]:
            for spare, env in zip(self._spare, self._make(), strict=True):
                spare.append(env)
        return self._spare[variant].pop()

    def give_back(self, variant: int, env: Any) -> None:
        self._spare[variant].append(env)

    def discard(self, env: Any) -> None:
        del self._open[id(env)]
        try:
            if hasattr(env, "close"):
                env.close()
        except Exception as error:
            print(f"The environment's close() failed: {report(error)['message']}", file=sys.stderr)

    def close(self) -> None:
        for env in list(self._open.values()):
            self.discard(env)

    def _make(self) -> list[Any]:
        made = self._factory()
        # CleanRL's `make_env` and its kin return the function that a vector environment is to call.
        if inspect.isfunction(made) or isinstance(made, functools.partial):
            made = made()
        envs = [made]
        if type(made).__name__ in ("SyncVectorEnv", "DummyVecEnv") and class_names(made) & {"VectorEnv", "VecEnv"}:
            # Emptied, because some versions close their members when they are collected.
            envs, made.envs = made.envs, []
        for env in envs:
            if id(env) in self._open:
                raise ContractError(
                    "The factory returned an environment that it had returned before, so episodes would share it. "
                    "Make a new one in each call, or set --envs-per-host 1."
                )
            self._open[id(env)] = env
        return envs
