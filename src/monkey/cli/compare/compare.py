"""`monkey compare` and `monkey metrics`."""

from __future__ import annotations

import csv
import gc
import io
import re
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import click

from monkey.cli.common import client, job_argument, jobs_argument, json_option, note, print_json, print_lines, width
from monkey.common.errors import UsageError
from monkey.common.tables import printable, table
from monkey.common.units import plural

if TYPE_CHECKING:
    from monkey.spec.views.results import ComparisonView, CurveView, ResultView


_NEWEST = 20
_WIDEST_TABLE = 8  # metrics, and on a terminal parameters; --csv has them all


@click.command()
@jobs_argument(required=False)
@click.option(
    "--sort",
    metavar="METRIC",
    help="Put the best first by this metric: names such as `loss` and `error` ascend, and others descend. A "
    "parameter ascends; write params.NAME if a metric has its name.",
)
@click.option("--reverse", is_flag=True, help="Turn the order round.")
@click.option(
    "-m",
    "--metric",
    "wanted",
    multiple=True,
    metavar="NAME",
    help="Show only these metrics. The table otherwise shows eight.",
)
@click.option(
    "-n",
    "--num-jobs",
    type=click.IntRange(0, 10**9),
    metavar="N",
    help="Show only the first N rows. 0 gives all, and with no id every job of the project.",
)
@click.option(
    "--csv",
    "as_csv",
    is_flag=True,
    help="Print all metrics as CSV, unrounded. Text that a spreadsheet would run as a formula gets an apostrophe.",
)
@json_option
def compare(
    jobs: tuple[str, ...],
    sort: str | None,
    reverse: bool,
    wanted: tuple[str, ...],
    num_jobs: int | None,
    as_csv: bool,
    as_json: bool,
) -> None:
    """Show parameters and results side by side.

    It takes jobs or a sweep. With none, it takes this project's newest 20 jobs and all other trials of their sweeps.
    With --json it prints a list of jobs, each with its `snapshot` and `code`.
    """
    from monkey.spec.sweeps import ranking
    from monkey.spec.sweeps.plan import Goal

    gc.disable()  # a large sweep is many small objects, and none is garbage
    project, limit = None if jobs else _this_project(), 0 if num_jobs == 0 else max(_NEWEST, num_jobs or 0)
    answer: ComparisonView = client().post("results", jobs=jobs, project=project, limit=limit, whole=as_json)
    found, names = answer["jobs"], answer["metrics"]
    varying, shared = ranking.parameters(found)
    params = {key: name for name in (*varying, *shared) for key in (f"params.{name}", name)}
    for name in [*wanted, *filter(None, [sort])]:
        if names and name not in names and name not in params:
            raise UsageError(f"None of these jobs has `{name}`. Their metrics are {', '.join(names)}.")

    goal = Goal(**answer["goal"]) if answer["goal"] else None
    if sort and not (goal and goal.metric == sort):
        goal = ranking.goal_for(sort) if sort in names else None
    if goal:
        found = ranking.ranked(found, Goal(goal.metric, goal.maximize != reverse))
    elif sort:
        found = ranking.by_parameter(found, params.get(sort, sort), descending=reverse)
    elif reverse:
        found = found[::-1]
    shown = found[: num_jobs or None]

    notes = [*answer["warnings"], answer["code_note"]]
    if answer["goal_note"] and not sort:
        notes.append(f"{answer['goal_note']}. {'' if goal else 'They are not ranked. '}--sort NAME chooses the order")
    if len(shown) < len(found):
        notes.append(f"these are the first {len(shown):,} of {len(found):,} rows")
    if answer["left_out"]:
        notes.append(f"this leaves out {plural(answer['left_out'], 'older job')} of {project}; -n 0 takes all")
    if as_json:
        print_json(shown)
    elif found or as_csv:
        results = [name for name in wanted if name in names or name not in params]
        if not wanted:
            results = [name for name in names if not _echoes_a_parameter(name, found)]
            results.sort(key=lambda name: not goal or name != goal.metric)
        if (more := len(results) - _WIDEST_TABLE) > 0 and not (wanted or as_csv):
            notes.append(f"{plural(more, 'more metric')}: choose with -m NAME, or see all with --csv")
            del results[_WIDEST_TABLE:]
        settings = varying if found[1:] else list(shared)
        if (more := len(settings) - _WIDEST_TABLE) > 0 and width() and not as_csv:  # They would push the results off.
            notes.append(f"{plural(more, 'more parameter')}: see all with --csv")
            del settings[_WIDEST_TABLE:]
        _print_rows(shown, settings, results, bool(answer["code_note"]), as_csv)
    else:
        notes.append(f"The project {project} has no jobs yet" if project else "It has no trials yet")
    for text in filter(None, notes):
        note(printable(f"{text[0].upper()}{text[1:]}."))


