"""Whose job is placed next. No I/O.

The user who holds the least goes first, and of two who hold the same, the one who has waited longer for a start. What
a user holds is the larger of their shares of all CPUs and of all GPUs. One user's jobs go by priority, then age.

Each engine is a contest of its own, apart from the machines: a job that is in its hands may only be waiting.
"""

import heapq
from collections.abc import Mapping
from typing import NamedTuple

from monkey.core.jobs.model import Job
from monkey.core.scheduler.fit import Pool
from monkey.core.scheduler.queue import Queue
from monkey.core.scheduler.usage import Usage


class _Contest(NamedTuple):
    providers: tuple[str, ...] = ()
    cpus: float = 1
    gpus: int = 1


_Entrant = tuple[str, _Contest]  # a user, with their jobs that prefer one of its providers


class FairShare:
    """For one round of placement. It sees only the front of each line, however long that is."""

    def __init__(self, queue: Queue, pools: Mapping[str, Pool], usage: Usage) -> None:
        self._usage = usage
        fronts = list(queue.fronts())
        self._contests = _contests(pools, usage) if len({job.needs.owner for job in fronts}) > 1 else {}
        self._fronts: dict[_Entrant, list[tuple[int, int, Job]]] = {}
        for job in fronts:
            self.add(job)
        self._claims = sorted(map(self._claim, self._fronts))
        self._last: _Entrant | None = None

    def add(self, job: Job) -> None:
        """During the round, only the job behind the one that had the last turn."""
        entrant = job.needs.owner, self._contests.get(job.needs.places[0][0], _Contest())
        heapq.heappush(self._fronts.setdefault(entrant, []), (-job.needs.priority, job.serial, job))

    def next(self) -> Job | None:
        if self._last and self._fronts[self._last]:
            heapq.heappush(self._claims, self._claim(self._last))
        self._last = heapq.heappop(self._claims)[-1] if self._claims else None
        return heapq.heappop(self._fronts[self._last])[-1] if self._last else None

    def _claim(self, entrant: _Entrant) -> tuple[float, int, int, _Entrant]:
        owner, contest = entrant
        shares = [self._usage.shares[owner, provider] for provider in contest.providers]
        held = max(sum(each.cpus for each in shares) / contest.cpus, sum(each.gpus for each in shares) / contest.gpus)
        return held, max((each.last_start for each in shares), default=0), self._fronts[entrant][0][1], entrant


def _contests(pools: Mapping[str, Pool], usage: Usage) -> dict[str, _Contest]:
    """By provider. An engine does not say what it has, so there a share is of what is held."""
    engines = [name for name, pool in pools.items() if pool.has_engine]
    found: dict[str, _Contest] = {}
    for names in (*((name,) for name in engines), tuple(name for name in pools if name not in engines)):
        machines, uses = [each for name in names for each in pools[name].machines], list(map(usage.of, names))
        cpus = max(1, *(sum(each.cpus for each in group) for group in (machines, uses)))
        gpus = max(1, *(sum(len(each.gpus) for each in group) for group in (machines, uses)))
        found |= dict.fromkeys(names, _Contest(names, cpus, gpus))
    return found
