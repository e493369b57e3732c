"""The filters of a comparison, as the address holds them: `param:lr=[0.001,0.01]`, `param:opt="adam"`, `metric:x=null`.

They name values and not places on an axis, so they mean the same however the axis is drawn.
"""

import json
import math
from dataclasses import dataclass
from typing import Any

from monkey.common.errors import UsageError
from monkey.spec.sweeps import ranking
from monkey.spec.views.results import ResultView
from monkey.web.columns import values_of
from monkey.web.rendering import text_of

LARGEST = 1e300  # Beyond it, the length of an axis would overflow.

Value = float | str


def value_of(job: ResultView, key: str) -> Value | None:
    """A parameter is a number wherever it reads as one. A result is a number or nothing."""
    kind, _, name = key.partition(":")
    given = values_of(job, kind).get(name)
    if not isinstance(given, bool) and abs(number := ranking.number(given)) < LARGEST:
        return number
    return None if given is None or kind == "metric" else text_of(given)


def in_order(value: Value) -> tuple[bool, Value]:
    """Numbers come before text."""
    return isinstance(value, str), value


def missing_text(key: str) -> str:
    return "no result" if key.startswith("metric:") else "not set"


@dataclass
class Filter:
    key: str  # `param:NAME` or `metric:NAME`
    ranges: list[tuple[Value, Value]]  # with both ends
    missing: bool  # whether a job without such a value passes

    @classmethod
    def parse(cls, key: str, terms: list[str]) -> "Filter":
        try:
            given = [json.loads(term, parse_int=float) for term in terms]
            return cls(key, [_range(each) for each in given if each is not None], None in given)
        except (ValueError, RecursionError):
            raise UsageError(f'Write the filter `{key}` as a value, like `"adam"`, or a range, like `[0,1]`.') from None

    def passes(self, value: Value | None) -> bool:
        if value is None:
            return self.missing
        return any(in_order(low) <= in_order(value) <= in_order(high) for low, high in self.ranges)

    def __str__(self) -> str:
        ranges = [text_of(low) if low == high else f"{text_of(low)} to {text_of(high)}" for low, high in self.ranges]
        return ", ".join(ranges + [missing_text(self.key)] * self.missing)


def _range(term: Any) -> tuple[Value, Value]:
    ends = term if isinstance(term, list) else [term, term]
    if not all(isinstance(end, str) or (isinstance(end, float) and math.isfinite(end)) for end in ends):
        raise ValueError
    low, high = sorted(ends, key=in_order)
    return low, high
