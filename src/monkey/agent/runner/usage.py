"""Samples the CPU, memory and GPU use of a member's processes into its `usage` stream."""

from __future__ import annotations

import contextlib
import json
import os
import threading
import time
from typing import IO, Callable

from .. import processes
from ..hardware import gpu_use, probes
from ..hardware.gpu_use import Reading
from ..injob.monkey_gpus import VISIBLE, given_gpus, mapped
from ..site.member import Member
from ..site.order import Order
from ..site.sample import VERSION, Sample
from . import process_use

_QUICKEST, _SLOWEST = 2.0, 5.0  # seconds between samples, which grow further apart as the job goes on
_LONGEST_SILENCE = 30.0  # seconds between lines, while the samples stay alike
_IDLE = 3  # percent; a GPU that is less busy counts as idle
_OF_A_PROBE = 64 << 20  # A child that held less may have been nvidia-smi.


def _pause(age: float, cost: float) -> float:
    """Measuring takes at most a twentieth of the time."""
    return max(_QUICKEST, min(_SLOWEST, age / 100), min(600, 20 * cost))


class Sampler(threading.Thread):
    """The runner starts it with the command, and calls `finish` at the end. If it fails, the job only lacks figures.

    It is a thread, so that the command's output keeps flowing. A sample is written at once if it is news, and else
    seldom, since the stream may be on a shared file system.
    """

    def __init__(self, member: Member, family: Callable[[], list[processes.Process]]) -> None:
        super().__init__(daemon=True)
        self.member = member
        self.family = family
        self._ended = threading.Event()
        self._writing = threading.Lock()
        self._began = self._sampled = time.monotonic()
        self._clock = process_use.CpuClock()
        self._largest_before = process_use.largest_so_far()
        self._watches_gpus = bool(member.order.gpus or member.order.hide_gpus)
        self._gpus = _GpuReader(member, self._ended)
        self._idle_since: dict[str, float] = {}
        self._totals: Sample = {}

    def run(self) -> None:
        while not self._ended.wait(_QUICKEST):
            # It stays open, since on a network file system each opening is a question to the server.
            with contextlib.suppress(OSError), open(self.member.stream("usage"), "ab", buffering=0) as file:
                self._keep_sampling(file)

    def finish(self) -> None:
        """Write the totals. They take in a peak that came after the last sample, as one that kills a job does."""
        with self._writing:
            self._ended.set()
        probes.abandon()
        largest = process_use.largest_so_far()
        if largest > max(self._largest_before, _OF_A_PROBE) and "container" not in self.member.record.facts:
            self._note_peak(largest)
        if self._totals:
            with contextlib.suppress(OSError), open(self.member.stream("usage"), "ab", buffering=0) as file:
                file.write(self._line({}))

    def _keep_sampling(self, file: IO[bytes]) -> None:
        pause, written, written_at = 0.0, Sample(), 0.0
        while not self._ended.wait(pause):
            now = time.monotonic()
            sample = self._of_processes(now)
            pause = _pause(now - self._began, time.monotonic() - now)
            sample.update(self._of_gpus(now))
            self._sampled = now
            is_news = not written or _differs(written, sample)
            if is_news or now - written_at >= min(_LONGEST_SILENCE, (now - self._began) / 100):
                with self._writing:
                    if not self._ended.is_set():
                        file.write(self._line(sample))
                if is_news and self.member.order.engine:  # The reader is on another node, and would wait for long.
                    os.fsync(file.fileno())
                written, written_at = sample, now

    def _line(self, sample: Sample) -> bytes:
        """The first newline ends any torn line before it."""
        return f"\n{json.dumps({'v': VERSION, 'at': round(time.time(), 1), **sample, **self._totals})}\n".encode()

    def _of_processes(self, now: float) -> Sample:
        family = self.family()
        if self._watches_gpus and (stray := next(filter(_sees_other_gpus, family), None)):
            self._watches_gpus = False
            self.member.note(
                f"{stray.name} was started with a {VISIBLE} that is not the job's, so it may use another job's GPU; "
                "set it in the command or in a shell script, or leave it as it is"
            )
        pids = self._gpus.pids = [process.pid for process in family]
        seconds = self._clock.advance(held := process_use.of_processes(pids))
        container = self.member.record.facts.get("container")
        if container and not process_use.is_any_contained(pids):
            cpus, memory = process_use.of_container(*container)
        else:
            cpus = round(seconds / (now - self._sampled), 2)
            memory = sum(each.memory for each in held.values())
            self._note_peak(max((each.peak for each in held.values()), default=0))
        self._note_peak(memory)
        return {"cpus": cpus, "memory": memory, **_given_by_slurm(self.member.order)}

    def _note_peak(self, memory: int | None) -> None:
        if memory:
            self._totals["peak"] = max(self._totals.get("peak", 0), memory)

    def _of_gpus(self, now: float) -> Sample:
        readings, totals, seconds = self._gpus.latest(), self._totals, now - self._sampled
        idle = (index for index, each in readings.items() if each.own.busy is not None and each.own.busy < _IDLE)
        self._idle_since = {index: self._idle_since.get(index, now) for index in idle}
        sample: Sample = {"gpus": {}, "cards": {}}
        for index, (own, whole, size) in readings.items():
            sample["gpus"][index] = own
            sample["cards"][index] = {
                "busy": whole.busy,
                "memory": whole.memory,
                "size": size,
                "is_shared": gpu_use.is_shared(self.member.order),
                "idle_for": round(now - self._idle_since[index]) if index in self._idle_since else None,
            }
            if own.memory is not None:
                totals["gpu_peak"] = max(totals.get("gpu_peak", 0), own.memory)
            if own.busy is not None:
                busy, measured = totals.get("gpu_seconds", (0, 0))
                totals["gpu_seconds"] = round(busy + seconds * own.busy / 100, 3), round(measured + seconds, 3)
        return sample


