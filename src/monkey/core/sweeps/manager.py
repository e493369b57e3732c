"""Accepts sweeps, and keeps a controller on each that is under way."""

import importlib.util
import time
from collections.abc import Callable
from dataclasses import replace

from monkey.agent.site.layout import Site
from monkey.common.errors import UsageError
from monkey.core import tasks
from monkey.core.jobs import lifecycle
from monkey.core.jobs.details import Details
from monkey.core.jobs.model import Job, Requirements
from monkey.core.jobs.sweep import Sweep
from monkey.core.store.job_store import JobStore
from monkey.core.sweeps.controller import SweepController, trials_of
from monkey.spec.sweeps.plan import Plan, Point
from monkey.spec.sweeps.space import refuse_too_many


class Sweeps:
    """Follows the store: a sweep gets its controller once it is stored, and again after a retry or a restart."""

    def __init__(self, store: JobStore, site: Site, is_paid: Callable[[str], bool]) -> None:
        """`is_paid` tells whether a provider's machines cost money."""
        self._store = store
        self._site = site
        self._is_paid = is_paid
        self._controllers: dict[str, SweepController] = {}
        store.sweep_changed.subscribe(self._on_sweep)
        store.job_changed.subscribe(lambda _, job: self._on_trial(job))
        store.metrics_changed.subscribe(lambda job_id: self._on_trial(store.job(job_id)))

    def _on_sweep(self, sweep: Sweep) -> None:
        controller = self._controllers.get(sweep.id)
        if sweep.ended_at:
            self._controllers.pop(sweep.id, None)
        elif controller and not controller.task.done():
            controller.wake()
        else:
            self._controllers[sweep.id] = SweepController(sweep.id, self._store, self._site, self._is_paid)

    def _on_trial(self, job: Job) -> None:
        if controller := self._controllers.get(job.sweep or ""):
            controller.wake(job)

    def is_held(self, sweep_id: str) -> bool:
        return sweep_id in self._controllers and self._controllers[sweep_id].is_held

    def trouble(self, sweep_id: str) -> str | None:
        return self._controllers[sweep_id].trouble if sweep_id in self._controllers else None

    async def accept(
        self, details: Details, plan: Plan, points: list[Point], needs: Requirements, *, notifies: bool
    ) -> str:
        """Returns the sweep's id once it is durable. The same request again returns the same id."""
        refuse_too_many(max(plan.trials, len(points)))
        if (plan.space or plan.pruner) and not (plan.goal and importlib.util.find_spec("optuna")):
            raise UsageError("TPE and pruning need the `sweeps` extra. Where Monkey is installed: pip install optuna")
        if not (sweep_id := self._store.id_for_request(details.request or "", "sweep")):
            sweep_id, serial = self._store.next_id("sweep", now := time.time())
            sweep = Sweep(sweep_id, serial, plan, details, needs, now, notifies)
            self._store.admit_sweep(sweep, trials_of(self._store, sweep, points, first=1))
        await self._store.written()
        return sweep_id

    async def extend(self, sweep: Sweep, points: list[Point], tags: list[str]) -> list[str]:
        """`sweep` has its new plan. Returns the new trials' ids once they are durable."""
        if controller := self._controllers.pop(sweep.id, None):
            controller.task.cancel()  # Its search is of the old plan. The commit brings a new controller.
        sweep = replace(sweep, ended_at=None, halt=sweep.halt if sweep.halt == "paused" else None)
        made = trials_of(self._store, sweep, points, first=self._store.last_trial(sweep.id) + 1)
        trials = [(lifecycle.pause(job) if sweep.halt else job, replace(details, tags=tags)) for job, details in made]
        self._store.extend_sweep(sweep, trials)
        await self._store.written()
        return [job.id for job, _ in trials]

    async def close(self) -> None:
        await tasks.end(controller.task for controller in self._controllers.values())
