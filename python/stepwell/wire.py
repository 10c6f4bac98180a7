"""Stepwell's binary messages over a socket. src/wire/message.ts draws their layout."""

import io
import json
import math
import socket
import struct
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

MAX_MESSAGE_BYTES = 2**30

_PREFIX = struct.Struct("<II")
_NAMES = ("bool", "uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64")
DTYPES = {name: np.dtype(name) for name in (*_NAMES, "float16", "float32", "float64")}
_DTYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}


class WireError(Exception):
    """A message cannot be sent, or what arrived is not one."""


class Message(NamedTuple):
    header: dict[str, Any]
    tensors: dict[str, Array]
    """Writable views of memory that no other message uses."""


def encode(header: Mapping[str, Any], tensors: Mapping[str, Array]) -> bytes:
    specs = _describe(tuple((name, array.dtype, array.shape) for name, array in tensors.items()))
    text = f'{json.dumps(header)[:-1]}, "tensors": {specs}}}'.encode()
    parts = [text, bytes(-len(text) % 8)]
    for array in tensors.values():
        parts += (array.tobytes(), bytes(-array.nbytes % 8))
    length = _PREFIX.size + sum(map(len, parts))
    if length > MAX_MESSAGE_BYTES:
        raise WireError(f"A message of {length} bytes is past the limit of {MAX_MESSAGE_BYTES}.")
    return b"".join((_PREFIX.pack(length, len(text)), *parts))


@lru_cache(maxsize=1024)
def _describe(specs: tuple[tuple[str, np.dtype[Any], tuple[int, ...]], ...]) -> str:
    """Cached, because this JSON costs as much as several fast steps and seldom changes."""
    for name, dtype, _ in specs:
        if dtype not in _DTYPE_NAMES:
            raise WireError(f"Tensor {name} is {dtype}, but a message holds only {', '.join(DTYPES)}.")
    return json.dumps([{"name": name, "dtype": _DTYPE_NAMES[dtype], "shape": shape} for name, dtype, shape in specs])


class Connection:
    """Blocking messages over a socket."""

    def __init__(self, peer: socket.socket) -> None:
        self._socket = peer
        self._reader = io.BufferedReader(peer.makefile("rb", buffering=0), 1 << 16)

    def send(self, header: Mapping[str, Any], tensors: Mapping[str, Array] | None = None) -> None:
        self._socket.sendall(encode(header, tensors or {}))

    def receive(self) -> Message | None:
        """The next message, or None when the peer closed between two messages."""
        if not self._reader.peek(1):
            return None
        length, header_length = _PREFIX.unpack(self._read(_PREFIX.size))
        if not _PREFIX.size + header_length <= length <= MAX_MESSAGE_BYTES:
            raise WireError(f"Expected a Stepwell message, but got lengths of {length} and {header_length} bytes.")
        body = self._read(length - _PREFIX.size)
        header = json.loads(body[:header_length].decode())
        tensors: dict[str, Array] = {}
        offset = header_length
        for spec in header.pop("tensors", ()):
            offset += -offset % 8
            shape, dtype = spec["shape"], DTYPES[spec["dtype"]]
            tensors[spec["name"]] = np.ndarray(shape, dtype, body, offset)
            offset += math.prod(shape) * dtype.itemsize
        return Message(header, tensors)

    def _read(self, size: int) -> bytearray:
        data = bytearray(size)
        if self._reader.readinto(data) < size:
            raise WireError("The connection ended in mid-message.")
        return data
