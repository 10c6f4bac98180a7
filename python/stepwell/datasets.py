"""Reads what `stepwell run --record` wrote, as NumPy arrays or into a Minari dataset."""

import json
import os
import shutil
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, groupby, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ._versions import require
from .wire import Array

__all__ = ["Trajectory", "read_trajectories", "to_minari"]

Values = Any
"""An array with a row for each step, or a dict or tuple of them where the space is one."""


@dataclass(frozen=True)
class Trajectory:
    """What one agent saw and did in one episode. `observations` has one more row than the rest: the final one."""

    policy: str
    episode: int
    seed: int
    agent: str | None
    opponent: str | None
    """Who played this agent, if it was not `policy`."""
    steps: Array
    observations: Values
    actions: Values
    rewards: Array
    terminations: Array
    truncations: Array
    sampled_actions: Values
    log_probabilities: Array
    values: Array
    masks: Array | None


def read_trajectories(run: str | os.PathLike[str], policy: str | None = None) -> Iterator[Trajectory]:
    """Yields the episodes that ended well, by policy, episode and agent. It holds one file, or one episode, at once."""
    for seeds, files in _shards(Path(run).expanduser(), policy):
        pieces = chain.from_iterable(_pieces(path) for path in files)
        for (name, episode, _, agent, opponent), same in groupby(_by_agent(pieces), key=lambda piece: piece[0]):
            rows = _map(lambda *parts: np.concatenate(parts), *(piece[1] for piece in same))
            observations = _map(lambda *parts: np.concatenate(parts), rows["observation"], rows["final_observation"])
            yield Trajectory(
                *(name, episode, seeds[episode], agent, opponent),
                *(rows["step"], observations, rows["action"], rows["reward"]),
                *(rows["terminated"], rows["truncated"], rows.get("sampled_action", rows["action"])),
                *(rows["log_probability"], rows["value"], rows.get("mask")),
            )


def to_minari(
    run: str | os.PathLike[str],
    dataset_id: str,
    *,
    policy: str | None = None,
    agent: str | None = None,
    **options: Any,
) -> Any:
    """Creates a local Minari dataset. `options` go to `minari.create_dataset_from_buffers`."""
    require("minari")
    require("gymnasium")
    import minari
    from minari.data_collector import EpisodeBuffer

    from ._gymnasium import env_spec_of, space_of

    run = Path(run).expanduser()
    policies = [known["name"] for known in _manifest(run)["policies"]]
    policy = _choose("policy", policy, policies)
    first = next((files[0] for _, files in _shards(run, policy)), None)
    if first is None:
        raise ValueError(f"{run} has no finished episodes of {policy}. Run its job again.")
    about = _about(_read(first))
    agents = {spec["name"]: spec for spec in about["agents"]}
    spec = agents[_choose("agent", agent, list(agents))]
    trajectories = (each for each in read_trajectories(run, policy) if each.agent in (None, spec["name"]))
    sample = next(trajectories, None)
    if sample is None:
        raise ValueError(f"{run} has no episode of {policy} that ended well, and in which {spec['name']} acted.")
    buffers = (
        EpisodeBuffer(
            seed=each.seed,
            options=about.get("resetOptions") or None,
            observations=each.observations,
            actions=each.actions,
            rewards=each.rewards,
            terminations=each.terminations,
            truncations=each.truncations,
            infos={},
        )
        for each in chain([sample], trajectories)
    )
    defaults = {
        "observation_space": space_of(spec["observationSpace"]),
        "action_space": space_of(spec["actionSpace"]),
        "algorithm_name": policy if sample.opponent is None else f"the opponents of {policy}",
        "description": f"Recorded by Stepwell in {about['env']}, with seed {about['seed']}.",
        # Minari's default would change the pixels of images.
        "jpeg_encoding": False,
    }
    if "env" not in options:
        defaults["env"] = env_spec_of(about)
    path = minari.storage.get_dataset_path(dataset_id)
    existed = path.exists()
    try:
        return minari.create_dataset_from_buffers(dataset_id, buffers, **{**defaults, **options})
    except BaseException:
        if not existed:
            shutil.rmtree(path, ignore_errors=True)
        raise


def _choose(what: str, given: str | None, names: list[str]) -> str:
    if given in names or (given is None and len(names) == 1):
        return given or names[0]
    problem = f"more than one {what}" if given is None else f"no {what} named {given!r}"
    raise ValueError(f"The run has {problem}. Pass one of these as {what}=: {', '.join(names)}.")


def _manifest(run: Path) -> Any:
    if not (run / "run.json").is_file():
        raise ValueError(f"{run} is not a run folder: it has no run.json. Give the folder that --out named.")
    manifest = json.loads((run / "run.json").read_text(encoding="utf-8"))
    if manifest["format"] != 1:
        raise ValueError(f"{run} is a run folder of format {manifest['format']}, not 1. Upgrade Stepwell.")
    if not manifest["settings"].get("record"):
        raise ValueError(f"{run} has no trajectories. Run the job with --record, and another --out.")
    return manifest


