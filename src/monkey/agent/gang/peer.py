"""The runner of a member other than rank 0."""

from __future__ import annotations

import contextlib
import socket
import time
from typing import Callable

from .. import files
from ..filesystems import netfs
from ..site.facts import Ending, Meeting
from ..site.layout import Launch
from ..site.order import Cause, Order, Unprepared
from . import network
from .connection import Absent, GangConnection, timeout

_DIALLING = 60.0


def find_meeting(launch: Launch, order: Order, not_before: int) -> Meeting | None:
    """Where rank 0 listens: from its record if that is at this site, or else as the core has passed it on."""
    lead = launch.site.launch(order.gang["launches"][0])
    if records := lead.records() if not order.engine or netfs.exists(lead.folder) else []:
        meeting = None if "ending" in records[-1].facts else records[-1].facts.get("meeting")
    else:
        meeting = files.read_json(launch.meeting_file)
    return meeting if meeting and meeting["attempt"] >= not_before else None


class Peer(GangConnection):
    _line: network.Line | None = None
    _is_orphaned = False  # rank 0 went without a word

    def meet(self) -> None:
        began, longest = time.monotonic(), timeout(self.order)
        while not (meeting := find_meeting(self.member.launch, self.order, self.member.attempt)):
            if (waited := time.monotonic() - began) > longest:
                raise Absent("waiting for rank 0")
            time.sleep(min(0.5, 0.005 + waited / 20))
        self.key = meeting["key"]
        if not self.order.no_persist:
            self.file_lines[0] = self._dial(meeting)
            self.file_lines[0].send(rank=self.member.rank, files=True)
            self.file_lines[0].receive()  # rank 0 has it before the job can start
        self._line = line = self._dial(meeting)
        self.opened.callback(line.close)
        line.send(rank=self.member.rank, host=self.member.site.host, port=self.free_port())
        self.in_background(self._listen, line)
        self.wait_for(self.met, lambda: "waiting for the other members")

    def _dial(self, meeting: Meeting) -> network.Line:
        deadline, timeout = time.monotonic() + _DIALLING, 0.5
        while time.monotonic() < deadline:
            for address in meeting["addresses"]:
                with contextlib.suppress(OSError):
                    line = network.Line(socket.create_connection((address, meeting["port"]), timeout))
                    if line.greet(self.key, leads=False):
                        return line
                    line.close()
            if find_meeting(self.member.launch, self.order, self.member.attempt) != meeting:
                raise Absent("waiting for rank 0, which has left")
            time.sleep(0.2)
            timeout = 5
        self._is_orphaned = True  # only the core can tell a firewall from a rank 0 that has gone
        tried = ", ".join(each for each in meeting["addresses"] if not each.startswith("127."))
        raise Unprepared(
            f"{self.member.site.host} cannot reach rank 0 on port {meeting['port']} of {tried or 'any address'}; "
            "the machines of one job must be able to connect to each other, on ports 20000 and up"
        )

    def _listen(self, line: network.Line) -> None:
        while (message := line.receive()) and "stop" not in message:
            if "in_use" in message:
                self.used_at = time.monotonic()
                continue
            self.roster = message.get("roster", self.roster)
            (self.go if "go" in message else self.met).set()
        self._is_orphaned = not message and self.met.is_set()
        self.must_stop(message.get("stop", Cause.PEER))

    def be_ready(self) -> None:
        assert self._line
        self._line.send(ready=True)

    def warn(self) -> None:
        if self._line and not self.stop_cause:
            self._line.send(warned=True)

    def note_use(self) -> None:
        if self._line:
            self._line.send(in_use=True)

    def is_stopping(self) -> bool:
        return bool(self.stop_cause)

    def conclude(self, ending: Ending, idle: Callable[[], str | None]) -> Ending:
        return {**ending, "told": bool(self._line), "orphaned": self._is_orphaned}

    def part(self) -> None:
        if self._line:
            self._line.send(ending=self.member.record.facts["ending"])
        super().part()
