"""What jobs use of their machines, from the `usage` streams that their runners write."""

import asyncio
import contextlib

from monkey.agent import files
from monkey.agent.site import sample
from monkey.agent.site.layout import Site
from monkey.agent.site.sample import Sample
from monkey.core.jobs.model import Job
from monkey.core.results.streams import Logs
from monkey.providers.contract import Trouble
from monkey.spec.views.usage import UseSummary

_TIMEOUT = 3.0


def paths_at_home(site: Site, job: Job) -> dict[tuple[int, int], str]:
    """By attempt and rank."""
    return {
        (attempt.number, member.rank): site.launch(job.launch_of(attempt, member.rank).name).stream_path(
            attempt.number, member.rank, "usage"
        )
        for attempt in job.attempts
        for member in attempt.members
    }


def summary(site: Site, job: Job) -> UseSummary:
    """As far as its streams have come home."""
    totals = [sample.last_in(_tail(path), "at") for path in paths_at_home(site, job).values()]
    busy, measured = (sum(each.get("gpu_seconds", (0, 0))[at] for each in totals) for at in (0, 1))
    return {
        "peak_memory": max((each["peak"] for each in totals if "peak" in each), default=None),
        "peak_gpu_memory": max((each["gpu_peak"] for each in totals if "gpu_peak" in each), default=None),
        "mean_gpu_use": round(100 * busy / measured, 1) if measured else None,
    }


async def latest(logs: Logs, site: Site, job: Job, rank: int) -> Sample:
    """Of a member of its last attempt. If its site is slow to answer, this is the last sample that came home."""
    attempt = job.attempts[-1]
    launch, stream = job.launch_of(attempt, rank), (attempt.number, rank, "usage")
    with contextlib.suppress(Trouble, TimeoutError):
        async with asyncio.timeout(_TIMEOUT):
            return sample.last_in(await logs.tail(launch, stream, sample.TAIL), "cpus")
    return sample.last_in(_tail(site.launch(launch.name).stream_path(*stream)), "cpus")


def _tail(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            file.seek(max(0, files.size_of(path) - sample.TAIL))
            return file.read()
    except FileNotFoundError:
        return b""
