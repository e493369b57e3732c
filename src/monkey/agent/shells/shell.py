"""A shell's hold on its resources."""

from __future__ import annotations

import contextlib
import signal
import threading
import time
from typing import Callable, Iterable

from ..folder.workspace import Workspace
from ..gang.connection import GangConnection
from ..site.facts import Ending
from ..site.order import Cause
from ..terminal.terminals import Terminals
from .durations import in_words
from .following import Following
from .guests import Guests

_LOOK_FOR_GUESTS = 0.25
_LOOK_FOR_WORK = 10.0  # at the most, since it reads the whole process table
_LONGEST_NOTICE = 300.0


class Shell:
    """The runner of a shell has one. It asks this whether the shell is idle, and lets it see the guests out.

    When the user leaves the shell, its guests run to their end on its resources. When the resources are taken away,
    the guests take a checkpoint and stop, and the core queues them again.
    """

    def __init__(self, workspace: Workspace, terminals: Terminals, idle_timeout: float) -> None:
        self._member = member = workspace.member
        self._terminals = terminals
        self._idle_timeout = idle_timeout
        self._notice = min(_LONGEST_NOTICE, idle_timeout / 3)
        self._guests = Guests(member)
        self._used_at = self._looked_at = self._told_gang_at = 0.0
        self._warned_at: float | None = None
        self._is_over = threading.Event()
        workspace.on_purge = self._tell_of_purge
        member.endpoints.serve("follow", Following(workspace, terminals.announce).serve)

    def open(self) -> None:
        """Its command has started."""
        self._used_at = time.monotonic()
        if self._member.order.engine:
            threading.Thread(target=self._start_guests, daemon=True).start()

    def _start_guests(self) -> None:
        while not self._is_over.wait(_LOOK_FOR_GUESTS):
            with contextlib.suppress(OSError):
                self._guests.start_missing()

    def is_idle(self, gang: GangConnection | None) -> bool:
        """Call it every few seconds. Only rank 0 says yes, and only once the terminal has had the whole notice."""
        now, quiet_until_notice = time.monotonic(), self._idle_timeout - self._notice
        forwarded_at = now - (time.time() - self._member.endpoints.forwarded_at())
        self._used_at = max(self._used_at, self._terminals.typed_at, forwarded_at)
        if now - self._looked_at >= min(_LOOK_FOR_WORK, self._notice) or self._warned_at:
            self._looked_at = now
            if self._guests.running() or self._terminals.is_busy():
                self._used_at = now
        if gang and self._used_at > self._told_gang_at:
            self._told_gang_at = now
            gang.note_use()
        if now - max(self._used_at, gang.used_at if gang else 0) < quiet_until_notice:
            self._warned_at = None
        elif self._warned_at is None:
            self._warned_at = now
            notice = in_words(self._notice)
            self._terminals.announce(f"this shell is idle, and gives its resources back in {notice}; any key keeps it")
        return not self._member.rank and self._warned_at is not None and now - self._warned_at >= self._notice

    def _tell_of_purge(self, story: str) -> None:
        """Nobody can run a shell again, and its user may have removed the files, so it goes on and keeps its work."""
        remark = f"{story}, or removed, so what it made since may be wrong"
        if remark not in (self._member.record.facts.get("remark") or ""):
            self._member.remark(remark)
            self._terminals.announce(f"{remark}; a new shell, or `monkey run --in`, gets whole ones")

    def lose_resources(self) -> None:
        """So that the guests save while the shell itself is stopped."""
        self._guests.warn()

    def explained(self, ending: Ending) -> Ending:
        """A shell exits with the status of its last command, which is no verdict on the shell."""
        if ending["cause"] == Cause.IDLE:
            self._member.remark(remark := f"it was idle for {in_words(self._idle_timeout)}")
            self._terminals.announce(f"the shell has ended, since {remark}")
        elif ending["cause"] != Cause.EXITED or (ending["code"] or 0) < 0:
            return {**ending, "code": ending["code"] or -signal.SIGHUP}
        elif running := self._guests.running():
            self._terminals.announce(_kept_for(running))
        return {**ending, "cause": Cause.EXITED, "code": 0, "detail": None}

    def outlast_guests(self, stop_cause: Callable[[], str | None]) -> None:
        """Its ending is in the record, so no more can come."""
        has_resources = self._member.record.facts["ending"]["cause"] == Cause.EXITED
        while running := self._guests.running():
            if has_resources and not stop_cause():
                self._member.stage(_kept_for(running))
            else:
                has_resources = False
                self._guests.warn()
            self._member.beat()
            time.sleep(_LOOK_FOR_GUESTS)
        self._is_over.set()


def _kept_for(jobs: Iterable[str]) -> str:
    return f"the shell has ended, and keeps its resources for {', '.join(sorted(jobs))}"
