"""Brings a launch's checkpoints home, where the job's next attempt can have them wherever it runs."""

import asyncio
import contextlib
import os
import time

from monkey.agent import files
from monkey.agent.checkpoints import contents
from monkey.agent.site.layout import Checkpoints, Site
from monkey.core.jobs import lifecycle
from monkey.core.jobs.model import Attempt, Checkpoint, Job, State
from monkey.core.store.job_store import JobStore
from monkey.providers.contract import Seen, Trouble
from monkey.providers.transport.link import Link

HOLDER = "core"


def is_new(job: Job, digest: str | None) -> bool:
    return bool(digest) and all(each.snapshot != digest for each in job.checkpoints)


async def bring(store: JobStore, site: Site, link: Link, job_id: str, launch: str, seen: Seen) -> None:
    """Its newest, and the one before if the job would otherwise have none to fall back to."""
    assert seen.checkpoint
    job, checkpoints = store.job(job_id), site.checkpoints(job_id)
    with checkpoints.store.lock():
        try:
            digests = [await link.bulk.pull_checkpoint(job_id, launch, seen.checkpoint)]
        except Trouble:
            if seen.done and not await link.is_whole(seen.checkpoint, job_id):
                return  # it was purged as it waited, which must not keep the job from going on
            raise
        if (before := seen.checkpoint_before) and is_new(job, before):
            if seen.done and not job.checkpoints:
                with contextlib.suppress(Trouble):  # only the machine has it, and that may be gone
                    await link.bulk.pull_from_checkpoints(job_id, before)
            digests[:0] = [before] * checkpoints.store.has_tree(before)
        checkpoints.hold(HOLDER, dict.fromkeys([*(each["digest"] for each in checkpoints.held_by(HOLDER)), *digests]))
        for digest in digests:
            found = describe(checkpoints, digest, seen.members[-1].attempt)
            job = store.job(job_id)
            store.replace(job, lifecycle.checkpointed(job, launch, found, time.time()))
    await drop_the_rest(store, site, job_id)


def describe(checkpoints: Checkpoints, digest: str, attempt: int) -> Checkpoint:
    info, size = contents.info_of(checkpoints.store, digest), contents.size_of(checkpoints.store, digest)
    return Checkpoint(
        0, digest, info.attempt or attempt, info.at or time.time(), size, info.worked, info.saves, info.model
    )


async def drop_the_rest(store: JobStore, site: Site, job_id: str) -> None:
    """Free those that the job no longer lists, once the database has stopped naming them."""
    job, checkpoints = await store.stored(job_id) or store.job(job_id), site.checkpoints(job_id)
    if len(job.attempts) > 1:
        note_paths(site, job)
    if job.checkpoints:
        checkpoints.hold(HOLDER, [each.snapshot for each in job.checkpoints])
        await asyncio.to_thread(checkpoints.prune)
    elif job.state is State.SUCCEEDED and checkpoints.exists():
        with contextlib.suppress(OSError):
            await asyncio.to_thread(files.remove, checkpoints.path)


def note_paths(site: Site, job: Job) -> None:
    """Of an attempt's last checkpoint, before it is freed. They tell which of its outputs the next was not given."""
    checkpoints, listed = site.checkpoints(job.id), {each.attempt for each in job.checkpoints}
    for digest in (each["digest"] for each in checkpoints.held_by(HOLDER)):
        with contextlib.suppress(OSError):
            info = contents.info_of(checkpoints.store, digest)
            if info.attempt not in listed and (attempt := job.attempt(info.attempt)):
                note = {"v": 1, "at": info.at, "paths": list(contents.files_of(checkpoints.store, digest))}
                os.makedirs(site.launch(attempt.launch).logs, exist_ok=True)
                files.write_json(_note_of(site, attempt), note, durable=False)


def last_paths(site: Site, job: Job, attempt: Attempt) -> tuple[set[str], float] | None:
    """What the attempt's last checkpoint had, and when it was taken."""
    last = next((each for each in reversed(job.checkpoints) if each.attempt == attempt.number), None)
    store = site.checkpoints(job.id).store
    if last and store.has_tree(last.snapshot):
        return set(contents.files_of(store, last.snapshot)), last.at
    note = files.read_json(_note_of(site, attempt))
    return (set(note["paths"]), note["at"]) if note else None


def _note_of(site: Site, attempt: Attempt) -> str:
    return f"{site.launch(attempt.launch).logs}/{attempt.number}.checkpointed"
