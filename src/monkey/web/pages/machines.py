"""Each provider, machine and GPU, who is on it, and what waits."""

from collections import Counter, defaultdict

from fastapi import APIRouter, Request, Response

from monkey.core.api.common import Given
from monkey.core.jobs.model import State
from monkey.core.launches.reconciler import Reconciler
from monkey.core.launches.registry import Registry
from monkey.core.results.job_views import JobViews
from monkey.core.results.machine_views import MachineViews
from monkey.core.store.job_store import JobStore
from monkey.web.rendering import page

router = APIRouter()

_MOST_REASONS = 30
_NAMED = 4  # of the jobs that wait for one reason


@router.get("/machines")
async def machines(
    request: Request,
    store: Given[JobStore],
    registry: Given[Registry],
    reconciler: Given[Reconciler],
    job_views: Given[JobViews],
    machine_views: Given[MachineViews],
) -> Response:
    providers = machine_views.providers()
    return page(
        request,
        "machines.html",
        providers=providers,
        holders=_holders(registry, reconciler, job_views),
        waiting=_waiting(store),
    )


def _holders(
    registry: Registry, reconciler: Reconciler, job_views: JobViews
) -> defaultdict[tuple[str, str], list[dict[str, object]]]:
    """The jobs that hold a place, by provider and machine."""
    launches = reconciler.open_launches()
    holds = [(job, launch.allocation) for job, launch in launches if launch.holds and job.state is not State.QUEUED]
    views = {view["id"]: view for view in job_views.of_jobs([job.id for job, _ in holds])}
    holders: defaultdict[tuple[str, str], list[dict[str, object]]] = defaultdict(list)
    for job, allocation in holds:
        if job.id in views:
            rank = (
                allocation.rank if job.needs.is_gang and not registry.capabilities(allocation.provider).engine else None
            )
            holders[allocation.provider, allocation.instance].append(
                {**views[job.id], "allocation": allocation, "rank": rank}
            )
    return holders


def _waiting(store: JobStore) -> list[dict[str, object]]:
    """Queued jobs by their reason. The trials of a sweep that share one are named together."""
    reasons: defaultdict[str | None, Counter[str]] = defaultdict(Counter)
    for job in store.active.values():
        if job.state is State.QUEUED:
            reasons[store.reason(job)][job.sweep or job.id] += 1
    return [
        {
            "reason": reason,
            "count": ids.total(),
            "ids": ids,
            "named": [{"id": each, "name": store.details(each).name} for each in [*ids][:_NAMED]],
        }
        for reason, ids in sorted(reasons.items(), key=lambda group: -group[1].total())[:_MOST_REASONS]
    ]
