"""Which of the numbers at a name is its value: `2.5 (1.5)`, `9880/10000` and `0.87 (0.03)` each have two."""

from __future__ import annotations

import re

from ..names import Kind
from .pairs import Trust, Value
from .plans import Plan
from .shapes import is_whole, number


def value_of(value: Value, plan: Plan, numbers: list[str]) -> float | None:
    """None if that is in doubt."""
    text, name = numbers[value.index], value.name
    found = number(text)
    if value.whole is not None:
        whole = numbers[value.whole]
        is_share = is_whole(text) and is_whole(whole) and re.search("acc|err|success|score", name.short)
        return found / number(whole) if is_share and 0 <= found <= number(whole) != 0 else None
    if "." not in text and is_whole(text) and not value.is_percent and ("," in text or not _may_be_whole(value, plan)):
        return None
    if value.neighbour is not None and not is_whole(numbers[value.neighbour]):
        return None
    if value.second is None:
        return found
    second = number(numbers[value.second])
    if value.second_is_mean or plan.counters.step is not None:
        return second
    if abs(second - 100 * found) <= 0.5 < found * 100 or 0 <= second < found / 4:  # the same in percent, or its spread
        return found
    return second if plan.counters.epoch is not None or found == second else None


def _may_be_whole(value: Value, plan: Plan) -> bool:
    """Most whole numbers in a log count something."""
    kind = value.name.kind
    if not value.has_sign:
        return kind is Kind.MEASURE and not plan.counters.is_empty
    if value.is_tight and kind is not Kind.MEASURE:
        return False
    if value.trust is Trust.SURE:
        return True
    return value.trust is Trust.FOR_NOW and kind is Kind.OTHER and not value.name.short.endswith("s")
