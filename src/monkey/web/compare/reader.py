"""Reads results for pages, which ask for the same ones again every few seconds."""

import threading
from collections import OrderedDict
from collections.abc import Collection, Hashable
from dataclasses import dataclass, field

from monkey.agent import files
from monkey.agent.site.layout import Site
from monkey.core.jobs.sweep import Sweep
from monkey.core.results import tables
from monkey.core.store import search
from monkey.core.store.history import History
from monkey.spec.sweeps import ranking
from monkey.spec.sweeps.plan import Goal, is_sweep
from monkey.spec.views.results import JobRow, ResultView
from monkey.web.hub import Hub

_MOST_KEPT = 25_000


class Kept:
    """The newest rows, each with the sizes of the streams that it was read from."""

    def __init__(self) -> None:
        self._rows: OrderedDict[Hashable, tuple[object, JobRow]] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable, stamp: object) -> JobRow | None:
        found = self._rows.get(key)
        return found[1] if found and found[0] == stamp else None

    def put(self, key: Hashable, stamp: object, row: JobRow) -> None:
        with self._lock:
            self._rows[key] = (stamp, row)
            if len(self._rows) > _MOST_KEPT:
                self._rows.popitem(last=False)


@dataclass
class KeptRuns(tables.Runs):
    kept: Kept = field(default_factory=Kept)
    sizes: dict[str, list[int]] = field(default_factory=dict)  # A page looks at each job's streams once.

    def row(self, job: ResultView, goal: Goal | None, names: Collection[str] = ()) -> JobRow:
        """With all of its metrics, so that it serves every choice of columns."""
        if not goal:
            return super().row(job, goal)
        if (job_id := job["id"]) not in self.sizes:
            attempts = self.attempts.get(job_id, [])
            paths = (self.site.launch(launch).stream_path(number, 0, "metrics") for launch, number in attempts)
            self.sizes[job_id] = list(map(files.size_of, paths))
        stamp = (self.sizes[job_id], job)
        if not (row := self.kept.get((job_id, goal), stamp)):
            self.kept.put((job_id, goal), stamp, row := super().row(job, goal))
        return row


class Reader:
    """Gathers jobs off the loop. The runs that it returns read a job's curves again only if the job has changed."""

    def __init__(self, hub: Hub, site: Site) -> None:
        self._hub = hub
        self._site = site
        self._kept = Kept()
        self._leaders: dict[str, tuple[object, search.Leader | None]] = {}  # These are of sweeps that have ended.

    async def runs_of(self, ids: list[str]) -> tables.Runs:
        """Of jobs and sweeps."""

        def gather(history: History) -> tables.Runs:
            if len(ids) == 1 and is_sweep(ids[0]):
                return self._gather(history, history.results_of_sweep(ids[0]))
            return self._gather(history, history.results_of(history.with_trials(ids)))

        return await self._hub.read(gather)

    async def runs_among(self, jobs: list[ResultView]) -> tables.Runs:
        return await self._hub.read(lambda history: self._gather(history, jobs))

    def _gather(self, history: History, jobs: list[ResultView]) -> tables.Runs:
        return KeptRuns(**vars(tables.gather(history, self._site, jobs)), kept=self._kept)

    async def leader(self, sweep: Sweep) -> search.Leader | None:
        """The database knows only last values, so a goal of the best value needs the curves."""
        if not (sweep.plan.goal and sweep.plan.goal.best):
            return await self._hub.read(lambda history: search.leader(history, sweep.id, sweep.plan.goal))
        stamp = (sweep.ended_at, await self._hub.read(lambda history: history.tally(sweep.id)))
        if (known := self._leaders.get(sweep.id)) and known[0] == stamp:
            return known[1]
        runs = await self.runs_of([sweep.id])
        found = await self._hub.compute(lambda: _leader(runs))
        if sweep.ended_at:
            self._leaders[sweep.id] = (stamp, found)
        return found


def _leader(runs: tables.Runs) -> search.Leader | None:
    if not (goal := runs.compared.goal):
        return None
    best = ranking.ranked([runs.row(job, goal) for job in runs.compared.jobs], goal)[0]
    value = ranking.score(best, goal.metric)
    return None if value is None else search.Leader(id=best["id"], metric=goal.text, value=value)
