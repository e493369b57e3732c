"""The metrics and parameters of some jobs, as the columns of a table."""

from collections.abc import Collection, Sequence
from typing import Any

from monkey.common.abbreviate import names_apart, numbers_apart
from monkey.spec.views.jobs import Params
from monkey.spec.views.results import Scored
from monkey.web.rendering import text_of


def title_of(kind: str, name: str, params: Collection[str]) -> str:
    """Where both have a name, the bare one is the parameter, as it is in a search."""
    return f"metric:{name}" if kind == "metric" and name in params else name


def values_of(job: Scored, kind: str) -> Params:
    return job["metrics"] if kind == "metric" else job["params"]


def cells(jobs: Sequence[Scored], kind: str, names: Sequence[str]) -> list[list[str]]:
    """A row for each job. The template would take several times as long over so many."""
    columns = [_texts(kind, [values_of(job, kind).get(name) for job in jobs]) for name in names]
    return [[column[index] for column in columns] for index in range(len(jobs))]


def _texts(kind: str, values: list[Any]) -> list[str]:
    if kind == "metric":
        rounded = numbers_apart(values)
        return [rounded.get(value, "") for value in values]
    texts = [text_of(value) for value in values]
    return list(map(names_apart(texts).__getitem__, texts))
