"""The parts of a running core, wired together."""

import contextlib
from dataclasses import replace

from monkey.agent import files
from monkey.agent.site.layout import Site
from monkey.common.home import Home
from monkey.core.auth.rights import Rights
from monkey.core.auth.team import Team
from monkey.core.billing.cost_tracker import CostTracker
from monkey.core.jobs.model import FINAL, State
from monkey.core.launches.reconciler import Reconciler
from monkey.core.launches.registry import Registry
from monkey.core.launches.store_lock import StoreLock
from monkey.core.results.browse import Browser
from monkey.core.results.job_views import JobViews
from monkey.core.results.machine_views import MachineViews
from monkey.core.results.outputs import Outputs
from monkey.core.results.packer import Packer
from monkey.core.results.streams import Logs
from monkey.core.results.sweep_views import SweepViews
from monkey.core.scheduler.fit import Pool
from monkey.core.services.admission import Admission
from monkey.core.services.control import Control
from monkey.core.services.disk.auto_cleanup import AutoCleanup
from monkey.core.services.disk.cleanup import Cleanup
from monkey.core.services.disk.fetcher import Fetcher
from monkey.core.services.extending import Extender
from monkey.core.services.labels import Labels
from monkey.core.services.notifications import Notifier
from monkey.core.services.preparing import LaunchPreparer
from monkey.core.services.requirements import RequirementsResolver
from monkey.core.services.reruns import Reruns
from monkey.core.services.streams import JobStreams
from monkey.core.shutdown import Shutdown
from monkey.core.store.ballast import Ballast
from monkey.core.store.db.database import Database
from monkey.core.store.job_store import JobStore
from monkey.core.store.secrets import Confidential, SecretStore
from monkey.core.sweeps.manager import Sweeps
from monkey.providers.contract import Context


class Core:
    """Builds each part, hands it only what it uses, and opens and closes them all in order.

    No part knows this class: only the daemon has it. It needs no socket and no process of its own, so a test can drive
    the parts on its own event loop. Where two parts need each other, the lower one is given a function.
    """

    def __init__(self, home: Home, db: Database) -> None:
        self.home = home
        self.shutdown = Shutdown()
        self.ballast = Ballast(home.ballast)
        self.site = site = Site(home.site)
        self.lock = lock = StoreLock(site)
        self.secret_store = secret_store = SecretStore(home.join("private"))
        self.store: JobStore = JobStore(db, self.ballast, self._pools, lambda name: self.registry.chains(name))
        store = self.store
        self.id: str = store.setting("core_id") or files.unique_name()[:12]
        self.registry: Registry = Registry(
            self._context(), store.setting("providers") or {}, self._on_new_settings, store.history.places_in_use
        )
        registry = self.registry
        store.machines_ordered.subscribe(registry.carry_out)
        self.team = Team(store)
        self.rights = rights = Rights(store, registry, self.team)
        self.sweeps = Sweeps(store, site, lambda name: registry.capabilities(name).makes_machines)
        self.costs = CostTracker(store, registry)

        self.outputs = outputs = Outputs(store, registry, site)
        self.packer = Packer(store, site)
        self.logs = Logs(registry, site)
        self.browser = Browser(store, registry, site, outputs)
        self.job_views = JobViews(store, registry, site, self.costs)
        self.sweep_views = SweepViews(store, site, self.sweeps, self.costs)
        self.machine_views = MachineViews(store, registry, rights)

        self.notifier = Notifier(store, secret_store, self.job_views, self.sweep_views)
        self.fetcher = Fetcher(store, registry, site, lock, outputs)
        self.auto_cleanup = AutoCleanup(store, registry, site)
        preparer = LaunchPreparer(store, registry, home, site, secret_store, self.costs, outputs, self.auto_cleanup)
        self.reconciler = Reconciler(store, registry, site, lock, preparer)

        resolver = RequirementsResolver(registry, site, rights)
        self.admission = Admission(store, registry, site, lock, secret_store, rights, self.sweeps, outputs, resolver)
        self.control = Control(store, registry, site, secret_store, rights, self.costs, resolver)
        self.reruns = Reruns(store, registry, lock, secret_store, rights, self.job_views, resolver, self.admission)
        self.cleanup = Cleanup(store, registry, site, secret_store, self.reconciler, self.fetcher)
        self.extender = Extender(store, registry, site, secret_store, rights, self.costs, self.sweeps)
        self.labels = Labels(store, rights)
        self.streams = JobStreams(store, registry, rights, self.shutdown)

    def parts(self) -> list[object]:
        """For the routes, each of which names the ones that it takes."""
        return list(vars(self).values())

    async def open(self) -> None:
        if not self.store.setting("core_id"):
            self.store.remember("core_id", self.id)
            await self.team.change()  # This stores the core's own account, and waits for both.
        self.registry.reload()
        self.store.load()
        self.costs.review()  # Or the first word to a cloud's machine would lift the deadlines of its jobs' budgets.
        self.notifier.send_due()
        self.fetcher.start()
        self.auto_cleanup.start()

    def poll(self) -> None:
        """Do what no event announces. The daemon calls this every two seconds."""
        self.reconciler.poll()
        self.costs.review()
        self.ballast.restore()
        if any(job.state is State.STOPPING for job, _ in self.reconciler.open_launches()):
            self.ballast.make_room()  # Its outputs need a manifest.

    async def close(self) -> None:
        await self.packer.close()
        for part in (self.auto_cleanup, self.fetcher, self.sweeps, self.notifier, self.reconciler, self.registry):
            await part.close()
        with contextlib.suppress(Exception):
            await self.store.written()

    def _context(self) -> Context:
        store = self.store
        return Context(
            self.home,
            self.id,
            lambda launches: self.reconciler.wake(launches),
            store.replan,
            lambda: store.has_queue,
            launches_on=lambda provider, instance: self.reconciler.launches_on(provider, instance),
            wants_its_cluster=self._wants_its_cluster,
            left_at_sites=store.history.left_at_sites,
            billed=store.history.provider_cost,
            deadline=lambda launch: self.costs.deadlines.get(launch),
            shell_of=lambda job: (self.secret_store.get(store.details(job).private) or Confidential()).shell,
        )

    def _on_new_settings(self, settings: object) -> None:
        self.store.remember("providers", settings)
        self.fetcher.look_again()

    def _pools(self) -> dict[str, Pool]:
        """A job that was accepted for a provider before it was turned off must not start there either."""
        pools = self.costs.withhold(self.registry.pools())
        for name, provider in self.registry.current.items():
            if why := self.rights.why_off(provider.spec):
                pools[name] = replace(pools[name], machines=[replace(m, trouble=why) for m in pools[name].machines])
        return pools

    def _wants_its_cluster(self, job_id: str) -> bool:
        job = self.store.active.get(job_id)
        return bool(job and job.needs.terms.cluster and job.state not in (*FINAL, State.PAUSED))
