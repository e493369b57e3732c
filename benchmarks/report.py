"""Figures, and the table that shows them."""

import os
import platform
import re
import statistics
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

MB = 10**6
GB = 10**9


def seconds(value: float) -> str:
    return f"{value:.2f} s" if value >= 1 else f"{value * 1000:.{0 if value >= 0.01 else 1}f} ms"


def size(value: float) -> str:
    unit, name = (GB, "GB") if value >= GB else (MB, "MB") if value >= MB else (1000, "kB")
    return f"{float(f'{value / unit:.3g}'):g} {name}"


class Figure:
    """Repeated measurements of one thing, in seconds. Any other kind overrides `show`."""

    show = staticmethod(seconds)

    def __init__(self, samples: Sequence[float]) -> None:
        self.samples = samples
        self.median = statistics.median(samples)

    def __str__(self) -> str:
        spread = f" ({self.show(min(self.samples))} to {self.show(max(self.samples))})"
        return self.show(self.median) + spread * (len(self.samples) > 1)


class Bytes(Figure):
    show = staticmethod(size)


class Share(Figure):
    """Of one CPU."""

    show = staticmethod("{:.1%}".format)


@dataclass
class Row:
    work: str
    ours: Figure
    baselines: dict[str, Figure]
    limit: float | None = None  # the target: the most that our median may be
    rule: str = ""  # how the limit follows from a baseline, if it does

    def lines(self) -> list[list[str]]:
        target = verdict = ""
        if self.limit is not None:
            target = self.ours.show(self.limit) + f" ({self.rule})" * bool(self.rule)
            verdict = "met" if self.ours.median <= self.limit else "missed"
        first, *others = [f"{name}: {each.show(each.median)}" for name, each in self.baselines.items()] or [""]
        return [[self.work, str(self.ours), first, target, verdict], *(["", "", each, "", ""] for each in others)]


def table(rows: Sequence[Row]) -> list[str]:
    head = ["WORK", "MONKEY", "BASELINE", "TARGET", "RESULT"]
    return columns([head, *(line for row in rows for line in row.lines())])


def columns(cells: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in cells]


def hardware() -> str:
    model = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    folder = Path(tempfile.gettempdir()).resolve()
    mounts = [each for each in psutil.disk_partitions(all=True) if folder.is_relative_to(each.mountpoint)]
    disk = max(reversed(mounts), key=lambda each: len(each.mountpoint)).fstype
    return (
        f"{len(os.sched_getaffinity(0))} CPUs ({model[1] if model else platform.machine()}), "
        f"{size(psutil.virtual_memory().total)} of memory, {disk}, {platform.system()} {platform.release()}, "
        f"Python {platform.python_version()}; load {os.getloadavg()[2]:.1f} over the last 15 minutes"
    )
