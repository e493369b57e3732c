"""Reading `-P NAME=VALUES`, and choosing the points of a grid or a random search."""

import itertools
import math
import random
import re
from collections.abc import Iterable, Iterator
from typing import Any

from monkey.common.errors import UsageError
from monkey.spec.sweeps.plan import MOST_TRIALS, Axis, Point

SWITCH = Axis(("true", "false"))

_TRUE, _FALSE = {"true", "yes", "on", "1"}, {"false", "no", "off", "0", ""}
_RANGE = re.compile(r"(-?\d{1,18})\.\.(-?\d{1,18})(?:\.\.(\d{1,18}))?")
_LIKE_A_DRAW = re.compile(r"\s*(log[_-]?)?(uniform|rand_?int)\(.*\)\s*", re.IGNORECASE)
_CALL = re.compile(r"(uniform|loguniform|randint|flag)\((.*)\)", re.DOTALL)


def check_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][\w.-]*", name):
        raise UsageError(f"{name!r} cannot name a parameter. Use letters, digits, _, - and dots, as in -P lr=0.1,0.01.")
    return name


def switch_in(text: str) -> str | None:
    """The flag in `flag(--amp)`."""
    call = _CALL.fullmatch(text.strip())
    return call[2].strip() if call and call[1] == "flag" else None


def switch_value(name: str, text: str) -> str:
    if text.lower() not in _TRUE | _FALSE:
        raise UsageError(f"`{name}` is a flag, so each point needs true or false for it, not {text!r}.")
    return "true" if text.lower() in _TRUE else "false"


def parse_axis(name: str, text: str) -> Axis:
    if not text:
        raise UsageError(f"-P {name} has no values. Give some, as in -P {name}=1,2,3.")
    if switch_in(text):
        return SWITCH
    items = _split(name, text)
    if len(items) == 1 and (call := _CALL.fullmatch(text.strip())):
        return _drawn(name, call[1], call[2])
    if near_miss := next(filter(_LIKE_A_DRAW.fullmatch, items), None):
        raise UsageError(f"-P {name}={near_miss}: a range is one of uniform, loguniform and randint, and stands alone.")
    return listed(name, (value for item in items for value in _expand(name, item)))


def listed(name: str, values: Iterable[str]) -> Axis:
    taken = tuple(itertools.islice(values, MOST_TRIALS + 1))
    if not 0 < len(taken) <= MOST_TRIALS:
        raise UsageError(
            f"`{name}` needs at least one value and at most {MOST_TRIALS:,}. To draw from more, use randint(LOW,HIGH)."
        )
    return Axis(taken)


def size_of(space: dict[str, Axis]) -> float:
    """How many different points it has."""
    return math.prod(math.inf if axis.draw else len(axis.values) for axis in space.values())


def _split(name: str, text: str) -> list[str]:
    """At commas, but for those in brackets or after a backslash."""
    items, depth = [""], 0
    for token in re.findall(r"\\,|.", text, re.DOTALL):
        depth = max(0, depth + (token in "([{") - (token in ")]}"))
        if token == "," and not depth:
            items.append("")
        else:
            items[-1] += token[-1]
    if depth:
        raise UsageError(f"-P {name} opens a bracket and does not close it. To give such a value, use --points FILE.")
    return items


def _expand(name: str, item: str) -> Iterator[str]:
    if match := _RANGE.fullmatch(item):
        first, last, step = int(match[1]), int(match[2]), int(match[3] or 1)
        if last < first or not step:
            raise UsageError(f"-P {name}={item} is empty. Write FIRST..LAST or FIRST..LAST..STEP, counting up.")
        digits = len(match[1]) if match[1].startswith("0") else 0
        yield from (str(number).zfill(digits) for number in range(first, last + 1, step))
    elif re.fullmatch(r"[-\d][\d.e-]*\.\.[-\d][\d.e-]*", item):
        raise UsageError(f"-P {name}={item}: `..` counts whole numbers. List the values, or use uniform(LOW,HIGH).")
    else:
        yield item


def _drawn(name: str, kind: Any, bounds: str) -> Axis:
    try:
        low, high = map(int if kind == "randint" else float, bounds.split(","))
    except ValueError:
        low = high = 0
    if not (low < high and abs(low) + abs(high) < 1e18 and (low > 0 or kind != "loguniform")):
        example = {"uniform": "0,0.5", "loguniform": "1e-5,1e-1", "randint": "16,256", "flag": "--amp"}[kind]
        raise UsageError(f"-P {name}={kind}({bounds}) cannot be drawn from. Write it like {kind}({example}).")
    return Axis(draw=kind, low=low, high=high)


def refuse_too_many(count: int) -> None:
    if count > MOST_TRIALS:
        raise UsageError(
            f"A sweep has at most {MOST_TRIALS:,} trials, and this would have more. "
            "Narrow it, or take a sample of it with --trials N."
        )


def choose_points(rows: list[Point], space: dict[str, Axis], trials: int | None, seed: int) -> list[Point]:
    """Each row crossed with the grid; or with `trials`, that many at random, and from a grid none twice."""
    chance = random.Random(seed)
    refuse_too_many(trials or 0)
    if drawn := [name for name, axis in space.items() if axis.draw]:
        if not trials:
            raise UsageError(f"-P {drawn[0]} is a range to draw from. Say how many points to draw, with --trials N.")
        return [{**chance.choice(rows), **{n: draw(axis, chance) for n, axis in space.items()}} for _ in range(trials)]
    size = len(rows) * math.prod(len(axis.values) for axis in space.values())
    if not trials or trials >= size:
        refuse_too_many(size)
        grid = list(itertools.product(*(axis.values for axis in space.values())))
        return [{**row, **dict(zip(space, values, strict=True))} for row in rows for values in grid]
    chosen: dict[int, None] = {}
    while len(chosen) < trials:
        chosen[chance.randrange(size)] = None
    return [_point_at(index, rows, space) for index in chosen]


def _point_at(index: int, rows: list[Point], space: dict[str, Axis]) -> Point:
    point = {}
    for name, axis in space.items():
        index, place = divmod(index, len(axis.values))
        point[name] = axis.values[place]
    return {**rows[index], **point}


def draw(axis: Axis, chance: random.Random) -> str:
    if axis.draw == "loguniform":
        return axis.text(math.exp(chance.uniform(math.log(axis.low), math.log(axis.high))))
    if axis.draw == "randint":
        return axis.text(chance.randint(int(axis.low), int(axis.high)))
    return axis.text(chance.uniform(axis.low, axis.high)) if axis.draw else chance.choice(axis.values)
