"""The signs beside a value that is not quite what was asked for."""

from monkey.spec.views.results import GroupRow, Mark

MARKS: dict[Mark, tuple[str, str]] = {
    "earlier": ("*", "no point at the chosen step, so the last one before it is taken"),
    "once": ("†", "reported only once, and not at the chosen step, so it may be of a later model"),
    "repeated": ("‡", "the chosen step was reported several times, so its last point is taken, which may be later"),
    "order": ("§", "logged at other steps but as often, so the points are paired in order"),
    "later": ("¶", "first reported after the chosen step, so no value is taken"),
    "clock": ("?", "counted on another clock, so no value is taken; log it with the same step"),
    "lost": ("!", "the curve is not in Monkey's home, so the best value is not known"),
}


def has_mixed_code(row: GroupRow) -> bool:
    """Also if one job went on from a checkpoint of earlier code."""
    return len(row["code"]) > 1 or any(code.endswith("+") for code in row["code"])
