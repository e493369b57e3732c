"""A gang's checkpoint is put together by rank 0, which asks the other members for their parts."""

from __future__ import annotations

import contextlib
import threading
import time
from typing import Any

from .. import wire
from ..gang.network import Line
from ..storage import transfer
from ..storage.manifest import FOLDER, BadManifest, Entry
from ..storage.store import Store
from .saver import Overtaken, Saver, Status

STRAGGLERS = 20.0  # how long a member that usually saves is waited for, once the others have


def out_of_step(statuses: list[Status], usual_savers: list[int]) -> str | None:
    """Where other members keep shards, a checkpoint must have the same save of them all."""
    if not any(status.keeps_model for status in statuses[1:]):
        return None
    if obstacle := next((each.obstacle for each in statuses if each.keeps_model and each.obstacle), None):
        return obstacle
    saved = {rank: status for rank, status in enumerate(statuses) if status.has_model}
    ages = [status.age for status in saved.values()]
    late = [rank for rank in usual_savers if rank not in saved and rank < len(statuses)]
    if saved and late and min(ages) < STRAGGLERS:
        return f"rank {late[0]} has not saved with the rest"
    if saved and min(ages) < STRAGGLERS and max(ages) - min(ages) > min(s.period for s in saved.values()) / 2:
        return "the members' latest saves are not the same one"
    return None


class RemoteSaver:
    """Rank 0's line to another member's `Saver`. One that is lost stands in the way of every later save."""

    def __init__(self, rank: int, line: Line) -> None:
        self.rank = rank
        self._line = line
        self._channel = line.channel()
        self._last = Status()
        self._is_gone = False

    def _ask(self, what: str, **arguments: Any) -> dict[str, Any]:
        if not self._is_gone:
            try:
                self._channel.send(ask=what, **arguments)
                answer = self._channel.receive()
                if "left" not in answer:
                    return answer
                self._last = Status(keeps_model=self._last.keeps_model)
            except (OSError, ValueError, wire.Refused):
                self._last = Status(f"rank {self.rank} was lost", keeps_model=self._last.keeps_model)
            self.close()
        return {}

    def status(self, *, frozen: bool = False, declared: bool = False, at_a_glance: bool = False) -> Status:
        if answer := self._ask("status", frozen=frozen, declared=declared, at_a_glance=at_a_glance):
            self._last = Status(**answer)
        return self._last

    def fetch(self, store: Store) -> Entry | None:
        """Its part, if it has anything new. The caller holds the store's lock."""
        answer = self._ask("take") if self._last.has_changes else {}
        if self._last.keeps_model and (answer.get("overtaken") or (self._is_gone and self._last.obstacle)):
            raise Overtaken
        if not answer.get("root"):
            return None
        try:
            transfer.fetch(store, self._channel, [answer["root"]])
        except (OSError, BadManifest):
            self.close()
            self._last = Status(f"the files of rank {self.rank} did not arrive", keeps_model=self._last.keeps_model)
            raise Overtaken from None
        return Entry(FOLDER, answer["root"], answer["size"])

    def accept(self) -> None:
        self._ask("accept")

    def thaw(self) -> None:
        self._ask("thaw")

    def close(self) -> None:
        self._is_gone = True
        self._line.close()


class PartServer(threading.Thread):
    """Answers rank 0 for this member's `Saver`, until rank 0 hangs up or has all that it needs."""

    def __init__(self, saver: Saver, line: Line, lock: threading.Lock) -> None:
        super().__init__(daemon=True)
        self._saver = saver
        self._line = line
        self._lock = lock  # of the saver
        self._told = Status()
        self._channel = line.channel()

    def run(self) -> None:
        with contextlib.suppress(OSError, ValueError), contextlib.closing(self._line):
            try:
                while request := self._channel.receive():
                    while self._saver.is_cancelled:  # its command is ending, and its last save is yet to be judged
                        time.sleep(0.01)
                    with self._lock:
                        self._serve(request.pop("ask"), request)
            finally:
                self._saver.thaw()

    def _serve(self, what: str, arguments: dict[str, Any]) -> None:
        saver, send = self._saver, self._channel.send
        if what == "status":
            self._told = saver.status(**arguments)
            send(**vars(self._told))
        elif what == "take":
            try:
                told, status = self._told, saver.status(declared=saver.is_declared)
                if status.keeps_model and (status.changes, status.obstacle) != (told.changes, told.obstacle):
                    raise Overtaken
                part = None if saver.is_bulky() else saver.take_part()
            except Overtaken:
                return send(overtaken=True)
            send(root=part and part.ref, size=part and part.size)
            if part:
                transfer.offer(saver.workspace.checkpoints.store, self._channel)
        else:
            saver.thaw() if what == "thaw" else saver.accept()
            send(done=True)

    def leave(self, *, is_needed: bool) -> None:
        """The command has ended. Stay for as long as rank 0 may want its last save."""
        while self.is_alive():
            with self._lock, contextlib.suppress(OSError, ValueError):
                status = self._saver.status()
                if not (status.has_model or (is_needed and (status.has_saves or status.obstacle))):
                    self._channel.send(left=True)
                    return self._line.close()
            self.join(0.1)
