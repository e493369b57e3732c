"""Finding and ordering jobs in the database, so that a page costs little however many there are."""

import operator
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypedDict

from sqlalchemy import ColumnElement, Text, case, func, select, type_coerce

from monkey.common.errors import UsageError
from monkey.core.jobs.model import Standing, State
from monkey.core.store.db.schema import attempts, jobs, launches
from monkey.core.store.history import SHOWN_STATE, History, has_tag, is_for
from monkey.core.store.search.dialects import Dialect, dialect_of
from monkey.core.store.search.words import Condition, conditions_of
from monkey.core.store.text import storable
from monkey.spec.sweeps import ranking
from monkey.spec.sweeps.plan import Goal

PAGE = 50
_STATES = [*State, "pruned"]
# Each filter's name, and the states that it stands for.
GROUPS: dict[str, list[str]] = {
    "running": [State.PROVISIONING, State.PREPARING, State.RUNNING, State.STOPPING],
    **{name: [name] for name in ("queued", "paused", "succeeded", "failed", "cancelled", "pruned")},
}


def grouped(counts: Mapping[str, int]) -> dict[str, int]:
    """How many jobs each filter by state would show, given how many each state has."""
    return {name: sum(counts.get(state, 0) for state in states) for name, states in GROUPS.items()}


@dataclass
class Search:
    """What the list of jobs is asked to show. Words that cannot be searched for raise BadSearch."""

    q: str = ""
    project: str = ""
    state: str = ""
    provider: str = ""  # where it last ran, or where it may if it has yet to
    on: str = ""  # the provider where it holds a place now
    sweep: str = ""
    sort: str = "-created"
    page: int = 1

    def find(self, db: History) -> tuple[list[str], dict[str, int]]:
        """The page's ids, and how many jobs each state has among those that pass the other filters."""
        sql = dialect_of(db)
        conditions = self._conditions(sql)
        counts = dict(db.read(select(jobs.c.state, func.count()).where(*conditions).group_by(jobs.c.state)))
        if counts.get(State.CANCELLED):  # Asked apart, since the index of states answers the rest by itself.
            pruned = select(func.count()).where(*conditions, jobs.c.state == State.CANCELLED.value, jobs.c.pruned)
            counts["pruned"] = db.read(pruned)[0][0]
            counts[State.CANCELLED] -= counts["pruned"]
        if self.state:
            stored = [State.CANCELLED.value] if self.state == "pruned" else self.states()
            conditions += [jobs.c.state.in_(stored), SHOWN_STATE.in_(self.states())]
        if not (start := (self.page - 1) * PAGE) < self.total(counts):
            return [], counts
        query = select(jobs.c.id).where(*conditions).order_by(*self._order(sql)).offset(start).limit(PAGE)
        return [row.id for row in db.read(query)], counts

    def states(self) -> list[str]:
        if self.state and self.state not in _STATES:
            raise UsageError(f"A job is never {self.state!r}. Its state is one of {', '.join(_STATES)}.")
        return GROUPS.get(self.state, [self.state]) if self.state else _STATES

    def total(self, counts: dict[str, int]) -> int:
        return sum(counts.get(state, 0) for state in self.states())

    def _conditions(self, sql: Dialect) -> list[Condition]:
        conditions = conditions_of(sql, self.q)
        conditions += [jobs.c[key] == value for key in ("project", "sweep") if (value := getattr(self, key))]
        conditions += [is_for(self.provider)] if self.provider else []
        if self.on:
            holds = (launches.c.provider == self.on, launches.c.standing == Standing.LIVE.value, launches.c.holds)
            conditions.append(jobs.c.serial.in_(select(launches.c.job).where(*holds)))
        return conditions

    def _order(self, sql: Dialect) -> list[ColumnElement[Any]]:
        key = self.sort.removeprefix("-")
        kind, _, name = storable(key).partition(":")
        if name and kind == "rank":
            return _as_ranked(sql, Goal(name, maximize=key != self.sort))
        if name and kind == "metric":
            keys = [_metric(sql, name)]
        elif name and kind == "param":  # It is stored as typed. Text follows the numbers, whichever way they go.
            value = sql.value(jobs.c.params, name)
            keys = [sql.number(value), sql.text(value)]
        elif key in ("name", "state", "project", "provider", "owner"):
            keys = [sql.caseless(SHOWN_STATE if key == "state" else jobs.c[key])]
        elif key in ("runtime", "cost"):
            keys = [_runtime() if key == "runtime" else _cost()]
        elif key == "created":
            keys = []
        else:
            raise UsageError(f"Jobs cannot be sorted by {key!r}.")
        direction = operator.methodcaller("asc" if key == self.sort else "desc")
        ties = jobs.c.serial.desc() if keys else direction(jobs.c.serial)
        return [*(direction(each).nulls_last() for each in keys), ties]


