"""The CPU time and memory of a job's processes: from /proc, from `ps`, or from the engine of their container."""

from __future__ import annotations

import contextlib
import os
import re
import resource
import sys
from typing import NamedTuple, Sequence

from .. import processes
from ..hardware import probes

_OF_A_FORK = 8 << 20  # bytes that a child may add before it starts its program


class Held(NamedTuple):
    """What one process has had. Times are in seconds of CPU, and sizes in bytes."""

    parent: int
    time: float
    time_of_children: float  # that it has waited for
    memory: int
    peak: int


def of_processes(pids: Sequence[int]) -> dict[int, Held]:
    """By pid, less those that have ended."""
    if not processes.HAS_PROC:
        return _from_ps(pids) if pids else {}
    return {pid: held for pid in pids if (held := _from_proc(pid))}


class CpuClock:
    """Counts each second of a job's CPU time once, also that of processes that come and go between two samples.

    A parent inherits all of a child's time when it waits for it, which may be long after the child has ended.
    """

    def __init__(self) -> None:
        self._held: dict[int, Held] = {}
        self._counted: dict[int, float] = {}  # by pid: the time that it has yet to inherit, and that is counted already

    def advance(self, held: dict[int, Held]) -> float:
        """The seconds since the last call."""
        before, counted, self._held, self._counted = self._held, self._counted, held, {}
        for pid in before.keys() - held.keys():
            ended = before[pid]
            heir = ended.parent
            while heir in before and heir not in held:
                heir = before[heir].parent
            counted[heir] = counted.get(heir, 0) + ended.time + ended.time_of_children + counted.get(pid, 0)
        seconds = 0.0
        for pid, now in held.items():
            then = before.get(pid, Held(0, 0, 0, 0, 0))
            inherited = now.time_of_children - then.time_of_children - counted.get(pid, 0)
            seconds += max(0, now.time - then.time) + max(0, inherited)
            self._counted[pid] = max(0, -inherited)
        return seconds


def _from_proc(pid: int) -> Held | None:
    fields = processes.read(f"/proc/{pid}/stat").rpartition(b")")[2].split()
    if not fields:
        return None
    # A data loader's workers share most of their pages, which the resident size would count in each.
    share = re.search(rb"\nPss: +(\d+)", processes.read(f"/proc/{pid}/smaps_rollup"))
    memory = int(share[1]) << 10 if share else int(fields[21]) * os.sysconf("SC_PAGE_SIZE")
    peak = re.search(rb"\nVmHWM:\s+(\d+)", processes.read(f"/proc/{pid}/status"))
    own, children = (sum(map(int, fields[at : at + 2])) / os.sysconf("SC_CLK_TCK") for at in (11, 13))
    return Held(int(fields[1]), own, children, memory, int(peak[1]) << 10 if peak else memory)


def _from_ps(pids: Sequence[int]) -> dict[int, Held]:
    rows = [line.split() for line in processes.ps("-p", ",".join(map(str, pids)), "-o", "pid=,time=,rss=")]
    # It does not say what a process has inherited, so the parent is of no use.
    return {int(pid): Held(0, _seconds(clock), 0, int(size) << 10, int(size) << 10) for pid, clock, size in rows}


def _seconds(clock: str) -> float:
    """In `[[DAYS-]HOURS:]MINUTES:SECONDS`."""
    return sum(float(part) * unit for part, unit in zip(reversed(re.split("[-:]", clock)), (1, 60, 3600, 86400)))


def largest_so_far() -> int:
    """The most bytes that any one child of this process has held, of those that have ended.

    A child begins as a copy of this process, so a figure that this process has about reached says nothing, and is 0.
    """
    child, own = (
        resource.getrusage(whose).ru_maxrss << (0 if sys.platform == "darwin" else 10)
        for whose in (resource.RUSAGE_CHILDREN, resource.RUSAGE_SELF)
    )
    return child if child > own + _OF_A_FORK else 0


def is_any_contained(pids: Sequence[int]) -> bool:
    """A container's processes are out of sight if its engine keeps a virtual machine, as on a Mac."""
    for pid in pids if processes.HAS_PROC else ():
        with contextlib.suppress(OSError):
            if os.readlink(f"/proc/{pid}/ns/pid") != os.readlink("/proc/self/ns/pid"):
                return True
    return False


def of_container(engine: str, name: str) -> tuple[float | None, int | None]:
    """The CPUs and the bytes that Docker or Podman says it uses."""
    try:
        said = probes.output_of(engine, "stats", "--no-stream", "--format={{.CPUPerc}} {{.MemUsage}}", name, timeout=10)
    except OSError:
        return None, None
    found = re.search(r"(\d+\.?\d*)% (\d+\.?\d*)([kKMGT]?)(i?)B /", said)
    if not (found and float(found[2])):  # It has yet to start, or the engine has no cgroup to read.
        return None, None
    unit = (1024 if found[4] else 1000) ** " KMGT".index(found[3].upper() or " ")
    return round(float(found[1]) / 100, 2), int(float(found[2]) * unit)
