"""A port on this machine's loopback address, each of whose visitors is joined to a line to the core."""

import contextlib
import errno
import json
import re
import select
import socket
import threading
import time
from collections.abc import Callable
from typing import Self

from monkey.client.connection.splice import splice
from monkey.common.errors import MonkeyError, UsageError

_PIECE = 1 << 16


class Listener:
    """Like `ssh -L`, it holds the port at both 127.0.0.1 and ::1, so that nobody else can answer for `localhost`.

    A visitor who gets no line is told why at once. A request that waited for the core would be carried out long after
    its sender had given up.
    """

    def __init__(self, port: int | None) -> None:
        """With no port, it takes a free one. It raises UsageError for one that it can't have."""
        try:
            self._sockets = _bind(port or 0)
        except OSError as error:
            fault = "is in use" if error.errno == errno.EADDRINUSE else f"can't be used ({error.strerror})"
            raise UsageError(f"Port {port} {fault} on this machine. Choose another.") from None
        self.port: int = self._sockets[0].getsockname()[1]
        self._serving: tuple[threading.Thread, socket.socket] | None = None  # Closing the socket ends the thread.

    def serve(self, dial: Callable[[], socket.socket], note: Callable[[str], None], *, framed: bool = False) -> None:
        """In threads, until it is closed. `dial` opens a line, or raises MonkeyError."""
        stopped, stop = socket.socketpair()

        def visit(visitor: socket.socket) -> None:
            with visitor, contextlib.suppress(OSError):
                visitor.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                try:
                    splice(visitor, dial(), framed=framed)
                except MonkeyError as error:
                    note(str(error))
                    _refuse(visitor, str(error))

        def accept() -> None:
            with stopped:
                while stopped not in (ready := select.select([stopped, *self._sockets], [], [])[0]):
                    try:
                        threading.Thread(target=visit, args=(ready[0].accept()[0],), daemon=True).start()
                    except OSError:
                        time.sleep(0.05)  # It may be out of descriptors.

        self._serving = threading.Thread(target=accept, daemon=True), stop
        self._serving[0].start()

    def close(self) -> None:
        """Visits under way go on."""
        if self._serving:
            self._serving[1].close()
            self._serving[0].join()
        for each in self._sockets:
            each.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def is_free(port: int) -> bool:
    try:
        Listener(port).close()
    except UsageError:
        return False
    return True


def _bind(port: int) -> list[socket.socket]:
    while True:
        sockets = [socket.create_server(("127.0.0.1", port), backlog=128)]
        try:
            address = "::1", sockets[0].getsockname()[1]
            sockets.append(socket.create_server(address, family=socket.AF_INET6, backlog=128))
        except OSError as error:
            if error.errno == errno.EADDRINUSE:  # Any other says that this machine has no IPv6.
                sockets[0].close()
                if port:
                    raise
                continue
        for each in sockets:
            each.setblocking(False)
        return sockets


def _refuse(visitor: socket.socket, why: str) -> None:
    """In HTTP, if it speaks that."""
    body = json.dumps({"error": why}).encode()
    head = f"HTTP/1.0 502 Bad Gateway\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
    visitor.settimeout(5)  # A browser opens connections before it has anything to ask.
    if re.match(rb"[A-Z]+ /", visitor.recv(_PIECE)):
        visitor.sendall(head.encode() + body)
        visitor.shutdown(socket.SHUT_WR)
        while visitor.recv(_PIECE):  # To close with some of the request unread would lose the answer.
            pass
