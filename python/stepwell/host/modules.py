"""Whose a module is. These look at every module that is loaded, so they use strings, where pathlib is slow."""

import os
import sys
from types import ModuleType

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_HOST_FILES = (f"{_PACKAGE}host{os.sep}", f"{_PACKAGE}wire.py", f"{_PACKAGE}_versions.py")


def file_of(module: object) -> str:
    """Empty for a module that has no file."""
    # Read from the dict, because a lazy module would import something to answer getattr.
    file = object.__getattribute__(module, "__dict__").get("__file__") if issubclass(type(module), ModuleType) else None
    return file if isinstance(file, str) else ""


def is_installed(file: str) -> bool:
    return "/site-packages/" in f"/{file}/" or "/dist-packages/" in f"/{file}/"


def is_standard(file: str) -> bool:
    return f"{file}/".startswith(_STANDARD_LIBRARY) and not is_installed(file)


def is_supplied(file: str) -> bool:
    """Whether it is a package's, Python's or the host's."""
    return is_installed(file) or file.startswith((_STANDARD_LIBRARY, *_HOST_FILES))


def is_own_file(file: str) -> bool:
    return not is_supplied(file) and os.path.isabs(file) and os.path.isfile(file)


def own_modules(names: set[str]) -> set[str]:
    # multiprocessing lists the host's entry point again, under another name.
    return {name for name in names - {"__mp_main__"} if is_own_file(file_of(sys.modules.get(name)))}
