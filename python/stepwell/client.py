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
from ._versions import require
from .errors import InputError, error_from, needing_export_extra
from .fragment import Seat
from .stream import Stream
from .wire import Array, encode

if TYPE_CHECKING:
    from ._export.module import Output
    from ._export.plan import Masks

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
        heard, told, hinted = time.monotonic(), None, None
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
            if status.get("hint") not in (None, hinted):
                hinted = status["hint"]
                _log.warning("Stepwell's job %s: %s", self.id, hinted)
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

    def submit(self, env: str, policy: File | Sequence[File], **settings: Any) -> Job:
        """Starts a job of `episodes` or `seeds` on ONNX files or "random", and does not wait for it."""
        if settings.get("seeds") is not None:
            settings.setdefault("episodes", len(settings["seeds"]))
        submission = {"settings": self._settings(env, settings), "policies": self._upload_files(_listed(policy))}
        return self.job(self._api.json("POST", "jobs", submission)["id"])

    def job(self, id: str) -> Job:
        return Job(self._api, id, self._patience_seconds)

    def describe(self, env: str, **settings: Any) -> Seat:
        """The first seat's spaces, for building a network. The environment need not be installed in this Python."""
        return self._describe(self._settings(env, settings))

    def open_stream(
        self,
        env: str,
        policy: Any,
        *,
        envs: int,
        steps: int,
        outputs: "Sequence[Output] | None" = None,
        initial_state: Callable[[int], Any] | None = None,
        masks: "Masks | None" = None,
        **settings: Any,
    ) -> Stream:
        """Opens a stream of fragments, each of `steps` steps in `envs` environments.

        Args:
            policy: Version 0: an ONNX file, "random", or a PyTorch module.
            outputs: For a module, as for `stepwell.export`.
            initial_state: For a recurrent module, as for `stepwell.export`.
            masks: For a module: "ignore" lets it act as if there were no mask beside the observation.
        """
        given = self._settings(env, {"envs": envs, "steps": steps, **settings})
        if isinstance(policy, str | os.PathLike):
            if outputs is not None or initial_state is not None or masks is not None:
                raise InputError("outputs, initial_state and masks are for PyTorch modules. A file has a sidecar.")
            stream = self._open(self._upload_files([policy])[0], given)
        else:
            with needing_export_extra("A stream of a module"):
                require("gymnasium")
                from ._live import LiveModule
            live = LiveModule(policy, self._describe(given), outputs, initial_state, masks)
            stream = self._open(self._upload(live.files(), type(policy).__name__), given, live.weights_of)
            stream.masks = live.masks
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

    def _describe(self, settings: Mapping[str, Any]) -> Seat:
        with self._open(_RANDOM, {**settings, "envs": 1, "steps": 1}) as stream:
            return stream.seats[0]

    def _settings(self, env: str, given: Mapping[str, Any]) -> dict[str, Any]:
        """As the scheduler spells them. It is the one that checks them."""
        settings: dict[str, Any] = {}
        for name, value in given.items():
            key = re.sub("_(.)", lambda found: found[1].upper(), name)
            if settings.setdefault(key, value) is not value and settings[key] != value:
                raise InputError(f"{name} is given twice, as {settings[key]!r} and as {value!r}. Keep one.")
        if opponents := settings.pop("opponents", None):
            if not isinstance(opponents, Mapping):
                raise InputError(f'Expected opponents by seat, such as {{"blue_*": "old.onnx"}}, got {opponents!r}.')
            settings["opponents"] = [
                {"seats": seats, "choices": self._choices(one)} for seats, one in opponents.items()
            ]
        return {"env": _with_home(env)} | {name: value for name, value in settings.items() if value is not None}

    def _choices(self, listed: Any) -> list[Mapping[str, Any]]:
        choices = [one if isinstance(one, Mapping) else {"policy": one} for one in _listed(listed)]
        if any(set(one) - {"weight"} != {"policy"} for one in choices):
            raise InputError(f'Expected each opponent to be a file or {{"policy": FILE, "weight": 2}}, got {listed!r}.')
        models = self._upload_files([one["policy"] for one in choices])
        return [{**model, "weight": one.get("weight", 1)} for model, one in zip(models, choices, strict=True)]

    def _upload_files(self, paths: Sequence[File]) -> list[Mapping[str, str]]:
        """Each is named by its stem, or by its path where that is shared."""
        stems = [Path(path).stem for path in paths]
        return [
            _RANDOM if path == "random" else self._upload(files_of(path), stem if stems.count(stem) == 1 else str(path))
            for path, stem in zip(paths, stems, strict=True)
        ]

    def _upload(self, files: Mapping[str, Array], name: str) -> Mapping[str, str]:
        return {"name": name, **self._api.json("POST", "policies", encode({"type": "files"}, files))}


def _with_home(env: str) -> str:
    """Expands the `~` of an environment's path here, since a server's home is not its client's."""
    found = isinstance(env, str) and re.fullmatch("(py:|exec:|)(~/.*)", env, re.DOTALL)
    return found[1] + os.path.expanduser(found[2]) if found else env


def _listed(given: Any) -> list[Any]:
    return [given] if isinstance(given, str | os.PathLike | Mapping) else list(given)
