"""What the leader and the other members have in common."""

from __future__ import annotations

import contextlib
import os
import random
import threading
import time
from typing import Callable

from .. import files
from ..site.facts import Ending
from ..site.member import Member
from ..site.order import Cause, Order
from . import network
from .variables import Roster, variables


class Absent(Exception):
    """The others did not come. The message says who."""


def timeout(order: Order) -> float:
    """How long a member holds its machine for the others to come.

    Kubernetes places pods one by one, so two gangs can each hold half of it. One of them must give up first.
    """
    return random.uniform(240, 360) if order.engine == "kubernetes" else 1800


class GangConnection:
    """A runner's tie to the other members. It calls `join`, `start_together`, `conclude` and `part`, in that order.

    When any member fails or is lost, the others get a `stop_cause`. If the gang never gathers, `join` raises Absent.
    """

    def __init__(self, member: Member, wake: Callable[[], None]) -> None:
        """`wake` is called, from another thread, when `stop_cause` is set."""
        self.member = member
        self.order = member.order
        self.size = len(self.order.gang["launches"])
        self.stop_cause: str | None = None  # why this member must stop
        self.key = ""
        self.roster = Roster(hosts=[], ports=[], master_port=0)
        self.met, self.go = threading.Event(), threading.Event()
        self.reserved = contextlib.ExitStack()  # ports, until the command starts
        self.opened = contextlib.ExitStack()
        self.file_lines: dict[int, network.Line] = {}  # for checkpoints, by the rank at the other end
        self.used_at = 0.0  # of a shell: when any member last said that it is in use, on the monotonic clock
        self._wake = wake

    def join(self) -> dict[str, str]:
        """Returns the variables for the command."""
        self.meet()
        self.member.stage(None)
        found = variables(self.order, self.roster)
        if self.order.ray:
            os.makedirs(self.member.control, exist_ok=True)
            found["MONKEY_GANG_KEY_FILE"] = f"{self.member.control}/gang-key"
            files.write_atomically(found["MONKEY_GANG_KEY_FILE"], self.key.encode(), durable=False)
        return found

    def meet(self) -> None:
        """Wait until every member is there, and has the `roster`."""
        raise NotImplementedError

    def be_ready(self) -> None:
        raise NotImplementedError

    def warn(self) -> None:
        """This member is to stop, so all must. Rank 0 says when, once it has taken a checkpoint."""
        raise NotImplementedError

    def note_use(self) -> None:
        """Tell every member of a shell that this one is in use."""
        raise NotImplementedError

    def is_stopping(self) -> bool:
        """Whether every member has been told to stop its command."""
        raise NotImplementedError

    def conclude(self, ending: Ending, idle: Callable[[], str | None]) -> Ending:
        """The ending to record, given this member's own. `idle` passes a moment, and gives any cause to stop."""
        raise NotImplementedError

    def part(self) -> None:
        """The ending is durable."""
        self.reserved.close()
        self.opened.close()

    def start_together(self) -> None:
        self.be_ready()
        self.wait_for(self.go, lambda: "waiting for the other members to be ready")
        self.reserved.close()

    def wait_for(self, event: threading.Event, reason: Callable[[], str], seconds: float = float("inf")) -> None:
        began = time.monotonic()
        while not event.wait(0.05):
            if (waited := time.monotonic() - began) > seconds:
                raise Absent(reason())
            if waited > 1:
                self.member.stage(reason())

    def free_port(self) -> int:
        port: int = self.reserved.enter_context(network.reserve_port()).getsockname()[1]
        return port

    def must_stop(self, cause: str = Cause.PEER) -> None:
        if not self.stop_cause:
            self.stop_cause = cause
            self._wake()

    def in_background(self, work: Callable[..., None], *arguments: object) -> None:
        threading.Thread(target=work, args=arguments, daemon=True).start()
