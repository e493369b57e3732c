"""One job: how it is doing, its log, and what it was given."""

import time
from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response

from monkey.agent.site.layout import Site
from monkey.core.api.common import Given
from monkey.core.jobs.model import Job
from monkey.core.results.job_views import JobViews
from monkey.core.results.machine_views import MachineViews
from monkey.core.store.job_store import JobStore
from monkey.spec.sweeps import ranking
from monkey.spec.views.job_table import data_lines
from monkey.web import charts
from monkey.web.rendering import link, page

router = APIRouter()


@dataclass(frozen=True)
class Tabs:
    """The job that a request names, with the heading and the buttons that all of its tabs have."""

    id: str
    _request: Request
    _job_views: JobViews
    _machine_views: MachineViews

    def page(self, template: str, /, **values: object) -> Response:
        job, places = self._job_views.full(self.id), self._machine_views.places()
        return page(self._request, template, job=job, places=places, **values)


async def _tabs(
    request: Request, store: Given[JobStore], job_views: Given[JobViews], machine_views: Given[MachineViews], job: str
) -> Tabs:
    return Tabs(store.resolve(job), request, job_views, machine_views)


JobTabs = Annotated[Tabs, Depends(_tabs)]


@router.get("/jobs/{job}")
async def overview(store: Given[JobStore], site: Given[Site], tabs: JobTabs, metrics: str = "") -> Response:
    found = store.job(tabs.id)
    names = [name for name in store.details(found.id).metrics if metrics.lower() in name.lower()]
    goal = ranking.guess_goal(names)
    names = charts.worth_drawing(names, goal.metric if goal else None) or names
    usage = charts.usage_streams(site, found)
    return tabs.page(
        "job.html",
        timeline=_timeline(found),
        names=names[: charts.MOST_CHARTS],
        more=max(0, len(names) - charts.MOST_CHARTS),
        curves=link("/data/curves", job=found.id, name=names[: charts.MOST_CHARTS]),
        curves_stamp=hash((charts.metric_streams(site, found), found.state)),
        usage_stamp=usage and hash(tuple(usage.values())),
    )


def _timeline(job: Job) -> list[dict[str, object]]:
    """Its life from the submit on, as waits and attempts."""
    spans: list[dict[str, object]] = []
    since, end = job.created_at, job.ended_at or time.time()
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
async def log(tabs: JobTabs) -> Response:
    return tabs.page("log.html")


@router.get("/jobs/{job}/settings")
async def settings(job_views: Given[JobViews], tabs: JobTabs) -> Response:
    return tabs.page("settings.html", spec=job_views.as_it_ran(tabs.id), data_lines=data_lines)
