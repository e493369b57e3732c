"""Streams into the jobs at a site, over connections of their own."""

import asyncio
import contextlib
import socket
import threading
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Self

from monkey.agent import wire
from monkey.agent.streams.multiplexer import Multiplexer
from monkey.agent.streams.opening import BULK, TYPING, UNREACHABLE, WINDOWS, NoStream, Request
from monkey.providers.errors import Trouble
from monkey.providers.transport.connection import Connection, Transport, in_thread

_IDLE = 600  # seconds for which a relay is kept with no stream
_TO_TURN = 5.0


@dataclass(frozen=True)
class _Relay:
    connection: Connection
    multiplexer: Multiplexer

    @classmethod
    def serving(cls, connection: Connection, role: str) -> Self:
        connection.socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, WINDOWS[role] // 4)
        multiplexer = Multiplexer(connection.socket.fileno(), connection.socket.fileno(), WINDOWS[role])

        def serve() -> None:
            multiplexer.serve(lambda idle_for: idle_for > _IDLE)
            connection.close()

        threading.Thread(target=serve, daemon=True).start()
        return cls(connection, multiplexer)


class Streams:
    """Each `Link` has one, as its `streams`. It starts a relay at the site when one is needed, and keeps it a while.

    A stream that can't be opened raises NoStream. When a relay's connection breaks, its streams end.
    """

    def __init__(
        self,
        name: str,
        way_to: Callable[[str], Awaitable[tuple[str, Transport]]],
        spare: Callable[[Transport], Connection | None],
        on_refusal: Callable[[str], None],
    ) -> None:
        """`way_to` takes a launch. It names the place for its relay and gives the way there, or raises Trouble.

        `spare` may have a connection to a bulk agent, which saves the first terminal a login.
        """
        self._name = name
        self._way_to = way_to
        self._spare = spare
        self._on_refusal = on_refusal
        self._relays: dict[tuple[str, str], asyncio.Task[_Relay]] = {}  # by place and role

    async def open(self, request: Request, end: socket.socket, *, bulk: bool) -> dict[str, Any]:
        """Join a copy of `end` to the stream, and return the relay's answer."""
        relay = await self._relay(request["launch"], BULK if bulk else TYPING)
        return await in_thread(lambda: relay.multiplexer.open(request, end))

    def close(self) -> None:
        for task in self._relays.values():
            if not task.cancel() and _is_alive(task):
                with contextlib.suppress(OSError):
                    task.result().connection.socket.shutdown(socket.SHUT_RDWR)
        self._relays = {}

    async def _relay(self, launch: str, role: str) -> _Relay:
        try:
            place, transport = await self._way_to(launch)
        except Trouble as trouble:
            raise NoStream(str(trouble), UNREACHABLE) from None
        self._relays = {key: task for key, task in self._relays.items() if _is_alive(task)}
        if (place, role) not in self._relays:
            self._relays[place, role] = asyncio.create_task(self._start(transport, role))
        await asyncio.wait([task := self._relays[place, role]])
        if task.cancelled():
            raise NoStream(f"the connection to {self._name} was closed", UNREACHABLE)
        return task.result()

    async def _start(self, transport: Transport, role: str) -> _Relay:
        spare = self._spare(transport) if role == TYPING else None
        turned = await in_thread(lambda: _as_relay(spare, role)) if spare else None
        return _Relay.serving(turned or await self._log_in(transport, role), role)

    async def _log_in(self, transport: Transport, role: str) -> Connection:
        try:
            connection = Connection(transport, bulk=role == BULK)
        except OSError as error:
            raise NoStream(f"{self._name} is unreachable ({error})", UNREACHABLE) from None
        try:
            await in_thread(lambda: connection.greet(role))
        except BaseException as error:
            said = await in_thread(connection.close)
            if not isinstance(error, OSError):
                raise
            if transport.refusal(said):
                self._on_refusal(said)
            why = said.splitlines()[-1][:300] if said else error
            raise NoStream(f"{self._name} is unreachable ({why})", UNREACHABLE) from None
        return connection


def _as_relay(connection: Connection, role: str) -> Connection | None:
    try:
        connection.socket.settimeout(_TO_TURN)
        connection.socket.sendall(wire.pack({"op": "relay", "role": role}))
        wire.read_frame(connection.socket.recv)
    except OSError:
        connection.close()
        return None
    return connection


def _is_alive(task: asyncio.Task[_Relay]) -> bool:
    return not task.done() or not (task.cancelled() or task.exception() or task.result().multiplexer.is_over)