def _shards(run: Path, policy: str | None) -> Iterator[tuple[dict[int, int], list[Path]]]:
    """The seeds by episode, and the trajectories files, of each committed shard."""
    manifest = _manifest(run)
    hashes = {known["name"]: known["hash"][:16] for known in manifest["policies"]}
    chosen = dict.fromkeys(hashes.values() if policy is None else [hashes[_choose("policy", policy, list(hashes))]])
    committed = sorted(run.glob("episodes/*.arrow"))
    shards = [path for prefix in chosen for path in committed if path.name.startswith(f"{prefix}-")]
    count = sum(int(last) - int(first) + 1 for _, first, last in (path.stem.split("-") for path in shards))
    total = manifest["settings"]["episodes"] * len(chosen)
    if count < total:
        warnings.warn(f"{run} is incomplete: it has {count} of {total} episodes. Run its job again.", stacklevel=1)
    listed = sorted(run.glob("trajectories/*.arrow"))
    parts = {stem: list(paths) for stem, paths in groupby(listed, key=lambda path: path.name.split(".")[0])}
    for shard in shards:
        files = parts.get(shard.stem, [])
        if not files or not all(path.stem.endswith(f"-of-{len(files)}") for path in files):
            raise ValueError(f"{run} lacks trajectories of {shard.stem}. Run the job again to redo them.")
        episodes = _read(shard)
        yield dict(zip(episodes["episode"].to_pylist(), episodes["seed"].to_pylist(), strict=True)), files


def _read(path: Path) -> pa.RecordBatch:
    try:
        with pa.OSFile(str(path)) as file:
            return pa.ipc.open_file(file).get_batch(0)
    except pa.ArrowInvalid as error:
        raise ValueError(f"{path} is damaged ({error}). Delete it, and run the job again to redo it.") from None


def _about(batch: pa.RecordBatch) -> Any:
    return json.loads(batch.schema.metadata[b"stepwell"])


_Piece = tuple[tuple[str, int, int, str | None, str | None], dict[str, Values]]
"""Rows by column, under their policy, episode, agent's position and name, and opponent."""


def _pieces(path: Path) -> list[_Piece]:
    """Each agent's rows of each episode in a file, by episode."""
    batch = _read(path)
    about = _about(batch)
    pieces: list[_Piece] = []
    for position, spec in enumerate(about["agents"]):
        agent = spec["name"] if about["multiAgent"] else None
        own = batch if agent is None else batch.filter(pc.equal(batch["agent"].indices, position))
        if own.num_rows == 0:
            continue
        columns = _columns(own, spec, about["byAgent"])
        finals = columns.pop("final_observation")
        episodes = columns["episode"]
        policy = own["policy"][0].as_py()
        edges = [0, *(np.flatnonzero(np.diff(episodes)) + 1).tolist(), own.num_rows]
        # Only a file's last episode can be cut, and so lack its final observation.
        for index, (start, end) in enumerate(pairwise(edges)):
            rows = {**_slice(columns, start, end), "final_observation": _slice(finals, index, index + 1)}
            opponent = None if agent is None else own["opponent"][start].as_py()
            pieces.append(((policy, int(episodes[start]), position, agent, opponent), rows))
    return sorted(pieces, key=lambda piece: piece[0][1])


def _by_agent(pieces: Iterator[_Piece]) -> Iterator[_Piece]:
    """Brings together an agent's pieces of an episode that lies in several files."""
    for _, episode in groupby(pieces, key=lambda piece: piece[0][1]):
        yield from sorted(episode, key=lambda piece: piece[0][2])


def _columns(batch: pa.RecordBatch, spec: Any, by_agent: list[str]) -> dict[str, Values]:
    spaces = dict.fromkeys(["observation", "final_observation"], spec["observationSpace"])
    spaces |= dict.fromkeys(["action", "sampled_action"], spec["actionSpace"])
    columns = {}
    for field, array in zip(batch.schema, batch.columns, strict=True):
        if pa.types.is_dictionary(field.type):
            continue
        if field.name.removeprefix("final_") not in by_agent:
            columns[field.name] = _to_numpy(field, array, spaces.get(field.name))
        elif field.type.get_field_index(spec["name"]) >= 0:
            own = field.type.field(spec["name"]), array.field(spec["name"])
            columns[field.name] = _to_numpy(*own, spaces.get(field.name))
    return columns


def _to_numpy(field: pa.Field, array: pa.Array, space: Any) -> Values:
    """Leaves out the rows that are null."""
    if pa.types.is_struct(field.type):
        parts = dict(enumerate(space["spaces"])) if space["type"] == "tuple" else space["spaces"]
        values = {
            key: _to_numpy(field.type.field(str(key)), array.field(str(key)), part) for key, part in parts.items()
        }
        return tuple(values.values()) if space["type"] == "tuple" else values
    if isinstance(field.type, pa.FixedShapeTensorType):
        values, shape = array.storage.flatten(), field.type.shape
    elif pa.types.is_list(field.type):
        values, shape = array.flatten(), json.loads(field.metadata[b"shape"])
    else:
        values, shape = array.drop_null(), []
    return values.to_numpy(zero_copy_only=False).reshape(-1, *shape)


def _slice(values: Values, start: int, end: int) -> Values:
    return _map(lambda array: array[start:end], values)


def _map(function: Callable[..., Array], *alike: Values) -> Values:
    if isinstance(alike[0], dict):
        return {key: _map(function, *(each[key] for each in alike)) for key in alike[0]}
    if isinstance(alike[0], tuple):
        return tuple(_map(function, *parts) for parts in zip(*alike, strict=True))
    return function(*alike)
