"""Plain-text tables, for the terminal and for monkey.status."""

import shlex
from collections.abc import Mapping, Sequence
from datetime import datetime

from monkey.common.units import format_money


def printable(text: object) -> str:
    """One line, with nothing in it that a terminal would act on."""
    written = str(text)
    if written.isprintable():
        return written
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in written)


def one_line(text: str | None, most: int | None = None) -> str | None:
    """Of text that may have several lines, and cut short if it has more than `most` characters."""
    line = text and " ".join(text.split())
    return f"{line[: most - 1]}…" if line and most and len(line) > most else line


def table(header: Sequence[str], rows: Sequence[Sequence[object]], width: int | None = None) -> list[str]:
    cells = [list(header), *(["-" if cell is None else printable(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
    return [line if not width or len(line) <= width else line[: width - 1] + "…" for line in lines]


def number_text(value: float | str | None, digits: int = 5) -> str | None:
    """With that many significant digits, but all of those before the point."""
    if isinstance(value, str | None):
        return value
    if digits > 15:  # Further ones would show how it is stored in binary.
        return repr(value)
    return f"{value:.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value:z.{digits}g}"


def with_reasons(lines: list[str], reasons: Sequence[str | None]) -> list[str]:
    """A table with each row's reason, if it has one, on a line below it."""
    shown = lines[:1]
    for line, reason in zip(lines[1:], reasons, strict=True):
        shown += [line, f"  └ {printable(reason)}"] if reason else [line]
    return shown


def facts(rows: Mapping[str, object]) -> list[str]:
    """Labels and values in two columns, less those that are empty."""
    shown = {label: ", ".join(value) if isinstance(value, list) else value for label, value in rows.items() if value}
    size = max(map(len, shown))
    return [f"{label:<{size}}  {printable(value)}" for label, value in shown.items()]


def local_time(moment: str, form: str = "%Y-%m-%d %H:%M:%S") -> str:
    return datetime.fromisoformat(moment).astimezone().strftime(form)


def command_line(command: Sequence[str]) -> str:
    return command[0] if len(command) == 1 else shlex.join(command)


def cost_text(cost: float | None, budget: float | None = None) -> str | None:
    if budget is not None:
        return f"{format_money(cost or 0)} of {format_money(budget)}"
    return None if cost is None else format_money(cost)
