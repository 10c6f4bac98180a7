"""For a simulator that drives the loop itself, and calls Stepwell for its agents' actions.

    with Simulator(url) as stepwell, stepwell.episode() as episode:
        actions = episode.step({"pilot": observation})
        ...
        actions = episode.step({"pilot": observation}, rewards={"pilot": 1.0})
        ...
        episode.end({"pilot": observation}, rewards={"pilot": 0.0}, terminated=True)

It needs only the standard library, so this file can be copied into another project.
"""

from __future__ import annotations

import contextlib
import http.client
import json
import os
import time
import uuid
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

__all__ = ["Episode", "EpisodeLostError", "RefusedError", "Simulator"]

ByAgent = Mapping[str, Any]
_RETRY_SECONDS = 0.1


class RefusedError(ValueError):
    """The call changed nothing. If it was a step, the episode can go on once what the message says is put right."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class EpisodeLostError(RuntimeError):
    """The episode has expired, failed or lost its worker. Start a new one."""


class _NoSchedulerError(ConnectionError):
    """A simulation ends with its scheduler, so there is no point in waiting for one."""


class Simulator:
    """One simulator's connection, for one thread.

    `url` is the job's, as `stepwell listen` prints it. `token` is STEPWELL_TOKEN unless given. A call that gets no
    answer is sent again, which is safe, until `timeout` seconds have passed.
    """

    def __init__(self, url: str, token: str | None = None, timeout: float = 120.0) -> None:
        if urlsplit(url).scheme not in ("http", "https") or "/simulations/" not in url:
            raise ValueError(f"Expected a URL such as http://localhost:7700/v1/simulations/ID, but got {url!r}.")
        token = token or os.environ.get("STEPWELL_TOKEN")
        if not token:
            raise ValueError("There is no token. Pass one, or set STEPWELL_TOKEN.")
        self._url = url.rstrip("/")
        self._headers = {"authorization": f"Bearer {token}", "content-type": "application/json"}
        self._timeout = timeout
        self._worker: str | None = None
        self._connections: dict[str, http.client.HTTPConnection] = {}

    def episode(self) -> Episode:
        """Starts an episode, on another worker if the last one is gone."""
        deadline = time.monotonic() + self._timeout
        while True:
            try:
                self._worker = self._worker or self._locate()
                return Episode(self, self._start())
            except (ConnectionError, EpisodeLostError, RefusedError) as error:
                self._worker = None
                refused = isinstance(error, RefusedError) and error.status != 429
                if refused or isinstance(error, _NoSchedulerError) or time.monotonic() > deadline:
                    raise
                time.sleep(_RETRY_SECONDS)

    def close(self) -> None:
        for connection in self._connections.values():
            connection.close()

    def __enter__(self) -> Simulator:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start(self) -> Any:
        """Asks the same worker twice before giving up on it, as it may be only the answer that was lost."""
        url, headers = f"{self._worker}/episodes", {"idempotency-key": uuid.uuid4().hex}
        try:
            return self._call("POST", url, headers=headers)
        except ConnectionError:
            return self._call("POST", url, headers=headers)

    def _send(self, episode: int, url: str, body: ByAgent, traceparent: str | None) -> Any:
        """Sends an episode's call until it is answered, or the scheduler says that the episode is lost."""
        deadline = time.monotonic() + self._timeout
        while True:
            try:
                return self._call("POST", url, body, {"traceparent": traceparent} if traceparent else None)
            except ConnectionError:
                if time.monotonic() > deadline:
                    raise
            try:
                self._locate(f"?episode={episode}")
            except RefusedError as error:
                raise EpisodeLostError(str(error)) from None
            time.sleep(_RETRY_SECONDS)

    def _locate(self, query: str = "") -> str:
        try:
            return str(self._call("GET", f"{self._url}/address{query}")["url"])
        except ConnectionError as error:
            raise _NoSchedulerError(f"{error} Check the URL, and that the job is running.") from None
        finally:
            # The scheduler would close it before it is next needed.
            self._connections[urlsplit(self._url).netloc].close()

    def _call(self, method: str, url: str, body: ByAgent | None = None, headers: dict[str, str] | None = None) -> Any:
        scheme, origin, path, query, _ = urlsplit(url)
        if origin not in self._connections:
            kind = http.client.HTTPSConnection if scheme == "https" else http.client.HTTPConnection
            # Well within the timeout, so that there is time to ask about a worker that has gone silent.
            self._connections[origin] = kind(origin, timeout=self._timeout / 4)
        connection = self._connections[origin]
        headers = {**self._headers, **(headers or {})}
        data = None if body is None else json.dumps(body, default=_plain).encode()
        try:
            connection.request(method, f"{path}?{query}" if query else path, data, headers)
            response = connection.getresponse()
            reply = json.loads(response.read())
        except (OSError, ValueError, http.client.HTTPException) as error:
            connection.close()
            raise ConnectionError(f"No answer from Stepwell at {origin} ({error}).") from error
        if response.status == 410:
            raise EpisodeLostError(reply["error"]["message"])
        if response.status != 200:
            raise RefusedError(response.status, reply["error"]["message"])
        return reply


class Episode:
    """As a context manager, it is marked as abandoned if the block is left before it is `done`."""

    def __init__(self, simulator: Simulator, started: Mapping[str, Any]) -> None:
        self.number: int = started["episode"]
        #: For a simulator that can be seeded. Action noise derives from it too.
        self.seed: int = started["seed"]
        #: True once all agents have ended, or the job's maxSteps is reached.
        self.done = False
        self._simulator = simulator
        self._url: str = started["url"]
        self._step = 0

    def step(
        self,
        observations: ByAgent,
        rewards: ByAgent | None = None,
        terminations: ByAgent | None = None,
        truncations: ByAgent | None = None,
        infos: ByAgent | None = None,
        *,
        traceparent: str | None = None,
    ) -> dict[str, Any]:
        """Gives an action for each agent that has an observation and has not ended.

        The arguments are what a PettingZoo parallel environment's `step` returns.
        """
        parts = {"rewards": rewards, "terminations": terminations, "truncations": truncations, "infos": infos}
        return self._send(f"steps/{self._step}", {"observations": observations, **parts}, traceparent)

    def end(
        self,
        observations: ByAgent | None = None,
        rewards: ByAgent | None = None,
        *,
        terminated: bool = False,
        truncated: bool = False,
        infos: ByAgent | None = None,
        traceparent: str | None = None,
    ) -> None:
        """Ends every agent, with the outcome of the last actions. An episode with no steps needs no arguments."""
        parts = {"observations": observations, "rewards": rewards, "infos": infos}
        self._send("end", {**parts, "terminated": terminated, "truncated": truncated}, traceparent)

    def __enter__(self) -> Episode:
        return self

    def __exit__(self, *_: object) -> None:
        if not self.done:
            # It expires anyway.
            with contextlib.suppress(ConnectionError, EpisodeLostError, RefusedError):
                self._simulator._call("DELETE", self._url)

    def _send(self, path: str, parts: ByAgent, traceparent: str | None) -> dict[str, Any]:
        body = {key: value for key, value in parts.items() if value is not None}
        reply = self._simulator._send(self.number, f"{self._url}/{path}", body, traceparent)
        self._step += 1
        self.done = reply["done"]
        return dict(reply["actions"])


def _plain(value: Any) -> Any:
    """NumPy's arrays and scalars, and tensors."""
    if not hasattr(value, "tolist"):
        raise TypeError(f"A {type(value).__name__} cannot be sent. Give numbers, lists, dicts or arrays.")
    return value.tolist()
