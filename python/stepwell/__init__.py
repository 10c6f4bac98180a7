"""Python adapters for Stepwell. Environment hosts load this file, so it imports nothing until it is asked for."""

from importlib import import_module
from typing import TYPE_CHECKING

from stepwell._versions import require
from stepwell.errors import InputError, StepwellError, needing_export_extra

if TYPE_CHECKING:
    from stepwell._export import ExportError, export
    from stepwell.client import Client, Job
    from stepwell.fragment import Columns, Fragment, Incident, Seat
    from stepwell.stream import Stream

__all__ = [
    "Client",
    "Columns",
    "ExportError",
    "Fragment",
    "Incident",
    "InputError",
    "Job",
    "Seat",
    "StepwellError",
    "Stream",
    "export",
]

_MODULES = {
    "_export": ("ExportError", "export"),
    "client": ("Client", "Job"),
    "fragment": ("Columns", "Fragment", "Incident", "Seat"),
    "stream": ("Stream",),
}


def __getattr__(name: str) -> object:
    for module, names in _MODULES.items():
        if name in names:
            with needing_export_extra(f"stepwell.{name}"):
                if module == "_export":
                    require("gymnasium")
                return getattr(import_module(f"stepwell.{module}"), name)
    raise AttributeError(f"module 'stepwell' has no attribute '{name}'")
