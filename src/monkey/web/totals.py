"""Counters for Prometheus. They begin from the stored history, follow each change, and never go down."""

import bisect
import contextlib
from collections import Counter

from monkey.agent import files
from monkey.common.home import Home
from monkey.core.jobs.model import Job, Outcome, Stop
from monkey.core.store import statistics
from monkey.core.store.job_store import JobStore

BUCKETS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300, 900, 3600, 4 * 3600, 24 * 3600)
# Reasons are free text, so they would make unbounded labels.
_ASKED_FOR = {Stop.PAUSE: "pause", Stop.MOVE: "move", Stop.PREEMPT: "preempt", Stop.KILL: "preempt"}
CAUSES = ("pause", "move", "preempt", "machine")

Key = tuple[str, str, str]  # what is counted, the provider, and one more label


class Totals:
    """The counts as of now. They are saved in the home if that can be done, so that a restart is no reset."""

    def __init__(self, store: JobStore, home: Home) -> None:
        self._store = store
        self._path = home.join("web.totals")
        self._counts: Counter[Key] | None = None  # until the first scrape
        self._saved: Counter[Key] = Counter()

    def current(self) -> Counter[Key]:
        """Waits are in whole milliseconds."""
        if self._counts is None:
            # After `monkey rm` the history says less than was scraped before, which would look like a reset.
            scraped = (files.read_json(self._path) or {}).get("counts", [])
            before: Counter[Key] = Counter({tuple(key): count for *key, count in scraped})
            self._counts = self._from_history() | before
        if self._counts != self._saved:
            self._saved = self._counts.copy()
            with contextlib.suppress(OSError):
                rows = [[*key, count] for key, count in self._saved.items()]
                files.write_json(self._path, {"v": 1, "counts": rows}, durable=False)
        return self._counts

    def note(self, stored: Job | None, job: Job) -> None:
        if self._counts is None:
            return
        for attempt in job.attempts:
            launch, before = job.launch(attempt.launch), stored.attempt(attempt.number) if stored else None
            if attempt.outcome and not (before and before.outcome):
                self._counts += _ended(launch.allocation.provider, attempt.outcome, launch.stop, 1)
            if attempt.number == 1 and attempt.started_at and not (before and before.started_at):
                wait = attempt.started_at - job.created_at
                self._counts += _started(launch.allocation.provider, bisect.bisect_left(BUCKETS, wait), wait, 1)

    def _from_history(self) -> Counter[Key]:
        counts: Counter[Key] = Counter()
        for ended in statistics.endings(self._store.history):
            counts += _ended(*ended)
        for started in statistics.first_starts(self._store.history, BUCKETS):
            counts += _started(*started)
        return counts


def _ended(provider: str, outcome: str, stop: Stop | None, count: int) -> Counter[Key]:
    counts = Counter({("ended", provider, str(outcome)): count})
    if outcome == Outcome.INTERRUPTED:
        counts["interrupted", provider, _ASKED_FOR.get(stop, "machine") if stop else "machine"] = count
    return counts


def _started(provider: str, bucket: int, seconds: float, count: int) -> Counter[Key]:
    return Counter({("started", provider, str(bucket)): count, ("waited", provider, ""): round(1000 * seconds)})
