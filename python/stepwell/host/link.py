"""The host's connection, which also carries bare messages. src/envs/hosts/bare.ts draws their layout."""

import io
import math
import socket
import struct
from time import process_time
from typing import Any, NamedTuple

import numpy as np

from ..wire import Array, Connection, Message, WireError
from .group import Group

_START = struct.Struct("<IIII")
_KINDS = ("reset", "step")
_NO_HEADER = bytes(4)


class _View(NamedTuple):
    whole: memoryview
    tensors: dict[str, Array]


class _Layout(dict[int, _View]):
    """By number of rows, the views of a bare message that has the tensors of a full one. They share their memory."""

    def __init__(self, tensors: dict[str, Array], most_rows: int) -> None:
        self.specs = [(name, array.dtype, array.shape) for name, array in tensors.items()]
        self._memory = np.zeros(self._place(most_rows)[0], np.uint8)

    def __missing__(self, rows: int) -> _View:
        length, places = self._place(rows)
        tensors: dict[str, Array] = {
            name: np.ndarray(shape, dtype, self._memory, offset) for name, dtype, shape, offset in places
        }
        view = self[rows] = _View(self._memory.data[:length], tensors)
        return view

    def _place(self, rows: int) -> tuple[int, list[tuple[str, Any, tuple[int, ...], int]]]:
        offset, places = _START.size, []
        for name, dtype, full in self.specs:
            shape = (rows, *full[1:]) if full else ()
            places.append((name, dtype, shape, offset))
            offset += -(-math.prod(shape) * dtype.itemsize // 8) * 8
        return offset, places


class Link(Connection):
    def __init__(self, peer: socket.socket) -> None:
        super().__init__(peer)
        # A socket's own file reads through a method written in Python.
        file: Any = io.FileIO(peer.fileno(), closefd=False)
        self._reader = io.BufferedReader(file, 1 << 16)
        self._requests: dict[int, _Layout] = {}
        self._results: dict[int, _Layout] = {}

    def forget(self) -> None:
        """A new group has layouts of its own."""
        self._requests.clear()
        self._results.clear()

    def answer(self, group: Group, request: Message) -> None:
        """Answers a reset or a step that has a header."""
        kind = _KINDS.index(request.header["type"])
        if kind not in self._requests:
            self._requests[kind] = _Layout(request.tensors, group.size)
        notes = group.answer(kind == 1, request.tensors, request.header.get("final", ()))
        self._send_full(group, kind, request.tensors["slot"], notes)

    def answer_bare(self, group: Group) -> None:
        """Answers requests for as long as they are bare. This is the loop that a host spends its life in."""
        peek, read_into, send, answer = self._reader.peek, self._reader.readinto, self._socket.sendall, group.answer
        requests, results, columns = self._requests, self._results, group.columns
        while len(start := peek(_START.size)) >= _START.size and start[4:8] == _NO_HEADER:
            length, _, kind, count = _START.unpack_from(start)
            whole, tensors = requests[kind][count]
            if read_into(whole) != length:
                raise WireError("The connection ended in mid-message.")
            notes = answer(kind == 1, tensors, ())
            slots, layout = tensors["slot"], results[kind]
            # A column is added at the first mask or lost life, and only a header can say so.
            if notes or len(layout.specs) != len(columns) + 1:
                self._send_full(group, kind, slots, notes)
                continue
            whole, tensors = layout[count]
            _START.pack_into(whole, 0, len(whole), 0, kind, count)
            for name, column in columns.items():
                column.take(slots, 0, tensors[name], "clip")
            tensors["cpuSeconds"][()] = process_time()
            send(whole)

    def _send_full(self, group: Group, kind: int, slots: Array, notes: dict[str, Any]) -> None:
        tensors = {name: column.take(slots, 0) for name, column in group.columns.items()}
        tensors["cpuSeconds"] = np.array(process_time())
        if kind not in self._results or len(self._results[kind].specs) != len(tensors):
            self._results[kind] = _Layout(tensors, group.size)
        self.send({"type": "result", **notes}, tensors)