class _GpuReader(threading.Thread):
    """Asks nvidia-smi at a pace of its own, since that can be slow or hang while the other figures go on."""

    def __init__(self, member: Member, ended: threading.Event) -> None:
        super().__init__(daemon=True)
        self.pids: list[int] = []
        self._order = member.order
        self._ended = ended
        self._has_asked = threading.Event()
        self._readings: dict[str, Reading] = {}
        self._good_until = 0.0

    def latest(self) -> dict[str, Reading]:
        """Nothing if the last answer is overdue."""
        if not self.ident and gpu_use.may_have_any(self._order):
            self.start()
            self._has_asked.wait(_QUICKEST)
        return self._readings if time.monotonic() < self._good_until else {}

    def run(self) -> None:
        began, pause = time.monotonic(), 0.0
        while not self._ended.wait(pause):
            asked = time.monotonic()
            try:
                self._readings = gpu_use.read(self._order, self.pids)
            except (OSError, ValueError):
                self._readings = {}
            now = time.monotonic()
            # Most of that time it only waits, as pmon does for a second.
            pause = _pause(now - began, (now - asked) / 5)
            self._good_until = now + pause + 2 * (now - asked) + _SLOWEST
            self._has_asked.set()


def _given_by_slurm(order: Order) -> Sample:
    """sbatch's own options and the cluster's defaults may have given it more than Monkey asked for."""
    if order.engine != "slurm" or order.gang:  # Several members may share a node.
        return {}
    said = (os.environ.get(f"SLURM_{name}", "") for name in ("CPUS_ON_NODE", "MEM_PER_NODE", "MEM_PER_CPU"))
    cpus, of_node, of_cpu = (int(each) if each.isdigit() else 0 for each in said)
    return {"given": (cpus, (of_node or of_cpu * cpus) << 20)}


def _differs(old: Sample, new: Sample) -> bool:
    """Whether someone who watches would want to see it."""

    def apart(one: float | None, other: float | None, least: float) -> bool:
        if one is None or other is None:
            return one != other
        return abs(one - other) > max(least, max(one, other) / 4)

    def idle(sample: Sample) -> dict[str, bool]:
        return {index: card["idle_for"] is not None for index, card in sample["cards"].items()}

    if idle(old) != idle(new) or apart(old["cpus"], new["cpus"], 0.2) or apart(old["memory"], new["memory"], 32 << 20):
        return True
    pairs = ((old["gpus"][index], each) for index, each in new["gpus"].items())
    return any(apart(one[0], other[0], 20) or apart(one[1], other[1], 256 << 20) for one, other in pairs)


def _sees_other_gpus(process: processes.Process) -> bool:
    """As when a Makefile has set the variable. Python mends its own after it has started."""
    pairs = os.fsdecode(processes.read(f"/proc/{process.pid}/environ")).split("\0")
    env = dict(pair.partition("=")[::2] for pair in pairs)
    if "MONKEY_GPUS" not in env or b"python" in processes.read(f"/proc/{process.pid}/cmdline"):
        return False
    return VISIBLE not in env or mapped(env[VISIBLE], given_gpus(env["MONKEY_GPUS"])) != env[VISIBLE]
