"""Bills launches for the machines that they hold, and holds jobs, sweeps and providers to their budgets."""

import functools
import time
from collections import defaultdict
from dataclasses import replace
from typing import TYPE_CHECKING

from sqlalchemy import func, select

from monkey.core import lifecycle, money
from monkey.core.db.schema import jobs, launches
from monkey.core.model import Job, Launch

if TYPE_CHECKING:
    from monkey.core.core import Core

_LAST_SECONDS = 2.0  # a budget that would not last until the next review is spent


class Treasury:
    def __init__(self, core: "Core") -> None:
        self.core = core
        self.engine = core.engine
        self.deadlines: dict[str, tuple[float, str]] = {}  # launch: when its machine must stop it, and why
        self._open: dict[str, str] = {}  # the launches whose bills are still running, and their jobs
        self._closed_for_sweep: dict[str, float] = {}
        core.engine.listeners.append(self._on_change)

    def _on_change(self, stored: Job | None, job: Job) -> None:
        changed = False
        for launch in job.launches:
            is_open = bool(launch.bill and launch.bill.rate) or (launch.holds and self._price(launch) is not None)
            if is_open != (launch.name in self._open):
                self._open.update({launch.name: job.id}) if is_open else self._open.pop(launch.name)
                self._closed_for_sweep.pop(job.sweep or "", None)
                changed = True
            changed |= is_open and not launch.holds
        if changed and stored is not job:  # while the core loads its jobs, the others may not be there yet
            self.review()

    def _price(self, launch: Launch) -> float | None:
        """Of the whole machine that it is on, from when that is made. None on a free provider."""
        cloud = self.core.registry.cloud(launch.grant.provider)
        entry = cloud and cloud.book.entries.get(launch.grant.instance)
        return None if not cloud else entry.price if entry and entry.instance else 0.0

    def sweep_cost(self, sweep_id: str) -> float | None:
        if sweep_id not in self._closed_for_sweep:
            total = select(func.sum(launches.c.cost)).join(jobs).where(jobs.c.sweep == sweep_id)
            ((closed,),) = self.core.db.read(total.where(launches.c.name.not_in(self._open)))
            self._closed_for_sweep[sweep_id] = closed
        now, closed = time.time(), self._closed_for_sweep[sweep_id]
        running = [launch.bill.at(now) for job, launch in self._running() if job.sweep == sweep_id and launch.bill]
        return (closed or 0) + sum(running) if running else closed

    def _running(self) -> list[tuple[Job, Launch]]:
        self._open = {name: job for name, job in self._open.items() if self.engine.knows(job)}
        return [(job := self.engine.job(job_id), job.launch(name)) for name, job_id in self._open.items()]

    def review(self) -> None:
        """Call it on any change to what is held, and every few seconds."""
        if self._open:
            self._bill(time.time())
            self._enforce(time.time())

    def _bill(self, now: float) -> None:
        running = self._running()
        held: defaultdict[str, float] = defaultdict(float)
        for _, launch in running:
            held[launch.grant.instance] += launch.grant.cpus * launch.holds
        for job, launch in running:
            rate, when = 0.0, min(now, money.ended_at(job, launch) or now)
            if launch.holds:
                rate, when = (self._price(launch) or 0) * launch.grant.cpus / held[launch.grant.instance], now
            self.engine.change(job.id, functools.partial(money.rebilled, name=launch.name, rate=rate, now=when))

    def _enforce(self, now: float) -> None:
        """A machine's deadline assumes that nobody shares its price, since the others may end with the core away."""
        self.deadlines = {}
        running = self._running()
        prices: defaultdict[str, dict[str, float]] = defaultdict(dict)  # by job or sweep, then by machine
        for job, launch in running:
            for payer in filter(None, (job.id, job.sweep)):
                prices[payer][launch.grant.instance] = (self._price(launch) or 0) * launch.holds
        limits = {payer: self._limit(payer, sum(each.values()), now) for payer, each in prices.items()}
        for job, launch in running:
            own = [limit for payer in (job.id, job.sweep) if payer and (limit := limits[payer])]
            cloud = self.core.registry.cloud(launch.grant.provider)
            why = next((why for at, why in own if at <= now + _LAST_SECONDS), None) or (cloud and cloud.shop.spent())
            if own and min(own)[0] < float("inf"):
                self.deadlines[launch.name] = min(own)
            if why:
                self.engine.change(job.id, functools.partial(lifecycle.out_of_budget, name=launch.name, why=why))

    def _limit(self, payer: str, rate: float, now: float) -> tuple[float, str] | None:
        """When the budget of a job or sweep runs out. If that is now, its jobs are kept off paid machines."""
        pilot = self.core.sweeps.pilots.get(payer)
        if pilot:
            budget = pilot.sweep.needs.terms.sweep_budget
        else:
            budget = self.engine.ledger.jobs[payer].needs.terms.budget if payer in self.engine.ledger.jobs else None
        if budget is None:
            return None
        left = budget - ((self.sweep_cost(payer) if pilot else money.cost(self.engine.job(payer), now)) or 0)
        at = now + left / rate * 3600 if rate else now if left <= 0 else float("inf")
        why = money.at_its_budget(payer, budget)
        if at <= now + _LAST_SECONDS and not (pilot and pilot.sweep.needs.terms.spent):
            for job_id in pilot.gate.unfinished.copy() if pilot else [payer]:
                self.engine.change(job_id, functools.partial(money.with_terms, spent=why))
            if pilot:
                pilot.sweep.needs = replace(pilot.sweep.needs, terms=replace(pilot.sweep.needs.terms, spent=why))
                self.core.sweeps.save(pilot.sweep)
        return at, why
