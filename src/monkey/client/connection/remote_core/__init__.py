"""A core on another machine, as MONKEY_CORE names it. Nothing here is imported for a core on this one."""

import socket
from collections.abc import Mapping
from typing import Protocol

from monkey.common.errors import UsageError
from monkey.common.home import Home


class Way(Protocol):
    address: str
    headers: str  # for each request, each with its line's end

    def connect(self, *, autostart: bool) -> socket.socket: ...

    def for_typing(self, connection: socket.socket) -> socket.socket:
        """That connection, or in its place one on which no transfer is ahead of a keystroke."""

    def renew(self) -> None:
        """Before the next request, let the Monkey on that machine replace an outdated core, if there is a way."""

    def hung_up(self) -> str:
        """Hear that a request got no answer. Returns what to tell the user if that goes on."""


def way_to(address: str, home: Home, environ: Mapping[str, str]) -> Way:
    if address.startswith("ssh://"):
        from monkey.client.connection.remote_core.over_ssh import OverSsh

        return OverSsh(address, home)
    if address.startswith("https://"):
        from monkey.client.connection.remote_core.over_tls import OverTls

        return OverTls(address, environ.get("MONKEY_TOKEN", "").strip())
    raise UsageError(
        f"MONKEY_CORE is {address!r}. Write ssh://HOST for your own core there, or https://HOST:PORT for a team's."
    )
