"""Tells the machine's faults from the environment's. src/core/setbacks.ts says what becomes of them."""

import errno

_EXIT_CODE = 75
_NAMES = ("ENOSPC", "EDQUOT", "EMFILE", "ENFILE", "ENOMEM", "ENOBUFS", "EAGAIN", "EIO", "ESTALE")
_NUMBERS = {getattr(errno, name) for name in _NAMES}
_MAX_CAUSES = 8


def is_setback(error: object, depth: int = 0) -> bool:
    """Whether the machine ran out of something, by this error or one that led to it."""
    if not isinstance(error, BaseException) or depth == _MAX_CAUSES:
        return False
    # PyTorch and CuPy each have a class of that name.
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return True
    if isinstance(error, OSError) and error.errno in _NUMBERS:
        return True
    members = getattr(error, "exceptions", None)
    causes = (error.__cause__ or error.__context__, *(members if isinstance(members, tuple) else ()))
    return any(is_setback(cause, depth + 1) for cause in causes)


def exit_code(error: BaseException) -> int:
    """An environment's own `Exception` is caught where it is called, so one that ends a host is Stepwell's."""
    if isinstance(error, Exception | KeyboardInterrupt) or is_setback(error):
        return _EXIT_CODE
    return error.code if isinstance(error, SystemExit) and isinstance(error.code, int) else 1
