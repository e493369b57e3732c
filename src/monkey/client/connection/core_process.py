"""A home's core as the system sees it, for when it cannot be asked."""

import contextlib
import os
import signal
import socket
from typing import Literal, Self

from monkey.agent import files, processes
from monkey.agent.filesystems import mounts, netfs
from monkey.common.home import Home

Activity = Literal["suspended", "idle", "working"]


def other_host(home: Home) -> str | None:
    """The one that has the home's core, if the home is shared and that is not this one."""
    if not (mounts.is_on_network(home.path) and netfs.refresh(home.core_record)):
        return None
    host: str = (files.read_json(home.core_record) or {}).get("host", "another machine")
    return None if host == socket.gethostname() else host


class CoreProcess:
    def __init__(self, pid: int, command: str) -> None:
        self.pid = pid
        self.in_foreground = command.endswith(" --foreground")
        self._cpu = self._look()[1]

    @classmethod
    def of(cls, home: Home) -> Self | None:
        """None unless the recorded pid is still this home's core, on this machine."""
        if not isinstance(pid := (files.read_json(home.core_record) or {}).get("pid"), int):
            return None
        if processes.HAS_PROC:
            command = os.fsdecode(processes.read(f"/proc/{pid}/cmdline")).replace("\0", " ").strip()
        else:
            command = "".join(processes.ps("-ww", "-p", str(pid), "-o", "command=")).strip()
        # `ps` writes other characters in ways of its own.
        tail = command.removesuffix(" --foreground").partition(" -m monkey.core ")[2]
        is_ours = tail == home.path or (tail and not processes.HAS_PROC and not home.path.isascii())
        return cls(pid, command) if is_ours else None

    def activity(self) -> Activity:
        """Since the last call. To wait for a disk is work."""
        (state, self._cpu), before = self._look(), self._cpu
        if state.startswith(("T", "t")):
            return "suspended"
        return "working" if self._cpu != before or state.startswith(("R", "D", "U")) else "idle"

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.pid, signal.SIGKILL)

    def _look(self) -> tuple[str, list[str]]:
        """Its state, and the processor time that it has used."""
        if processes.HAS_PROC:
            fields = os.fsdecode(processes.read(f"/proc/{self.pid}/stat")).rpartition(")")[2].split()
            return "".join(fields[:1]), fields[11:13]
        fields = "".join(processes.ps("-p", str(self.pid), "-o", "stat=,time=")).split()
        return "".join(fields[:1]), fields[1:]
