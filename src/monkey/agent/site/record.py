"""A member's record: its claim, then what happened to it, as JSON lines that each update the ones before.

The file is made at its full size, so the exit status has room even when the job has filled the disk.
"""

from __future__ import annotations

import json
import os
import threading
from typing import TYPE_CHECKING

from .. import files
from ..filesystems import netfs

if TYPE_CHECKING:
    from typing import Unpack

    from .facts import Facts

VERSION = 1
_RESERVED = 16384


class Record:
    """A record holds the `Facts` of one member. Its runner adds to it, and the agent reads it for the core.

    A line that a crash has torn is skipped, so a reader sees each update whole or not at all.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self._lock = threading.RLock()  # a runner has several threads
        self.facts: Facts = {}
        written = _read(path)
        self._end = len(written)
        for line in written.split(b"\n"):
            try:
                self.facts.update(json.loads(line.partition(b"\0")[0]))
            except ValueError:
                continue  # being written, or cut short

    @classmethod
    def claim(cls, path: str, **facts: Unpack[Facts]) -> Record | None:
        """Create the record, or return None if another runner has. `link` is atomic on NFS too."""
        draft = os.path.join(os.path.dirname(path), f".{files.unique_name()}.tmp")
        try:
            with open(draft, "xb") as file:
                file.write(json.dumps({"v": VERSION, **facts}).encode().ljust(_RESERVED, b"\0"))
            try:
                os.link(draft, path)
            except FileExistsError:
                # NFS says this too when it repeats a call whose reply was lost.
                if os.stat(draft).st_nlink == 1:
                    return None
        finally:
            files.remove(draft)
        return cls(path)

    def add(self, *, durable: bool = False, **facts: Unpack[Facts]) -> None:
        line = b"\n" + json.dumps(facts).encode()
        with self._lock:
            with open(self.path, "r+b") as file:
                file.seek(self._end)
                file.write(line)
                if durable:
                    file.flush()
                    files.sync(file.fileno())
            self._end += len(line)
            self.facts.update(facts)

    def has_room_for_chatter(self) -> bool:
        return self._end < _RESERVED // 4


def _read(path: str) -> bytes:
    """A read that a write overtakes has zeros where the write began. Zeros that stay were left by a crash."""
    before = None
    while True:
        with netfs.open_existing(path) as file:
            written = file.read().rstrip(b"\0")
        if b"\0" not in written or written == before:
            return written
        before = written
