"""Files to and from a site, over connections of their own so that they never delay a control message."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple, TypeVar

from monkey.agent import files, wire
from monkey.agent.site.layout import Site
from monkey.agent.storage import transfer
from monkey.agent.storage.manifest import BadManifest, checked_digest
from monkey.agent.storage.outline import Part
from monkey.agent.storage.snapshot import Progress
from monkey.providers.errors import DiskFull, Trouble
from monkey.providers.transport.batching import Batcher
from monkey.providers.transport.connection import Connection, Transport, in_thread

T = TypeVar("T")

_CONNECTIONS = 4  # sshd allows ten sessions on a shared connection
_LITTLE = 1 << 20  # bytes of a log that can travel with those of other jobs, and not hold them up
_ASKED_AHEAD = 20  # so few requests fit in any buffer, and neither end blocks while it writes


class _Tail(NamedTuple):
    """What is wanted of a log: all up to `end` that is not at home yet."""

    launch: str
    stream: tuple[int, int, str]
    end: int


class Bulk:
    """Moves snapshots and logs between the home site and one other. Each `Link` has one, as its `bulk`.

    A transfer that fails raises `Trouble`, and may be repeated: what has arrived is not sent again.
    """

    def __init__(
        self,
        name: str,
        transport: Transport,
        home: Site,
        check: Callable[[], Awaitable[None]],
        on_refusal: Callable[[str], None],
    ) -> None:
        """`check` raises if the machine is known to be out of reach."""
        self.name = name
        self.transport = transport
        self.home = home
        self._check = check
        self._on_refusal = on_refusal
        self._idle: list[tuple[Connection, wire.Channel]] = []
        self._used_at = 0.0
        self._busy: set[Connection] = set()
        self._slots = asyncio.Semaphore(_CONNECTIONS)
        self._little_tails: Batcher[_Tail, None] = Batcher(self._extend)

    @property
    def is_busy(self) -> bool:
        return bool(self._busy)

    async def push(self, roots: Sequence[str], job: str | None = None, progress: Progress | None = None) -> None:
        """Send snapshots from the home site's main store, or from a job's checkpoint store."""

        def converse(channel: wire.Channel) -> None:
            channel.send(op="fetch", roots=list(roots), job=job)
            transfer.offer(self.home.store_for(job), channel, progress)

        await self._use(converse)

    async def pull(self, root: str, job: str) -> None:
        """Bring a job's output home, unless it is there."""
        target = self.home.store

        def converse(channel: wire.Channel) -> None:
            channel.send(op="offer", job=None)
            transfer.fetch(target, channel, [root], [self.home.checkpoints(job).store])

        if not target.has_tree(root):
            await self._use(converse)

    async def pull_part(self, root: str, job: str, choose: transfer.Chooser) -> Part:
        """Bring home the manifests of a job's output, and the chosen files."""

        def converse(channel: wire.Channel) -> Part:
            channel.send(op="offer", job=None, is_kept=True)
            return transfer.fetch_part(self.home.store, channel, root, [self.home.checkpoints(job).store], choose)

        return await self._use(converse)

    async def pull_checkpoint(self, job: str, launch: str, reported: str) -> str:
        """Bring a launch's newest checkpoint home, and name it. The site may have dropped the `reported` one by now."""
        target = self.home.checkpoints(job).store

        def converse(channel: wire.Channel) -> str:
            channel.send(op="offer_checkpoint", job=job, launch=launch)
            root = checked_digest(channel.receive()["root"])
            transfer.fetch(target, channel, [root], [self.home.store])
            return root

        return reported if target.has_tree(reported) else await self._use(converse)

    async def pull_from_checkpoints(self, job: str, root: str) -> None:
        def converse(channel: wire.Channel) -> None:
            channel.send(op="offer", job=job)
            transfer.fetch(self.home.checkpoints(job).store, channel, [root], [self.home.store])

        await self._use(converse)

    async def read(self, launch: str, stream: tuple[int, int, str], start: int, end: int) -> bytes:
        return await self._read(start, end, op="read", launch=launch, stream=stream)

    async def read_output(self, source: dict[str, str], path: str, start: int, end: int) -> bytes:
        return await self._read(start, end, op="read_output", source=source, path=path)

    async def _read(self, start: int, end: int, **what: object) -> bytes:
        def converse(channel: wire.Channel) -> bytes:
            channel.send(start=start, end=end, **what)
            return channel.read(min(channel.receive_size(), end - start))

        return await self._use(converse)

    async def mirror(self, launch: str, stream: tuple[int, int, str], end: int, *, durable: bool) -> None:
        """Extend the home site's copy of a log. Bytes go to their own offsets, so none can be doubled."""
        path = self.home.launch(launch).stream_path(*stream)
        lacking, wanted = end - files.size_of(path), _Tail(launch, stream, end)
        if 0 < lacking <= _LITTLE and not durable:
            try:
                await self._little_tails.ask(path, wanted)
            except Trouble:  # it may be another job's log that broke the transfer
                await self._extend({path: wanted})
        elif lacking > 0:
            await self._extend({path: wanted})
        if durable and end:
            await in_thread(lambda: files.sync_paths([path, os.path.dirname(path)]))

    async def _extend(self, tails: dict[str, _Tail]) -> None:
        def converse(channel: wire.Channel) -> None:
            paths = list(tails)
            for first in range(0, len(paths), _ASKED_AHEAD):
                starts = {path: files.size_of(path) for path in paths[first : first + _ASKED_AHEAD]}
                for path, start in starts.items():
                    channel.send(op="read", start=start, **tails[path]._asdict())
                for path, start in starts.items():
                    os.makedirs(os.path.dirname(path), exist_ok=True)
                    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
                        file.seek(start)
                        file.writelines(channel.chunks(channel.receive_size()))

        await self._use(converse)

    def give_up_idle(self, transport: Transport) -> Connection | None:
        """A connection by that way that is not in use, for one who would otherwise have to log in."""
        self._drop_stale()
        return self._idle.pop()[0] if self._idle and self._idle[-1][0].transport is transport else None

    def _drop_stale(self) -> None:
        if time.monotonic() - self._used_at > wire.TIMEOUT / 2:  # their agents are about to leave
            while self._idle:
                _hang_up(self._idle.pop()[0])
        while self._idle and self._idle[-1][0].process.poll() is not None:
            self._idle.pop()[0].close()

    async def _use(self, converse: Callable[[wire.Channel], T]) -> T:
        async with self._slots:
            await self._check()
            self._drop_stale()
            self._used_at = time.monotonic()
            connection, channel = self._idle.pop() if self._idle else (Connection(self.transport, bulk=True), None)

            said = ""

            def work() -> T:
                nonlocal channel, said
                try:
                    if not channel:
                        connection.greet("bulk")
                        channel = connection.channel()
                    return converse(channel)
                except (OSError, BadManifest, wire.Refused) as error:
                    raise self._explain(error, said := connection.close()) from None

            self._busy.add(connection)
            try:
                result = await in_thread(work)
            except asyncio.CancelledError:
                _hang_up(connection)
                raise
            except Trouble:
                if not channel and self.transport.refusal(said):
                    self._on_refusal(said)
                raise
            finally:
                self._busy.discard(connection)
            assert channel
            self._idle.append((connection, channel))
            while len(self._idle) > 2:
                _hang_up(self._idle.pop(0)[0])
            return result

    def _explain(self, error: Exception, last_words: str) -> Trouble:
        if files.is_out_of_space(error):
            return Trouble(f"the disk that holds {self.home.path} is full; free some space (`monkey gc` may)")
        lines = last_words.splitlines()
        if isinstance(error, ConnectionError | TimeoutError):
            kind = DiskFull if wire.DISK_FULL in lines else Trouble
            return kind(f"a transfer with {self.name} broke off: {lines[-1] if lines else error}")
        return Trouble(f"a transfer with {self.name} failed: {error}")

    def drop(self) -> None:
        """Hang up everything: the machine has gone silent, or the provider is closing."""
        for connection in [*self._busy, *(connection for connection, _ in self._idle)]:
            _hang_up(connection)
        self._idle = []


def _hang_up(connection: Connection) -> None:
    connection.kill()
    asyncio.get_running_loop().run_in_executor(None, connection.close)
