"""The core's line to one site: a control connection that it keeps dialling, and bulk connections on demand."""

import asyncio
import itertools
import logging
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from monkey.agent import wire
from monkey.agent.messages import Description
from monkey.agent.site.layout import Site
from monkey.providers.errors import DiskFull, NotSent, Trouble, Unreachable
from monkey.providers.transport import bundle, find_python
from monkey.providers.transport.bulk import Bulk
from monkey.providers.transport.connection import Connection, Transport, in_thread
from monkey.providers.transport.requests import Requests
from monkey.providers.transport.streams import Streams
from monkey.providers.transport.timeouts import wait_at_most

log = logging.getLogger(__name__)

_BETWEEN_SEARCHES = 60
_FOR_A_DIAL = 25


@dataclass(frozen=True)
class Fault:
    """Why a dial failed."""

    check: str  # what `monkey provider check` calls it
    said: str
    remedy: str


class Link(Requests):
    """The way to one site. Its methods are the requests that the agent there serves.

    Its `bulk` moves files, and its `streams` lead into running jobs.

    A provider makes one for each machine, and the core borrows it with `Provider.site`. It dials until it is closed.
    While there is no connection, `trouble` says why and requests raise `NotSent`; those under way when a connection
    breaks raise `Unreachable`.
    """

    def __init__(
        self,
        name: str,
        transport: Transport,
        home: Site,
        *,
        pace: float,
        fetch_limit: int,
        on_news: Callable[[Iterable[str]], None],
        on_change: Callable[["Link"], None],
    ) -> None:
        """`pace` is the time between heartbeats. `on_change` hears of each one, and of each failure to connect."""
        self.name = name
        self.transport = transport
        self.is_home = transport.site == home.path
        self.bulk = Bulk(name, transport, home, self.ready, self._on_refusal)
        self.streams = Streams(name, self._way_to, lambda way: self.bulk.give_up_idle(way), self._on_refusal)
        self.fetch_limit = fetch_limit  # larger outputs and logs stay at the site until they are asked for
        self.facts: Description = {}  # the agent's last description of its machine
        self.trouble: str | None = f"connecting to {name}"
        self.refused = False
        self.fault: Fault | None = None
        self.tried = asyncio.Event()  # set when a dial has ended, either way
        self.connected_at = self.heard_at = 0.0  # on the monotonic clock
        self._pace = pace
        self._on_news = on_news
        self._on_change = on_change
        self._writer: asyncio.StreamWriter | None = None
        self._numbers = itertools.count()
        self._calls: dict[int, asyncio.Future[Any]] = {}
        self._redial = asyncio.Event()
        self._found_python: str | None = None
        self._next_search = 0.0  # for one, on the monotonic clock
        self._task = asyncio.create_task(self._keep_connected())

    @property
    def site(self) -> str:
        """Empty at home, where the machine is the same whatever it is called."""
        return "" if self.is_home or not self.facts else f"{self.facts['host']}:{self.facts['site']}"

    async def call(self, op: str, **arguments: Any) -> Any:
        await self.ready()
        return await self._request(op, arguments)

    def redial(self) -> None:
        if self.trouble:
            self.tried.clear()
            self._next_search = 0.0
            self._redial.set()

    async def close(self) -> None:
        self.streams.close()
        self._task.cancel()
        await asyncio.wait([self._task])

    async def ready(self) -> None:
        """Raises if the site is known to be out of reach."""
        if self.trouble:
            raise NotSent(self.trouble)

    async def _way_to(self, launch: str) -> tuple[str, Transport]:
        """Where the relay for a launch's streams is to run, and the way there."""
        await wait_at_most(_FOR_A_DIAL, self.tried)  # The command that asks may itself have started the core.
        await self.ready()
        return self.name, self.transport

    def _on_refusal(self, said: str) -> None:
        """No file can travel without new logins. Hanging up makes that the host's state, and stops the tries."""
        if self._writer and not self.trouble:
            self.trouble = self._diagnose(said, None, dialling=True)
            self._writer.transport.abort()

    def _diagnose(self, said: str, status: int | None, *, dialling: bool) -> str:
        line = said.splitlines()[-1].strip()[:300]
        remedy = self.transport.refusal(said) if dialling else None
        self.refused = remedy is not None
        if remedy:
            self.fault, what = Fault("login", line, remedy), "refused the login"
        elif dialling and status in bundle.NO_PYTHON:
            remedy = "set `python` in providers.yml to a Python 3.8 or newer there"
            line += f", and {find_python.SEARCHED}" * self._may_search()
            self.fault, what = Fault("python", line, remedy), "has no usable Python"
        elif dialling and status in bundle.NO_SITE:
            remedy = "set `path` in providers.yml to a folder there that you can write to"
            self.fault, what = Fault("disk", line, remedy), "has no place for jobs"
        else:
            self.fault = Fault("login", line, "see that it is on, that you are on its network, and that ssh reaches it")
            return f"{self.name} is unreachable ({line})"
        return f"{self.name} {what} ({line}); {remedy}"

    async def _request(self, op: str, arguments: Mapping[str, object]) -> Any:
        assert self._writer
        number = next(self._numbers)
        answer = self._calls[number] = asyncio.get_running_loop().create_future()
        self._writer.write(wire.pack({"id": number, "op": op, "arguments": arguments}))
        try:
            return await answer
        finally:
            del self._calls[number]

    async def _keep_connected(self) -> None:
        pause = 0.0
        while True:
            began = time.monotonic()
            self._redial.clear()
            said, status = await self._session()
            if status in bundle.NO_PYTHON and self.connected_at < began and await self._find_python():
                said, status = await self._session()
            trouble = self._diagnose(said, status, dialling=self.connected_at < began)
            if trouble != self.trouble:
                log.warning("%s", trouble)
            self.trouble = trouble
            self.tried.set()
            self._on_change(self)
            pause = 0.0 if self.connected_at > began and pause else min(max(0.1, pause * 2), self._pace * 2)
            await wait_at_most(None if self.refused else pause, self._redial)

    def _may_search(self) -> bool:
        """Not if the user has named a Python."""
        return self.transport.python in ("python3", self._found_python) and not self.transport.remote

    async def _find_python(self) -> bool:
        """Returns whether there is one to try."""
        if not self._may_search() or time.monotonic() < self._next_search:
            return False
        found = await in_thread(lambda: find_python.search(self.transport))
        self._next_search = time.monotonic() + _BETWEEN_SEARCHES
        if found:
            log.info("using %s as the Python of %s", found, self.name)
            self._found_python = found
            self.transport = self.bulk.transport = replace(self.transport, python=found)
        return bool(found)

    async def _session(self) -> tuple[str, int | None]:
        """Connect, and serve until the connection fails. Returns why it did, and its exit status."""
        try:
            connection = Connection(self.transport)
        except OSError as error:
            return str(error), None
        try:
            await in_thread(lambda: connection.greet("home" if self.is_home else "control"))
            reader, self._writer = await asyncio.open_unix_connection(sock=connection.socket.dup())
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._listen(reader))
                tasks.create_task(self._beat(connection))
        except* Exception as errors:
            error_ = errors.exceptions[0]
            why = "it stopped answering" if isinstance(error_, TimeoutError) else "the connection closed"
            if not isinstance(error_, OSError | EOFError):
                why = str(error_) or repr(error_)
        finally:
            self.trouble = self.trouble or f"{self.name} is unreachable"
            for answer in self._calls.values():
                if not answer.done():
                    answer.set_exception(Unreachable(self.trouble))
            if self._writer:
                self._writer.transport.abort()
                self._writer = None
            self.bulk.drop()
            said = await in_thread(connection.close)
        return said or why, connection.process.returncode

    async def _listen(self, reader: asyncio.StreamReader) -> None:
        while True:
            message = wire.unpack(await reader.readexactly(wire.frame_size(await reader.readexactly(wire.HEADER.size))))
            self.heard_at = time.monotonic()
            if "news" in message:
                self._on_news(message["news"])
            elif (answer := self._calls.get(message["id"])) and not answer.done():
                if "error" in message:
                    kind = DiskFull if message.get("code") == wire.DISK_FULL else Trouble
                    answer.set_exception(kind(message["error"]))
                else:
                    answer.set_result(message["result"])

    async def _beat(self, connection: Connection) -> None:
        while True:
            async with asyncio.timeout(max(4.0, self._pace * 4)):
                self.facts = await self._request("describe", {})
            if self.trouble:
                log.info("connected to %s", self.name)
                self.trouble, self.refused, self.connected_at = None, False, time.monotonic()
                self.tried.set()
            self._on_change(self)
            connection.last_words()
            await asyncio.sleep(self._pace)
