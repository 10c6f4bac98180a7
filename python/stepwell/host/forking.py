"""The fork server, which imports an environment's code once and forks a host for each request.

Its owner, src/envs/hosts/fork-server.ts, sends it one request at a time. Both write lines of JSON.
"""

import contextlib
import fcntl
import gc
import json
import os
import select
import signal
import socket
from typing import Any

from .changes import Snapshot
from .descriptors import CURSOR_BYTES, CURSOR_FD, SOCKET_FD, fork_host
from .hazards import ImportWatch
from .loading import is_stock, preload

_F_SETSIG = 10
_SEND_BUFFER_BYTES = 1 << 22


def serve_forks(target: list[str]) -> bool:
    """Returns only in a host, which has the descriptors of one that was started afresh. True if it is a fork."""
    watch = ImportWatch(users_code=not is_stock(target))
    try:
        with watch:
            preload(target)
    except BaseException:
        # The host that is then started afresh meets the same error, and reports it.
        os._exit(1)
    safe = watch.can_fork()
    snapshot = Snapshot(watch.read, watch.started_ns)
    # A collection writes to every object that it visits, which would give each host its own copy of them all.
    gc.freeze()
    _tell(type="imported")

    hosts = _Hosts() if safe else None
    while request := _next_request(hosts):
        if snapshot.is_stale(nearby=request["first"]):
            _tell(type="stale")
            continue
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(request["socket"])
            listener.listen()
            parent = os.getpid() if hosts else os.getppid()
            if not hosts:
                _tell(type="became")
            elif pid := fork_host():
                _tell(type="forked", pid=pid)
                continue
            else:
                hosts.disown()
                os.setsid()
                watch.reseed()
            _attach(listener, request["cursor"], parent)
            return safe
    os._exit(0)


class _Hosts:
    """Sees hosts end. `ended` can be read when one has."""

    def __init__(self) -> None:
        self.ended, self._signals = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._handler = signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(self._signals, warn_on_full_buffer=False)

    def reap(self) -> None:
        os.read(self.ended, 4096)
        with contextlib.suppress(ChildProcessError):
            while (found := os.waitpid(-1, os.WNOHANG))[0]:
                pid, code = found[0], os.waitstatus_to_exitcode(found[1])
                with contextlib.suppress(OSError):
                    os.killpg(pid, signal.SIGKILL)
                names = {each.value: each.name for each in signal.Signals}
                _tell(type="exited", pid=pid, code=code, signal=names.get(-code, str(-code)) if code < 0 else None)

    def disown(self) -> None:
        """Leaves a new host as the import left the server."""
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, self._handler or signal.SIG_DFL)
        os.close(self.ended)
        os.close(self._signals)


def _tell(**message: Any) -> None:
    os.write(SOCKET_FD, f"{json.dumps(message)}\n".encode())


def _next_request(hosts: _Hosts | None) -> Any:
    line = b""
    while not line.endswith(b"\n"):
        if hosts and hosts.ended in select.select([hosts.ended, SOCKET_FD], [], [])[0]:
            hosts.reap()
        elif part := os.read(SOCKET_FD, 65536):
            line += part
        else:
            return None
    return json.loads(line)


def _attach(listener: socket.socket, cursor_path: str, parent: int) -> None:
    """Takes the connections of the thread that asked, which src/envs/hosts/forked-process.ts makes."""
    listener.settimeout(1)

    def accept() -> socket.socket:
        while True:
            with contextlib.suppress(TimeoutError):
                peer = listener.accept()[0]
                peer.setblocking(True)
                return peer
            if os.getppid() != parent:
                os._exit(1)

    # Nothing is ever sent on the lifeline, so the signal that announces input comes only when the thread has gone.
    lifeline = accept()
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
    fcntl.fcntl(lifeline, _F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    with contextlib.suppress(BlockingIOError):
        lifeline.recv(1, socket.MSG_DONTWAIT)
        os._exit(1)
    # It stays open until the process ends, even through the interpreter's teardown.
    held = [lifeline.detach()]

    def let_go() -> None:
        """The lifeline's closing tells of the host's end, so what the environment forks must not hold it."""
        if held:
            os.close(held.pop())

    os.register_at_fork(after_in_child=let_go)

    with accept() as output, accept() as messages, open(cursor_path, "r+b", buffering=0) as cursor:
        messages.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)
        cursor.seek(CURSOR_BYTES)
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
        os.dup2(messages.fileno(), SOCKET_FD, inheritable=False)
        os.dup2(cursor.fileno(), CURSOR_FD, inheritable=False)
    os.unlink(cursor_path)
    os.unlink(listener.getsockname())
