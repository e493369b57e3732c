"""Checkpoints on disk. The driver writes them, since a `persist` folder is on its machine and a server may not be."""

import contextlib
import fcntl
import os
import pickle
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import torch

import monkey
from monkey import MonkeyError, UsageError
from monkey.train import tensors
from monkey.train.state import State

_FORMAT = 1
_COMMIT_INTERVAL = 30  # seconds; a commit may be an upload


@dataclass(frozen=True)
class Checkpoint:
    state: State
    seconds: float = 0
    """Of training, over all attempts."""


class Disk:
    """Writes beside the training. A checkpoint that is still waiting for its turn gives way to a newer one."""

    def __init__(self, folder: Path, settings: dict[str, str], *, commits: bool) -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(f"Cannot keep checkpoints in {folder}: {error.strerror}. Name another folder.") from None
        self._path, self._settings, self._commits = folder / "checkpoint.pt", settings, commits
        self._writer = ThreadPoolExecutor(1)
        self._writes: list[Future[None]] = []
        self._next_commit = 0.0

    def save(self, checkpoint: Checkpoint, *, is_last: bool = False) -> None:
        for write in self._writes:
            if not write.cancel() and write.done():
                write.result()
        self._writes = [each for each in self._writes if not each.done()]
        self._writes.append(self._writer.submit(self._write, checkpoint, is_last))

    def flush(self) -> None:
        while self._writes:
            self._writes.pop(0).result()

    def close(self) -> None:
        self._writer.shutdown()

    def read(self, like: State) -> Checkpoint | None:
        self.flush()
        if not self._path.exists():
            return None
        advice = "Move it away to start afresh, or name another folder."
        try:
            saved = tensors.pack(torch.load(self._path, weights_only=True))
            if saved["format"] != _FORMAT:
                raise UsageError(f"{self._path} was written by a newer Monkey. Upgrade this one.")
            checkpoint, settings = Checkpoint(State(**saved["state"]), saved["seconds"]), saved["settings"]
        except (pickle.UnpicklingError, EOFError, OSError, RuntimeError, LookupError, TypeError) as error:
            raise UsageError(f"{self._path} is damaged, or is no checkpoint of monkey.train. {advice}") from error
        if _shapes(checkpoint.state) != _shapes(like):
            raise UsageError(f"{self._path} is of another model. {advice}")
        for name, value in self._settings.items():
            if settings.get(name, value) != value:
                raise UsageError(f"{self._path} was made with {name} {settings[name]}, not {value}. {advice}")
        return checkpoint

    def _write(self, checkpoint: Checkpoint, is_last: bool) -> None:
        state = tensors.unpack(vars(checkpoint.state))
        saved = {"format": _FORMAT, "seconds": checkpoint.seconds, "settings": self._settings, "state": state}
        aside = self._path.with_suffix(".partial")
        try:
            with open(aside, "wb") as file:
                torch.save(saved, file)
                file.flush()
                _sync(file.fileno())
            os.replace(aside, self._path)
        except (OSError, RuntimeError) as error:
            aside.unlink(missing_ok=True)
            raise MonkeyError(f"Cannot write {self._path}: {error}. Make room, and run again to resume.") from None
        if self._commits and (is_last or time.monotonic() >= self._next_commit):
            monkey.checkpoint()
            self._next_commit = time.monotonic() + _COMMIT_INTERVAL


def _sync(descriptor: int) -> None:
    os.fsync(descriptor)
    if hasattr(fcntl, "F_FULLFSYNC"):  # macOS, where the file is so far only in the drive's cache
        with contextlib.suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


def _shapes(state: State) -> dict[str, tuple[int, ...]]:
    return {name: array.shape for name, array in (state.parameters | state.buffers).items()}
