"""A policy's files, as the scheduler takes them. It is the scheduler that reads and judges them."""

import os
import re
from pathlib import Path

import numpy as np

from .errors import InputError
from .wire import MAX_MESSAGE_BYTES, Array

# How an ONNX file names another that holds its weights: an entry of external_data, whose value follows its length.
_LOCATION = re.compile(rb"j(?:[\x01-\x7f]|[\x80-\xff][\x01\x02])\n\x08location\x12([\x01-\x7f]|[\x80-\xff]\x01)")
# The scheduler explains that all but the first are misnamed.
_SIDECAR_ENDINGS = (".yaml", ".yml", ".yaml.txt")


def files_of(policy: str | os.PathLike[str]) -> dict[str, Array]:
    """The bytes of the model, and then of its sidecar and external weights, by file name."""
    path = Path(policy)
    model = _read(path)
    locations = {os.fsdecode(bytes(model[found.end() :][: found[1][0]])) for found in _LOCATION.finditer(model)}
    if outside := [name for name in locations if Path(name).parent != Path()]:
        raise InputError(f"The policy {path} keeps weights in {outside[0]}. Save it with them in a file beside it.")
    beside = [path.parent / name for name in (*locations, *(path.name + ending for ending in _SIDECAR_ENDINGS))]
    files = {path.name: model} | {file.name: _read(file) for file in beside if file.exists()}
    return {name: np.frombuffer(content, np.uint8) for name, content in files.items()}


def _read(path: Path) -> memoryview:
    try:
        if path.stat().st_size < MAX_MESSAGE_BYTES:
            return memoryview(path.read_bytes())
    except OSError as error:
        raise InputError(f"The policy {path} cannot be read ({error.strerror}). Give an .onnx file.") from None
    raise InputError(f"{path} is past the 1 GiB that Python can send. Use `stepwell submit`.")
