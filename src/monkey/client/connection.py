"""Requests to the core. One that is not running is started, and a request that it died on is sent again."""

import json
import os
import socket
import time
from collections.abc import Collection, Iterator
from typing import IO, Any
from urllib.parse import urlencode

from monkey._errors import MonkeyError, UsageError
from monkey._home import Home

_TRIES = 8


class NotRunning(MonkeyError):
    pass


class Client:
    def __init__(self, home: Home | None = None, *, autostart: bool = True, secrets: Collection[str] = ()) -> None:
        """`secrets` names variables that a core started from here must not inherit."""
        if os.environ.get("MONKEY_CORE"):
            raise UsageError("This version of Monkey cannot use a core on another machine. Unset MONKEY_CORE.")
        self.home = home or Home.default()
        self.autostart = autostart
        self.secrets = secrets

    def get(self, path: str, **query: Any) -> Any:
        return json.loads(b"".join(self._exchange("GET", path, query, None, whole=True)))

    def post(self, path: str, **body: Any) -> Any:
        data = json.dumps(body, default=vars).encode()
        return json.loads(b"".join(self._exchange("POST", path, {}, data, whole=True)))

    def download(self, path: str, **query: Any) -> Iterator[bytes]:
        """The body as it comes. It may end early, if the core does."""
        return self._exchange("GET", path, query, None, whole=False)

    def _exchange(
        self, method: str, path: str, query: dict[str, Any], body: bytes | None, whole: bool
    ) -> Iterator[bytes]:
        given = {key: value for key, value in query.items() if value is not None}
        url = f"/v1/{path}?{urlencode(given, doseq=True, errors='replace')}"
        for tries in range(_TRIES):
            begun = False
            with self._connect() as connection, connection.makefile("rb") as reply:
                try:
                    connection.sendall(_request(method, url, body or b""))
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
                    time.sleep(0.02 * tries)
        raise MonkeyError(f"The core keeps hanging up. {self.home.log} may say why.")

    def _refusal(self, status: int, body: bytes) -> MonkeyError:
        try:
            message = json.loads(body)["error"]
        except (ValueError, KeyError):
            if status in (404, 405):
                return MonkeyError("The running core is of another version. Run `monkey core stop` and try again.")
            return MonkeyError(f"The core failed on this request. {self.home.log} says why.")
        return (UsageError if status in (400, 422) else MonkeyError)(message)

    def _connect(self) -> socket.socket:
        if self.autostart or os.path.isdir(self.home.path):
            self.home.create()
            if connected := self._dial():
                return connected
        if not self.autostart:
            raise NotRunning("No core is running.")
        from monkey.client.launcher import start_core

        return start_core(self.home, self._dial, self.secrets)

    def _dial(self) -> socket.socket | None:
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.connect(self.home.socket())
        except (FileNotFoundError, ConnectionRefusedError):
            connection.close()
            return None
        return connection


def _request(method: str, url: str, body: bytes) -> bytes:
    """HTTP/1.0, whose replies are never chunked. `http.client` would add a fifth to the time of every command."""
    head = f"{method} {url} HTTP/1.0\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
    return head.encode() + body


def _read_head(reply: IO[bytes]) -> tuple[int, int]:
    """The status, and the body's length or -1."""
    lines = []
    while (line := reply.readline()) != b"\r\n":
        if not line:
            raise ConnectionError
        lines.append(line.lower().split())
    return int(lines[0][1]), next((int(words[1]) for words in lines if words[0] == b"content-length:"), -1)
