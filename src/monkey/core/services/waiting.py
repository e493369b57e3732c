"""Waiting for jobs and sweeps to end."""

import time

from sqlalchemy import false

from monkey.core.app import Core
from monkey.core.jobs.model import FINAL, State
from monkey.core.services.control import job_ids, resolve_all
from monkey.core.store.db.schema import jobs
from monkey.spec.sweeps.plan import is_sweep


async def wait(core: Core, user: str, references: list[str] | None, deadline: float) -> list[str]:
    """With no references, as a shell's `wait`: the user's unfinished jobs, and failures not yet waited for."""
    engine, unheard = core.engine, (jobs.c.state == State.FAILED.value, jobs.c.awaited == false(), jobs.c.owner == user)
    if references is None:
        unfinished = [job for job in engine.ledger.jobs.values() if job.state not in FINAL and not job.sweep]
        sweeps = [
            each for each, controller in core.sweeps.controllers.items() if controller.sweep.details.owner == user
        ]
        ids = [*core.db.ids(*unheard), *(job.id for job in unfinished if job.needs.owner == user), *sweeps]
    else:
        ids = resolve_all(core, references)
    for each in ids:
        while _is_under_way(core, each):
            if time.monotonic() >= deadline or core.stopping.is_set():
                return ids
            await engine.next_change(each, min(0.05 if is_sweep(each) else 1, deadline - time.monotonic()))
    await engine.written()
    if failed := core.db.ids(*unheard):
        for job_id in set(failed).intersection(job_ids(core, ids)):
            engine.annotate(job_id, awaited=True)
        await engine.written()
    return ids


def _is_under_way(core: Core, any_id: str) -> bool:
    if controller := core.sweeps.controllers.get(any_id):
        return not controller.is_held
    job = core.engine.ledger.jobs.get(any_id)
    return job is not None and job.state not in FINAL
