"""What is typed into the search box, as conditions on jobs."""

import json
import math
import operator
import re
import shlex
from collections.abc import Callable
from typing import Any

from sqlalchemy import ColumnElement, Text, case, false, func, or_, select, type_coerce

from monkey.common.errors import UsageError
from monkey.core.store.db.schema import jobs, launches, sweeps
from monkey.core.store.history import SHOWN_STATE, has_tag
from monkey.core.store.search.dialects import Dialect, Expression
from monkey.core.store.text import storable
from monkey.spec.sweeps import ranking

Condition = ColumnElement[bool]

_COMPARISON = re.compile(r"([^<>=!]+)(<=|>=|!=|==|=|<|>)(.+)")
_SPACED_SIGN = re.compile(r"""('[^']*'|"[^"]*")|\s*([<>=!]=|[<>=])\s*""")  # What is quoted keeps its spaces.
_NOT_FINITE = {"nan": "NaN", "inf": "Infinity", "infinity": "Infinity", "-inf": "-Infinity", "-infinity": "-Infinity"}
_TRUTHS = {"true": "1", "false": "0"}
_ORDERS: dict[str, Callable[[Any, Any], Condition]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_MOST_WORDS = 50
_LONGEST = 1000


class BadSearch(UsageError):
    """It is told beside the search box, where it can be mended."""


def conditions_of(sql: Dialect, text: str) -> list[Condition]:
    """`lr=0.1` and `loss<0.3` compare a value. Any other word is looked for in the job's text."""
    try:
        words = shlex.split(_SPACED_SIGN.sub(r"\1\2", text[:_LONGEST]))
    except ValueError:  # A quote is yet to be closed.
        words = text.replace('"', " ").split()
    if len(words) > _MOST_WORDS or len(text) > _LONGEST:
        raise BadSearch(f"A search takes at most {_MOST_WORDS} words and {_LONGEST:,} characters.")
    return [
        _compares(sql, *found.groups()) if (found := _COMPARISON.fullmatch(storable(word))) else _mentions(sql, word)
        for word in words
    ]


def _mentions(sql: Dialect, word: str) -> Condition:
    texts = (jobs.c.id, jobs.c.name, jobs.c.project, jobs.c.owner, jobs.c.reason, jobs.c.sweep, jobs.c.note)
    in_lists = (sql.contains(type_coerce(each, Text), json.dumps(word)[1:-1]) for each in jobs.c["command", "tags"])
    is_named = or_(SHOWN_STATE.in_([storable(word.lower())]), jobs.c.provider == word, _ran_on(word))
    return or_(*(sql.contains(each, word) for each in texts), *in_lists, is_named)


def _compares(sql: Dialect, name: str, sign: str, wanted: str) -> Condition:
    (params, metrics), number = _values(sql, name), ranking.number(wanted)
    values = [*params, *metrics]
    # With `--loss mse`, `loss<0.3` can only mean the metric.
    as_number = func.coalesce(*map(sql.number, params), *map(sql.metric, metrics), None)
    if sign in _ORDERS:
        if not math.isfinite(number):
            raise BadSearch(f"`{name}{sign}{wanted}` compares with `{wanted}`, which is no finite number.")
        return _ORDERS[sign](as_number, sql.literal(number))
    if math.isfinite(number):
        equal = as_number == sql.literal(number)
    elif wanted.lower() in _TRUTHS:  # A flag is stored as JSON's true, and `--flag True` as typed.
        lowered = func.lower(func.coalesce(*values, None))
        equal = case(_TRUTHS, value=lowered, else_=lowered) == _TRUTHS[wanted.lower()]
    else:
        equal = or_(*(sql.text(value).in_([wanted, _NOT_FINITE.get(wanted.lower(), wanted)]) for value in values))
    fact = _fact(name, wanted)
    equal = equal if fact is None else equal | fact
    if sign != "!=":
        return equal
    unequal = ~func.coalesce(equal, false())
    return unequal & func.coalesce(*values, None).is_not(None) if fact is None else unequal


def _values(sql: Dialect, name: str) -> tuple[list[Expression], list[Expression]]:
    """The parameters that a name may mean, and the metric. Those go first: a script may print its `lr` as it decays."""
    kind, _, bare = name.partition(":")
    if kind not in ("param", "metric") or not bare:
        kind, bare = "", name
    params = [sql.value(jobs.c.params, each) for each in dict.fromkeys([bare, bare.replace("_", "-")])]
    return params * (kind != "metric"), [sql.value(jobs.c.metrics, bare)] * (kind != "param")


def _fact(name: str, wanted: str) -> Condition | None:
    """Of what every job has, such as its state."""
    if name in ("state", "status"):
        return SHOWN_STATE.in_([wanted.lower()])
    if name in ("name", "project", "owner", "provider"):
        return func.lower(jobs.c[name]) == func.lower(wanted)
    if name in ("tag", "tags"):
        return has_tag(jobs.c.tags, wanted)
    if name in ("id", "sweep"):
        by_id = (jobs.c[name] == wanted) | jobs.c[name].endswith(f"-{wanted}", autoescape=True)
        return by_id if name == "id" else by_id | jobs.c.sweep.in_(select(sweeps.c.id).where(sweeps.c.name == wanted))
    return _ran_on(wanted) if name == "machine" else None


def _ran_on(machine: str) -> Condition:
    return jobs.c.serial.in_(select(launches.c.job).where(launches.c.instance == machine))
