"""A job's outputs as a snapshot in the home site's store, wherever they are now."""

import asyncio
from typing import TYPE_CHECKING

from monkey._errors import MonkeyError
from monkey.agent import chores, trees
from monkey.agent.manifest import EMPTY
from monkey.providers.contract import Trouble

if TYPE_CHECKING:
    from monkey.core.core import Core


async def fetch(core: "Core", job_id: str, include: list[str], exclude: list[str]) -> str:
    """The caller keeps `gc` out for as long as it uses the answer. Raises Trouble if they cannot be reached."""
    job, patterns = core.engine.job(job_id), {"include": include, "exclude": exclude}
    if job.live:
        try:
            link = core.registry.get(job.live.grant.provider).site(job.live.grant.instance)
            if snapshot := (await link.call("peek", name=job.live.name, **patterns))["snapshot"]:
                await link.bulk.pull(snapshot, job_id)
                return str(snapshot)
        except Trouble:
            if not (job.output or job.checkpoint) and core.engine.job(job_id).live:
                raise
        job = core.engine.job(job_id)  # it may have ended meanwhile
    if job.output and job.output.provider and job.output.instance:
        if not core.site.store.has_tree(job.output.snapshot):
            link = core.registry.get(job.output.provider).site(job.output.instance)
            snapshot = (await link.call("select", snapshot=job.output.snapshot, **patterns))["snapshot"]
            await link.bulk.pull(snapshot, job_id)
            return str(snapshot)
    elif not job.output and job.checkpoint:
        checkpoints = core.site.checkpoints(job_id).store
        with checkpoints.lock():
            await asyncio.to_thread(trees.copy, checkpoints, core.site.store, job.checkpoint)
    whole = job.output.snapshot if job.output else job.checkpoint or EMPTY
    if not core.site.store.has_tree(whole):
        raise MonkeyError(f"The outputs of {job_id} are missing from {core.site.store.path}.")
    if not (include or exclude):
        return whole
    return str((await asyncio.to_thread(chores.select, core.site, whole, include, exclude))["snapshot"])
