"""Reads arrays and spaces from a pickle, also one made with the old `gym` package, and runs none of its code."""

import io
import pickle
from collections import OrderedDict
from typing import Any

import numpy as np
from gymnasium import spaces

from stepwell._export.plan import ExportError, Space

# Taken from what NumPy itself pickles, since their modules differ between its versions.
_ARRAY_MAKERS = {
    "_frombuffer": np.zeros(1).__reduce_ex__(5)[0],
    "_reconstruct": np.zeros(1).__reduce__()[0],
    "scalar": np.float64(0).__reduce__()[0],
    "dtype": np.dtype,
    "ndarray": np.ndarray,
}


class Record:
    """Stands in for any other class or function that a pickle names. It keeps the state, and does nothing."""

    state: Any = None

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __call__(self, *_: object) -> "Record":
        return Record()


class _Reader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in _ARRAY_MAKERS:
            return _ARRAY_MAKERS[name]
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        return type(name, (Record,), {})


def read_pickle(content: bytes) -> Any:
    return _Reader(io.BytesIO(content)).load()


def space_from(record: Record) -> Space:
    state = record.state
    match type(record).__name__:
        case "Box":
            return spaces.Box(state["low"], state["high"], dtype=state["dtype"])
        case "Discrete":
            return spaces.Discrete(state["n"], start=state.get("start", 0))
        case "MultiDiscrete":
            return spaces.MultiDiscrete(state["nvec"], start=state.get("start"))
        case "MultiBinary":
            return spaces.MultiBinary(np.asarray(state["n"]).tolist())
        case "Dict":
            return spaces.Dict([(key, space_from(part)) for key, part in state["spaces"].items()])
        case name:
            raise ExportError(f"The saved model has a space of the class {name}. Load it yourself, and pass the model.")
