"""Sees one sweep through: proposes and prunes its trials if it is adaptive, and notes its end."""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from monkey.agent.site.layout import Site
from monkey.core import curves
from monkey.core.curves import moments, packed
from monkey.core.jobs import lifecycle
from monkey.core.jobs.details import Details
from monkey.core.jobs.model import FINAL, Job, Outcome, State
from monkey.core.jobs.sweep import Sweep
from monkey.core.scheduler.gate import OPENERS
from monkey.core.store.job_store import JobStore
from monkey.providers.transport.connection import in_thread
from monkey.spec.sweeps import ranking
from monkey.spec.sweeps.plan import Point

if TYPE_CHECKING:
    from monkey.core.sweeps.search import Search

log = logging.getLogger(__name__)


def trials_of(store: JobStore, sweep: Sweep, points: list[Point], *, first: int) -> list[tuple[Job, Details]]:
    spec, now = store.spec(sweep.details.spec), time.time()
    return [sweep.trial(*store.next_id("monkey", now), n, point, spec) for n, point in enumerate(points, first)]


class SweepController:
    """One task for each sweep that is under way. It keeps nothing that the store's jobs would not tell a new core.

    If its search fails, the sweep shows why as its `trouble`, and the search is built anew every two seconds.
    """

    def __init__(self, sweep_id: str, store: JobStore, site: Site, is_paid: Callable[[str], bool]) -> None:
        self.trouble: str | None = None
        self._id = sweep_id
        self._store = store
        self._site = site
        self._is_paid = is_paid
        self._gate = store.gate(sweep_id)
        self._made = store.history.last_trial(sweep_id)
        self._search: Search | None = None
        self._news: dict[str, None] = {}  # the jobs that the search has yet to hear the latest of
        self._concluded: set[str] = set()
        self._silent = 0  # trials that succeeded without the goal's metric, before any had it
        self._woken = asyncio.Event()
        self.task = asyncio.create_task(self._run())

    @property
    def _sweep(self) -> Sweep:
        return self._store.sweep(self._id)

    def wake(self, job: Job | None = None) -> None:
        if job and job.id in self._concluded and job.state not in FINAL:
            self._search = None  # it is being retried, and a study cannot take a result back
        elif job and self._search and (job.attempts or job.state in FINAL):
            self._news[job.id] = None
        if not job or self._is_steered or not self._gate.unfinished or self.is_held != self._sweep.announced_hold:
            self._woken.set()

    @property
    def _is_steered(self) -> bool:
        return bool(self._sweep.plan.space or self._sweep.plan.pruner)

    @property
    def is_held(self) -> bool:
        """Nothing runs, and nothing will until the user acts."""
        return (bool(self._gate.hold) and not self._gate.inside) or self._is_stopped_by_budget()

    def _is_stopped_by_budget(self) -> bool:
        needs, trials = self._sweep.needs, self._store.active
        if not (needs.terms.spent and self._gate.unfinished):
            return False
        has_free_place = not all(self._is_paid(name) for name, _ in needs.places)
        return not any(has_free_place or trials[job_id].live for job_id in self._gate.inside)

    async def _run(self) -> None:
        while True:
            self._woken.clear()
            try:
                await self._store.written()
                if self._is_steered:
                    await self._steer()
                self.trouble = None
            except Exception as error:
                if not self.trouble:
                    log.exception("%s cannot be steered", self._id)
                self.trouble, self._search = f"its search is stuck: {error}", None
                if self._sweep.halt != "cancelled":
                    await asyncio.sleep(2)
                    continue
            if not self._gate.unfinished and not self._wants_more() and not self._woken.is_set():
                self._store.change_sweep(self._id, ended_at=time.time())
                return
            if self.is_held != self._sweep.announced_hold:
                self._store.change_sweep(self._id, announced_hold=self.is_held)
            await self._woken.wait()

    def _wants_more(self) -> bool:
        return bool(self._sweep.plan.space) and self._made < self._sweep.plan.trials and self._sweep.halt != "cancelled"

    async def _steer(self) -> None:
        search = self._search or await self._recall()
        while self._news:
            job_id = next(iter(self._news))
            del self._news[job_id]
            if job_id not in self._concluded and self._store.knows(job_id):
                await self._hear_of(search, job_id)
        # A point is chosen as late as can be, so that it learns from the most: one trial waits, and no more.
        limit = self._sweep.plan.max_parallel or math.inf
        may = self._wants_more() and not (self._sweep.halt or self._gate.hold) and len(self._gate.inside) < limit
        if may and not any(map(_is_next, self._store.unfinished_trials(self._id))):
            point = await in_thread(lambda: search.propose(self._made + 1))
            if self._sweep.halt:
                self._search = None
                return
            self._made += 1
            self._store.admit(trials_of(self._store, self._sweep, [point], first=self._made))
            await self._store.written()

    async def _recall(self) -> "Search":
        plan = self._sweep.plan
        made = self._made = self._store.history.last_trial(self._id)

        def create() -> "Search":
            from monkey.core.sweeps.search import Search

            return Search(plan, made)

        search = self._search = await in_thread(create)
        self._news = dict.fromkeys(self._store.history.trials(self._id, begun=True))
        self._concluded, self._silent = set(), 0
        self._store.set_doubt(self._id, None)
        return search

    async def _hear_of(self, search: "Search", job_id: str) -> None:
        await self._store.written()
        plan, job, details = self._sweep.plan, self._store.job(job_id), self._store.details(job_id)
        assert plan.goal and job.trial
        # A trial that is given a second chance is not judged by its first, and runs to its end.
        if job.state not in FINAL and any(each.outcome in (Outcome.FAILED, Outcome.CANCELLED) for each in job.attempts):
            return
        goal, number = plan.goal.among(details.metrics), job.trial
        point: Point = {name: _as_typed(details.params[name]) for name in plan.space}
        metric, paths = goal.metric, curves.paths_of(self._site, job) if plan.pruner or goal.best else []

        def tell() -> bool:
            curve = packed.read(paths, [metric], is_final=job.state in FINAL).get(metric)
            if curve and goal.best:
                curve = moments.best_so_far(curve, maximize=goal.maximize)
            last = curve.values[-1] if curve and goal.best else ranking.number(details.metrics.get(metric))
            value = last if job.state is State.SUCCEEDED else math.nan
            doomed = search.report(number, point, curve)
            if job.state in FINAL:
                search.conclude(number, point, value, pruned=job.pruned and job.state is State.CANCELLED)
            return doomed

        if await in_thread(tell) and job.state is State.RUNNING:
            self._store.change(job_id, lifecycle.prune)
        if job.state in FINAL:
            self._concluded.add(job_id)
            if self._store.active.get(job_id, job).state not in FINAL:
                self._search = None
        if metric in details.metrics:
            self._silent = -plan.trials
            self._store.set_doubt(self._id, None)
        elif job.state is State.SUCCEEDED:
            self._silent += 1
            if self._silent >= OPENERS:
                self._store.set_doubt(
                    self._id,
                    f"five trials ended without reporting `{metric}` (they report "
                    f"{', '.join(details.metrics) or 'nothing'}); cancel it, or `monkey resume {self._id}`",
                )
                self.wake()


def _is_next(job: Job) -> bool:
    """An engine takes any number of jobs, so one that has been placed may not have found room yet."""
    return job.state is State.QUEUED or (job.state is State.PREPARING and not job.attempts)


def _as_typed(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
