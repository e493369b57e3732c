"""Reaching a page that the core serves on its own loopback address."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from monkey.cli.common import note

if TYPE_CHECKING:
    from monkey.client.connection.client import Client


@contextlib.contextmanager
def reached(connection: "Client", port: int, wanted: int | None, line: str, **query: str) -> Iterator[int]:
    """The port here for one on the core's loopback. If that is on another machine, the block's end relays for ever."""
    if not connection.far:
        yield port
        return
    from monkey.cli.terminal import Terminal
    from monkey.client.connection.remote_core import ports

    with ports.listen(wanted) as listener:
        yield listener.getsockname()[1]
        note(f"The page is relayed from {connection.far.address} until Ctrl-C.")
        ports.forward(listener, connection, Terminal(), line, **query)
