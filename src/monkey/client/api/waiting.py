"""Blocking until jobs have ended."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from monkey.client.connection.client import Client
from monkey.client.results.logs import FINAL

if TYPE_CHECKING:
    from monkey.spec.views.sweeps import JobOrSweep


SETTLED = (*FINAL, "held")  # a held sweep would wait for ever


def wait_for(
    client: Client,
    jobs: Sequence[str] | None,
    timeout: float | None,
    on_wait: Callable[[list[JobOrSweep]], None] | None = None,
) -> list[JobOrSweep]:
    """The jobs (None: all) as they are once they have ended or the time is up. `on_wait` hears of the unfinished."""
    deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
    known: dict[str, JobOrSweep] = {}
    step = 2.0 if on_wait else 20.0
    while True:
        seconds = max(0, min(step, deadline - time.monotonic()))
        known.update((job["id"], job) for job in client.post("wait", jobs=jobs, seconds=seconds))
        unfinished = [job for job in known.values() if job["state"] not in SETTLED]
        if not unfinished or time.monotonic() >= deadline:
            return list(known.values())
        if on_wait:
            on_wait(unfinished)
        jobs, step = [job["id"] for job in unfinished], 20.0
