"""`rm` and `gc`."""

import asyncio
import contextlib
import time
from dataclasses import dataclass

from monkey.agent import files
from monkey.agent.caches import housekeeping
from monkey.agent.site.layout import Site
from monkey.common.errors import MonkeyError
from monkey.core.jobs import lifecycle
from monkey.core.jobs.model import FINAL, State
from monkey.core.launches.reconciler import Reconciler
from monkey.core.launches.registry import Registry
from monkey.core.services.disk import disk_use
from monkey.core.services.disk.auto_cleanup import jobs_that_may_go_on
from monkey.core.services.disk.fetcher import Fetcher
from monkey.core.store.job_store import JobStore
from monkey.core.store.secrets import SecretStore
from monkey.providers.contract import Trouble
from monkey.providers.provisioning.provisioner import Provisioner
from monkey.providers.transport.link import Link
from monkey.spec.views.system import FreedView


@dataclass(eq=False)
class Cleanup:
    """Removes what a user asks to have removed. It refuses with MonkeyError while anything still needs that."""

    _store: JobStore
    _registry: Registry
    _site: Site
    _secret_store: SecretStore
    _reconciler: Reconciler
    _fetcher: Fetcher

    async def remove(self, job_ids: list[str], sweep_ids: list[str], *, force: bool) -> None:
        """Forget finished jobs. `force` does so even if a machine has yet to hear that one is over."""
        deadline = time.monotonic() + 3
        for job_id in job_ids:
            while (job := self._store.active.get(job_id)) and job.state in FINAL and time.monotonic() < deadline:
                await self._store.next_change(job_id, deadline - time.monotonic())
        await self._store.written()
        doomed = [self._store.job(job_id) for job_id in job_ids]
        for sweep_id in self._store.sweeps.keys() & {*sweep_ids, *(job.sweep for job in doomed)}:
            raise MonkeyError(f"{sweep_id} is under way. Cancel it first: monkey cancel {sweep_id}")
        for job in doomed:
            if job.state not in FINAL:
                raise MonkeyError(f"{job.id} is {job.state}. Cancel it first: monkey cancel {job.id}")
            if job.is_active and not force:
                raise MonkeyError(
                    f"A machine has yet to hear that {job.id} is over, and may still run it. "
                    "Add --force to leave it be."
                )
        self._release_dependents({*job_ids, *sweep_ids})
        self._store.remove({*job_ids, *sweep_ids})
        paths = [self._site.checkpoints(job.id).path for job in doomed]
        for job in doomed:
            self._reconciler.abandon(job)
            paths += [self._site.launch(launch.name).logs for launch in job.launches]
        self._secret_store.keep_only(self._store.secrets_in_use())
        for path in paths:
            await asyncio.to_thread(files.remove, path)

    def _release_dependents(self, doomed: set[str]) -> None:
        """Another user's queued job is failed, since it might wait for ever and these jobs' owner cannot cancel it."""
        stranded = []
        for job in self._store.active.values():
            if job.state not in FINAL and (needed := min(doomed.intersection(job.after), default=None)):
                is_own = self._store.details(needed).owner == self._store.details(job.id).owner
                if job.live or job.state is not State.QUEUED or is_own:
                    raise MonkeyError(f"{job.id} runs after {needed}. Cancel it first, or wait until it has ended.")
                stranded.append((job, f"it was to run after {needed}, which was removed"))
        for job, why in stranded:
            self._store.replace(job, lifecycle.hopeless(job, why, time.time()))

    async def collect_garbage(self, *, caches: bool) -> list[FreedView]:
        """What was freed at each site. Holding the home store alone holds off every submit and collection."""
        async with self._fetcher.paused(), contextlib.AsyncExitStack() as held:
            try:
                lock = self._site.store.lock(shared=False, timeout=housekeeping.TIMEOUT)
                await asyncio.to_thread(held.enter_context, lock)
            except files.Busy:
                raise MonkeyError("Files are being stored or sent right now. Run `monkey gc` again later.") from None
            history, every_job = self._store.history, set(self._store.history.ids())
            roots = history.snapshots()
            may_go_on = jobs_that_may_go_on(self._store)
            freed = await asyncio.to_thread(
                housekeeping.collect_garbage, self._site, roots, every_job, caches=caches, unfinished=may_go_on
            )
            unfinished = history.snapshots_for_unfinished()
            # Hosts may share a site, so each is told of all that was left on any.
            keep = [*unfinished, *history.outputs(at_home=False)]

            async def at(link: Link) -> FreedView:
                try:
                    freed = await link.collect_garbage(keep, every_job, caches=caches, unfinished=may_go_on)
                except Trouble as error:
                    return {"site": link.name, "freed": 0, "reason": str(error)}
                return {"site": link.name, "freed": freed, "reason": None}

            remote = [at(link) for link in disk_use.remote_sites(self._registry)]
            buckets = [_in_bucket(name, each, unfinished) for name, each in self._registry.provisioners().items()]
            return [
                {"site": self._registry.context.home.path, "freed": freed, "reason": None},
                *filter(None, await asyncio.gather(*remote, *buckets)),
            ]


async def _in_bucket(name: str, provisioner: Provisioner, snapshots: list[str]) -> FreedView | None:
    site = f"the bucket of {name}"
    try:
        freed = await provisioner.collect_garbage(snapshots)
    except Trouble as error:
        return {"site": site, "freed": 0, "reason": str(error)}
    return None if freed is None else {"site": site, "freed": freed, "reason": None}
