"""Sees one sweep through: proposes and prunes its trials if it is adaptive, and notes its end."""

import asyncio
import logging
import math
from typing import TYPE_CHECKING

from sqlalchemy import or_

from monkey.core.jobs import lifecycle
from monkey.core.jobs.model import FINAL, Job, Outcome, State
from monkey.core.results import curves
from monkey.core.scheduler.gate import OPENERS, Gate
from monkey.core.store.db.schema import jobs
from monkey.core.sweeps.model import Sweep
from monkey.providers.transport.connection import in_thread
from monkey.spec.sweeps import ranking
from monkey.spec.sweeps.plan import Point

if TYPE_CHECKING:
    from monkey.core.app import Core
    from monkey.core.sweeps.search import Search

log = logging.getLogger(__name__)


class SweepController:
    def __init__(self, core: "Core", sweep: Sweep) -> None:
        self.core = core
        self.sweep = sweep
        self.trouble: str | None = None
        self.gate = core.engine.ledger.gates[sweep.id] = Gate(
            sweep.id, sweep.plan.max_parallel, released=sweep.released or sweep.plan.runs_all
        )
        self._of_sweep = jobs.c.sweep == sweep.id
        success = core.db.ids(self._of_sweep, jobs.c.state == State.SUCCEEDED.value, limit=1)
        for job, _ in core.db.find(self._of_sweep, or_(jobs.c.trial <= OPENERS, jobs.c.id.in_(success))):
            self.gate.note(job)
        self._made = core.db.last_trial(sweep.id)
        self._search: Search | None = None
        self._news: dict[str, None] = {}  # the jobs that the search has yet to hear the latest of
        self._concluded: set[str] = set()
        self._silent = 0  # trials that succeeded without the goal's metric, before any had it
        self._woken = asyncio.Event()
        self.task = asyncio.create_task(self._fly())

    def wake(self, job: Job | None = None) -> None:
        if job and job.id in self._concluded and job.state not in FINAL:
            self._search = None  # it is being retried, and a study cannot take a result back
        elif job and self._search and (job.attempts or job.state in FINAL):
            self._news[job.id] = None
        if not job or self._is_steered or not self.gate.unfinished or self.is_held != self.sweep.announced_hold:
            self._woken.set()

    @property
    def _is_steered(self) -> bool:
        return bool(self.sweep.plan.space or self.sweep.plan.pruner)

    @property
    def is_held(self) -> bool:
        """Nothing runs, and nothing will until the user acts."""
        return (bool(self.gate.hold) and not self.gate.inside) or self._is_stopped_by_budget()

    def _is_stopped_by_budget(self) -> bool:
        needs, trials = self.sweep.needs, self.core.engine.ledger.jobs
        if not (needs.terms.spent and self.gate.unfinished):
            return False
        has_free_place = not all(self.core.registry.cloud(name) for name, _ in needs.places)
        return not any(has_free_place or trials[job_id].live for job_id in self.gate.inside)

    async def _fly(self) -> None:
        while True:
            self._woken.clear()
            try:
                await self.core.engine.written()
                if self._is_steered:
                    await self._steer()
                self.trouble = None
            except Exception as error:
                if not self.trouble:
                    log.exception("%s cannot be steered", self.sweep.id)
                self.trouble, self._search = f"its search is stuck: {error}", None
                if self.sweep.halt != "cancelled":
                    await asyncio.sleep(2)
                    continue
            if not self.gate.unfinished and not self._wants_more() and not self._woken.is_set():
                self.core.sweeps.end(self.sweep)
                return
            if self.is_held != self.sweep.announced_hold:
                self.sweep.announced_hold = self.is_held
                self.core.sweeps.save(self.sweep, announce=self.is_held)
            await self._woken.wait()

    def _wants_more(self) -> bool:
        return bool(self.sweep.plan.space) and self._made < self.sweep.plan.trials and self.sweep.halt != "cancelled"

    async def _steer(self) -> None:
        search = self._search or await self._recall()
        while self._news:
            job_id = next(iter(self._news))
            del self._news[job_id]
            if job_id not in self._concluded and self.core.db.state_of(job_id):
                await self._hear_of(search, job_id)
        # A point is chosen as late as can be, so that it learns from the most: one trial waits, and no more.
        engine, limit = self.core.engine, self.sweep.plan.max_parallel or math.inf
        may = self._wants_more() and not (self.sweep.halt or self.gate.hold) and len(self.gate.inside) < limit
        if may and not any(_is_next(engine.job(job_id)) for job_id in self.gate.unfinished):
            point = await in_thread(lambda: search.propose(self._made + 1))
            if self.sweep.halt:
                self._search = None
                return
            self._made += 1
            self.core.sweeps.add_trials(self.sweep, [point], first=self._made)
            await engine.written()

    async def _recall(self) -> "Search":
        made = self._made = self.core.db.last_trial(self.sweep.id)

        def create() -> "Search":
            from monkey.core.sweeps.search import Search

            return Search(self.sweep.plan, made)

        search = self._search = await in_thread(create)
        begun = jobs.c.provider.is_not(None)
        self._news = dict.fromkeys(reversed(self.core.db.ids(self._of_sweep, begun)))
        self._concluded, self._silent, self.gate.doubt = set(), 0, None
        return search

    async def _hear_of(self, search: "Search", job_id: str) -> None:
        await self.core.engine.written()
        plan, job, details = self.sweep.plan, self.core.engine.job(job_id), self.core.db.details(job_id)
        assert plan.goal and job.trial
        # A trial that is given a second chance is not judged by its first, and runs to its end.
        if job.state not in FINAL and any(each.outcome in (Outcome.FAILED, Outcome.CANCELLED) for each in job.attempts):
            return
        metric, number = plan.goal.among(details.metrics).metric, job.trial
        point: Point = {name: _as_typed(details.params[name]) for name in plan.space}
        paths = curves.paths_of(self.core.site, job) if plan.pruner else []
        value = ranking.number(details.metrics.get(metric)) if job.state is State.SUCCEEDED else math.nan

        def tell() -> bool:
            doomed = search.report(number, point, curves.read_curves(paths, [metric]).get(metric))
            if job.state in FINAL:
                search.conclude(number, point, value, pruned=job.pruned and job.state is State.CANCELLED)
            return doomed

        if await in_thread(tell) and job.state is State.RUNNING:
            self.core.engine.change(job_id, lifecycle.prune)
        if job.state in FINAL:
            self._concluded.add(job_id)
            if self.core.engine.ledger.jobs.get(job_id, job).state not in FINAL:
                self._search = None
        if metric in details.metrics:
            self._silent, self.gate.doubt = -plan.trials, None
        elif job.state is State.SUCCEEDED:
            self._silent += 1
            if self._silent >= OPENERS:
                self.gate.doubt = (
                    f"five trials ended without reporting `{metric}` (they report "
                    f"{', '.join(details.metrics) or 'nothing'}); cancel it, or `monkey resume {self.sweep.id}`"
                )
                self.core.engine.replan()
                self.wake()


def _is_next(job: Job) -> bool:
    """An engine takes any number of jobs, so one that has been placed may not have found room yet."""
    return job.state is State.QUEUED or (job.state is State.PREPARING and not job.attempts)


def _as_typed(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
