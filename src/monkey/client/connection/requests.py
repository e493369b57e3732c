"""HTTP requests to a core that is running. A request that the core died on is sent again."""

import contextlib
import io
import json
import os
import socket
import time
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from monkey.client.connection.sockets import NotRunning, dial
from monkey.client.connection.watch import INTERVAL, Frozen, Watch, Watched
from monkey.common.errors import MonkeyError, UsageError
from monkey.common.home import Home

if TYPE_CHECKING:
    from monkey.client.connection.remote_core import Way

_TRIES = 8
_ENDLESS = 1 << 62
_SLOW = "The core is still working on this."


class Declined(MonkeyError):
    """The core answered, and would not or could not do it."""


class Requester:
    """Sends requests to a home's core, or to the one that MONKEY_CORE names. It never starts or replaces a core.

    The code that stops and replaces cores uses it as it is, and all else uses `Client`. With no core it raises
    NotRunning. A request that the core refuses raises UsageError or MonkeyError, with the core's message.
    """

    def __init__(
        self, home: Home | None = None, *, environ: Mapping[str, str] = os.environ, timeout: float | None = None
    ) -> None:
        """`timeout` is for how many seconds a core may be too busy to answer."""
        self.home = home or Home.default()
        self.timeout = timeout
        self.far: Way | None = None
        if address := environ.get("MONKEY_CORE", "").strip():
            from monkey.client.connection.remote_core import way_to

            self.home = self.home.with_a_store_for_transit()
            self.far = way_to(address, self.home, environ)

    @property
    def is_shared(self) -> bool:
        """Whether it comes with a token, and not as the core's own account."""
        return bool(self.far and self.far.headers)

    def get(self, path: str, **query: object) -> Any:
        return json.loads(b"".join(self._exchange("GET", path, query, None, whole=True)))

    def post(self, path: str, **body: object) -> Any:
        data = json.dumps(body, default=vars).encode()
        return json.loads(b"".join(self._exchange("POST", path, {}, data, whole=True)))

    def download(self, path: str, **query: object) -> Iterator[bytes]:
        """The body as it comes. It may end early, if the core does."""
        return self._exchange("GET", path, query, None, whole=False)

    def line(self, name: str, *, is_typed: bool = False, **query: object) -> socket.socket:
        """A connection on which both sides talk at once. Its user keeps a `watch` on it."""
        tries = 0
        while True:
            connection = self._connect()
            if self.far and is_typed:
                connection = self.far.for_typing(connection)
            try:
                with Watched(connection, self.watch()) as stream:  # unbuffered, to leave what follows the head
                    stream.write(self._head("POST", f"lines/{name}", query, _ENDLESS))
                    status, length = _read_head(stream)
                    if status != 200:
                        raise self._refusal(status, io.BufferedReader(stream).read(length))
                connection.settimeout(None)
                return connection
            except BaseException as error:
                connection.close()
                if not isinstance(error, OSError):
                    raise
            self._pause(tries)
            tries += 1

    def watch(self) -> Watch:
        return Watch(self.far.address if self.far else self.home, self._ping, self.timeout)

    def _ping(self) -> socket.socket | None:
        if connection := self.far.connect(autostart=False) if self.far else dial(self.home.socket()):
            with contextlib.suppress(OSError):  # Reading from it will tell.
                connection.sendall(self._head("GET", "ping", {}, 0))
        return connection

    def _exchange(
        self, method: str, path: str, query: Mapping[str, object], body: bytes | None, whole: bool
    ) -> Iterator[bytes]:
        request = self._head(method, path, query, len(body or b"")) + (body or b"")
        for tries in range(_TRIES):
            begun = False
            with (
                self._connect() as connection,
                io.BufferedReader(Watched(connection, self.watch(), slow=_SLOW)) as reply,
            ):
                try:
                    with contextlib.suppress(BrokenPipeError):  # a refusal may come before all is sent
                        reply.raw.write(request)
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
                except Frozen as error:
                    if method == "GET" or path == "wait":
                        raise
                    raise Frozen(f"{error} If it wakes first, it may still do what was asked.") from None
                except OSError:
                    if begun:
                        return
                    self._pause(tries)

    def _head(self, method: str, path: str, query: Mapping[str, object], length: int) -> bytes:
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
                return Declined(f"The core at {self.far.address} {fault}.")
            if status in (404, 405):
                return Declined("The running core is of another version. `monkey core status` names both.")
            return Declined(f"The core failed on this request. {self.home.log} says why.")
        return (UsageError if status in (400, 413, 422) else Declined)(message)

    def _connect(self) -> socket.socket:
        if self.far:
            return self.far.connect(autostart=False)
        if os.path.isdir(self.home.path):
            self.home.create()
            if connected := self._dial():
                return connected
        raise NotRunning("No core is running.")

    def _dial(self) -> socket.socket | None:
        watch = self.watch()
        while True:
            try:
                return dial(self.home.socket())
            except BlockingIOError:  # The socket's queue is full of those who have waited before.
                time.sleep(INTERVAL)
                watch.check()


def _read_head(reply: io.IOBase) -> tuple[int, int]:
    """The status, and the body's length or -1."""
    lines = []
    while (line := reply.readline()) != b"\r\n":
        if not line:
            raise ConnectionError
        lines.append(line.lower().split())
    return int(lines[0][1]), next((int(words[1]) for words in lines if words[0] == b"content-length:"), -1)
