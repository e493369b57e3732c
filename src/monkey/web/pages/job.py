"""One job: how it is doing, its log, and what it was given."""

import time
from typing import Any

from fastapi import APIRouter, Request, Response

from monkey.core.api.common import core_of
from monkey.core.app import Core
from monkey.core.auth import rights
from monkey.core.jobs.model import Job
from monkey.core.results import views
from monkey.core.services import reruns
from monkey.spec.sweeps import ranking
from monkey.web import charts
from monkey.web.rendering import link, page

router = APIRouter()


def job_page(request: Request, reference: str, template: str, /, **values: Any) -> Response:
    """With the heading and the buttons that all of a job's tabs have."""
    core = core_of(request)
    job = views.full_job_view(core, core.engine.resolve(reference))
    return page(request, template, job=job, places=places(core), **values)


def places(core: Core) -> dict[str, list[str]]:
    """Where a job can be moved to."""
    usable = {name: each for name, each in core.registry.current.items() if not rights.why_off(core, each.spec)}
    return {name: [each.name for each in provider.machines()] for name, provider in usable.items()}


@router.get("/jobs/{job}")
async def overview(request: Request, job: str, metrics: str = "") -> Response:
    core = core_of(request)
    found = core.engine.job(core.engine.resolve(job))
    names = [name for name in core.db.details(found.id).metrics if metrics.lower() in name.lower()]
    goal = ranking.guess_goal(names)
    names = charts.worth_drawing(names, goal.metric if goal else None) or names
    usage = charts.usage_streams(core, found)
    return job_page(
        request,
        found.id,
        "job.html",
        timeline=_timeline(found),
        names=names[: charts.MOST_CHARTS],
        more=max(0, len(names) - charts.MOST_CHARTS),
        curves=link("/data/curves", job=found.id, name=names[: charts.MOST_CHARTS]),
        curves_stamp=hash((charts.metric_streams(core, found), found.state)),
        usage_stamp=usage and hash(tuple(usage.values())),
    )


def _timeline(job: Job) -> list[dict[str, Any]]:
    """Its life from the submit on, as waits and attempts."""
    spans, since, end = [], job.created_at, job.ended_at or time.time()
    for attempt in job.attempts:
        if attempt.started_at:
            # A machine's clock may be behind the core's.
            spans.append({"state": "waiting", "seconds": max(0, attempt.started_at - since)})
            since = attempt.ended_at or end
            state, seconds = attempt.outcome or "running", max(0, since - attempt.started_at)
            spans.append({"state": state, "seconds": seconds, "number": attempt.number, "reason": attempt.reason})
    if not spans or (not job.ended_at and end > since):
        spans.append({"state": "waiting", "seconds": max(0.001, end - since)})
    return spans


@router.get("/jobs/{job}/log")
async def log(request: Request, job: str) -> Response:
    return job_page(request, job, "log.html")


@router.get("/jobs/{job}/settings")
async def settings(request: Request, job: str) -> Response:
    core = core_of(request)
    return job_page(request, job, "settings.html", spec=reruns.as_it_ran(core, core.engine.resolve(job)))
