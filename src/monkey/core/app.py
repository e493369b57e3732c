"""The parts of a running core, wired together."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Any

from monkey.agent import files
from monkey.agent.site.layout import Site
from monkey.common.home import Home
from monkey.core.auth import rights
from monkey.core.auth.team import Team
from monkey.core.billing.cost_tracker import CostTracker
from monkey.core.jobs.model import FINAL, State
from monkey.core.launches.reconciler import Reconciler
from monkey.core.launches.registry import Registry
from monkey.core.scheduler.fit import Pool
from monkey.core.services.auto_cleanup import AutoCleanup
from monkey.core.services.fetcher import Fetcher
from monkey.core.services.notifications import Notifier
from monkey.core.store.ballast import Ballast
from monkey.core.store.db.database import Database
from monkey.core.store.db.rows import Details
from monkey.core.store.job_store import JobStore
from monkey.core.store.secrets import Confidential, SecretStore
from monkey.core.sweeps.manager import Sweeps
from monkey.providers.contract import Context
from monkey.spec.sweeps.plan import is_sweep


class Core:
    def __init__(self, home: Home, db: Database) -> None:
        self.home = home
        self.db = db
        self.site = Site(home.site)
        self.secret_store = SecretStore(home.join("private"))
        self.ballast = Ballast(home.ballast)
        self.engine = JobStore(db, self.ballast, self._pools, self._stored_state)
        self.team = Team(self.engine)
        self.reconciler = Reconciler(self)
        self.sweeps = Sweeps(self)
        self.costs = CostTracker(self)
        self.notifier = Notifier(self)
        self.fetcher = Fetcher(self)
        self.auto_cleanup = AutoCleanup(self)
        self.engine.on_notices = self.notifier.send_due
        self._store_lock = contextlib.ExitStack()  # one for all: a sweep would use up the file descriptors
        self._keepers = 0
        self.engine.ledger.chains = lambda name: self.registry.chains(name)
        self.stopping = asyncio.Event()
        self.id: str = db.setting("core_id") or files.unique_name()[:12]
        context = Context(
            home,
            self.id,
            self.reconciler.wake,
            self.engine.replan,
            lambda: bool(self.engine.ledger.queue),
            launches_on=self.reconciler.launches_on,
            wants_its_cluster=self._wants_its_cluster,
            left_at_sites=db.left_at_sites,
            deadline=lambda launch: self.costs.deadlines.get(launch),
            shell_of=lambda job: (self.secret_store.get(db.details(job).private) or Confidential()).shell,
        )
        self.registry: Registry = Registry(
            context,
            db.setting("providers") or {},
            self._on_new_settings,
            db.places_in_use,
        )

    async def open(self) -> None:
        if not self.db.setting("core_id"):
            self.engine.remember("core_id", self.id)
            await self.team.change()  # which stores it, and waits for both
        self.registry.reload()
        self.sweeps.load()
        self.engine.load()
        self.notifier.send_due()
        self.fetcher.start()
        self.auto_cleanup.start()

    def details(self, any_id: str) -> Details:
        """Of a job or a sweep."""
        return self.sweeps.get(any_id).details if is_sweep(any_id) else self.db.details(any_id)

    def _on_new_settings(self, settings: dict[str, Any]) -> None:
        self.engine.remember("providers", settings)
        self.fetcher.look_again()

    def _pools(self) -> dict[str, Pool]:
        """A job that was accepted for a provider before it was turned off must not start there either."""
        pools = self.registry.pools()
        for name, provider in self.registry.current.items():
            if why := rights.why_off(self, provider.spec):
                pools[name] = replace(pools[name], machines=[replace(m, trouble=why) for m in pools[name].machines])
        return pools

    def _wants_its_cluster(self, job_id: str) -> bool:
        job = self.engine.ledger.jobs.get(job_id)
        return bool(job and job.needs.terms.cluster and job.state not in (*FINAL, State.PAUSED))

    def _stored_state(self, any_id: str) -> State | None:
        if is_sweep(any_id):
            return self.sweeps.state_of(any_id) if self.db.has_sweep(any_id) else None
        return self.db.state_of(any_id)

    async def close(self) -> None:
        await self.auto_cleanup.close()
        await self.fetcher.close()
        await self.sweeps.close()
        await self.notifier.close()
        await self.reconciler.close()
        await self.registry.close()
        with contextlib.suppress(Exception):
            await self.engine.written()

    @contextlib.asynccontextmanager
    async def keeping_store(self) -> AsyncIterator[None]:
        """Keep `gc` out while snapshots that nothing stored refers to yet are in use."""
        while not self._keepers:
            try:
                self._store_lock.enter_context(self.site.store.lock(timeout=0))
                break
            except files.Busy:
                await asyncio.sleep(0.05)
        self._keepers += 1
        try:
            yield
        finally:
            self._keepers -= 1
            if not self._keepers:
                self._store_lock.close()
