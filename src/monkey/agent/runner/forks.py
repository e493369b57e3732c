"""Runner processes. One whose job was over in a moment takes the next.

With a fork for each job, a sweep of trivial jobs takes half as long again.
"""

from __future__ import annotations

import contextlib
import os
import select
import signal
import socket
import time
import traceback
from typing import Callable

from ..folder.spare import Spare
from ..site.layout import Launch, Site
from ..site.order import Order
from ..wire import Refused
from . import limits
from .runner import Runner

_WORTH_KEEPING = 1.0  # seconds that its job may have taken, and that it then waits for another
_IDLE, _IN_CHARGE = b"idle\n", b"\n"


class Forks:
    def __init__(self, site: Site) -> None:
        self.site = site
        self.launches: dict[int, str] = {}  # this process's children, and the launch that each has
        self._recent: dict[socket.socket, tuple[int, float]] = {}  # a line to a runner: its pid, and when it began

    def start(self, launch: Launch, order: Order) -> None:
        """Wait only until a runner has claimed the launch, or found that another has."""
        for line, (_, began) in list(self._recent.items()):
            if time.monotonic() - began > 2 * _WORTH_KEEPING:
                del self._recent[line]
                line.close()
        for line in select.select(list(self._recent), [], [], 0)[0]:
            pid, _ = self._recent.pop(line)
            with contextlib.suppress(OSError):
                if _read_line(line) == _IDLE:
                    line.sendall(launch.name.encode() + b"\n")
                    if self._hear_back(line, pid, launch):
                        return
            line.close()
        self.fork(launch, order, Runner.claim)

    def fork(self, launch: Launch, order: Order, take_charge: Callable[[Runner], bool]) -> None:
        line, theirs = socket.socketpair()
        pid = os.fork()
        if pid == 0:
            try:
                detach(keep=theirs.fileno())
                with contextlib.closing(Spare()) as spare:
                    _serve(theirs, launch, order, take_charge, spare)
            finally:
                os._exit(0)
        theirs.close()
        if not self._hear_back(line, pid, launch):
            line.close()

    def _hear_back(self, line: socket.socket, pid: int, launch: Launch) -> bool:
        """False if the runner has gone."""
        self.launches[pid] = launch.name
        answer = _read_line(line)
        if answer == _IN_CHARGE:
            self._recent[line] = (pid, time.monotonic())
        elif answer:
            line.close()
            raise Refused(f"a runner could not start on {self.site.host}: {answer.decode(errors='replace').strip()}")
        return bool(answer)


def detach(keep: int) -> None:
    """Leave the agent's session and let go of all its files, or its connection would stay open after it ends."""
    os.setsid()
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    null = os.open(os.devnull, os.O_RDWR)
    for standard in (0, 1, 2):
        os.dup2(null, standard)
    os.closerange(3, keep)
    os.closerange(keep + 1, 1024)


def _serve(
    line: socket.socket, launch: Launch, order: Order | None, take_charge: Callable[[Runner], bool], spare: Spare
) -> None:
    own_limits = limits.current()
    while order:
        began = time.monotonic()
        try:
            runner = Runner(launch, order, spare)
            in_charge = take_charge(runner)
        except Exception as error:
            line.sendall(f"{str(error) or repr(error)}\n".encode(errors="replace"))
            return
        with contextlib.suppress(OSError):  # the agent may have died; the job runs regardless
            line.sendall(_IN_CHARGE)
        if not (in_charge and _run(runner)) or runner.warned or time.monotonic() - began > _WORTH_KEEPING:
            return
        runner.close()
        if not limits.apply(own_limits):  # the job's shell had lowered a hard limit
            return
        line.sendall(_IDLE)
        name = _read_line(line).decode().strip() if select.select([line], [], [], _WORTH_KEEPING)[0] else ""
        launch = launch.site.launch(name) if name else launch
        order, take_charge = launch.order() if name else None, Runner.claim


def _run(runner: Runner) -> bool:
    try:
        runner.run()
    except Exception:
        if not runner.member.record.facts.get("done"):
            runner.member.note(f"the runner failed, and another will take over:\n{traceback.format_exc()}")
            time.sleep(2)  # so that a lasting fault is not met in a tight loop
        return False
    return True


def _read_line(line: socket.socket) -> bytes:
    """And no more, since what follows it is for later."""
    data = b""
    while not data.endswith(b"\n") and (waiting := line.recv(4096, socket.MSG_PEEK)):
        data += line.recv(waiting.find(b"\n") + 1 or len(waiting))
    return data
