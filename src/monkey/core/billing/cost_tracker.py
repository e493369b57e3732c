"""Bills launches for the machines that they hold, and holds jobs, sweeps and providers to their budgets."""

import asyncio
import functools
import math
import time
from collections import defaultdict
from dataclasses import replace

from monkey.core.jobs import lifecycle, money
from monkey.core.jobs.model import Job, Launch, Standing
from monkey.core.launches.registry import Registry
from monkey.core.scheduler.fit import Pool
from monkey.core.store.job_store import JobStore
from monkey.providers.provisioning.provisioner import Provisioner

_LAST_SECONDS = 2.0  # a budget that would not last until the next review is spent
_RECENT_SECONDS = 10.0  # A launch that was seen this lately is taken to run still.


class CostTracker:
    """Follows the launches on machines that cost money, and writes each one's share of the price into its job.

    It stops a job whose budget is spent. It also gives each machine the `deadlines` at which to do that itself, so
    that a budget holds while the core is away. A deadline promises the machine a share of the budget, so a launch
    starts only once the other machines on its budgets have acknowledged deadlines that allow for it.
    """

    def __init__(self, store: JobStore, registry: Registry) -> None:
        self._store = store
        self._registry = registry
        self.deadlines: dict[str, tuple[float, str]] = {}  # launch: when its machine must stop it, and why
        self._open: dict[str, str] = {}  # the launches whose bills are still running, and their jobs
        self._closed_for_sweep: dict[str, float | None] = {}
        store.job_changed.subscribe(self._on_change)

    def _on_change(self, stored: Job | None, job: Job) -> None:
        changed = False
        for launch in job.launches:
            is_billed = _is_under_way(launch) and self._registry.capabilities(launch.allocation.provider).makes_machines
            is_open = is_billed or bool(launch.bill and launch.bill.rate)
            if is_open != (launch.name in self._open):
                self._open.update({launch.name: job.id}) if is_open else self._open.pop(launch.name)
                self._closed_for_sweep.pop(job.sweep or "", None)
                changed = True
            changed |= is_open and not is_billed
        if changed and stored is not job:  # while the core loads its jobs, the others may not be there yet
            self.review()

    def review(self) -> None:
        """Call it on any change to what is held, and every few seconds."""
        if self._open:
            self._bill()
            self._enforce(time.time())

    async def admit(self, job_id: str, launch: Launch) -> None:
        """Call it before the launch costs anything. Raises NotSent if a machine on one of its budgets is silent."""
        if payers := self._budgets(self._store.job(job_id)):
            self.review()
            others = {
                instance: provisioner
                for payer, instance, provisioner in self._spenders()
                if payer in payers and instance != launch.allocation.instance
            }
            await asyncio.gather(*(each.confirm_deadlines(instance) for instance, each in others.items()))

    def withhold(self, pools: dict[str, Pool]) -> dict[str, Pool]:
        """Jobs that would not be admitted stay in the queue, where they keep no machine waiting."""
        silent = {payer: why for payer, instance, each in self._spenders() if (why := each.silence(instance))}
        return {
            name: replace(pool, market=replace(pool.market, withheld=silent)) if silent and pool.market else pool
            for name, pool in pools.items()
        }

    def _spenders(self) -> list[tuple[str, str, Provisioner]]:
        """Each job or sweep that has a budget, with each machine that spends from it."""
        return [
            (payer, launch.allocation.instance, provisioner)
            for job, launch in self._running()
            for payer in self._budgets(job)
            if _is_under_way(launch) and (provisioner := self._registry.provisioner(launch.allocation.provider))
        ]

    def _budgets(self, job: Job) -> list[str]:
        """Those of the job and its sweep that have one."""
        return [payer for payer in filter(None, (job.id, job.sweep)) if self._budget(payer) is not None]

    def _budget(self, payer: str) -> float | None:
        sweep, job = self._store.sweeps.get(payer), self._store.active.get(payer)
        return sweep.needs.terms.sweep_budget if sweep else job.needs.terms.budget if job else None

    def cost(self, job: Job) -> float | None:
        """None if it has never been on a machine that costs money."""
        costs = [launch.bill.at(self._ran_until(job, launch)) for launch in job.launches if launch.bill]
        return sum(costs) if costs else None

    def sweep_cost(self, sweep_id: str) -> float | None:
        if sweep_id not in self._closed_for_sweep:
            self._closed_for_sweep[sweep_id] = self._store.history.sweep_cost(sweep_id, without=self._open)
        closed, own = self._closed_for_sweep[sweep_id], [each for each in self._running() if each[0].sweep == sweep_id]
        running = [launch.bill.at(self._ran_until(job, launch)) for job, launch in own if launch.bill]
        return (closed or 0) + sum(running) if running else closed

    def _running(self) -> list[tuple[Job, Launch]]:
        self._open = {name: job for name, job in self._open.items() if self._store.knows(job)}
        return [(job := self._store.job(job_id), job.launch(name)) for name, job_id in self._open.items()]

    def _ran_until(self, job: Job, launch: Launch) -> float:
        """As far as is known. A core that has been away must not bill a launch for time after its end."""
        attempts = [attempt for attempt in job.attempts if attempt.launch == launch.name]
        if attempts and attempts[-1].ended_at:
            return min(time.time(), attempts[-1].ended_at)
        if not (
            launch.bill and launch.bill.rate and (provisioner := self._registry.provisioner(launch.allocation.provider))
        ):
            return time.time()
        return provisioner.ran_until(launch.allocation.instance, launch.name)

    def _price(self, launch: Launch, *, planned: bool = False) -> float:
        """Of the whole machine that it holds."""
        provisioner = self._registry.provisioner(launch.allocation.provider)
        if not (provisioner and _is_under_way(launch)):
            return 0
        return provisioner.hourly_price(launch.allocation.instance, planned=planned)

    def _bill(self) -> None:
        running = self._running()
        held: defaultdict[str, float] = defaultdict(float)
        for _, launch in running:
            held[launch.allocation.instance] += launch.allocation.cpus * _is_under_way(launch)
        for job, launch in running:
            rate = (price := self._price(launch)) and price * launch.allocation.cpus / held[launch.allocation.instance]
            if not price and _is_under_way(launch) and _rate(launch):
                continue  # its provider has lost the record of the machine, which costs what it did
            # A new share counts only from a time at which the launch is known to have run.
            if (until := self._ran_until(job, launch)) or not rate:
                self._store.change(job.id, functools.partial(money.rebilled, name=launch.name, rate=rate, now=until))

    def _enforce(self, now: float) -> None:
        """A deadline assumes that nobody shares the machine's price, since the others may end with the core away.

        It also assumes that a launch has run on since it was last seen, or each new core would put the deadline off.
        """
        self.deadlines = {}
        running = self._running()
        prices: defaultdict[str, dict[str, float]] = defaultdict(dict)  # by job or sweep, then by machine
        unbilled: defaultdict[str, float] = defaultdict(float)
        for job, launch in running:
            for payer in filter(None, (job.id, job.sweep)):
                known = prices[payer].get(launch.allocation.instance, 0)
                prices[payer][launch.allocation.instance] = (
                    known or self._price(launch, planned=True) or _rate(launch) * _is_under_way(launch)
                )
                unbilled[payer] += self._unbilled(job, launch, now)
        rates = {payer: sum(each.values()) for payer, each in prices.items()}
        # Without the recent part, a machine would stop its job first, and the core would give its place to another.
        recent = {payer: min(unbilled[payer], rate * _RECENT_SECONDS / 3600) for payer, rate in rates.items()}
        limits = {payer: self._limit(payer, rate, recent[payer], now) for payer, rate in rates.items()}
        deadlines = {
            payer: (at - (rates[payer] and (unbilled[payer] - recent[payer]) / rates[payer] * 3600), why)
            for payer, (at, why) in limits.items()
        }
        for job, launch in running:
            payers = list(filter(None, (job.id, job.sweep)))
            at, why = min(limits[payer] for payer in payers)
            if at < math.inf:
                self.deadlines[launch.name] = min(deadlines[payer] for payer in payers)
            provisioner = self._registry.provisioner(launch.allocation.provider)
            if spent := why if at <= now + _LAST_SECONDS else provisioner and provisioner.status().out_of_budget:
                self._store.change(job.id, functools.partial(lifecycle.out_of_budget, name=launch.name, why=spent))

    def _unbilled(self, job: Job, launch: Launch, now: float) -> float:
        """What it has cost since it was last known to run, if it still does."""
        has_ended = any(attempt.launch == launch.name and attempt.ended_at for attempt in job.attempts)
        return (
            launch.bill.at(now) - launch.bill.at(self._ran_until(job, launch)) if launch.bill and not has_ended else 0
        )

    def _limit(self, payer: str, rate: float, unbilled: float, now: float) -> tuple[float, str]:
        """When the budget of a job or sweep runs out. If that is now, its jobs are kept off paid machines."""
        sweep, job = self._store.sweeps.get(payer), self._store.active.get(payer)
        if (budget := self._budget(payer)) is None:
            return math.inf, ""
        left = budget - unbilled - ((self.cost(job) if job else self.sweep_cost(payer)) or 0)
        at = now if left <= 0 else now + left / rate * 3600 if rate else math.inf
        why = money.at_its_budget(payer, budget)
        if at <= now + _LAST_SECONDS and not (sweep and sweep.needs.terms.spent):
            for job_id in [each.id for each in self._store.unfinished_trials(payer)] if sweep else [payer]:
                self._store.change(job_id, functools.partial(money.with_terms, spent=why))
            if sweep:
                needs = replace(sweep.needs, terms=replace(sweep.needs.terms, spent=why))
                self._store.change_sweep(payer, needs=needs)
        return at, why


def _rate(launch: Launch) -> float:
    return launch.bill.rate if launch.bill else 0


def _is_under_way(launch: Launch) -> bool:
    """A shell pays for the jobs that run in it."""
    return (launch.holds or launch.standing is Standing.LIVE) and not launch.allocation.within
