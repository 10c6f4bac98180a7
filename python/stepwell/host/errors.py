import os
import traceback
from typing import Any

_HOST = os.path.dirname(__file__)
_SEQUENCE, _INFO = (tuple, list), (dict, type(None))
OLD_GYM = "An environment written for the old Gym API needs porting to Gymnasium's, or Shimmy's wrapper."


class ContractError(Exception):
    """The environment, or its name, is not what Stepwell expects. The message says all, so it needs no traceback."""


def report(error: BaseException) -> dict[str, str]:
    """An error as the protocol carries it: a `message` of one line, and the traceback through the user's code."""
    if isinstance(error, ContractError):
        return {"message": " ".join(str(error).split())}
    summary = traceback.TracebackException.from_exception(error)
    summary.stack[:] = [frame for frame in summary.stack if not frame.filename.startswith((_HOST, "<frozen "))]
    text = str(error).strip().partition("\n")[0]
    message = f"{type(error).__name__}: {text}" if text else type(error).__name__
    if text.endswith("reset() got an unexpected keyword argument 'seed'"):
        message += f". {OLD_GYM}"
    return {"message": message, "detail": "".join(summary.format()).rstrip() if summary.stack else ""}


def describe_value(value: object) -> str:
    shape = getattr(value, "shape", None)
    if shape:
        return f"{type(value).__name__} of shape {tuple(shape)}"
    if isinstance(value, tuple | list):
        return f"a {type(value).__name__} of {len(value)}"
    return repr(value)[:80]


def unpack(result: object, call: str, names: tuple[str, ...]) -> tuple[Any, ...]:
    """Checks what `reset` or `step` returned."""
    if isinstance(result, _SEQUENCE) and len(result) == len(names) and isinstance(result[-1], _INFO):
        return tuple(result)
    raise ContractError(
        f"{call}() must return ({', '.join(names)}), where info is a dict, but returned {describe_value(result)}. "
        + OLD_GYM
    )


RESET_RESULT = ("observation", "info")
STEP_RESULT = ("observation", "reward", "terminated", "truncated", "info")
