"""Rank 0's runner: gathers the others, starts and stops them together, and judges the attempt."""

from __future__ import annotations

import contextlib
import socket
import threading
import time
from typing import Callable

from .. import files
from ..site.facts import Ending
from ..site.member import Member
from ..site.order import Cause
from . import network
from .connection import GangConnection, timeout

_FAILURES = (Cause.EXITED, Cause.BROKEN, Cause.OUT_OF_MEMORY)
_OF_THE_WHOLE = (Cause.STOPPED, Cause.CANCELLED, Cause.BUDGET, Cause.TIMEOUT, Cause.TIME_LIMIT)
_TO_REPORT = 90.0  # beyond the grace period


class Leader(GangConnection):
    def __init__(self, member: Member, wake: Callable[[], None]) -> None:
        super().__init__(member, wake)
        self._lock = threading.RLock()
        self._lines: dict[int, network.Line] = {}
        self._ports: dict[int, int] = {}
        self._hosts = {0: member.site.host}
        self._ready: set[int] = set()
        self._endings: dict[int, Ending] = {}  # in the order of hearing
        self._stopped_at: float | None = None

    def meet(self) -> None:
        self.key, addresses = files.unique_name(), list(network.interfaces())
        self._ports[0] = self.free_port()
        self.roster = {"master_port": self.free_port(), "hosts": addresses[:1], "ports": []}
        listener = self.opened.enter_context(network.reserve_port())
        listener.listen(128)
        self.opened.callback(_hang_up, listener)
        self.in_background(self._listen, listener)
        attempt, port = self.member.attempt, listener.getsockname()[1]
        self.member.report(meeting={"attempt": attempt, "addresses": addresses, "port": port, "key": self.key})
        self._announce_if_complete()
        self.wait_for(self.met, self._who_is_missing, timeout(self.order))

    def _who_is_missing(self) -> str:
        absent = [str(rank) for rank in range(self.size) if rank not in self._ports]
        return f"waiting for rank {', '.join(absent[:5])}{', ...' * (len(absent) > 5)} of {self.size} members"

    def _listen(self, listener: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while True:
                self.in_background(self._attend, network.Line(listener.accept()[0]))

    def _attend(self, line: network.Line) -> None:
        hello = line.receive() if line.greet(self.key, leads=True) else {}
        rank = hello.get("rank", 0)
        with self._lock:
            if rank in self._ports or self._stopped_at:
                return line.close()
            if hello.get("files"):
                self.file_lines[rank] = line
                return line.send(files=True)
            self._lines[rank], self._hosts[rank], self._ports[rank] = line, hello["host"], hello["port"]
            self.opened.callback(line.close)
            self._announce_if_complete()
        while (message := line.receive()) and "ending" not in message:
            if "in_use" in message:
                self.note_use()
            else:
                self.must_stop() if "warned" in message else self._note_ready(rank)
        self._hear(rank, message.get("ending", Ending(cause=Cause.VANISHED)))

    def _announce_if_complete(self) -> None:
        """Each member's address is the one that has just worked."""
        with self._lock, contextlib.suppress(OSError):
            if len(self._ports) < self.size or self.met.is_set():
                return
            sockets = [self._lines[rank].socket for rank in range(1, self.size)]
            ends = [(each.getsockname()[0], each.getpeername()[0]) for each in sockets]
            ours = next((here for here, there in ends if here != there), self.roster["hosts"][0])
            self.roster["hosts"] = [ours, *(ours if here == there else there for here, there in ends)]
            self.roster["ports"] = [self._ports[rank] for rank in range(self.size)]
            self._tell_all(roster=self.roster)
            self.met.set()

    def be_ready(self) -> None:
        self._note_ready(0)

    def _note_ready(self, rank: int) -> None:
        with self._lock:
            self._ready.add(rank)
            if len(self._ready) == self.size and not self._stopped_at:
                self._tell_all(go=True)
                self.go.set()

    def _tell_all(self, **message: object) -> None:
        for line in self._lines.values():
            line.send(**message)

    def _hear(self, rank: int, ending: Ending) -> None:
        with self._lock:
            self._endings[rank] = ending
            working = set(range(self.size)) - set(self._endings) - set(self.order.gang["services"])
            if not (_is_fine(ending) and working):
                self._stop_all(Cause.DISMISSED if _is_fine(ending) else Cause.PEER)

    def warn(self) -> None:
        self._stop_all(Cause.PEER)

    def note_use(self) -> None:
        with self._lock:
            self.used_at = time.monotonic()
            self._tell_all(in_use=True)

    def is_stopping(self) -> bool:
        return bool(self._stopped_at)

    def _stop_all(self, cause: str) -> None:
        with self._lock:
            if not self._stopped_at:
                self._stopped_at = time.monotonic()
                self._tell_all(stop=cause)
                self.must_stop()

    def conclude(self, ending: Ending, idle: Callable[[], str | None]) -> Ending:
        self._hear(0, ending)
        while late := [rank for rank in list(self._lines) if rank not in self._endings]:
            cause = idle()
            if cause and not self._stopped_at:  # its own command is done, and the others' are not
                ending = {**ending, "cause": cause}
                self._hear(0, ending)
            elif self._stopped_at and time.monotonic() > self._stopped_at + self.order.grace + _TO_REPORT:
                self._hear(late[0], {"cause": Cause.VANISHED})
        return {**ending, **self._verdict()} if self.size > 1 else ending

    def _verdict(self) -> Ending:
        """When one member is lost the others' commands soon fail, so an interruption outweighs any failure."""
        told = [(rank, each) for rank, each in self._endings.items() if each["cause"] != Cause.PEER]
        faults = [(rank, each) for rank, each in told if not _is_fine(each)]
        if not faults:
            return {}
        rank, ending = min(faults, key=lambda fault: fault[1]["cause"] in _FAILURES)
        cause, detail, who = ending["cause"], ending.get("detail"), self._name(rank)
        if cause in _FAILURES:
            return {"cause": cause, "code": ending.get("code"), "detail": detail, "culprit": who, "culprit_rank": rank}
        if not rank or cause in _OF_THE_WHOLE:
            return {"cause": cause, "detail": detail}
        what = "was lost" if cause == Cause.VANISHED else f"was interrupted: {detail or 'its machine told it to stop'}"
        return {"cause": Cause.PEER, "detail": f"{who} {what}"}

    def _name(self, rank: int) -> str:
        roles = self.order.gang["roles"]
        role = f" ({roles[rank]} {roles[:rank].count(roles[rank])})" if roles else ""
        return f"rank {rank}{role} on {self._hosts[rank]}"


def _is_fine(ending: Ending) -> bool:
    return bool(ending["cause"] == Cause.DISMISSED or (ending["cause"] == Cause.EXITED and not ending["code"]))


def _hang_up(listener: socket.socket) -> None:
    """Closing it would not wake the thread that accepts."""
    with contextlib.suppress(OSError):
        listener.shutdown(socket.SHUT_RDWR)