def matching(db: History, words: str, tags: Iterable[str], since: float | None) -> list[Condition]:
    """The conditions for jobs that a search box would find, that have all these tags, and that are no older."""
    conditions = [*conditions_of(dialect_of(db), words), *(has_tag(jobs.c.tags, tag) for tag in tags)]
    return conditions if since is None else [*conditions, jobs.c.created_at >= since]


class Leader(TypedDict):
    id: str
    metric: str
    value: float


def leader(db: History, sweep: str, planned: Goal | None) -> Leader | None:
    """A sweep's best trial so far, without reading them all into memory."""
    reported = (jobs.c.sweep == sweep, type_coerce(jobs.c.metrics, Text) != "{}")
    fullest = (jobs.c.state != State.SUCCEEDED.value, jobs.c.serial)  # Some metrics come only at a trial's end.
    some = db.read(select(jobs.c.metrics).where(*reported).order_by(*fullest).limit(20))
    names = [name for row in some for name in row.metrics]
    if not (goal := planned.among(names) if planned else ranking.guess_goal(names)):
        return None
    sql = dialect_of(db)
    score = _metric(sql, storable(goal.metric))
    best = select(jobs.c.id, score).where(*reported, score.is_not(None)).order_by(*_as_ranked(sql, goal)).limit(1)
    return next((Leader(id=job_id, metric=goal.metric, value=float(value)) for job_id, value in db.read(best)), None)


def _as_ranked(sql: Dialect, goal: Goal) -> list[ColumnElement[Any]]:
    """The order of `ranking.ranked`."""
    score = _metric(sql, storable(goal.metric))
    standing = case((score.is_(None), 2), (jobs.c.state.in_(ranking.CUT_SHORT), 1), else_=0)
    return [standing, score.desc() if goal.maximize else score, jobs.c.serial]


def projects(db: History) -> list[str]:
    """Steps from each name to the next in the index, where DISTINCT would read every job's."""
    names = select(func.min(jobs.c.project).label("name")).cte(recursive=True)
    following = select(func.min(jobs.c.project)).where(jobs.c.project > names.c.name).scalar_subquery()
    names = names.union_all(select(following).where(names.c.name.is_not(None)))
    return [name for (name,) in db.read(select(names).limit(500)) if name is not None]


def _metric(sql: Dialect, name: str) -> ColumnElement[Any]:
    """Null unless it is finite."""
    return sql.metric(sql.value(jobs.c.metrics, name))


def _runtime() -> ColumnElement[Any]:
    so_far = case((attempts.c.outcome.is_(None), time.time() - attempts.c.started_at), else_=attempts.c.runtime)
    return select(func.sum(so_far)).where(attempts.c.job == jobs.c.serial).scalar_subquery()


def _cost() -> ColumnElement[Any]:
    so_far = launches.c.cost + launches.c.rate * (time.time() - launches.c.rate_since) / 3600
    return select(func.sum(so_far)).where(launches.c.job == jobs.c.serial).scalar_subquery()
