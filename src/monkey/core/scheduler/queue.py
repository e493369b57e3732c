"""The jobs that could start if there were room, in one line for each set of needs."""

import heapq
from collections.abc import Iterator

from monkey.core.jobs.model import Job, Requirements


class Queue:
    """Placement looks only at the front of each line, so a long queue makes a round no slower."""

    def __init__(self) -> None:
        self._jobs: dict[str, Job] = {}
        self._lines: dict[Requirements, list[tuple[int, str]]] = {}  # heaps; those who left are dropped at the front

    def __len__(self) -> int:
        return len(self._jobs)

    def add(self, job: Job) -> None:
        known = self._jobs.get(job.id)
        self._jobs[job.id] = job
        if not known or known.needs != job.needs:
            heapq.heappush(self._lines.setdefault(job.needs, []), (job.serial, job.id))

    def discard(self, job_id: str) -> None:
        self._jobs.pop(job_id, None)

    def first(self, needs: Requirements) -> Job | None:
        line = self._lines.get(needs, [])
        while line:
            job = self._jobs.get(line[0][1])
            if job and job.needs == needs:
                return job
            heapq.heappop(line)
        self._lines.pop(needs, None)
        return None

    def fronts(self) -> Iterator[Job]:
        return filter(None, map(self.first, list(self._lines)))
