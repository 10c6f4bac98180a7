"""A learner's end of a training stream. src/api/stream-protocol.ts lists its messages."""

import json
import logging
import os
import socket
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, Literal

import numpy as np

from ._files import files_of
from ._http import SILENCE_SECONDS, SLOWEST_BYTES_PER_SECOND, to_json
from ._local import keep_from_forks
from .errors import InputError, StepwellError, error_from
from .fragment import Fragment, Seat, read_fragment
from .wire import Array, Connection, Message, WireError, encode

WIRE_VERSION = 1

_log = logging.getLogger("stepwell")


class Stream:
    """Iterating over it gives fragments for ever. Close it to free its environments. It is for one thread at a time."""

    def __init__(
        self,
        peer: socket.socket,
        opening: Mapping[str, Any],
        weights_of: Callable[[Any], Mapping[str, Array]] | None,
    ) -> None:
        keep_from_forks(peer)
        self._peer = peer
        self._connection: Connection | None = Connection(peer)
        self._ending = ""
        self._weights_of = weights_of
        opened = self._ask({"type": "open", "wire": WIRE_VERSION, **json.loads(to_json(opening))}).header
        #: Its job's id.
        self.id: str = opened["id"]
        self.seats = [Seat(seat["name"], seat["observationSpace"], seat["actionSpace"]) for seat in opened["seats"]]
        #: The dtype and shape of what `publish` can replace, by name in the graph.
        self.parameters = {one["name"]: (np.dtype(one["dtype"]), tuple(one["shape"])) for one in opened["parameters"]}
        self.notes: list[str] = opened["notes"]
        #: What its module does with a mask beside the observation. None if it was opened with a file.
        self.masks: Literal["apply", "ignore"] | None = None

    @property
    def observation_space(self) -> Any:
        return self.seats[0].observation_space

    @property
    def action_space(self) -> Any:
        return self.seats[0].action_space

    def __iter__(self) -> "Stream":
        return self

    def __next__(self) -> Fragment:
        fragment = read_fragment(*self._ask({"type": "next"}), self.seats)
        for incident in fragment.lost + fragment.failures:
            first, last = incident.envs[0], incident.envs[-1]
            where = f"environment {first}" if first == last else f"environments {first} to {last}"
            _log.warning("Stepwell, round %d, %s: %s", fragment.round, where, incident.message)
        return fragment

    def publish(self, update: Any) -> int:
        """Returns the new version's number once every environment acts on it.

        Args:
            update: A PyTorch module like the one that opened the stream, arrays for some of `parameters`, or the path
                of a whole ONNX file.

        Raises:
            InputError: It is refused, which leaves the stream as it was.
        """
        is_file = isinstance(update, str | os.PathLike)
        if is_file:
            tensors: Mapping[str, Array] = files_of(update)
        elif isinstance(update, Mapping):
            if self._weights_of and any(hasattr(values, "detach") for values in update.values()):
                raise InputError("Publish the module itself rather than its state_dict, so that it can be checked.")
            tensors = {name: np.asarray(values) for name, values in update.items()}
        elif self._weights_of:
            tensors = self._weights_of(update)
        else:
            raise InputError(
                f"Expected an ONNX file or arrays by name, got {type(update).__name__}. A module can be published only "
                "while the stream runs the graph that it made from one."
            )
        answer = self._ask({"type": "model" if is_file else "weights"}, tensors).header
        if answer["type"] == "refused":
            raise error_from(answer["error"])
        if is_file:
            # Nothing is known of how a module's weights enter this other graph.
            self._weights_of = None
        return int(answer["version"])

    @contextmanager
    def training(self) -> Iterator[None]:
        """Adds what runs inside to the trace of the last fragment, as `learner.train`."""
        start = time.perf_counter()
        yield
        # If the stream has ended, the next call says why.
        with suppress(OSError):
            if self._connection:
                self._connection.send({"type": "trained", "ms": (time.perf_counter() - start) * 1000})

    def close(self) -> None:
        self._end("The stream is closed.")

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _ask(self, header: Mapping[str, Any], tensors: Mapping[str, Array] | None = None) -> Message:
        if not self._connection:
            raise StepwellError(self._ending)
        try:
            question = encode(header, tensors or {})
        except WireError as error:
            raise InputError(str(error)) from None
        try:
            self._peer.settimeout(SILENCE_SECONDS + len(question) / SLOWEST_BYTES_PER_SECOND)
            # A scheduler that has hung up may have left its reason, which is still there to read.
            with suppress(ConnectionError):
                self._peer.sendall(question)
            return _await_answer(self._connection)
        except (OSError, WireError) as error:
            self._end(f"The connection to the scheduler was lost, and the stream with it ({error}).")
            raise StepwellError(self._ending) from None
        except BaseException as error:
            # After Ctrl-C, half a message may have been sent or read.
            self._end(str(error) if isinstance(error, StepwellError) else "The stream was interrupted. Open a new one.")
            raise

    def _end(self, reason: str) -> None:
        self._ending = self._ending or reason
        self._connection = None
        with suppress(OSError):
            self._peer.shutdown(socket.SHUT_RDWR)
        self._peer.close()


def _await_answer(connection: Connection) -> Message:
    told = None
    while message := connection.receive():
        header = message.header
        if header["type"] == "ended":
            raise error_from(header["error"])
        if header["type"] != "waiting":
            return message
        if header.get("for") not in (None, told):
            told = header["for"]
            _log.warning("Stepwell is waiting for %s.", told)
    raise ConnectionError("it hung up")
