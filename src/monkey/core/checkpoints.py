"""Brings a launch's checkpoints home, where the job's next attempt can have them wherever it runs."""

import asyncio
import contextlib
import time
from typing import TYPE_CHECKING

from monkey.agent import files
from monkey.agent.checkpoints import contents
from monkey.agent.site import Checkpoints
from monkey.core import lifecycle
from monkey.core.model import Checkpoint, Job, State
from monkey.providers.contract import Seen, Trouble
from monkey.providers.link import Link

if TYPE_CHECKING:
    from monkey.core.core import Core

HOLDER = "core"


def is_new(job: Job, digest: str | None) -> bool:
    return bool(digest) and all(each.snapshot != digest for each in job.checkpoints)


async def bring(core: "Core", link: Link, job_id: str, launch: str, seen: Seen) -> None:
    """Its newest, and the one before if the job would otherwise have none to fall back to."""
    assert seen.checkpoint
    job, checkpoints = core.engine.job(job_id), core.site.checkpoints(job_id)
    with checkpoints.store.lock():
        digests = [await link.bulk.pull_checkpoint(job_id, launch, seen.checkpoint)]
        if (before := seen.checkpoint_before) and is_new(job, before):
            if seen.done and not job.checkpoints:
                with contextlib.suppress(Trouble):  # only the machine has it, and that may be gone
                    await link.bulk.pull_from_checkpoints(job_id, before)
            digests[:0] = [before] * checkpoints.store.has_tree(before)
        checkpoints.hold(HOLDER, dict.fromkeys([*(each["digest"] for each in checkpoints.held_by(HOLDER)), *digests]))
        for digest in digests:
            found = describe(checkpoints, digest, seen.members[-1].attempt)
            job = core.engine.job(job_id)
            core.engine.replace(job, lifecycle.checkpointed(job, launch, found, time.time()))
    await drop_the_rest(core, job_id)


def describe(checkpoints: Checkpoints, digest: str, attempt: int) -> Checkpoint:
    info, size = contents.info_of(checkpoints.store, digest), contents.size_of(checkpoints.store, digest)
    return Checkpoint(
        0, digest, info.attempt or attempt, info.at or time.time(), size, info.worked, info.saves, info.model
    )


async def drop_the_rest(core: "Core", job_id: str) -> None:
    """Free those that the job no longer lists, once the database has stopped naming them."""
    job, checkpoints = await core.engine.stored(job_id), core.site.checkpoints(job_id)
    if job and job.checkpoints:
        checkpoints.hold(HOLDER, [each.snapshot for each in job.checkpoints])
        await asyncio.to_thread(checkpoints.prune)
    elif job and job.state is State.SUCCEEDED and checkpoints.exists():
        with contextlib.suppress(OSError):
            await asyncio.to_thread(files.remove, checkpoints.path)
