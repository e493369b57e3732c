"""Finding and ordering jobs in the database, so that a page costs little however many there are."""

import json
import math
import operator
import re
import shlex
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Text, case, func, or_, select, type_coerce

from monkey._errors import UsageError
from monkey.core.db.columns import storable
from monkey.core.db.database import Database
from monkey.core.db.schema import attempts, jobs, launches
from monkey.core.model import State
from monkey.spec import ranking
from monkey.spec.sweep import Goal
from monkey.web.dialects import Dialect, dialect_of

Condition = ColumnElement[bool]

PAGE = 50
# Each filter's name, and the states that it stands for.
GROUPS = {
    "running": [State.PROVISIONING, State.PREPARING, State.RUNNING, State.STOPPING],
    **{state.value: [state] for state in (State.QUEUED, State.PAUSED, State.SUCCEEDED, State.FAILED, State.CANCELLED)},
}

_COMPARISON = re.compile(r"([^<>=!]+)(<=|>=|!=|==|=|<|>)(.+)")
_NOT_FINITE = {"nan": "NaN", "inf": "Infinity", "infinity": "Infinity", "-inf": "-Infinity", "-infinity": "-Infinity"}
_TRUTHS = {"true": "1", "false": "0"}
_OPERATORS: dict[str, Callable[[Any, Any], Condition]] = {
    "=": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_MOST_WORDS = 12


@dataclass
class Search:
    q: str = ""
    project: str = ""
    state: str = ""
    provider: str = ""
    sweep: str = ""
    sort: str = "-created"
    page: int = 1

    def find(self, db: Database) -> tuple[list[str], dict[str, int]]:
        """The page's ids, and how many jobs each state has among those that pass the other filters."""
        sql = dialect_of(db)
        conditions = self._conditions(sql)
        counts = dict(db.read(select(jobs.c.state, func.count()).where(*conditions).group_by(jobs.c.state)))
        if self.state:
            conditions.append(jobs.c.state.in_(self.states()))
        if not (start := (self.page - 1) * PAGE) < self.total(counts):
            return [], counts
        query = select(jobs.c.id).where(*conditions).order_by(*self._order(sql)).offset(start).limit(PAGE)
        return [row.id for row in db.read(query)], counts

    def states(self) -> list[State]:
        if self.state and self.state not in list(State):
            raise UsageError(f"A job is never {self.state!r}. Its state is one of {', '.join(State)}.")
        return GROUPS.get(self.state, [State(self.state)]) if self.state else list(State)

    def total(self, counts: dict[str, int]) -> int:
        return sum(counts.get(state, 0) for state in self.states())

    def _conditions(self, sql: Dialect) -> list[Condition]:
        conditions = [_matches(sql, word) for word in _words(self.q)]
        conditions += [jobs.c[key] == value for key in ("project", "sweep") if (value := getattr(self, key))]
        if self.provider:  # where it last ran, or where it may if it has yet to
            may = jobs.c.provider.is_(None) & jobs.c.needs.contains(f"[{json.dumps(self.provider)},", autoescape=True)
            conditions.append((jobs.c.provider == self.provider) | may)
        return conditions

    def _order(self, sql: Dialect) -> list[ColumnElement[Any]]:
        key = self.sort.removeprefix("-")
        kind, _, name = storable(key).partition(":")
        if name and kind == "metric":
            keys = [_metric(sql, name)]
        elif name and kind == "param":  # stored as typed
            value = sql.value(jobs.c.params, name)
            keys = [sql.number(value), sql.text(value)]
        elif key in ("name", "state", "project", "provider", "owner"):
            keys = [sql.caseless(jobs.c[key])]
        elif key in ("runtime", "cost"):
            keys = [_runtime() if key == "runtime" else _cost()]
        elif key == "created":
            keys = []
        else:
            raise UsageError(f"Jobs cannot be sorted by {key!r}.")
        direction = operator.methodcaller("asc" if key == self.sort else "desc")
        ties = jobs.c.serial.desc() if keys else direction(jobs.c.serial)
        return [*(direction(each).nulls_last() for each in keys), ties]


def leader(db: Database, sweep: str, goal: Goal | None) -> dict[str, Any] | None:
    """A sweep's best trial so far, as `ranking.ranked` would have it, without reading them all into memory."""
    reported = (jobs.c.sweep == sweep, type_coerce(jobs.c.metrics, Text) != "{}")
    names = [name for row in db.read(select(jobs.c.metrics).where(*reported).limit(20)) for name in row.metrics]
    if not (goal := goal.among(names) if goal else ranking.guess_goal(names)):
        return None
    score = _metric(dialect_of(db), storable(goal.metric))
    order = (jobs.c.state.in_([State.FAILED, State.CANCELLED]), score.desc() if goal.maximize else score)
    found = db.read(
        select(jobs.c.id, score).where(*reported, score.is_not(None)).order_by(*order, jobs.c.serial).limit(1)
    )
    return next(({"id": job_id, "metric": goal.metric, "value": float(value)} for job_id, value in found), None)


def projects(db: Database) -> list[str]:
    """Steps from each name to the next in the index, where DISTINCT would read every job's."""
    names = select(func.min(jobs.c.project).label("name")).cte(recursive=True)
    following = select(func.min(jobs.c.project)).where(jobs.c.project > names.c.name).scalar_subquery()
    names = names.union_all(select(following).where(names.c.name.is_not(None)))
    return [name for (name,) in db.read(select(names).limit(500)) if name is not None]


def _words(text: str) -> list[str]:
    try:
        words = shlex.split(re.sub(r"\s*([<>=!]=|[<>=])\s*", r"\1", text))
    except ValueError:  # a quote that is yet to be closed
        words = text.replace('"', " ").split()
    if len(words) > _MOST_WORDS or len(text) > 1000:
        raise UsageError(f"A search takes at most {_MOST_WORDS} words and 1,000 characters.")
    return words


def _matches(sql: Dialect, word: str) -> Condition:
    """`lr=0.1` and `loss<0.3` compare a metric or a parameter. Any other word is looked for in the job's text."""
    if comparison := _COMPARISON.fullmatch(storable(word)):
        name, sign, wanted = comparison.groups()
        value = func.coalesce(sql.value(jobs.c.metrics, name), sql.value(jobs.c.params, name))
        compare = _OPERATORS[sign]
        if math.isfinite(number := ranking.number(wanted)):
            return compare(sql.number(value), sql.literal(number)) & sql.is_number(value)
        if wanted.lower() in _TRUTHS:  # a flag is stored as JSON's true, and `--flag True` as typed
            return compare(case(_TRUTHS, value=func.lower(value), else_=func.lower(value)), _TRUTHS[wanted.lower()])
        return compare(sql.text(value), _NOT_FINITE.get(wanted.lower(), wanted))
    texts = (jobs.c.id, jobs.c.name, jobs.c.project, jobs.c.owner, jobs.c.reason, jobs.c.sweep)
    in_command = sql.contains(type_coerce(jobs.c.command, Text), json.dumps(word)[1:-1])
    ran_on = jobs.c.serial.in_(select(launches.c.job).where(launches.c.instance == word))
    is_named = or_(jobs.c.state == word.lower(), jobs.c.provider == word, ran_on)
    return or_(*(sql.contains(each, word) for each in texts), in_command, is_named)


def _metric(sql: Dialect, name: str) -> ColumnElement[Any]:
    """Null unless it is finite."""
    return sql.finite(sql.value(jobs.c.metrics, name))


def _runtime() -> ColumnElement[Any]:
    so_far = case((attempts.c.outcome.is_(None), time.time() - attempts.c.started_at), else_=attempts.c.runtime)
    return select(func.sum(so_far)).where(attempts.c.job == jobs.c.serial).scalar_subquery()


def _cost() -> ColumnElement[Any]:
    so_far = launches.c.cost + launches.c.rate * (time.time() - launches.c.rate_since) / 3600
    return select(func.sum(so_far)).where(launches.c.job == jobs.c.serial).scalar_subquery()
