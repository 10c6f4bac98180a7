"""Finds the wrappers whose running statistics still change what the policy sees."""

import copy
from typing import Any

import numpy as np

from .wrappers import class_names

_STATISTICS = ("obs_rms", "ob_rms")
_SWITCHES = ("update_running_mean", "update_obs_rms", "training")
"""What freezes the statistics in Gymnasium, in Tianshou and in Stable-Baselines3."""


def still_updating(layers: list[Any]) -> list[str]:
    """A sentence for each, with the way to freeze it. A score is taken beneath one for rewards."""
    sentences = []
    for layer in layers:
        field = next((name for name in _STATISTICS if getattr(layer, "__dict__", {}).get(name) is not None), None)
        if field is None:
            continue
        switch = next((name for name in _SWITCHES if name in dir(layer)), None)
        if _updates(layer, field, switch):
            fix = f"set `{switch} = False` on that wrapper itself" if switch else f"stop it from updating `{field}`"
            sentences.append(
                f"{type(layer).__name__} is still updating its statistics of the observations: to freeze it, load "
                f"those from training into its `{field}` and {fix}."
            )
    return list(dict.fromkeys(sentences))


def _updates(layer: Any, field: str, switch: str | None) -> bool:
    switched_on = switch is not None and bool(getattr(layer, switch)) and bool(vars(layer).get("norm_obs", True))
    method = next((name for name in ("observation", "observations", "normalize") if name in dir(layer)), None)
    if method is None or "NormalizeObservation" not in class_names(layer):
        return switched_on
    # Older versions have no switch, and people freeze them in ways of their own. So it is tried, on a copy.
    statistics = getattr(layer, field)
    try:
        setattr(layer, field, trial := copy.deepcopy(statistics))
        observation = np.asarray(statistics.mean) + 1.0
        getattr(layer, method)(observation if method == "observation" else observation[None])
        return not np.array_equal(trial.mean, statistics.mean)
    except Exception:
        return switched_on
    finally:
        setattr(layer, field, statistics)
