"""`monkey top`."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from monkey.cli.common import client, jobs_argument, json_option, print_json, print_lines, width
from monkey.common.tables import one_line, table
from monkey.common.units import format_duration, format_size

if TYPE_CHECKING:
    from monkey.spec.views.usage import GpuUseView, UseView

_REFRESH = 2.0
_FIRST_SAMPLE = 6.0  # A job has one after so many seconds at most, if its machine is well.
_HEADER = ["JOB", "NAME", "WHERE", "TIME", "CPUS", "MEMORY", "GPU", "GPU USE", "GPU MEMORY", ""]


@click.command()
@jobs_argument(required=False)
@json_option
def top(jobs: tuple[str, ...], as_json: bool) -> None:
    """Show the CPU, memory and GPU use of running jobs.

    It takes jobs and sweeps, and with none it shows all that run. At a terminal it keeps up to date until Ctrl-C.
    Elsewhere, and with --json, it prints once. Idle GPUs are marked, and a figure that is not known is a dash.
    """
    core = client()

    def ask() -> list[UseView]:
        found: list[UseView] = core.get("top", job=list(jobs))
        return found

    if sys.stdout.isatty() and not as_json:
        _watch(ask)
        return
    rows, deadline = ask(), time.monotonic() + _FIRST_SAMPLE
    while any(map(_is_starting, rows)) and time.monotonic() < deadline:
        time.sleep(0.5)
        rows = ask()
    print_json(rows) if as_json else print_lines(frame(rows))


def _is_starting(row: UseView) -> bool:
    return bool(row["host"]) and not row["sampled_at"] and row["runtime"] < _FIRST_SAMPLE


def _watch(ask: Callable[[], list[UseView]]) -> None:
    from rich.live import Live
    from rich.text import Text

    rows = ask()
    with Live(auto_refresh=False) as live:
        while True:
            lines, room = frame(rows, width()), (os.get_terminal_size().lines or 24) - 1
            if len(lines) > room:
                lines[room - 1 :] = [f"{len(lines) - room + 1} more lines; `monkey top | less` has them all"]
            shown = Text("\n".join(lines))
            shown.highlight_regex(r"(?<=%  )idle( \d\w+)?", "bold yellow")
            live.update(shown, refresh=True)
            time.sleep(_REFRESH)
            rows = ask()


def frame(rows: list[UseView], columns: int | None = None) -> list[str]:
    """A line for each job or member, and one more for each further GPU that it has."""
    if not rows:
        return ["No job is running."]
    cells: list[list[object]] = []
    for row in rows:
        first, *others = [_gpu_cells(each) for each in row["gpus"]] or [[None, None, None, ""]]
        own = [
            row["id"][-3 if columns else 0 :] + ("" if row["rank"] is None else f" rank {row['rank']}"),
            one_line(row["name"], 16 if columns else None),
            row["host"] and one_line(row["host"], 16 if columns else None),
            row["host"] and format_duration(round(row["runtime"])),
            None if row["cpus"] is None else f"{row['cpus']:.1f}/{row['cpus_reserved']:g}",
            _of(row["memory"], row["memory_reserved"]),
        ]
        cells.append([*own, *first[:-1], "; ".join(filter(None, [first[-1], row["caveat"]]))])
        cells += [[*[""] * len(own), *each] for each in others]
    return table(_HEADER, cells, columns)


def _gpu_cells(gpu: GpuUseView) -> list[str | None]:
    idle = f"idle {format_duration(seconds)}" if (seconds := gpu["idle_for"] or 0) >= 10 else "idle"
    use = None if gpu["use"] is None else f"{gpu['use']}%" + f"  {idle}" * gpu["idle"]
    in_all = [None if gpu["total_use"] is None else f"{gpu['total_use']}%", _of(gpu["total_memory"], None)]
    together = f": {' and '.join(filter(None, in_all))} in all" if any(in_all) else ""
    return [str(gpu["index"]), use, _of(gpu["memory"], gpu["capacity"]), f"shared{together}" * gpu["shared"]]


def _of(used: int | None, most: int | None) -> str | None:
    return None if used is None else format_size(used) + (f"/{format_size(most)}" if most else "")
