"""The agent's protocol: frames of a length and a JSON object. Bulk bytes follow a frame that gives their size."""

from __future__ import annotations

import json
import signal
import struct
from typing import IO, Any, Callable, Iterator, Mapping

from .files import CHUNK

VERSION = 1
HEADER = struct.Struct(">I")
LARGEST_FRAME = 256 << 20
TIMEOUT = 900  # seconds; long enough for the other side to hash or sync a very large file
DISK_FULL = "monkey-agent:disk-full"  # The code of that error. A bulk connection prints it before its last words.


class Broken(ConnectionError):
    """The other side went away, or sent something that is not the protocol."""


class Refused(Exception):
    """The other side could not do what was asked, and said why."""


def pack(message: Mapping[str, object]) -> bytes:
    data = json.dumps(message, separators=(",", ":")).encode()
    return HEADER.pack(len(data)) + data


def frame_size(header: bytes) -> int:
    size: int = HEADER.unpack(header)[0]
    if size > LARGEST_FRAME:
        raise Broken(f"expected a frame and got {header!r}")
    return size


def unpack(data: bytes) -> dict[str, Any]:
    try:
        message = json.loads(data)
    except (ValueError, RecursionError):
        message = None
    if not isinstance(message, dict):
        raise Broken(f"expected a frame and got {data[:60]!r}")
    return message


def read_frame(read: Callable[[int], bytes | None]) -> dict[str, Any]:
    """And not a byte more, since what follows is for another reader."""

    def exactly(size: int) -> bytes:
        data = b""
        while len(data) < size:
            if not (more := read(size - len(data))):
                raise Broken("the connection closed")
            data += more
        return data

    return unpack(exactly(frame_size(exactly(HEADER.size))))


class Channel:
    """A blocking conversation over two buffered streams."""

    def __init__(self, reader: IO[bytes], writer: IO[bytes]) -> None:
        self.reader = reader
        self.writer = writer
        self.on_traffic: Callable[[], object] = lambda: None

    def die_after_silence(self) -> None:
        """End this process once nothing has moved for TIMEOUT: a link that was cut never says so."""
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        self.on_traffic = lambda: signal.alarm(TIMEOUT)

    def send(self, **message: object) -> None:
        self.writer.write(pack(message))
        self.writer.flush()

    def receive(self) -> dict[str, Any]:
        message = unpack(self.read(frame_size(self.read(HEADER.size))))
        if "error" in message:
            raise Refused(message["error"])
        return message

    def receive_size(self) -> int:
        """Of the bytes that follow."""
        size = self.receive().get("size")
        if type(size) is not int or size < 0:
            raise Broken(f"expected a size and got {size!r:.60}")
        return size

    def read(self, size: int) -> bytes:
        self.on_traffic()
        data = self.reader.read(size)
        if len(data) < size:
            raise Broken("the connection was lost")
        return data

    def chunks(self, size: int) -> Iterator[bytes]:
        while size > 0:
            chunk = self.read(min(size, CHUNK))
            size -= len(chunk)
            yield chunk

    def send_file(self, file: IO[bytes], size: int, on_sent: Callable[[int], None] | None = None) -> None:
        """Announce `size` bytes, then send them from where the file stands. The caller flushes."""
        self.writer.write(pack({"size": size}))
        while size > 0:
            chunk = file.read(min(size, CHUNK))
            if not chunk:
                raise Broken("a file shrank while it was being sent")
            self.on_traffic()
            self.writer.write(chunk)
            size -= len(chunk)
            if on_sent:
                on_sent(len(chunk))
