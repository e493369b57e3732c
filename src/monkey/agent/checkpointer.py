"""Commits the persisted folders while the command runs: when they are quiet, or when the job asks."""

from __future__ import annotations

import contextlib
import os
import re
import threading
import time
from typing import Callable

from . import files, processes
from .listing import Stamp, stamps
from .workspace import Workspace

_TICK = 0.05
# Logs that are usually held open without O_APPEND. Any prefix of one is as good as the whole.
_LOG_NAME = re.compile(r".*\.(log|jsonl|out|err|wandb)|.*tfevents.*|.*(log|progress|metrics).*\.(txt|csv|tsv)")


class Checkpointer(threading.Thread):
    def __init__(
        self, workspace: Workspace, family: Callable[[], list[processes.Process]], is_healthy: Callable[[], bool]
    ) -> None:
        """`is_healthy`: the command is alive and has not been signalled, which could leave half a file closed."""
        super().__init__(daemon=True)
        self.workspace = workspace
        self.member = workspace.member
        self.family = family
        self.is_healthy = is_healthy
        self.every = workspace.order.checkpoint_every
        self.job_decides = False
        self.ended = threading.Event()

    def finish(self) -> None:
        self.ended.set()
        self.join()

    def run(self) -> None:
        while self._pause(self.every):
            due = time.monotonic()
            try:
                while not self.job_decides and (obstacle := self._try_when_quiet(time.monotonic() - due)):
                    if self.ended.is_set():
                        return
                    if time.monotonic() - due > max(self.every, 30):
                        self.member.stage(f"no checkpoint yet: {obstacle}; call monkey.checkpoint() when it is safe")
                self.member.stage(None)
            except OSError as error:
                self.member.stage(f"the last checkpoint failed: {error}")

    def _pause(self, seconds: float) -> bool:
        """Let time pass, serving the job's own requests. False once the command has ended."""
        deadline = time.monotonic() + seconds
        while not self.ended.wait(max(0, min(_TICK, deadline - time.monotonic()))):
            self._serve_requests()
            if time.monotonic() >= deadline:
                return True
        return False

    def _serve_requests(self) -> None:
        control = self.member.control
        requests = [f"{control}/{name}" for name in files.names_in(control) if name.endswith(".checkpoint")]
        if not requests:
            return
        self.job_decides = True
        try:
            committed = self.workspace.checkpoint(self.workspace.list_persisted(), lambda: not self.ended.is_set())
        except OSError as error:
            self.member.note(f"the checkpoint that the job asked for failed: {error}")
            committed = False
        for request in requests:
            with contextlib.suppress(OSError):
                os.unlink(request) if committed else os.rename(request, f"{request}.failed")

    def _try_when_quiet(self, overdue: float) -> str | None:
        """Commit, or say what stood in the way."""
        before = self.workspace.list_persisted()
        if before == self.workspace.saved:
            return None
        # A pause between two files of one save is short. Ask for less of a job that never leaves a longer one.
        self._pause(max(0.02, min(1.0, self.every / 4) / (1 + 8 * overdue / min(self.every, 20))))
        root = os.path.realpath(self.workspace.root)

        def open_files() -> dict[str, bool]:
            opened = processes.open_for_writing(self.family())
            return {path[len(root) + 1 :]: appends for path, appends in opened.items() if path.startswith(f"{root}/")}

        opened = open_files()

        def is_log(path: str) -> bool:
            return opened.get(path, False) or bool(_LOG_NAME.fullmatch(os.path.basename(path)))

        expected = dict(stamps(before))
        for path in opened:
            if path in expected and not is_log(path):
                self._pause(min(0.5, overdue / 20))
                return f"`{path}` is open for writing"

        def is_whole() -> bool:
            found = dict(stamps(self.workspace.list_persisted()))
            changed = {path for path, _ in found.items() ^ expected.items()}
            quiet = all(is_log(path) and _only_grew(expected.get(path), found.get(path)) for path in changed)
            return quiet and self.is_healthy() and not self.job_decides

        if is_whole() and self.workspace.checkpoint(before, is_whole):
            return None
        return "the persisted files keep changing"


def _only_grew(old: Stamp | None, new: Stamp | None) -> bool:
    """A file that is rewritten is no log, whatever its name."""
    return new is not None and (old is None or (new[4] == old[4] and new[1] >= old[1]))
