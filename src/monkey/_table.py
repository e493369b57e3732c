"""Plain-text tables, for the terminal and for monkey.status."""

import shlex
import time
from collections.abc import Sequence
from typing import Any

from monkey.spec.units import format_duration


def printable(text: object) -> str:
    """One line, with nothing in it that a terminal would act on."""
    written = str(text)
    if written.isprintable():
        return written
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in written)


def table(header: Sequence[str], rows: Sequence[Sequence[object]], width: int | None = None) -> list[str]:
    cells = [list(header), *(["-" if cell is None else printable(cell) for cell in row] for row in rows)]
    widths = [max(len(row[column]) for row in cells) for column in range(len(header))]
    lines = ["  ".join(cell.ljust(size) for cell, size in zip(row, widths, strict=True)).rstrip() for row in cells]
    return [line if not width or len(line) <= width else line[: width - 1] + "…" for line in lines]


def command_line(command: Sequence[str]) -> str:
    return command[0] if len(command) == 1 else shlex.join(command)


def job_table(jobs: Sequence[dict[str, Any]], width: int | None = None) -> list[str]:
    """Under a job that is waiting or went wrong stands its reason."""
    rows = [
        [
            job["id"],
            job["name"],
            job["state"],
            time.strftime("%b %d %H:%M", time.localtime(job["created_epoch"])),
            format_duration(job["elapsed"]),
            format_duration(job["runtime"]) if job["started_at"] else None,
            job["command"],
        ]
        for job in jobs
    ]
    header, *lines = table(["ID", "NAME", "STATUS", "CREATED", "ELAPSED", "RUNTIME", "COMMAND"], rows, width)
    shown = [header]
    for job, line in zip(jobs, lines, strict=True):
        shown.append(line)
        if job["reason"] and job["state"] not in ("succeeded", "cancelled"):
            shown += table([f"  └ {printable(job['reason'])}"], [], width)
    return shown
