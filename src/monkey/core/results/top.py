"""The rows of `monkey top`."""

import asyncio
import time
from collections.abc import Sequence

from monkey.agent.site.layout import Site
from monkey.agent.site.sample import Sample
from monkey.common.units import format_duration
from monkey.core.jobs.model import Job
from monkey.core.results import usage
from monkey.core.results.job_views import moment
from monkey.core.results.streams import Logs
from monkey.core.store.job_store import JobStore
from monkey.spec.sweeps.plan import is_sweep
from monkey.spec.views.usage import GpuUseView, UseView

_OLD = 90  # seconds; a runner writes a sample every 30, which a shared file system may hold back for as long again
_TO_ANSWER = 15  # seconds of a job's run in which nvidia-smi may only be slow


async def rows(store: JobStore, logs: Logs, site: Site, named: Sequence[str]) -> list[UseView]:
    """Of the jobs that are named, and the running trials of the sweeps. With none named, of all that run."""
    ids = store.resolve_all(list(named)) if named else []
    running = sorted(filter(_is_running, store.active.values()), key=lambda job: job.serial)
    jobs = {each: store.job(each) for each in ids if not is_sweep(each)}
    jobs |= {job.id: job for job in running if not ids or job.sweep in ids}
    members = [
        (job, rank) for job in jobs.values() for rank in range(len(job.needs.members) if _is_running(job) else 1)
    ]
    blanks = [_blank(store, job) for job, _ in members]  # A job may be removed while its site is asked.

    async def row(blank: UseView, job: Job, rank: int) -> UseView:
        return _filled(blank, job, rank, await usage.latest(logs, site, job, rank)) if _is_running(job) else blank

    return await asyncio.gather(*(row(blank, *each) for blank, each in zip(blanks, members, strict=True)))


def _is_running(job: Job) -> bool:
    last = job.attempts[-1] if job.attempts else None
    return bool(job.live and last and last.launch == job.live.name and last.started_at and not last.outcome)


def _blank(store: JobStore, job: Job) -> UseView:
    details = store.details(job.id)
    return {
        "id": job.id,
        "name": details.name,
        "owner": details.owner,
        "state": job.state.value,
        "rank": None,
        "provider": None,
        "host": None,
        "runtime": 0,
        "cpus": None,
        "cpus_reserved": None,
        "memory": None,
        "memory_reserved": None,
        "gpus": [],
        "sampled_at": None,
        "caveat": f"it is not running ({job.state.value})",
    }


def _filled(blank: UseView, job: Job, rank: int, sample: Sample) -> UseView:
    attempt, now = job.attempts[-1], time.time()
    allocation, runtime = job.launch_of(attempt, rank).allocation, max(0, now - (attempt.started_at or now))
    gpus = [_gpu(index, sample) for index in sample.get("gpus", {})]
    cpus, memory = sample.get("given", (0, 0))
    caveats = {
        "it has no sample yet": not sample,
        f"these figures are {format_duration(age := now - sample.get('at', now))} old": age > _OLD,
        "nvidia-smi says nothing of its GPUs": sample and allocation.gpus and not gpus and runtime > _TO_ANSWER,
        "its container's engine gives no figures": sample and sample["memory"] is None,
        f"only the first of its {job.needs.allocation} nodes is measured": job.needs.allocation > 1,
    }
    return {
        **blank,
        "rank": rank if job.needs.is_gang else None,
        "provider": allocation.provider,
        "host": next((each.host for each in attempt.members if each.rank == rank), None) or allocation.instance,
        "runtime": round(runtime, 3),
        "cpus": sample.get("cpus"),
        "cpus_reserved": cpus or allocation.cpus,
        "memory": sample.get("memory"),
        "memory_reserved": memory or allocation.memory or None,
        "gpus": gpus,
        "sampled_at": moment(sample["at"]) if sample else None,
        "caveat": "; ".join(text for text, applies in caveats.items() if applies) or None,
    }


def _gpu(index: str, sample: Sample) -> GpuUseView:
    (use, memory), card = sample["gpus"][index], sample.get("cards", {}).get(index)  # An older runner writes none.
    return {
        "index": int(index),
        "use": use,
        "memory": memory,
        "idle": card["idle_for"] is not None if card else use == 0,
        "idle_for": card["idle_for"] if card else None,
        "shared": card["is_shared"] if card else False,
        "total_use": card["busy"] if card else use,
        "total_memory": card["memory"] if card else memory,
        "capacity": card["size"] if card else None,
    }
