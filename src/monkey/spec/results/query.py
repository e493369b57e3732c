"""What a table or a figure is to show."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from monkey.common.errors import UsageError
from monkey.spec.sweeps.plan import Goal

_NAMED = 12  # in a message


@dataclass(frozen=True)
class Query:
    """The options of `monkey compare`, under the same names."""

    at: str | None = None  # `max:NAME`, `min:NAME` or `last`. Without it, the goal decides.
    mean_over: list[str] = field(default_factory=list)
    best_over: list[str] = field(default_factory=list)
    metrics: list[str] = field(default_factory=list)
    sort: str | None = None
    reverse: bool = False


def parse_at(text: str) -> Goal | None:
    """None stands for `last`."""
    if text == "last":
        return None
    which, _, name = text.partition(":")
    if which not in ("max", "min") or not name:
        raise UsageError(f"--at takes max:NAME, min:NAME or last, as in max:val_acc. It was given {text!r}.")
    return Goal(name, maximize=which == "max", best=True)


def parse_goal(text: str, *, maximize: bool) -> Goal:
    """Of `val_acc`, or of `max(val_acc)`."""
    if not (found := re.fullmatch(r"\s*(max|min)\((.*)\)\s*", text)):
        return Goal(text, maximize)
    goal = Goal(found[2].strip() or "NAME", maximize, best=True)
    if (found[1] == "max") != maximize or not found[2].strip():
        flag = "--maximize" if maximize else "--minimize"
        raise UsageError(
            f"{flag} cannot take {text!r}. To judge a trial by its best value, write --maximize 'max({goal.metric})' "
            f"or --minimize 'min({goal.metric})'."
        )
    return goal


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence with the near matches, if there are any, after a space."""
    import difflib

    names = list(dict.fromkeys(known))
    near = difflib.get_close_matches(name, names, 3) or [each for each in names if name.lower() in each.lower()][:3]
    return f" Did you mean {' or '.join(f'`{each}`' for each in near)}?" if near else ""


def unknown(name: str, kind: str, known: Collection[str], also: Collection[str] = ()) -> UsageError:
    """The error for a name that no job has. `kind` says what the `known` are, and `also` has others that would do."""
    guess = suggestion(name, [*known, *also])
    listed = ", ".join(list(known)[:_NAMED]) + ", …" * (len(known) > _NAMED)
    having = f"Their {kind} are {listed}." if known else f"They have no {kind}."
    return UsageError(f"None of these jobs has `{name}`.{guess} {having}")
