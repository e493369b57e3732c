"""The runner's end of streams: a Unix socket on its own node, in a folder that only its user can enter."""

from __future__ import annotations

import contextlib
import os
import select
import socket
import stat
import threading
import time
from typing import Any, Callable, Iterator

from .. import files, wire
from .opening import NoStream, refusal

# Not the site: its path may be too long for a socket, and a shared file system may have none. A pod's /tmp may be
# read-only.
_BASES = ("/tmp", "/dev/shm")
_LAST_WORDS = 2.0  # seconds


def new_name() -> str:
    """For the socket's folder. Other users can't know it before that is made, so they can't take it."""
    return f"monkey-{files.unique_name()}"


def _own_folders(name: str | None) -> Iterator[str]:
    for folder in (f"{base}/{name}" for base in _BASES if name):
        with contextlib.suppress(OSError):
            if stat.S_ISDIR((found := os.lstat(folder)).st_mode) and found.st_uid == os.geteuid():
                yield folder


def dial(name: str) -> socket.socket | None:
    """None if no runner on this node listens under that name."""
    for folder in _own_folders(name):
        connection = socket.socket(socket.AF_UNIX)
        if not connection.connect_ex(f"{folder}/socket"):
            return connection
        connection.close()
    return None


def remove(name: str | None) -> None:
    for folder in _own_folders(name):
        with contextlib.suppress(OSError):
            files.remove(folder)


def note_traffic(name: str | None) -> None:
    """Ports are joined by another process than the runner, which tells it by the folder's time."""
    for folder in _own_folders(name):
        with contextlib.suppress(OSError):
            os.utime(folder)


class Call:
    """A client's request for a stream. Its handler accepts it, or raises `wire.Refused` with the reason."""

    def __init__(self, connection: socket.socket) -> None:
        self.arguments: dict[str, Any] = {}
        self.is_accepted = False
        self._connection = connection

    def accept(self, **answer: object) -> socket.socket:
        """The socket is closed when the handler returns."""
        self.is_accepted = True
        self._connection.sendall(wire.pack(answer))
        return self._connection


class Endpoints:
    """What clients can open in one member, by name. Each stream is served in a thread of its own.

    A runner that can't make the socket runs its command regardless, and `note` says why nobody can reach it.
    """

    def __init__(self, name: str | None, note: Callable[[str], None]) -> None:
        """A record of an earlier version has no `name`."""
        self._name = name
        self._note = note
        self._handlers: dict[str, Callable[[Call], None]] = {}
        self._calls: dict[socket.socket, threading.Thread] = {}
        self._accepting: tuple[threading.Thread, socket.socket] | None = None  # Closing the socket ends the thread.

    def serve(self, endpoint: str, handler: Callable[[Call], None]) -> None:
        self._handlers[endpoint] = handler

    def forwarded_at(self) -> float:
        """When bytes last passed through a forwarded port, or else when the socket was made."""
        with contextlib.suppress(OSError):
            return max(map(os.path.getmtime, _own_folders(self._name)), default=0)
        return 0

    def open(self) -> None:
        if self._accepting or not self._name:
            return
        listener = socket.socket(socket.AF_UNIX)
        try:
            folder = f"{next((base for base in _BASES if os.access(base, os.W_OK)), _BASES[0])}/{self._name}"
            os.mkdir(folder, 0o700)
            listener.bind(f"{folder}/socket")
        except OSError as error:
            listener.close()
            self._note(f"no terminal or shell can reach this job, since its socket could not be made ({error})")
            return
        listener.listen(64)
        listener.setblocking(False)
        stopped, stop = socket.socketpair()
        self._accepting = threading.Thread(target=self._accept, args=(listener, stopped), daemon=True), stop
        self._accepting[0].start()

    def close(self) -> None:
        """Take no more calls, and give those under way a moment to end."""
        if not self._accepting:
            return
        (thread, stop), self._accepting = self._accepting, None
        stop.close()
        thread.join()
        remove(self._name)
        deadline = time.monotonic() + _LAST_WORDS
        for connection, handler in list(self._calls.items()):
            handler.join(max(0, deadline - time.monotonic()))
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _accept(self, listener: socket.socket, stopped: socket.socket) -> None:
        with listener, stopped:
            while stopped not in select.select([listener, stopped], [], [])[0]:
                try:
                    connection, _ = listener.accept()
                except OSError:
                    time.sleep(0.05)  # It may be out of descriptors.
                    continue
                connection.setblocking(True)
                self._calls[connection] = handler = threading.Thread(
                    target=self._serve, args=(connection,), daemon=True
                )
                handler.start()

    def _serve(self, connection: socket.socket) -> None:
        call = Call(connection)
        try:
            request = wire.read_frame(connection.recv)
            if request["endpoint"] not in self._handlers:
                raise NoStream(f"it has no {request['endpoint']}")
            call.arguments = request["arguments"]
            self._handlers[request["endpoint"]](call)
        except Exception as error:
            if not call.is_accepted:
                with contextlib.suppress(OSError):
                    connection.sendall(wire.pack(refusal(error)))
            elif not isinstance(error, (OSError, wire.Refused)):
                self._note(f"a stream into the job failed: {error!r}")
        finally:
            del self._calls[connection]
            connection.close()
