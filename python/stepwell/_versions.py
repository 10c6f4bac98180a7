"""Refuses a library that is too old by its name, before it can fail in some obscure way."""

import importlib
import re
import sys

LEAST = {"gymnasium": "1.0", "minari": "0.5.4"}


class TooOldError(ImportError):
    """An installed library is older than Stepwell needs."""


def require(package: str) -> None:
    """Imports the package, which must be new enough."""
    try:
        found = getattr(importlib.import_module(package), "__version__", "")
    except Exception:
        # An old version often cannot be imported beside a new NumPy.
        from importlib import metadata

        for distribution in metadata.distributions(name=package):
            _check(package, distribution.version)
            break
        raise
    _check(package, str(found))


def _check(package: str, found: str) -> None:
    least = LEAST[package]
    if _numbers_of(found) and _numbers_of(found) < _numbers_of(least):
        raise TooOldError(
            f"Stepwell needs {package.title()} {least} or later, but {sys.executable} has {package.title()} {found}. "
            f"Run `{sys.executable} -m pip install --upgrade '{package}>={least}'`.",
            name=package,
        ) from None


def _numbers_of(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]
