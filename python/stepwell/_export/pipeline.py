"""The way from an environment's own observations to the ones that a policy was trained on."""

import os
from typing import Any, Literal

from stepwell._export.gym_wrappers import read_wrappers
from stepwell._export.layers import Layer
from stepwell._export.plan import Array, ExportError, Series, Space, State, Tensors, choices, fields_of
from stepwell.host.wrappers import class_names

Normalize = str | os.PathLike[str] | Literal[False] | None


class Pipeline:
    def __init__(self, env: Any, normalize: Normalize) -> None:
        vector: list[Any] = []
        if normalize or "VecEnv" in class_names(env):
            # Imported late, since modules are exported without Stable-Baselines3.
            from stepwell._export import saved, vec_wrappers

            env, vector = vec_wrappers.unwrap(env)
        gym = read_wrappers(env, take_normaliser=normalize is not False)
        self.layers: list[Layer] = gym.layers
        #: The sidecar's `wrappers`.
        self.wrappers = {key: names for key, names in (("needs", gym.needs), ("includes", gym.includes)) if names}
        #: The sidecar's `stack` for each field that has one.
        self.stacks: dict[str, dict[str, object]] = {}
        self._given = gym.space
        if normalize:
            vec_wrappers.insert_normaliser(saved.load_normaliser(normalize), vector, self.space)
            if gym.layers:
                raise ExportError("env has a NormalizeObservation, and normalize names other statistics. Drop one.")
        #: Whether a VecNormalize was given, even one of rewards alone.
        self.has_vec_normalize = any("VecNormalize" in class_names(wrapper) for wrapper in vector)
        # Stepwell can stack an environment's own frames, which spares sending them back as state at every step.
        if vector and not self.layers and (stacks := vec_wrappers.sidecar_stacks(vector[0])):
            self.stacks, self._given = stacks, vector.pop(0).observation_space
        self.fields = fields_of(self._given)
        for wrapper in vector:
            self.layers.append(vec_wrappers.layer_of(wrapper, self.space))
        if normalize is False and self.normalises:
            raise ExportError("env has a VecNormalize of observations, but normalize is False. Leave one of them out.")

    @property
    def space(self) -> Space:
        """What the policy sees."""
        return self.layers[-1].space if self.layers else self._given

    @property
    def normalises(self) -> bool:
        return any(layer.statistics for layer in self.layers)

    @property
    def state(self) -> State:
        return [part for layer in self.layers for stage in layer.stages for part in stage.state]

    def refuse_new_statistics(self, trained_steps: int = 0) -> None:
        """`trained_steps` is how many steps each environment took in training, where that is known."""
        statistics = [each for layer in self.layers for each in layer.statistics]
        as_trained = (
            "Pass the environment that it was trained in.",
            "Give the wrapper the obs_rms that was saved in training, or load it with VecNormalize.load.",
        )
        if any(each.is_new() for each in statistics):
            raise choices(
                "The normaliser in env is new, so its statistics are not the ones that the policy was trained with.",
                *as_trained,
                "If the policy was trained without normalised observations, pass env without that wrapper.",
            )
        if any(each.missed(trained_steps) for each in statistics):
            raise choices(
                "The normaliser in env has seen fewer observations than the policy did in training.",
                *as_trained,
                "If its statistics are the right ones, freeze it: set training or update_running_mean to False.",
            )

    def step(self, observations: Tensors, state: State) -> tuple[Tensors, State]:
        values, before, after = dict(observations), iter(state), []
        for stage in (stage for layer in self.layers for stage in layer.stages):
            values[stage.field], *kept = stage.apply(values[stage.field], *(next(before) for _ in stage.state))
            after += kept
        return values, after

    def original(self, series: Series, rows: int) -> list[dict[str, Array]]:
        """The same by the wrappers' own code."""
        batches: list[Any] = [batch.get("", dict(batch)) for batch in series]
        for layer in self.layers:
            batches = layer.original(batches, rows)
        return [batch if isinstance(batch, dict) else {"": batch} for batch in batches]
