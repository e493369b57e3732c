"""Hugging Face's `trainer_state.json`. Each save has the whole history so far, of which only the new end is read."""

from __future__ import annotations

import contextlib
import json
import os
import re
from typing import Callable

from ..batch import TRAINER_STATE, Batch
from .records import Records

NAME = "trainer_state.json"
_AT_A_TIME = 1 << 19
_CHECKPOINT = re.compile(r"(?:^|/)(?:tmp-)?checkpoint-(\d+)$")
_HISTORY = re.compile(rb'"log_history"\s*:\s*\[')
_BETWEEN = re.compile(r"[\s,]*")


def run_and_step(path: str) -> tuple[str, float]:
    """The trainer's output folder, and the step of this save. One outside a checkpoint is from the end."""
    folder = os.path.dirname(path)
    match = _CHECKPOINT.search(folder)
    return (folder[: match.start()] or ".", int(match[1])) if match else (folder or ".", float("inf"))


class TrainerState:
    def __init__(self, root: str, path: str, inherited: float, note: Callable[[str], None]) -> None:
        """The history up to the step `inherited` came with the checkpoint that the trainer started from."""
        self.path = path
        self.offset = 0  # from the start of the history
        self._root = root
        self._inherited = inherited
        self._note = note
        self._records = Records(TRAINER_STATE, path, run_and_step(path)[0])
        self._tail = b""
        self._stamp: tuple[str, int, int] | None = None  # as it was when nothing was left to read

    def read(self, *, final: bool) -> list[Batch]:
        self._records.origin = self.path
        with contextlib.suppress(OSError):  # the trainer deletes old checkpoints
            found = os.stat(f"{self._root}/{self.path}")
            if (stamp := (self.path, found.st_size, found.st_mtime_ns)) != self._stamp:
                before = self.offset
                if self._add_entries(self._read_on()):
                    self._stamp = stamp
                elif final and self.offset == before:
                    self._note(f"`{self.path}` is half-written or malformed, so the rest of it gives no metrics")
        return self._records.take()

    def _read_on(self) -> bytes:
        with open(f"{self._root}/{self.path}", "rb") as file:
            start = _HISTORY.search(file.read(1 << 16))
            if not start:
                return b""
            file.seek(start.end() + self.offset - len(self._tail))
            tail = file.read(len(self._tail))
            if len(tail) < len(self._tail) and not self._is_whole(file.fileno()):
                return b""
            if tail != self._tail:
                self.offset, self._tail, self._inherited = 0, b"", -1
                self._records.start_over()
                file.seek(start.end())
            return file.read(_AT_A_TIME)

    @staticmethod
    def _is_whole(descriptor: int) -> bool:
        end = os.pread(descriptor, 4, max(0, os.fstat(descriptor).st_size - 4))
        return end.rstrip().endswith(b"\n}")

    def _add_entries(self, data: bytes) -> bool:
        """Returns whether the history's end was reached."""
        text, end, decode = data.decode("latin-1"), 0, json.JSONDecoder().raw_decode  # so that indices are offsets
        while True:
            start = _BETWEEN.match(text, end).end()  # type: ignore[union-attr]
            try:
                entry, end = decode(text, start)
            except (ValueError, RecursionError):
                break
            if isinstance(entry, dict) and isinstance(step := entry.get("step"), int) and step > self._inherited:
                self._records.add(entry)
        self.offset += end
        self._tail = (self._tail + data[:end])[-256:]
        return text[start : start + 1] == "]"
