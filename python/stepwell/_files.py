"""A policy's files, as the scheduler takes them. It is the scheduler that reads and judges them."""

import os
import re
from pathlib import Path

import numpy as np

from .errors import InputError
from .wire import MAX_MESSAGE_BYTES, Array

# How an ONNX file names another that holds its weights: an entry of external_data, whose value follows its length.
_LOCATION = re.compile(rb"j(?:[\x01-\x7f]|[\x80-\xff][\x01\x02])\n\x08location\x12([\x01-\x7f]|[\x80-\xff]\x01)")


def files_of(policy: str | os.PathLike[str]) -> dict[str, Array]:
    """The bytes of the model, and then of its sidecar and external weights, by file name."""
    path = Path(policy).expanduser()
    model = _read(path)
    locations = {os.fsdecode(bytes(model[found.end() :][: found[1][0]])) for found in _LOCATION.finditer(model)}
    if outside := [name for name in locations if Path(name).parent != Path()]:
        raise InputError(f"The policy {path} keeps weights in {outside[0]}. Save it with them in a file beside it.")
    aliases = [path]
    while aliases[-1].is_symlink():
        aliases.append(aliases[-1].parent / aliases[-1].readlink())

    def weights(name: str) -> list[Path]:
        return [alias.parent / name for alias in aliases if (alias.parent / name).exists()]

    def named(*endings: str) -> list[Path]:
        return [file for alias in aliases for file in _named_after(alias, endings)]

    beside = {name: weights(name) for name in locations} | {f"{path.name}.yaml": named(".yaml", ".yml")}
    files = {path.name: model} | {name: _read_agreed(path, found) for name, found in beside.items() if found}
    if f"{path.name}.yaml" not in files:
        # The scheduler says whether these are sidecars under a wrong name.
        by_stem = [file for alias in aliases for file in _named_after(alias.with_suffix(""), (".yaml", ".yml"))]
        doubtful = {f"{path.stem}.yaml": by_stem, f"{path.name}.json": named(".json")}
        doubtful[f"{path.name}.yaml.txt"] = named(".yaml.txt", ".yml.txt")
        files |= {name: _read(found[0]) for name, found in doubtful.items() if found and found[0].is_file()}
    return {name: np.frombuffer(content, np.uint8) for name, content in files.items()}


def _named_after(model: Path, endings: tuple[str, ...]) -> list[Path]:
    """In any letter case, unless that spells the name of another model."""
    wanted = [model.name + ending for ending in endings]
    try:
        entries = sorted(os.listdir(model.parent))
    except PermissionError:
        entries = [name for name in wanted if model.with_name(name).exists()]
    others = set(entries) - {model.name} if model.name in entries else set()
    alike = [entry for entry in entries if entry.lower() in map(str.lower, wanted)]
    return [model.with_name(entry) for entry in alike if entry[: len(model.name)] not in others]


def _read_agreed(policy: Path, paths: list[Path]) -> memoryview:
    content = _read(paths[0])
    for other in paths[1:]:
        if _read(other) != content:
            raise InputError(f"The policy {policy} has two files that differ. Keep one:\n  {paths[0]}\n  {other}")
    return content


def _read(path: Path) -> memoryview:
    try:
        if path.stat().st_size < MAX_MESSAGE_BYTES:
            return memoryview(path.read_bytes())
    except OSError as error:
        raise InputError(f"The policy {path} cannot be read ({error.strerror}). Give an .onnx file.") from None
    raise InputError(f"{path} is past the 1 GiB that Python can send. Use `stepwell submit`.")
