"""Counts over all attempts, from which the counters of `/metrics` begin."""

from collections.abc import Sequence

from sqlalchemy import case, func, select

from monkey.core.jobs.model import Stop
from monkey.core.store.db.schema import attempts, jobs, launches
from monkey.core.store.history import History

_JOINED = attempts.join(launches, attempts.c.launch == launches.c.name)


def endings(history: History) -> Sequence[tuple[str, str, Stop | None, int]]:
    """How many attempts ended, by provider, outcome and the stop that was asked for."""
    kinds = (launches.c.provider, attempts.c.outcome, launches.c.stop)
    query = select(*kinds, func.count()).select_from(_JOINED).where(attempts.c.outcome.is_not(None))
    return history.read(query.group_by(*kinds))


def first_starts(history: History, bounds: Sequence[float]) -> Sequence[tuple[str, int, float, int]]:
    """By provider and the index of the first bound that a job's wait is within: the sum of the waits, and how many."""
    wait = attempts.c.started_at - jobs.c.created_at
    bucket = case(*((wait <= bound, index) for index, bound in enumerate(bounds)), else_=len(bounds))
    query = (
        select(launches.c.provider, bucket.label("bucket"), func.sum(wait), func.count())
        .select_from(_JOINED.join(jobs, jobs.c.serial == attempts.c.job))
        .where(attempts.c.number == 1, attempts.c.started_at.is_not(None))
    )
    return history.read(query.group_by(launches.c.provider, "bucket"))
