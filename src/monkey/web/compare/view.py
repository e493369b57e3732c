"""The view that an address holds, as options of `monkey compare` and `monkey plot`."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field

from monkey.spec.results.query import Query

MOST_TYPED = 30  # More ids than this go in a file, and not on the command line.


@dataclass(frozen=True)
class View:
    metric: str = ""  # It orders the rows.
    best: str = ""  # With `highest` or `lowest`, those come first.
    at: str = ""
    mean_over: list[str] = field(default_factory=list)
    best_over: list[str] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)
    curve: str = ""
    log: bool = False
    page: int = 1
    filters: dict[str, list[str]] = field(default_factory=dict)  # These are as `Filter.parse` takes them.

    @classmethod
    def parse(cls, query: dict[str, list[str]], page: int = 1) -> "View":
        def one(key: str) -> str:
            return query.get(key, [""])[-1]

        return cls(
            metric=one("metric"),
            best=one("best"),
            at=one("at"),
            mean_over=query.get("mean_over", []),
            best_over=query.get("best_over", []),
            columns=query.get("column", []),
            curve=one("curve"),
            log=one("scale") == "log",
            page=page,
            filters={key: terms for key, terms in query.items() if key.startswith(("param:", "metric:"))},
        )


def for_figure(query: Query) -> Query:
    """Less the options that `monkey plot` does not have."""
    return Query(at=query.at, mean_over=query.mean_over, best_over=query.best_over)


def compare_command(jobs: list[str], query: Query) -> str:
    return f"monkey compare {_named(jobs)} {shlex.join(_options(query))}".strip()


def plot_command(jobs: list[str], query: Query, metric: str, *, log: bool) -> str:
    options = [*_options(for_figure(query)), *["--log"] * log, "-o", "figure.pdf"]
    words = [*options, "--", metric] if metric.startswith("-") else [metric, *options]
    return f"monkey plot {_named(jobs)} {shlex.join(words)}"


def _named(jobs: list[str]) -> str:
    return " ".join(jobs) if len(jobs) <= MOST_TYPED else "$(cat jobs.txt)"


def _options(query: Query) -> list[str]:
    given: dict[str, Sequence[str | None]] = {
        "--at": [query.at],
        "--mean-over": query.mean_over,
        "--best-over": query.best_over,
        "--sort": [query.sort],
        "-m": query.metrics,
    }
    words = [word for flag, values in given.items() for value in values if value for word in (flag, value)]
    return words + ["--reverse"] * query.reverse
