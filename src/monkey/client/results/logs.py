"""Reading a job's logs by offset, so that no byte is lost or doubled whatever restarts meanwhile."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from monkey.client.connection.client import Client
from monkey.common.errors import MonkeyError, UsageError

if TYPE_CHECKING:
    from monkey.spec.views.jobs import LogStatus


FINAL = ("succeeded", "failed", "cancelled")
_BLOCK = 1 << 18

Key = tuple[int, int, str]  # attempt, rank, stream


class LogReader:
    """Reads one job's logs from the core, for `monkey logs`, `run -f` and `Job.logs`.

    It asks again from the last byte that it got if the core restarts, and raises MonkeyError if a part is missing.
    """

    def __init__(self, client: Client, job: str, attempt: int | None = None, rank: int | None = None) -> None:
        """With no `rank`, a gang's lines are merged, each under its rank."""
        self.client = client
        self.attempt = attempt
        self.status: LogStatus = client.get("streams", job=job)
        self.job = self.status["id"]
        self._offsets: dict[Key, int] = {}
        if rank is not None and not 0 <= rank < self.status["ranks"]:
            raise UsageError(f"{self.job} has no rank {rank}; its last is {self.status['ranks'] - 1}.")
        self._ranks = range(self.status["ranks"]) if rank is None else [rank]
        self._in_mid_line: dict[str, Key | None] = {}  # by stream

    def read(self, *, follow: bool = False, tail: int | None = None) -> Iterator[tuple[str, bytes]]:
        """Pieces of `log`, the command's output, and of `notes`, Monkey's; and an empty `status` when that changes."""
        if self.attempt is not None and not self._sizes() and (not follow or self.status["state"] in FINAL):
            count = len({member["attempt"] for member in self.status["members"]})
            raise UsageError(f"{self.job} has no log for attempt {self.attempt}; it has {count} with one.")
        if tail is not None:
            self._offsets = self._sizes()
            for rank in self._ranks:
                self._skip_to_last(tail, rank)
        announced = set()
        while True:
            for key, size in self._sizes().items():
                if key[0] not in announced and key[0] > 1 and self.attempt is None and tail is None:
                    announced.add(key[0])
                    before = self.status["ended"].get(str(key[0] - 1))
                    yield "notes", f"monkey: attempt {key[0]}{f', after: {before}' if before else ''}\n".encode()
                for piece in self._range(key, self._offsets.get(key, 0), size):
                    self._offsets[key] = self._offsets.get(key, 0) + len(piece)
                    yield key[2], self._labelled(key, piece) if len(self._ranks) > 1 else piece
            yield "status", b""
            if not follow or self.status["state"] in FINAL or str(self.attempt) in self.status["ended"]:
                return
            self.status = self.client.get("streams", job=self.job, unlike=self.status["tag"])

    def _sizes(self) -> dict[Key, int]:
        return {
            (member["attempt"], member["rank"], stream): size
            for member in self.status["members"]
            for stream, size in (("notes", member["notes"]), ("log", member["log"]))
            if self.attempt in (None, member["attempt"]) and member["rank"] in self._ranks
        }

    def _labelled(self, key: Key, piece: bytes) -> bytes:
        label, unfinished = b"[%d] " % key[1], self._in_mid_line.get(key[2])
        self._in_mid_line[key[2]] = None if piece.endswith(b"\n") else key
        start = b"" if unfinished == key else b"\n" + label if unfinished else label
        return start + piece[:-1].replace(b"\n", b"\n" + label) + piece[-1:]

    def _range(self, key: Key, start: int, end: int) -> Iterator[bytes]:
        fruitless = 0
        while start < end:
            fruitless += 1
            if fruitless > 3:
                raise MonkeyError(f"The log of attempt {key[0]} of {self.job} is missing after byte {start}.")
            query = {"job": self.job, "attempt": key[0], "rank": key[1], "name": key[2]}
            for piece in self.client.download("stream", **query, start=start, end=end):
                start, fruitless = start + len(piece), 0
                yield piece

    def _skip_to_last(self, lines: int, rank: int) -> None:
        """Reads backwards, so a log's size does not matter."""
        for key, size in reversed(self._sizes().items()):
            end = size if key[1:] == (rank, "log") else 0
            while lines and end:
                start = max(0, end - _BLOCK)
                block = b"".join(self._range(key, start, end))
                cut = len(block) - (end == size)  # a final newline starts no line
                while lines and (cut := block.rfind(b"\n", 0, cut)) >= 0:
                    lines -= 1
                self._offsets[key] = end = start + cut + 1
                if lines and not end:
                    lines -= 1
