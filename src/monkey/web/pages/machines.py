"""Each provider, machine and GPU, who is on it, and what waits."""

from collections import Counter, defaultdict
from typing import Any

from fastapi import APIRouter, Request, Response

from monkey.core.api.common import core_of
from monkey.core.app import Core
from monkey.core.jobs.model import State
from monkey.core.results import views
from monkey.web.rendering import page

router = APIRouter()

_MOST_REASONS = 30
_NAMED = 4  # of the jobs that wait for one reason


@router.get("/machines")
async def machines(request: Request) -> Response:
    core = core_of(request)
    providers = [views.provider_view(core, name) for name in core.registry.current]
    return page(request, "machines.html", providers=providers, tenants=_tenants(core), waiting=_waiting(core))


def _tenants(core: Core) -> defaultdict[tuple[str, str], list[views.View]]:
    """The jobs that hold a place, by provider and machine."""
    active = core.engine.ledger.jobs
    holds = [
        controller
        for controller in core.reconciler.controllers.values()
        if (job := active.get(controller.job_id))
        and job.state is not State.QUEUED
        and job.launch(controller.name).holds
    ]
    jobs = {job["id"]: job for job in views.of_jobs(core, [each.job_id for each in holds])}
    tenants: defaultdict[tuple[str, str], list[views.View]] = defaultdict(list)
    for hold in holds:
        if hold.job_id in jobs:
            job = active[hold.job_id]
            grant = job.launch(hold.name).grant
            rank = grant.rank if job.needs.is_gang and not core.registry.has_engine(grant.provider) else None
            tenants[grant.provider, grant.instance].append({**jobs[job.id], "grant": grant, "rank": rank})
    return tenants


def _waiting(core: Core) -> list[dict[str, Any]]:
    """Queued jobs by their reason. The trials of a sweep that share one are named together."""
    ledger = core.engine.ledger
    reasons: defaultdict[str | None, Counter[str]] = defaultdict(Counter)
    for job in ledger.jobs.values():
        if job.state is State.QUEUED:
            reasons[ledger.reason(job)][job.sweep or job.id] += 1
    return [
        {"reason": reason, "count": ids.total(), "ids": ids, "named": [_named(core, each) for each in [*ids][:_NAMED]]}
        for reason, ids in sorted(reasons.items(), key=lambda group: -group[1].total())[:_MOST_REASONS]
    ]


def _named(core: Core, any_id: str) -> dict[str, str]:
    if controller := core.sweeps.controllers.get(any_id):
        return {"id": any_id, "name": controller.sweep.details.name}
    admitting = core.engine.pending.new.get(any_id)
    return {"id": any_id, "name": (admitting or core.db.details(any_id)).name}
