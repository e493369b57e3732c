"""Joins local sockets to lines to the core."""

import contextlib
import json
import socket
import threading
from typing import Any

from monkey.client.connection.client import Client
from monkey.client.connection.splice import splice
from monkey.client.reporter import Reporter
from monkey.common.errors import MonkeyError, UsageError

_PIECE = 1 << 16


def listen(port: int | None) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port or 0))
    except OSError:
        raise UsageError(f"Port {port} is taken or not allowed. Choose another, or leave it out.") from None


def forward(listener: socket.socket, client: Client, reporter: Reporter, route: str, **query: Any) -> None:
    """For ever. Each visitor gets a line of its own, or is told at once why not.

    A request that waited for the core would be carried out long after its sender had given up.
    """
    client.autostart = False

    def serve(visitor: socket.socket) -> None:
        with visitor:
            try:
                splice(visitor, client.line(route, **query))
            except MonkeyError as error:
                reporter.note(str(error))
                _refuse(visitor, str(error))

    while True:
        threading.Thread(target=serve, args=(listener.accept()[0],), daemon=True).start()


def _refuse(visitor: socket.socket, why: str) -> None:
    """In HTTP, as the core would have."""
    body = json.dumps({"error": why}).encode()
    head = f"HTTP/1.0 502 Bad Gateway\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
    visitor.settimeout(5)
    with contextlib.suppress(OSError):
        if visitor.recv(_PIECE):  # A browser opens connections before it has anything to ask.
            visitor.sendall(head.encode() + body)
            while visitor.recv(_PIECE):  # To close with some of the request unread would lose the answer.
                pass
