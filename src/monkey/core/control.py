"""What users ask of jobs that exist: to change their course, or to wait for them."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import replace

from sqlalchemy import false

from monkey.core import admission, lifecycle
from monkey.core.core import Core
from monkey.core.db.database import Unwritable
from monkey.core.db.schema import jobs
from monkey.core.model import FINAL, Job, Needs, State

_MOMENT = 3  # most commands stop at once, and a script's next line then finds them stopped


def resolve_all(core: Core, references: list[str]) -> list[str]:
    return list(dict.fromkeys(map(core.engine.resolve, references)))


async def act(
    core: Core,
    verb: str,
    references: list[str],
    *,
    force: bool,
    hard: bool,
    providers: tuple[str, ...],
    instance: str | None,
) -> list[str]:
    """Do it to all of the jobs or, if one refuses, to none."""
    job_ids, now = resolve_all(core, references), time.time()
    needs: dict[str, Needs] = {}
    if verb == "move":
        for job_id in job_ids:
            spec = core.db.spec(core.db.details(job_id).spec)
            needs[job_id] = await admission.needs_of(
                core, replace(spec, providers=(), only_providers=providers, instance=instance)
            )
    moves: dict[str, Callable[[Job], Job]] = {
        "cancel": lambda job: lifecycle.cancel(job, now, force=force),
        "pause": lifecycle.pause,
        "resume": lifecycle.resume,
        "retry": lifecycle.retry,
        "move": lambda job: lifecycle.move(job, needs[job.id]),
        "preempt": lambda job: lifecycle.preempt(job, hard=hard),
    }
    for job_id in job_ids:
        moves[verb](core.engine.job(job_id))
    if verb == "retry":
        core.db.update(job_ids, awaited=False)
    for job_id in job_ids:
        core.engine.change(job_id, moves[verb])
    await core.engine.written()
    deadline = time.monotonic() + _MOMENT
    for job_id in job_ids:
        while core.engine.job(job_id).state is State.STOPPING and (left := deadline - time.monotonic()) > 0:
            await core.engine.next_change(job_id, left)
    return job_ids


async def wait(core: Core, references: list[str] | None, deadline: float) -> list[str]:
    """With no references, as a shell's `wait`: every unfinished job, and every failure not yet waited for."""
    engine = core.engine
    if references is None:
        unheard = core.db.ids(jobs.c.state == State.FAILED.value, jobs.c.awaited == false())
        job_ids = [*unheard, *(job.id for job in engine.ledger.jobs.values() if job.state not in FINAL)]
    else:
        job_ids = resolve_all(core, references)
    for job_id in job_ids:
        while (job := engine.ledger.jobs.get(job_id)) and job.state not in FINAL:
            if time.monotonic() >= deadline or core.stopping.is_set():
                return job_ids
            await engine.next_change(job_id, min(1, deadline - time.monotonic()))
    await engine.written()
    with contextlib.suppress(Unwritable):
        unheard = core.db.ids(jobs.c.state == State.FAILED.value, jobs.c.awaited == false())
        core.db.update(set(unheard).intersection(job_ids), awaited=True)
    return job_ids
