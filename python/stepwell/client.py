"""Jobs and training streams, on a cluster or on a server that the client starts."""

import logging
import os
import re
import time
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from ._files import files_of
from ._http import Api, UnreachableError
from ._local import LocalServer
from .errors import InputError, error_from, needing_export_extra
from .fragment import Seat
from .stream import Stream
from .wire import Array, encode

if TYPE_CHECKING:
    from ._export.module import Output

File = str | os.PathLike[str]

#: A job outlives a restart of its scheduler, so waiting for one outlasts this much silence.
_PATIENCE_SECONDS = 60
_RANDOM = {"name": "random", "hash": "random"}

_log = logging.getLogger("stepwell")


class Job:
    """Results are dicts with the keys that the command prints."""

    def __init__(self, api: Api, id: str, patience_seconds: float) -> None:
        self.id = id
        self._api, self._path, self._patience_seconds = api, f"jobs/{quote(id, safe='')}", patience_seconds

    def status(self) -> Any:
        return self._api.json("GET", self._path)

    def wait(self) -> Any:
        """Gives the summary when the job has ended, failed episodes or not. Ctrl-C ends the wait, and not the job.

        Raises:
            InputError: The job was rejected, as when its environment and policy do not fit.
        """
        heard, told = time.monotonic(), None
        while True:
            try:
                status = self._api.json("GET", f"{self._path}?waitMs=2000")
            except UnreachableError:
                if time.monotonic() - heard >= self._patience_seconds:
                    raise
                time.sleep(0.5)
                continue
            heard = time.monotonic()
            if status["state"] == "rejected":
                raise error_from(status["error"])
            if status["state"] not in ("starting", "running"):
                break
            if status.get("waitingFor") not in (None, told):
                told = status["waitingFor"]
                _log.warning("Stepwell is waiting for %s.", told)
        summary = self.summary()
        if summary["status"] != "completed":
            reasons = [summary.get("error"), *(policy.get("firstError") for policy in summary["policies"])]
            _log.warning("Stepwell's job %s %s. %s", self.id, summary["status"], next(filter(None, reasons), ""))
        return summary

    def summary(self) -> Any:
        """The results so far."""
        return self._api.json("GET", f"{self._path}/summary")

    def episodes(self) -> Iterator[Any]:
        """The episodes so far, by policy and then by episode."""
        return self._api.lines(f"{self._path}/episodes")

    def cancel(self) -> None:
        self._api.json("POST", f"{self._path}/cancel")


class Client:
    """Settings are those of a job file, in snake case: `max_steps=100`, `env_args={...}`."""

    def __init__(
        self,
        scheduler: str | None = None,
        token: str | None = None,
        *,
        threads: int | None = None,
        data: File | None = None,
    ) -> None:
        """Without `scheduler`, starts a server that lasts until `close`, or until this process ends.

        Args:
            token: By default STEPWELL_TOKEN or, for a scheduler on this machine, the one that it generated.
            threads: For a local server, the threads that step environments.
            data: For a local server, where its run folders go. By default they are temporary.
        """
        self._owned = ExitStack()
        self._streams: weakref.WeakSet[Stream] = weakref.WeakSet()
        self._patience_seconds = 0 if scheduler is None else _PATIENCE_SECONDS
        if scheduler is None:
            server = LocalServer(threads=threads, data=data)
            self._owned.callback(server.close)
            scheduler, token = server.url, server.token
        elif threads is not None or data is not None:
            raise InputError("threads and data are for a server that the client starts. Leave them, or the URL, out.")
        self._api = Api(scheduler, token)
        self._api.json("GET", "cluster")

    def submit(self, env: str, policy: File | Sequence[File], *, episodes: int, **settings: Any) -> Job:
        """Starts a job on ONNX files or "random", and does not wait for it."""
        paths = dict.fromkeys(map(os.fspath, [policy] if isinstance(policy, str | os.PathLike) else policy))
        stems = [Path(path).stem for path in paths]
        names = [stem if stems.count(stem) == 1 else path for stem, path in zip(stems, paths, strict=True)]
        policies = [self._upload_file(path, name) for path, name in zip(paths, names, strict=True)]
        submission = {"settings": _settings(env=env, episodes=episodes, **settings), "policies": policies}
        return self.job(self._api.json("POST", "jobs", submission)["id"])

    def job(self, id: str) -> Job:
        return Job(self._api, id, self._patience_seconds)

    def describe(self, env: str, **settings: Any) -> Seat:
        """The first seat's spaces, for building a network. The environment need not be installed in this Python."""
        with self._open(_RANDOM, _settings(env=env, **settings | {"envs": 1, "steps": 1})) as stream:
            return stream.seats[0]

    def open_stream(
        self,
        env: str,
        policy: Any,
        *,
        envs: int,
        steps: int,
        outputs: "Sequence[Output] | None" = None,
        initial_state: Callable[[int], Any] | None = None,
        **settings: Any,
    ) -> Stream:
        """Opens a stream of fragments, each of `steps` steps in `envs` environments.

        Args:
            policy: Version 0: an ONNX file, "random", or a PyTorch module.
            outputs: For a module, as for `stepwell.export`.
            initial_state: For a recurrent module, as for `stepwell.export`.
        """
        given = _settings(env=env, envs=envs, steps=steps, **settings)
        if isinstance(policy, str | os.PathLike):
            if outputs is not None or initial_state is not None:
                raise InputError("outputs and initial_state are for PyTorch modules. A file has a sidecar instead.")
            stream = self._open(self._upload_file(policy, Path(policy).stem), given)
        else:
            with needing_export_extra("A stream of a module"):
                from ._live import LiveModule
            live = LiveModule(policy, self.describe(env, **settings), outputs, initial_state)
            stream = self._open(self._upload(live.files(), type(policy).__name__), given, live.weights_of)
        for note in stream.notes:
            _log.warning("Stepwell notes: %s", note)
        return stream

    def close(self) -> None:
        """Closes its streams, and a server that it started. Jobs on a cluster go on."""
        for stream in self._streams:
            stream.close()
        self._owned.close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(
        self,
        policy: Mapping[str, str],
        settings: Mapping[str, Any],
        weights_of: Callable[[Any], Mapping[str, Array]] | None = None,
    ) -> Stream:
        stream = Stream(self._api.upgrade("streams"), {"settings": settings, "policy": policy}, weights_of)
        self._streams.add(stream)
        return stream

    def _upload_file(self, path: File, name: str) -> Mapping[str, str]:
        return _RANDOM if path == "random" else self._upload(files_of(path), name)

    def _upload(self, files: Mapping[str, Array], name: str) -> Mapping[str, str]:
        return {"name": name, **self._api.json("POST", "policies", encode({"type": "files"}, files))}


def _settings(**given: Any) -> dict[str, Any]:
    """As the scheduler spells them. It is the one that checks them."""
    return {re.sub("_(.)", lambda m: m[1].upper(), name): value for name, value in given.items() if value is not None}
