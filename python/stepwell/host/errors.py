import os
import sys
import traceback
from typing import Any

from .._versions import LEAST

_HOST = os.path.dirname(__file__)
_TOOLS = ("_stepwell.", "copy.", "functools.", "gymnasium.spaces.", "gymnasium.vector.utils.", "inspect.", "numpy.")
_SEQUENCE, _INFO = (tuple, list), (dict, type(None))
OLD_GYM = "An environment written for the old Gym API needs porting to Gymnasium's, or Shimmy's wrapper."


class ContractError(Exception):
    """The environment, or its name, is not what Stepwell expects. The message says all, so it needs no traceback."""


def report(error: BaseException) -> dict[str, str]:
    """An error as the protocol carries it: a `message` of one line, and a traceback.

    The host's own frames are left out of it, unless the error arose in one of them.
    """
    if isinstance(error, ContractError):
        return {"message": " ".join(str(error).split())}
    summary = traceback.TracebackException.from_exception(error)
    hidden = ("<frozen ",) if _is_ours(error) else (_HOST, "<frozen ")
    summary.stack[:] = [frame for frame in summary.stack if not frame.filename.startswith(hidden)]
    text = str(error).strip().partition("\n")[0]
    message = f"{type(error).__name__}: {text}" if text else type(error).__name__
    if text.endswith("reset() got an unexpected keyword argument 'seed'"):
        message += f". {OLD_GYM}"
    return {"message": message, "detail": "".join(summary.format()).rstrip() if summary.stack else ""}


def old_gym() -> str:
    found = f"gym {getattr(sys.modules.get('gym'), '__version__', '')}".strip()
    return f"That is from {found}, and Stepwell needs Gymnasium {LEAST['gymnasium']} or later. {OLD_GYM}"


def _is_ours(error: BaseException) -> bool:
    """Whether the host's code raised it, or a tool that the host called with no environment's code in between."""
    if isinstance(error, ImportError | SyntaxError):
        return False
    for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
        if frame.f_code.co_filename.startswith(_HOST):
            return True
        module = f"{frame.f_globals.get('__name__')}."
        if not (module.startswith(_TOOLS) or frame.f_code.co_filename.startswith("<frozen ")):
            return False
    return False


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
