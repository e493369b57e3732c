"""Reaching the dashboard, which the core serves on its own loopback address."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from monkey.cli.common import note

if TYPE_CHECKING:
    from monkey.client.connection.client import Client


@contextlib.contextmanager
def reached(connection: "Client", port: int, wanted: int | None) -> Iterator[int]:
    """The port here for one on the core's loopback. If that is on another machine, the block's end relays for ever."""
    if not connection.far:
        yield port
        return
    import threading

    from monkey.cli.terminal import Terminal
    from monkey.client.ports.listening import Listener

    with Listener(wanted) as listener:
        connection.autostart = False
        listener.serve(lambda: connection.line("web"), Terminal().note)
        yield listener.port
        note(f"The page is relayed from {connection.far.address} until Ctrl-C.")
        threading.Event().wait()
