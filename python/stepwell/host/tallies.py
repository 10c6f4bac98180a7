"""Adds up rewards beneath the wrappers that change them.

A tally stands between a wrapper and what it wraps, so it sees exactly the calls that the wrapper makes. The game itself
is left as it is, and what it does with its own `step` and `reset` stays its own business.
"""

from typing import Any

from .errors import ContractError
from .values import scalar
from .wrappers import LIFE_ENDERS, RECORDERS, RESCALERS, Tap, class_names, layers_of

_MARKS = RECORDERS | RESCALERS | LIFE_ENDERS


class NewGame(BaseException):
    """Stops a reset that was only a question. It is no Exception, so that a wrapper's `except` lets it by."""


class Tally:
    """The score of one episode, which a wrapper above may make of several games."""

    def __init__(self) -> None:
        self.game_score = 0.0
        self.earlier_score = 0.0
        """That of the games which were reset since the episode began."""
        self.readable = True
        """False once a reward was no single number, as beneath a wrapper that weighs several objectives."""
        self.over = False
        self.steps = 0
        self.resets = 0
        self.clock = [0]
        """Counts the group's calls, to tell a reset in an episode's last step from an earlier one."""
        self.reset_at = -1
        self.refuses_reset = False
        """Set to raise NewGame if the next call is a reset."""

    def step(self, game: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self.refuses_reset = False
        result = game.step(*args, **kwargs)
        self.steps += 1
        try:
            self.game_score += scalar(result[1], "the reward")
            self.over = bool(result[2] or result[3])
        except (ContractError, LookupError, TypeError, ValueError):
            self.readable = False
        return result

    def note_reset(self) -> None:
        if self.refuses_reset:
            raise NewGame
        self.earlier_score += self.game_score
        self.game_score, self.over, self.reset_at = 0.0, False, self.clock[0]
        self.resets += 1

    def begin(self, clock: list[int]) -> None:
        """Is called after the reset that starts an episode. Steps that a wrapper took within that reset count."""
        self.earlier_score, self.readable, self.steps, self.clock, self.reset_at = 0.0, True, 0, clock, -1

    @property
    def just_reset(self) -> bool:
        return self.reset_at == self.clock[0]

    def score(self) -> float | None:
        """None where the sum of the episode's rewards is all that is known."""
        if not (self.readable and self.steps):
            return None
        return self.earlier_score if self.just_reset else self.earlier_score + self.game_score


class LaneTally:
    """The scores of a vector environment's lanes. Gymnasium's own count is lost when one lane is reset."""

    def __init__(self, lanes: int) -> None:
        self.scores = [0.0] * lanes
        self.starting = False
        """Set during the reset that starts a wave."""

    def step(self, game: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        result = game.step(*args, **kwargs)
        for lane, reward in zip(range(len(self.scores)), result[1], strict=False):
            self.scores[lane] += scalar(reward, "the reward")
        return result

    def note_reset(self) -> None:
        if self.starting:
            self.scores = [0.0] * len(self.scores)


def scoring_wrapper(layers: list[Any]) -> Any:
    """The wrapper beneath which the score is taken, or None where the sum of the rewards is the score."""
    wrappers = layers[:-1]
    if "AtariEnv" not in class_names(layers[-1]):
        wrappers = [layer for layer in wrappers if class_names(layer) & _MARKS]
    return wrappers[-1] if wrappers and "env" in vars(wrappers[-1]) else None


def tally_of(env: Any) -> Tally | None:
    """The tally that keeps an instance's score, which is put in place if it is not there yet."""
    layers = layers_of(env)
    wrapper = scoring_wrapper(layers)
    if wrapper is None:
        return None
    for layer in layers:
        # Gymnasium's wrapper starts a new game at each reset, so a whole one can only be played without its endings.
        if "AtariPreprocessing" in class_names(layer):
            layer.terminal_on_life_loss = False
    tally: Tally = Tap.beneath(wrapper, Tally)
    return tally
