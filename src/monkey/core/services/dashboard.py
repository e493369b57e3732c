"""Turns the dashboard on and off. Its port and token outlast the core, so that an open page finds the next one."""

import asyncio
import hmac
import logging
import secrets
import socket
from collections.abc import Callable, Coroutine
from typing import TypedDict, Unpack, cast

from monkey.agent import files
from monkey.common.access import Access
from monkey.common.errors import MonkeyError
from monkey.common.home import Home
from monkey.core.auth.team import Caller

log = logging.getLogger(__name__)

_USUAL_PORT = 6659

Serve = Callable[["Dashboard", socket.socket, asyncio.Event], Coroutine[None, None, None]]


class _Settings(TypedDict, total=False):
    v: int
    on: bool
    port: int
    hosts: list[str]


class Dashboard:
    """The dashboard's port, tokens and visitors. If its last port is taken, it moves to another with a new token."""

    def __init__(self, home: Home, core_id: str, serve: Serve) -> None:
        self._core_id = core_id
        self._serve = serve
        self.token_file = home.join("web.token")  # It is on its own, for Prometheus to read.
        self._settings_file = home.join("web.json")
        self._settings = cast(_Settings, files.read_json(self._settings_file) or {"on": False, "port": 0, "hosts": []})
        self._access = Access("", "", "monkey web")
        self.visitors: dict[int, Caller] = {}  # on other machines, by the port that the core relays each from
        self._accesses: dict[str, Access] = {}
        self._serving: asyncio.Task[None] | None = None
        self._closing = asyncio.Event()
        self._changing = asyncio.Lock()

    async def resume(self) -> None:
        if self._settings["on"]:
            await asyncio.sleep(0.3)  # its imports would hold up the job that this core was started for
            try:
                if self._settings["on"]:
                    await self.open()
            except Exception:
                log.exception("the dashboard could not start")

    async def open(self, port: int | None = None, hosts: list[str] | None = None, *, new_token: bool = False) -> int:
        """Returns the port. What is not given stays as it was."""
        async with self._changing:
            listener, known = None, self._settings["port"]
            if port is not None and not (self._serving and port == known):
                listener = _listen(port)
            elif not self._serving:
                try:
                    listener = _listen(known or _USUAL_PORT)
                except MonkeyError as error:
                    log.warning("the dashboard takes another port and token. %s", error)
                    listener, new_token = _listen(0), True  # Open pages have signed in to whoever has the old port.
            port = listener.getsockname()[1] if listener else known
            # In version 1 the token was itself a cookie, which browsers still send to every port.
            self._access.token = self._token(new_token or self._settings.get("v") == 1)
            self._save(v=2, on=True, port=port, hosts=self._settings["hosts"] if hosts is None else hosts)
            self._access.name, self._access.hosts = f"monkey-{self._core_id}-{port}", tuple(self._settings["hosts"])
            if listener:
                await self._hang_up()
                self._serving = asyncio.create_task(self._serve(self, listener, self._closing))
            return int(port)

    @property
    def was_turned_off(self) -> bool:
        return not self._settings["on"] and "v" in self._settings

    @property
    def port(self) -> int | None:
        return self._settings["port"] if self._serving else None

    def access_for(self, caller: Caller) -> Access:
        """A user of a shared core gets a token that works only through their own connections."""
        if not caller.token:
            return self._access
        own = self._accesses.setdefault(caller.token, Access("", "", "monkey web"))
        own.name = f"{self._access.name}-{caller.token[:8]}"
        own.token = hmac.digest(self._access.token.encode(), caller.token.encode(), "sha256").hex()
        return own

    async def turn_off(self) -> None:
        self._save(on=False)
        await self.close()

    async def close(self) -> None:
        async with self._changing:
            await self._hang_up()

    async def _hang_up(self) -> None:
        if self._serving:
            self._closing.set()
            await asyncio.wait([self._serving])
            self._serving, self._closing = None, asyncio.Event()

    def _save(self, **changes: Unpack[_Settings]) -> None:
        settings: _Settings = {"v": 2, **self._settings, **changes}
        if settings != self._settings:
            files.write_json(self._settings_file, settings)
            self._settings = settings

    def _token(self, renew: bool) -> str:
        if renew or files.size_of(self.token_file) < 16:
            files.write_atomically(self.token_file, secrets.token_urlsafe(32).encode() + b"\n")
        with open(self.token_file) as file:
            return file.read().strip()


def _listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server(("127.0.0.1", port), backlog=128)
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0].lower()
        raise MonkeyError(f"Cannot listen on port {port}: {reason}. Choose another with --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
