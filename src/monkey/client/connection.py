"""Requests to the core. One that is not running is started, and a request that it died on is sent again."""

import contextlib
import json
import os
import socket
import time
from collections.abc import Collection, Iterator, Mapping
from typing import IO, TYPE_CHECKING, Any

from monkey._errors import MonkeyError, UsageError
from monkey._home import Home

if TYPE_CHECKING:
    from monkey.client.far import Way

_TRIES = 8
_ENDLESS = 1 << 62


class NotRunning(MonkeyError):
    pass


class Client:
    def __init__(
        self,
        home: Home | None = None,
        *,
        autostart: bool = True,
        secrets: Collection[str] = (),
        environ: Mapping[str, str] = os.environ,
    ) -> None:
        """`secrets` names variables that a core started from here must not inherit."""
        self.home = home or Home.default()
        self.autostart = autostart
        self.secrets = secrets
        self.far: Way | None = None
        if address := environ.get("MONKEY_CORE", "").strip():
            from monkey.client.far import way_to

            self.home = self.home.with_a_store_for_transit()
            self.far = way_to(address, self.home, environ)

    @property
    def is_shared(self) -> bool:
        """Whether it comes with a token, and not as the core's own account."""
        return bool(self.far and self.far.headers)

    def get(self, path: str, **query: Any) -> Any:
        return json.loads(b"".join(self._exchange("GET", path, query, None, whole=True)))

    def post(self, path: str, **body: Any) -> Any:
        data = json.dumps(body, default=vars).encode()
        return json.loads(b"".join(self._exchange("POST", path, {}, data, whole=True)))

    def download(self, path: str, **query: Any) -> Iterator[bytes]:
        """The body as it comes. It may end early, if the core does."""
        return self._exchange("GET", path, query, None, whole=False)

    def line(self, name: str, **query: Any) -> socket.socket:
        """A connection on which both sides talk at once."""
        tries = 0
        while True:
            connection = self._connect()
            try:
                connection.sendall(self._head("POST", f"lines/{name}", query, _ENDLESS))
                with connection.makefile("rb", 0) as reply:  # unbuffered, to leave what follows the head
                    status, length = _read_head(reply)
                    if status == 200:
                        return connection
                with connection, connection.makefile("rb") as rest:
                    raise self._refusal(status, rest.read(length))
            except OSError:
                connection.close()
                self._pause(tries)
                tries += 1

    def _exchange(
        self, method: str, path: str, query: dict[str, Any], body: bytes | None, whole: bool
    ) -> Iterator[bytes]:
        request = self._head(method, path, query, len(body or b"")) + (body or b"")
        for tries in range(_TRIES):
            begun = False
            with self._connect() as connection, connection.makefile("rb") as reply:
                try:
                    with contextlib.suppress(BrokenPipeError):  # a refusal may come before all is sent
                        connection.sendall(request)
                    status, length = _read_head(reply)
                    if whole or status != 200:
                        if len(data := reply.read(length)) < length:
                            raise ConnectionError
                        if status != 200:
                            raise self._refusal(status, data)
                        yield data
                        return
                    begun = True
                    yield from iter(lambda: reply.read1(1 << 20), b"")
                    return
                except OSError:
                    if begun:
                        return
                    self._pause(tries)

    def _head(self, method: str, path: str, query: dict[str, Any], length: int) -> bytes:
        """HTTP/1.0, whose replies are never chunked. `http.client` would add a fifth to the time of every command."""
        if given := {key: value for key, value in query.items() if value is not None}:
            from urllib.parse import urlencode

            path += f"?{urlencode(given, doseq=True, errors='replace')}"
        first = f"{method} /v1/{path} HTTP/1.0\r\n"
        more = self.far.headers if self.far else ""
        return f"{first}{more}Content-Type: application/json\r\nContent-Length: {length}\r\n\r\n".encode()

    def _pause(self, tries: int) -> None:
        advice = self.far.hung_up() if self.far else f"{self.home.log} may say why."
        if tries == _TRIES - 1:
            raise MonkeyError(f"The core keeps hanging up. {advice}") from None
        time.sleep(0.02 * tries)

    def _refusal(self, status: int, body: bytes) -> MonkeyError:
        try:
            message = json.loads(body)["error"]
        except (ValueError, KeyError):
            if self.far:
                other = "is of another version; install the same Monkey on both machines"
                fault = other if status in (404, 405) else f"failed on this request (HTTP {status}); its log says why"
                return MonkeyError(f"The core at {self.far.address} {fault}.")
            if status in (404, 405):
                return MonkeyError("The running core is of another version. Run `monkey core stop` and try again.")
            return MonkeyError(f"The core failed on this request. {self.home.log} says why.")
        return (UsageError if status in (400, 413, 422) else MonkeyError)(message)

    def _connect(self) -> socket.socket:
        if self.far:
            return self.far.connect(autostart=self.autostart)
        if self.autostart or os.path.isdir(self.home.path):
            self.home.create()
            if connected := dial(self.home.socket()):
                return connected
        if not self.autostart:
            raise NotRunning("No core is running.")
        from monkey.client.launcher import start_core

        return start_core(self.home, lambda: dial(self.home.socket()), self.secrets)


def dial(path: str) -> socket.socket | None:
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.connect(path)
    except (FileNotFoundError, ConnectionRefusedError):
        connection.close()
        return None
    return connection


def _read_head(reply: IO[bytes] | socket.SocketIO) -> tuple[int, int]:
    """The status, and the body's length or -1."""
    lines = []
    while (line := reply.readline()) != b"\r\n":
        if not line:
            raise ConnectionError
        lines.append(line.lower().split())
    return int(lines[0][1]), next((int(words[1]) for words in lines if words[0] == b"content-length:"), -1)
