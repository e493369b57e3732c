"""What launches cost, as pure functions. A machine's price is shared among the jobs that are on it at the time."""

from dataclasses import replace

from monkey.common.units import format_money
from monkey.core.jobs.model import Bill, Job


def rebilled(job: Job, name: str, rate: float, now: float) -> Job:
    """From now on the launch costs `rate` an hour."""
    bill = job.launch(name).bill
    if bill and bill.rate == rate:
        return job
    new = Bill(bill.at(now), rate, max(now, bill.since)) if bill else Bill(0, rate, now)
    return replace(job, launches=tuple(replace(each, bill=new) if each.name == name else each for each in job.launches))


def at_its_budget(any_id: str, budget: float) -> str:
    return f"{any_id} has spent its budget of {format_money(budget)}; `monkey resume {any_id} --budget N` raises it"


def with_terms(job: Job, **changes: object) -> Job:
    terms = replace(job.needs.terms, **changes)  # type: ignore[arg-type]
    return job if terms == job.needs.terms else replace(job, needs=replace(job.needs, terms=terms))