def _print_rows(jobs: list[ResultView], params: list[str], metrics: list[str], marked: bool, as_csv: bool) -> None:
    """`marked` adds the code that each ran."""
    from monkey.common.abbreviate import numbers_apart

    facts = ["id", *["name"] * as_csv, "state", *["code"] * marked]
    headings = [f"params.{name}" if name in ("name", *facts, *metrics) else name for name in params]
    columns: list[Sequence[object]] = [[job.get(fact) for job in jobs] for fact in facts]
    columns += [[job["params"].get(name) for job in jobs] for name in params]
    for name in metrics:
        values = [job["metrics"].get(name) for job in jobs]
        columns.append(values if as_csv else list(map(numbers_apart(values).get, values)))
    rows = list(zip(*columns, strict=True))
    if as_csv:
        print_csv([*facts, *headings, *metrics], rows)
    else:
        print_lines(table([*map(str.upper, facts), *headings, *metrics], rows, width()))


def _echoes_a_parameter(name: str, jobs: list[ResultView]) -> bool:
    """Scripts often print their settings, as in `lr=0.1`."""
    from monkey.spec.sweeps.ranking import number

    dashed = name.replace("_", "-")
    having = (job for job in jobs if name in job["metrics"])
    return all(number(job["params"].get(name, job["params"].get(dashed))) == job["metrics"][name] for job in having)


def _this_project() -> str:
    from monkey.client.project.root import find_project

    return find_project().name()


def print_csv(header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    sink = io.TextIOWrapper(sys.stdout.buffer, encoding="utf-8", errors="backslashreplace", newline="")
    writer = csv.writer(sink)
    writer.writerow(map(_as_text, header))
    writer.writerows(map(_as_text, row) for row in rows)
    sink.flush()
    sink.detach()


def _as_text(cell: object) -> object:
    """A spreadsheet runs what starts like a formula; a leading apostrophe keeps it text."""
    looks_like_formula = isinstance(cell, str) and (cell.lstrip()[:1] in tuple("=+-@") or cell[:1] in ("\t", "\r"))
    if looks_like_formula and not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|-Infinity", str(cell)):
        return f"'{cell}"
    return cell


@click.command()
@job_argument
@click.argument("names", nargs=-1, metavar="[NAME]...")
@click.option(
    "--points",
    type=click.IntRange(4, 10**9),
    metavar="N",
    help="Thin each curve to about N points. Both ends stay, and of each stretch the lowest, the highest and one "
    "that is not finite. Drawings are always thinned so.",
)
@click.option(
    "--csv",
    "as_csv",
    is_flag=True,
    help="Print CSV, with a row for each step and a column for each metric. Metrics that count in different units have "
    "rows of their own.",
)
@json_option
def metrics(job: str, names: tuple[str, ...], points: int | None, as_csv: bool, as_json: bool) -> None:
    """Draw a job's curves, or print their points.

    With --json it prints, for each name, the `steps`, the `values`, the `count` of points before thinning, the `unit`
    of the steps (step, epoch or report), the `source`, and the `file` or printed `line` of the last point.
    """
    from monkey.cli.compare.plot import plot

    columns = min(width() or 100, 160)
    curves: dict[str, CurveView] = client().get(
        "curves", job=job, name=names, points=points or (0 if as_csv or as_json else columns * 6)
    )
    if missing := [name for name in names if name not in curves]:
        known = ", ".join(client().get("job", job=job)["metrics"]) or "none so far"
        raise UsageError(f"The job has no metric `{missing[0]}`. It has {known}.")
    if as_json:
        print_json(curves)
    elif as_csv:
        print_csv(["step", *curves], _by_step(list(curves.values())))
    elif not curves:
        note(
            "It has no metrics so far. They come from output like `loss: 0.3`, a trainer's log files and monkey.log()."
        )
    else:
        drawn = {name: curve for name, curve in curves.items() if name != "epoch" or name in names or len(curves) == 1}
        print_lines([line for name, curve in drawn.items() for line in ["", *plot(name, curve, columns)]][1:])


def _by_step(curves: list[CurveView]) -> Iterable[list[object]]:
    """A row for each step, and a further one each time that a metric has the same step again.

    A row is one moment, so step 3 shares none with epoch 3, nor with the third of some other count.
    """
    rows: dict[tuple[str, float, int], list[object]] = {}
    for column, curve in enumerate(curves, 1):
        axis = curve["unit"]
        if axis == "report":  # `monkey.log` counts each name's own
            axis += f" {curve['source']} {curve['count'] if curve['source'] == 'monkey.log' else ''}"
        repeats: dict[float, int] = {}
        for step, value in zip(curve["steps"], curve["values"], strict=True):
            repeats[step] = repeats.get(step, -1) + 1
            rows.setdefault((axis, step, repeats[step]), [step, *[None] * len(curves)])[column] = value
    return (rows[key] for key in sorted(rows))
