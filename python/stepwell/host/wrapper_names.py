"""Names the wrappers that may change what a policy sees or does. `export` and the host must agree on these."""

from collections.abc import Iterable

# Stepwell clips actions and flattens observations by itself, so a policy plays alike without these.
_REDUNDANT = {"ClipAction", "FlattenObservation"}
# Classes whose `step` passes observations and actions on as they are.
_TRANSPARENT = {
    "ArrayConversion",
    "Autoreset",
    "DictInfoToList",
    "EpisodicLifeEnv",
    "HumanRendering",
    "Monitor",
    "NormalizeReward",
    "OrderEnforcing",
    "PassiveEnvChecker",
    "RecordEpisodeStatistics",
    "RecordVideo",
    "RenderCollection",
    "RewardWrapper",
    "TimeLimit",
    "VectorRewardWrapper",
    "VectorWrapper",
    "Wrapper",
}


def affects_policy(kind: type) -> bool:
    """True for a wrapper with a `step` of its own, unless that is known to be harmless."""
    if kind.__name__ in _REDUNDANT or not {"Wrapper", "VectorWrapper"} & {base.__name__ for base in kind.__mro__}:
        return False
    return next((base.__name__ for base in kind.__mro__ if "step" in vars(base)), "Wrapper") not in _TRANSPARENT


def wrapper_names(kinds: Iterable[type]) -> list[str]:
    return [kind.__name__ for kind in kinds if affects_policy(kind)]
