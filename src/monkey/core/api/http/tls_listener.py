"""The API over TLS, for a team. Nothing reaches it but through the authenticator."""

import asyncio
import contextlib
import functools
import logging
import socket
import ssl
from urllib.parse import urlsplit

import uvicorn

from monkey.common.errors import MonkeyError, UsageError
from monkey.common.home import Home
from monkey.core.api.http.auth import Authenticator
from monkey.core.api.http.server import create_server
from monkey.core.auth import certificate
from monkey.core.auth.team import Listening, Team

log = logging.getLogger(__name__)

USUAL_PORT = 6660


class Listener:
    """The team's socket. If it cannot be opened the core runs on without it, and `trouble` says why."""

    def __init__(self, home: Home, team: Team, authenticator: Authenticator) -> None:
        self._home = home
        self._team = team
        self.url: str | None = None
        self.fingerprint: str | None = None
        self.trouble: str | None = None
        self._authenticator = authenticator
        self._address: str | None = None
        self._server: tuple[uvicorn.Server, asyncio.Task[None]] | None = None
        self._changing = asyncio.Lock()

    @functools.cached_property
    def _context(self) -> ssl.SSLContext:
        return ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)

    async def keep_up(self) -> None:
        """Takes up a renewed certificate, and an address that was not to be had as the machine booted."""
        async with self._changing:
            try:
                if self._team.listen:
                    await self._open(self._team.listen)
            except MonkeyError as error:
                if str(error) != self.trouble:
                    log.error("%s", error)
                self.trouble = str(error)

    async def change(self, settings: Listening | None) -> None:
        """They are remembered only if they work."""
        async with self._changing:
            if settings:
                await self._open(settings)
                settings = {**settings, "address": self._address or ""}
            else:
                await self.close()
            await self._team.change(listen=settings)

    async def close(self) -> None:
        if self._server:
            self._server[0].should_exit = True
            await self._server[1]
        self._server = self._address = self.url = self.fingerprint = self.trouble = None

    async def _open(self, settings: Listening) -> None:
        host, port = _parse(settings["address"])
        cert, key = (given, settings["key"] or given) if (given := settings["cert"]) else certificate.own(self._home)
        certificate.load(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), cert, key)  # a failure would spoil the one in use
        if _join(host, port) != self._address:
            if self._address and _parse(self._address)[1] == port:  # it is in its own way
                await self.close()
            listener = _listen(host, port)
            await self.close()
            port = listener.getsockname()[1]
            self._address = _join(host, port)
            self.url = f"https://{_join(socket.gethostname() if host in ('', '0.0.0.0', '::') else host, port)}"
            server = create_server(self._authenticator)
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
