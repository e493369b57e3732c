"""Waiting for jobs and sweeps to end."""

import time

from monkey.core.jobs.model import FINAL
from monkey.core.shutdown import Shutdown
from monkey.core.store.job_store import JobStore
from monkey.core.sweeps.manager import Sweeps


async def wait(
    store: JobStore, shutdown: Shutdown, sweeps: Sweeps, user: str, references: list[str] | None, deadline: float
) -> list[str]:
    """With no references, as a shell's `wait`: the user's unfinished jobs, and failures not yet waited for."""
    if references is None:
        unfinished = [job for job in store.active.values() if job.state not in FINAL and not job.sweep]
        ids = store.history.failures_not_awaited(user)
        ids += [job.id for job in unfinished if job.needs.owner == user]
        ids += [sweep.id for sweep in store.sweeps.values() if sweep.details.owner == user]
    else:
        ids = store.resolve_all(references)
    for each in ids:
        while _is_under_way(store, sweeps, each):
            if time.monotonic() >= deadline or shutdown.is_set():
                return ids
            await store.next_change(each, min(1, deadline - time.monotonic()))
    await store.written()
    if failed := store.history.failures_not_awaited(user):
        for job_id in set(failed).intersection(store.history.with_trials(ids)):
            store.set_awaited(job_id, True)
        await store.written()
    return ids


def _is_under_way(store: JobStore, sweeps: Sweeps, any_id: str) -> bool:
    if any_id in store.sweeps:
        return not sweeps.is_held(any_id)
    job = store.active.get(any_id)
    return job is not None and job.state not in FINAL
