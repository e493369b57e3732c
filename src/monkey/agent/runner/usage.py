"""Samples the CPU, memory and GPU use of a member's processes into its `usage` stream."""

from __future__ import annotations

import contextlib
import json
import os
import re
import threading
import time
from typing import IO, Callable

from .. import processes
from ..hardware import gpus
from ..injob.monkey_gpus import VISIBLE, given_gpus, mapped
from ..site.member import Member

VERSION = 1
_QUICKEST, _SLOWEST = 2.0, 30.0  # seconds between samples, which grow further apart as the job goes on


class Sampler(threading.Thread):
    """A thread, since nvidia-smi can hang, and the command's output must keep flowing."""

    def __init__(self, member: Member, family: Callable[[], list[processes.Process]]) -> None:
        super().__init__(daemon=True)
        self.member = member
        self.family = family
        self.ended = threading.Event()
        self._began = self._sampled = time.monotonic()
        self._cpu_time = 0.0
        self._watches_gpus = bool(member.order.gpus or member.order.hide_gpus)

    def run(self) -> None:
        while not self.ended.wait(_QUICKEST):
            # It stays open, since on a network file system each opening is a question to the server.
            with contextlib.suppress(OSError), open(self.member.stream("usage"), "ab", buffering=0) as file:
                self._keep_sampling(file)

    def _keep_sampling(self, file: IO[bytes]) -> None:
        pause = 0.0
        while not self.ended.wait(pause):
            now = time.monotonic()
            line = json.dumps({"v": VERSION, "at": round(time.time(), 1), **self._sample(now)})
            if not self.ended.is_set():
                file.write(f"\n{line}\n".encode())  # the first newline ends any torn line before it
            cost = time.monotonic() - now
            pause = max(_QUICKEST, min(_SLOWEST, (now - self._began) / 100), min(600, 20 * cost))

    def _sample(self, now: float) -> dict[str, object]:
        family = self.family()
        if self._watches_gpus and (stray := next(filter(_sees_other_gpus, family), None)):
            self._watches_gpus = False
            self.member.note(
                f"{stray.name} was started with a {VISIBLE} that is not the job's, so it may use another job's GPU; "
                "set it in the command or in a shell script, or leave it as it is"
            )
        cpu_time, memory = totals([process.pid for process in family])
        # A process that ends unwaited for takes its time out of the sum.
        cpus = max(0, cpu_time - self._cpu_time) / (now - self._sampled)
        self._cpu_time, self._sampled = cpu_time, now
        return {"cpus": round(cpus, 2), "memory": memory, "gpus": gpus.use_of(self.member.order.gpus)}


def _sees_other_gpus(process: processes.Process) -> bool:
    """As when a Makefile has set the variable. Python mends its own after it has started."""
    pairs = os.fsdecode(processes.read(f"/proc/{process.pid}/environ")).split("\0")
    env = dict(pair.partition("=")[::2] for pair in pairs)
    if "MONKEY_GPUS" not in env or b"python" in processes.read(f"/proc/{process.pid}/cmdline"):
        return False
    return VISIBLE not in env or mapped(env[VISIBLE], given_gpus(env["MONKEY_GPUS"])) != env[VISIBLE]


def totals(pids: list[int]) -> tuple[float, int]:
    """The seconds of CPU that they and their finished children have had, and the bytes that they hold."""
    each = map(_from_proc, pids) if processes.HAS_PROC else _from_ps(pids)
    cpu_times, memories = zip((0.0, 0), *each)
    return sum(cpu_times), sum(memories)


def _from_proc(pid: int) -> tuple[float, int]:
    fields = processes.read(f"/proc/{pid}/stat").rpartition(b")")[2].split()
    if not fields:
        return 0, 0
    # A data loader's workers share most of their pages, which the resident size would count in each.
    share = re.search(rb"\nPss: +(\d+)", processes.read(f"/proc/{pid}/smaps_rollup"))
    memory = int(share[1]) << 10 if share else int(fields[21]) * os.sysconf("SC_PAGE_SIZE")
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK"), memory


def _from_ps(pids: list[int]) -> list[tuple[float, int]]:
    rows = [line.split() for line in processes.ps("-p", ",".join(map(str, pids)), "-o", "time=,rss=")]
    return [(_seconds(clock), int(kilobytes) << 10) for clock, kilobytes in rows]


def _seconds(clock: str) -> float:
    """In `[[DAYS-]HOURS:]MINUTES:SECONDS`."""
    return sum(float(part) * unit for part, unit in zip(reversed(re.split("[-:]", clock)), (1, 60, 3600, 86400)))
