"""A user's say over money: the terms that a job is accepted on, and changing them later."""

import asyncio
import contextlib
from dataclasses import replace
from typing import TypedDict

from monkey.common.errors import MonkeyError, UsageError
from monkey.common.units import format_money
from monkey.core.billing.cost_tracker import CostTracker
from monkey.core.jobs import money
from monkey.core.jobs.model import Job, Requirements
from monkey.core.launches.registry import Registry
from monkey.core.scheduler import buying, clusters, placement
from monkey.core.store.job_store import JobStore
from monkey.providers.contract import Trouble
from monkey.spec.job.cloud import MachineRequest, Terms
from monkey.spec.job.submission import JobSpec

_WAIT_FOR_PRICES = 20


class Amendment(TypedDict, total=False):
    """The fields of `Terms` that a user may change."""

    may_spill: bool
    budget: float
    sweep_budget: float
    spent: None


Amendments = dict[str, Amendment]  # by job or sweep


def terms_of(spec: JobSpec) -> Terms:
    usual = MachineRequest(install=spec.install, whole=spec.resources is None)
    named = (
        (choice.name, MachineRequest.of(choice.options, usual.install, whole=usual.whole)) for choice in spec.providers
    )
    return Terms(usual, tuple(each for each in named if each[1] != usual), spec.may_spill, spec.budget)


async def learn_prices(registry: Registry, needs: Requirements) -> None:
    """If a cloud does not answer, the job is accepted all the same, and waits with the reason."""
    for name, _ in needs.places:
        if (provisioner := registry.provisioner(name)) and not provisioner.market().price_trouble:
            with contextlib.suppress(Trouble, TimeoutError):
                await asyncio.wait_for(provisioner.offers(), _WAIT_FOR_PRICES)


def notes_on(registry: Registry, needs: Requirements) -> list[str]:
    """What it may cost. Raises UsageError if it could run only by a spill that was not agreed to."""
    pools, notes, unagreed = registry.pools(), [], []
    if needs.terms.cluster:
        return clusters.notes_on(needs, pools[needs.places[0][0]])
    for name, instance in needs.places:
        market, request = name in pools and pools[name].market, needs.terms.request_for(name)
        if not market or instance or market.lack(request, needs.resources):
            continue
        offer = f"{name} has {market.quote(request, needs.resources)}"
        if not (free := buying.free_before(needs, name, pools)):
            notes.append(f"{offer}.")
        elif needs.terms.may_spill:
            notes.append(f"If {', '.join(free)} has no room, it spills: {offer}.")
        else:
            unagreed.append((name, offer))
            notes.append(f"It stays on {', '.join(free)}. With --yes it would spill when there is no room: {offer}.")
    agreed = replace(needs, places=tuple(place for place in needs.places if place[0] not in dict(unagreed)))
    if unagreed and (why := placement.impossible(agreed, pools)):
        raise UsageError(f"Without paying, {why}. {unagreed[0][1]}; add --yes to agree to that.")
    return notes


def amend(store: JobStore, costs: CostTracker, ids: list[str], budget: float | None, may_spill: bool) -> Amendments:
    """The changes to the terms of each job or sweep that is being resumed. Nothing is changed yet."""
    changes: Amendments = {}
    for each in ids:
        sweep = store.sweeps.get(each)
        changes[each] = {"may_spill": True} if may_spill else {}
        if budget is not None and (sweep or each in store.active):
            refuse_if_spent(each, budget, costs.sweep_cost(each) if sweep else costs.cost(store.job(each)))
            changes[each] |= {"sweep_budget": budget, "spent": None} if sweep else {"budget": budget, "spent": None}
    return changes


def refuse_if_spent(any_id: str, budget: float, spent: float | None) -> None:
    if spent and budget <= spent:
        raise MonkeyError(f"{any_id} has already cost {format_money(spent)}. A budget is for all of it; give more.")


def amended(job: Job, changes: Amendments) -> Job:
    return money.with_terms(job, **{**changes.get(job.sweep or "", {}), **changes.get(job.id, {})})
