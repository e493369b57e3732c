"""A line of a member's `usage` stream. A figure that could not be measured is None."""

from __future__ import annotations

import json
from typing import TypedDict

VERSION = 1
TAIL = 16 << 10  # So many bytes at the end of the stream hold its last whole lines.


class Card(TypedDict):
    """One of the member's GPUs as a whole."""

    busy: int | None  # in percent
    memory: int | None
    size: int | None
    is_shared: bool
    idle_for: float | None  # seconds since the member was first seen not to use it; None while it does


class Sample(TypedDict, total=False):
    """Each has the totals so far, so a reader needs only the last. A member that has ended adds one of those alone."""

    v: int
    at: float
    cpus: float | None
    memory: int | None
    given: tuple[int, int]  # the CPUs and bytes that Slurm gave it on its node; 0 where Slurm does not say
    gpus: dict[str, tuple[int | None, int | None]]  # by index: its own use in percent, and its own bytes
    cards: dict[str, Card]  # by index
    peak: int
    gpu_peak: int  # on any one GPU
    gpu_seconds: tuple[float, float]  # summed over its GPUs: those that it kept them busy, and those measured


def last_in(tail: bytes, having: str) -> Sample:
    """The last whole line that has this field. It is empty if there is none."""
    for line in reversed(tail.split(b"\n")[:-1]):
        try:
            found: Sample = json.loads(line)
        except ValueError:
            continue
        if isinstance(found, dict) and having in found:
            return found
    return {}
