"""Whose job is placed next. No I/O.

The user who holds the least goes first, and of two who hold the same, the one who has waited longer for a start. What
a user holds is the larger of their shares of all CPUs and of all GPUs. One user's jobs go by priority, then age.
"""

import heapq
from collections.abc import Mapping

from monkey.core.fit import Pool
from monkey.core.model import Job
from monkey.core.queue import Queue
from monkey.core.usage import Usage


class Turns:
    """For one round of placement. It sees only the front of each line, so a long queue costs it nothing."""

    def __init__(self, queue: Queue, pools: Mapping[str, Pool], usage: Usage) -> None:
        self._usage = usage
        self._fronts: dict[str, list[tuple[int, int, Job]]] = {}
        for job in queue.fronts():
            self.add(job)
        # With one user there is nothing to weigh.
        machines = [machine for pool in pools.values() for machine in pool.machines] if len(self._fronts) > 1 else []
        self._cpus = max(1, sum(machine.cpus for machine in machines), sum(each.cpus for each in usage.shares.values()))
        self._gpus = max(1, sum(len(each.gpus) for each in machines), sum(each.gpus for each in usage.shares.values()))
        self._owners = sorted(map(self._claim, self._fronts))
        self._last: str | None = None

    def add(self, job: Job) -> None:
        """During the round, only a job of the user who had the last turn."""
        heapq.heappush(self._fronts.setdefault(job.needs.owner, []), (-job.needs.priority, job.serial, job))

    def next(self) -> Job | None:
        if self._last is not None and self._fronts[self._last]:
            heapq.heappush(self._owners, self._claim(self._last))
        self._last = heapq.heappop(self._owners)[-1] if self._owners else None
        return None if self._last is None else heapq.heappop(self._fronts[self._last])[-1]

    def _claim(self, owner: str) -> tuple[float, int, int, str]:
        share = self._usage.shares[owner]
        held = max(share.cpus / self._cpus, share.gpus / self._gpus)
        return held, share.last_start, self._fronts[owner][0][1], owner
