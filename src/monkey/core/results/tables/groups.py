"""One row for the jobs that differ only in their seed."""

import math
from collections.abc import Iterable, Sequence

from monkey.core.results.tables.settings import key_of
from monkey.spec.sweeps import ranking
from monkey.spec.sweeps.plan import Goal
from monkey.spec.views.jobs import Params
from monkey.spec.views.results import GroupRow, JobRow, Spread

REPEATED, NOT_FINITE = "repeated", "NaN"


def spread(values: Sequence[float]) -> Spread:
    """The deviation is the sample's, so one value has none."""
    if not values:
        return {"mean": None, "std": None}
    count = len(values)
    mean = values[0] + math.fsum(value / count - values[0] / count for value in values)
    std = math.hypot(*(value - mean for value in values)) / math.sqrt(count - 1) if count > 1 else None
    return {"mean": mean, "std": std}


def group(params: Params, jobs: list[JobRow], over: Sequence[str], goal: Goal | None, names: Iterable[str]) -> GroupRow:
    """Only jobs that succeeded with a value of the goal count, and of those with one seed only the newest."""
    left_out: dict[str, list[str]] = {}
    by_seed: dict[object, JobRow] = {}
    for job in jobs:
        if reason := _why_left_out(job, goal):
            left_out.setdefault(reason, []).append(job["id"])
            continue
        if older := by_seed.get(seed := key_of(job["params"], over)):
            left_out.setdefault(REPEATED, []).append(older["id"])
        by_seed[seed] = job
    counted = list(by_seed.values())
    values = {name: _finite(job["metrics"].get(name) for job in counted) for name in names}
    marks = {name: sorted({job["marks"][name] for job in counted if name in job["marks"]}) for name in values}
    lasts = _finite(job["last"] for job in counted)
    return {
        "params": params,
        "n": len(counted),
        "jobs": [job["id"] for job in jobs],
        "metrics": {name: spread(each) for name, each in values.items()},
        "counts": {name: len(each) for name, each in values.items()},
        "marks": {name: each for name, each in marks.items() if each},
        "left_out": left_out,
        "code": sorted({job["code"] for job in counted}),
        "best": _spread_of_all(_finite(job["best"] for job in counted), len(counted)),
        "last": _spread_of_all(lasts, len(counted)),
    }


def counted_in(row: GroupRow) -> list[str]:
    left_out = {job for jobs in row["left_out"].values() for job in jobs}
    return [job for job in row["jobs"] if job not in left_out]


def _spread_of_all(values: list[float], count: int) -> Spread:
    return spread(values if len(values) == count else [])


def _finite(values: Iterable[object]) -> list[float]:
    return list(filter(math.isfinite, map(ranking.number, values)))


def _why_left_out(job: JobRow, goal: Goal | None) -> str | None:
    if job["state"] != "succeeded":
        return job["state"] if job["state"] in ranking.CUT_SHORT else "unfinished"
    if goal and ranking.score(job, goal.metric) is None:
        return NOT_FINITE if goal.metric in job["metrics"] else f"without {goal.metric}"
    return None
