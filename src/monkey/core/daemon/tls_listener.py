"""The API over TLS, for a team. Nothing reaches it but through the doorman."""

import asyncio
import contextlib
import logging
import socket
import ssl
from typing import Any
from urllib.parse import urlsplit

import uvicorn

from monkey.common.errors import MonkeyError, UsageError
from monkey.core.api.auth import Authenticator
from monkey.core.auth import certificate
from monkey.core.daemon.http_server import Front, create_server

log = logging.getLogger(__name__)

USUAL_PORT = 6660


class Listener:
    def __init__(self, front: Front) -> None:
        self.core = front.core
        self.url: str | None = None
        self.fingerprint: str | None = None
        self.trouble: str | None = None
        self._doorman = Authenticator(front)
        self._context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._address: str | None = None
        self._server: tuple[uvicorn.Server, asyncio.Task[None]] | None = None
        self._changing = asyncio.Lock()

    async def keep_up(self) -> None:
        """Takes up a renewed certificate, and an address that was not to be had as the machine booted."""
        async with self._changing:
            try:
                if self.core.team.listen:
                    await self._open(self.core.team.listen)
            except MonkeyError as error:
                if str(error) != self.trouble:
                    log.error("%s", error)
                self.trouble = str(error)

    async def change(self, settings: dict[str, Any] | None) -> None:
        """They are remembered only if they work."""
        async with self._changing:
            if settings:
                await self._open(settings)
                settings = {**settings, "address": self._address}
            else:
                await self.close()
            await self.core.team.change(listen=settings)

    async def close(self) -> None:
        if self._server:
            self._server[0].should_exit = True
            await self._server[1]
        self._server = self._address = self.url = self.fingerprint = self.trouble = None

    async def _open(self, settings: dict[str, Any]) -> None:
        host, port = _parse(settings["address"])
        cert, key = (settings["cert"], settings["key"]) if settings["cert"] else certificate.own(self.core.home)
        certificate.load(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), cert, key)  # a failure would spoil the one in use
        if _join(host, port) != self._address:
            if self._address and _parse(self._address)[1] == port:  # it is in its own way
                await self.close()
            listener = _listen(host, port)
            await self.close()
            port = listener.getsockname()[1]
            self._address = _join(host, port)
            self.url = f"https://{_join(socket.gethostname() if host in ('', '0.0.0.0', '::') else host, port)}"
            server = create_server(self._doorman)
            server.config.load()
            server.config.ssl = self._context
            self._server = server, asyncio.create_task(server.serve([listener]))
        self.fingerprint, self.trouble = certificate.load(self._context, cert, key), None


def _parse(address: str) -> tuple[str, int]:
    with contextlib.suppress(ValueError):
        parts = urlsplit(f"//:{address}" if address.isdigit() else f"//{address.removeprefix('https://')}")
        if parts.netloc and parts.path in ("", "/") and not parts.username:
            return parts.hostname or "", USUAL_PORT if parts.port is None else parts.port
    raise UsageError(f"{address!r} is not an address. Write it like 0.0.0.0:{USUAL_PORT} or [::]:{USUAL_PORT}.")


def _join(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=1024, dualstack_ipv6=host == "::")
    except (OSError, TypeError, ValueError) as error:
        reason = str(getattr(error, "strerror", error)).partition(" (")[0].lower()
        raise MonkeyError(f"Cannot listen on {_join(host, port)}: {reason}. Choose another with --listen.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    return listener
