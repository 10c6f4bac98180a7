"""Python adapters for Stepwell. Environment hosts load this file, so it imports nothing heavy."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stepwell._export import ExportError, export

__all__ = ["ExportError", "export"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'stepwell' has no attribute '{name}'")
    try:
        from stepwell import _export
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"stepwell.{name} needs {error.name}. In Stepwell's folder, run: pip install './python[export]'",
            name=error.name,
        ) from error
    return getattr(_export, name)
