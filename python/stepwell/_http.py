"""The scheduler's HTTP API. src/api/client.ts is its counterpart."""

import http.client
import json
import os
import re
import socket
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from .errors import InputError, StepwellError, error_from

API_VERSION = "1"
CONNECT_SECONDS = 5
#: A scheduler that is working on an answer says so every second, or answers within 20.
SILENCE_SECONDS = 60
#: A socket's timeout covers the whole of a send, so a large one gets more time.
SLOWEST_BYTES_PER_SECOND = 100_000


class UnreachableError(StepwellError):
    """The scheduler gave no answer. It may be restarting."""


class Api:
    def __init__(self, url: str, token: str | None) -> None:
        self.url = url.rstrip("/")
        self._parts = urlsplit(self.url)
        if self._parts.scheme not in ("http", "https") or not self._parts.hostname:
            raise InputError(f'The scheduler is "{url}", but should be a URL such as http://localhost:7700.')
        self._token = (_find_token(self._parts.hostname) if token is None else token).strip()
        if not re.fullmatch(r"[!-~]*", self._token):
            raise InputError("The token must be printable ASCII with no spaces, as it travels in a header.")

    def json(self, method: str, path: str, body: Mapping[str, Any] | bytes | None = None) -> Any:
        kind = "application/octet-stream" if isinstance(body, bytes) else "application/json"
        content = body if body is None or isinstance(body, bytes) else to_json(body).encode()
        with self._connect() as connection, closing(connection):
            return json.load(self._ask(connection, method, path, content, {"content-type": kind} if body else {}))

    def lines(self, path: str) -> Iterator[Any]:
        with self._connect() as connection, closing(connection):
            response, rest = self._ask(connection, "GET", path, None, {}), b""
            # Unlike readline, read raises when the answer is cut off.
            while chunk := response.read(1 << 16):
                *whole, rest = (rest + chunk).split(b"\n")
                yield from json.loads(b"[%b]" % b",".join(whole))

    def upgrade(self, path: str) -> socket.socket:
        with self._connect() as connection:
            self._ask(connection, "GET", path, None, {"connection": "upgrade", "upgrade": "stepwell"}).close()
            peer: socket.socket = connection.sock
            return peer

    @contextmanager
    def _connect(self) -> Iterator[http.client.HTTPConnection]:
        kind = http.client.HTTPSConnection if self._parts.scheme == "https" else http.client.HTTPConnection
        try:
            connection = kind(self._parts.netloc, timeout=CONNECT_SECONDS)
            try:
                connection.connect()
                yield connection
            except BaseException:
                connection.close()
                raise
        except (OSError, http.client.HTTPException) as error:
            raise UnreachableError(
                f"No answer from the scheduler at {self.url} ({error}). Check the address, and that it is running."
            ) from None

    def _ask(
        self,
        connection: http.client.HTTPConnection,
        method: str,
        path: str,
        body: bytes | None,
        headers: dict[str, str],
    ) -> http.client.HTTPResponse:
        connection.sock.settimeout(SILENCE_SECONDS + len(body or b"") / SLOWEST_BYTES_PER_SECOND)
        headers["authorization"] = f"Bearer {self._token}"
        connection.request(method, f"{self._parts.path}/v{API_VERSION}/{path}", body, headers)
        response = connection.getresponse()
        version = response.getheader("stepwell-api")
        if version is None and response.status >= 500:
            # A proxy answers in the place of a scheduler that is down.
            raise ConnectionError(f"HTTP {response.status}")
        if version != API_VERSION:
            raise InputError(
                f"Expected version {API_VERSION} of Stepwell's API at {self.url}, but got HTTP {response.status} and "
                f"{f'version {version}' if version else 'no version'}. Check the address, and what is installed there."
            )
        if response.status >= 400:
            raise error_from(json.load(response)["error"])
        return response


def to_json(value: Any) -> str:
    """Takes paths and NumPy's values too."""

    def plain(other: Any) -> Any:
        return other.tolist() if hasattr(other, "tolist") else os.fspath(other)

    try:
        return json.dumps(value, default=plain, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"Settings travel as JSON, and one of these cannot: {value!r}.") from error


def _find_token(host: str) -> str:
    """A token that was saved unasked is never sent to another machine."""
    if given := os.environ.get("STEPWELL_TOKEN"):
        return given
    named = os.environ.get("STEPWELL_TOKEN_FILE")
    file = Path(os.path.expanduser(named or Path(os.environ.get("STEPWELL_HOME") or "~/.stepwell", "token")))
    meant = named or re.fullmatch(r"localhost|127\.[\d.]+|::1", host)
    return file.read_text("utf-8-sig") if meant and file.exists() else ""
