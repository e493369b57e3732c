"""`rm` and `gc`."""

import asyncio
import contextlib
import time
from typing import TYPE_CHECKING, Any

from monkey.agent import files
from monkey.agent.caches import housekeeping
from monkey.common.errors import MonkeyError
from monkey.core.app import Core
from monkey.core.jobs import lifecycle
from monkey.core.jobs.model import FINAL, State
from monkey.core.services import disk_use
from monkey.providers.contract import Trouble
from monkey.providers.transport.link import Link

if TYPE_CHECKING:
    from monkey.providers.cloud.provider import CloudProvider


async def remove(core: Core, job_ids: list[str], sweep_ids: list[str], *, force: bool) -> None:
    """Forget finished jobs. `force` does so even if a machine has yet to hear that one is over."""
    engine, deadline = core.engine, time.monotonic() + 3
    for job_id in job_ids:
        while job_id in engine.ledger.jobs and engine.job(job_id).state in FINAL and time.monotonic() < deadline:
            await engine.next_change(job_id, deadline - time.monotonic())
    await engine.written()
    doomed = [engine.job(job_id) for job_id in job_ids]
    for sweep_id in core.sweeps.controllers.keys() & {*sweep_ids, *(job.sweep for job in doomed)}:
        raise MonkeyError(f"{sweep_id} is under way. Cancel it first: monkey cancel {sweep_id}")
    for job in doomed:
        if job.state not in FINAL:
            raise MonkeyError(f"{job.id} is {job.state}. Cancel it first: monkey cancel {job.id}")
        if job.is_active and not force:
            raise MonkeyError(
                f"A machine has yet to hear that {job.id} is over, and may still run it. Add --force to leave it be."
            )
    _release_dependents(core, {*job_ids, *sweep_ids})
    core.ballast.make_room()
    core.db.delete([*job_ids, *sweep_ids])
    core.secret_store.keep_only({*core.db.distinct("private"), *(each.private for each in engine.being_admitted())})
    paths = [core.site.checkpoints(job.id).path for job in doomed]
    for job in doomed:
        if job.is_active:
            engine.ledger.forget(job.id)
            engine.replan()
        for launch in job.launches:
            paths.append(core.site.launch(launch.name).logs)
            if controller := core.reconciler.controllers.get(launch.name):
                controller.task.cancel()
    for path in paths:
        await asyncio.to_thread(files.remove, path)


def _release_dependents(core: Core, doomed: set[str]) -> None:
    """Another user's queued job is failed, since it might wait for ever and the owner of these cannot cancel it."""
    stranded = []
    for job in core.engine.ledger.jobs.values():
        if job.state not in FINAL and (needed := min(doomed.intersection(job.after), default=None)):
            if job.live or job.state is not State.QUEUED or core.details(needed).owner == core.details(job.id).owner:
                raise MonkeyError(f"{job.id} runs after {needed}. Cancel it first, or wait until it has ended.")
            stranded.append((job, f"it was to run after {needed}, which was removed"))
    for job, why in stranded:
        core.engine.replace(job, lifecycle.hopeless(job, why, time.time()))


async def collect_garbage(core: Core, *, caches: bool) -> list[dict[str, Any]]:
    """What was freed at each site. Holding the home store alone also holds off every submit and collection."""
    async with core.fetcher.paused(), contextlib.AsyncExitStack() as held:
        try:
            lock = core.site.store.lock(shared=False, timeout=housekeeping.TIMEOUT)
            await asyncio.to_thread(held.enter_context, lock)
        except files.Busy:
            raise MonkeyError("Files are being stored or sent right now. Run `monkey gc` again later.") from None
        db, every_job = core.db, set(core.db.ids())
        roots = db.snapshots()
        rules: dict[str, Any] = {"caches": caches, "unfinished": core.auto_cleanup.jobs_that_may_go_on()}
        freed = await asyncio.to_thread(housekeeping.collect_garbage, core.site, roots, every_job, **rules)
        unfinished = db.snapshots_for_unfinished()
        # Hosts may share a site, so each is told of all that was left on any.
        keep = [*unfinished, *db.outputs(at_home=False)]

        async def at(link: Link) -> dict[str, Any]:
            try:
                answer = await link.call("collect_garbage", snapshots=keep, jobs=list(every_job), **rules)
            except Trouble as error:
                return {"site": link.name, "freed": 0, "reason": str(error)}
            return {"site": link.name, "freed": answer["freed"], "reason": None}

        remote = [at(link) for link in disk_use.remote_sites(core)]
        remote += [_in_bucket(cloud, unfinished) for cloud in core.registry.clouds() if cloud.access.is_set_up]
        return [{"site": core.home.path, "freed": freed, "reason": None}, *await asyncio.gather(*remote)]


async def _in_bucket(cloud: "CloudProvider", snapshots: list[str]) -> dict[str, Any]:
    from monkey.providers.cloud import maintenance

    site = f"the bucket of {cloud.spec.name}"
    try:
        return {"site": site, "freed": await maintenance.collect_garbage(cloud, snapshots), "reason": None}
    except Trouble as error:
        return {"site": site, "freed": 0, "reason": str(error)}
