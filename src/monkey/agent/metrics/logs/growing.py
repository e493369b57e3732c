"""A text file that is read from where it was left, a few whole lines at a time."""

from __future__ import annotations

import codecs
import os

_AT_A_TIME = 1 << 19
_COMPARED = 256


class Growing:
    def __init__(self, path: str, offset: int = 0) -> None:
        self.path = path
        self.offset = offset
        self.size = 0
        self.was_rewritten = False  # the lines that `read` last gave are the first of new contents
        self._stamp: tuple[int, int, int] | None = None  # as it was when nothing was left to read
        self._head = self._tail = b""  # of what has been read

    def read(self, *, final: bool) -> tuple[bytes, bytes]:
        """Some whole lines. If `final`, what follows the file's last line end comes apart from them."""
        self.was_rewritten = False
        try:
            found = os.stat(self.path)
            stamp, self.size = (found.st_size, found.st_mtime_ns, found.st_ino), found.st_size
            if stamp == self._stamp and not final:
                return b"", b""
            with open(self.path, "rb", buffering=0) as file:
                if not self._holds_what_was_read(file.fileno()):
                    self.offset, self._head, self._tail, self.was_rewritten = 0, b"", b"", True
                data = os.pread(file.fileno(), _AT_A_TIME, self.offset)
        except OSError:
            return b"", b""
        is_all = len(data) < _AT_A_TIME
        end = (data.rfind(b"\n") + 1 or data.rfind(b"\r") + 1) or (0 if is_all else len(data))
        taken = data if final and is_all else data[:end]
        start = len(codecs.BOM_UTF8) if not self.offset and data.startswith(codecs.BOM_UTF8) else 0
        self._head = self._head or (b"" if self.offset else taken[:_COMPARED])
        self._tail = (self._tail + taken[-_COMPARED:])[-_COMPARED:]
        self.offset += len(taken)
        self._stamp = stamp if is_all else None
        return data[start:end], taken[max(start, end) :]

    def skip_to(self, offset: int) -> None:
        self.offset, self._tail = offset, b""

    def _holds_what_was_read(self, descriptor: int) -> bool:
        return (
            self.offset <= self.size
            and os.pread(descriptor, len(self._head), 0) == self._head
            and os.pread(descriptor, len(self._tail), self.offset - len(self._tail)) == self._tail
        )
