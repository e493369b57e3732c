"""A request whose body and whose reply flow at once, and so make a line between the client and a socket here."""

import asyncio
import contextlib
import socket
import threading
from collections.abc import Callable
from typing import Self

from fastapi import Request, Response
from starlette.types import Receive, Scope, Send

from monkey.agent.storage.manifest import BadManifest
from monkey.agent.wire import HEADER, Channel, Refused
from monkey.core.auth.team import Team
from monkey.core.shutdown import Shutdown

_PIECE = 1 << 18


class Duplex(Response):
    """It ends when either side hangs up, the caller's token is revoked, or the core stops."""

    def __init__(self, request: Request, end: socket.socket, on_close: Callable[[], object] = lambda: None) -> None:
        super().__init__()
        parts, self._caller = request.app.state.parts, request.scope["caller"]
        self._team: Team = parts[Team]
        self._shutdown: Shutdown = parts[Shutdown]
        self._end = end
        self._on_close = on_close
        end.setblocking(False)

    @classmethod
    def to_thread(cls, request: Request, talk: Callable[[Channel], None], timeout: float | None = None) -> Self:
        """`talk` may block. The client is told of its failure, and hangs up first, so that it loses no last words."""
        ours, theirs = socket.socketpair()
        theirs.settimeout(timeout)

        def converse() -> None:
            with contextlib.suppress(OSError), theirs, theirs.makefile("rb") as reader, theirs.makefile("wb") as writer:
                channel = Channel(reader, writer)
                try:
                    talk(channel)
                except (OSError, BadManifest, Refused, LookupError, TypeError, ValueError, RecursionError) as error:
                    channel.send(error=str(error))
                while reader.read1(_PIECE):
                    pass

        threading.Thread(target=converse, daemon=True).start()
        return cls(request, ours)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": []})
        tasks = [asyncio.create_task(each) for each in (self._take(receive), self._give(send), self._watch())]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            self._end.close()
            self._on_close()
        await send({"type": "http.response.body"})

    async def _take(self, receive: Receive) -> None:
        while (message := await receive())["type"] == "http.request":
            with contextlib.suppress(OSError):  # what it has said is still to be passed on
                await self._pass_on(message.get("body", b""))

    async def _pass_on(self, data: bytes) -> None:
        await asyncio.get_running_loop().sock_sendall(self._end, data)

    async def _give(self, send: Send) -> None:
        while data := await asyncio.get_running_loop().sock_recv(self._end, _PIECE):
            await send({"type": "http.response.body", "body": data, "more_body": True})
            await asyncio.sleep(0)  # Neither call above yields while data flows, and others must have their turn.

    async def _watch(self) -> None:
        while self._team.still_admits(self._caller) and not self._shutdown.is_set():
            await asyncio.sleep(0.5)


class FramedDuplex(Duplex):
    """It begins with a `greeting`. Each piece from the client follows its size, and 0 shuts that direction alone."""

    def __init__(self, request: Request, end: socket.socket, greeting: bytes) -> None:
        super().__init__(request, end)
        self._greeting = greeting
        self._header = b""
        self._lacking = 0  # of the piece that is coming in

    async def _pass_on(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            piece = rest[: self._lacking or HEADER.size - len(self._header)]
            rest = rest[len(piece) :]
            if self._lacking:
                self._lacking -= len(piece)
                await asyncio.get_running_loop().sock_sendall(self._end, piece)
                continue
            self._header += piece
            if len(self._header) == HEADER.size:
                (self._lacking,), self._header = HEADER.unpack(self._header), b""
                if not self._lacking:
                    self._end.shutdown(socket.SHUT_WR)

    async def _give(self, send: Send) -> None:
        await send({"type": "http.response.body", "body": self._greeting, "more_body": True})
        await super()._give(send)
