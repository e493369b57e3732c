"""Requests to the core. One that is not running is started, and a request that it died on is sent again."""

import http.client
import json
import os
import socket
import time
from collections.abc import Collection, Iterator
from typing import Any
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
            connection = http.client.HTTPConnection("monkey")
            connection.sock = self._connect()
            begun = False
            try:
                connection.request(method, url, body, {"Content-Type": "application/json"})
                response = connection.getresponse()
                if response.status != 200:
                    raise self._refusal(response.status, response.read())
                if whole:
                    yield response.read()
                begun = True
                while not whole and (chunk := response.read1(1 << 20)):
                    yield chunk
                return
            except (OSError, http.client.HTTPException):
                if begun:
                    return
                time.sleep(0.02 * tries)
            finally:
                connection.close()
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
