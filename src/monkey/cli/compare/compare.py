"""`monkey compare`."""

from __future__ import annotations

import gc
from typing import TYPE_CHECKING

import click

from monkey.cli.common import client, jobs_argument, json_option, print_json, print_lines, width
from monkey.cli.compare.shared import at_option, best_over_option, mean_over_option, print_notes, print_text

if TYPE_CHECKING:
    from monkey.spec.views.results import TableView


_NEWEST = 20
_WIDEST_TABLE = 8  # metrics, and on a terminal parameters; --csv has them all


@click.command()
@jobs_argument(required=False)
@at_option
@mean_over_option
@best_over_option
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
    "--format",
    "form",
    type=click.Choice(["table", "csv", "json", "markdown", "latex"]),
    help="Markdown and LaTeX are rounded to suit the spread, with the best in bold. LaTeX needs the package booktabs.",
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
    at: str | None,
    mean_over: tuple[str, ...],
    best_over: tuple[str, ...],
    sort: str | None,
    reverse: bool,
    wanted: tuple[str, ...],
    num_jobs: int | None,
    form: str | None,
    as_csv: bool,
    as_json: bool,
) -> None:
    """Show parameters and results side by side.

    It takes jobs or a sweep. With none, it takes this project's newest 20 jobs and all other trials of their sweeps.
    With --json it prints a list of jobs, each with its `snapshot` and `code`. With --mean-over a row is `params`, `n`,
    `jobs`, those `left_out`, and `metrics`, each with its `mean` and `std`.

    \b
      monkey compare qra --at max:val_acc --mean-over seed --best-over lr -m test_acc --format latex
    """

    from monkey.common.errors import UsageError
    from monkey.common.units import plural
    from monkey.spec.results.export import FORMATS

    flag = "json" if as_json else "csv" if as_csv else None
    if form and flag and form != flag:
        raise UsageError(f"Give one of --{flag} and --format {form}.")
    form = form or flag or "table"
    gc.disable()  # a large sweep is many small objects, and none is garbage
    project, limit = None if jobs else _this_project(), 0 if num_jobs == 0 else max(_NEWEST, num_jobs or 0)
    query = {
        "at": at,
        "mean_over": mean_over,
        "best_over": best_over,
        "metrics": wanted,
        "sort": sort,
        "reverse": reverse,
    }
    whole = form == "json" and not mean_over
    answer = client().post("table", jobs=jobs, project=project, limit=limit, whole=whole, query=query)
    table: TableView = answer
    notes, count = table["notes"], len(table["groups"] or table["jobs"])
    if num_jobs and num_jobs < count:
        del table["groups"][num_jobs:], table["jobs"][num_jobs:]
        notes.append(f"these are the first {num_jobs:,} of {count:,} rows")
    if answer["left_out"]:
        notes.append(f"this leaves out {plural(answer['left_out'], 'older job')} of {project}; -n 0 takes all")
    if form not in ("json", "csv") and not wanted and (more := len(table["metrics"]) - _WIDEST_TABLE) > 0:
        notes.append(f"{plural(more, 'more metric')}: choose with -m NAME, or see all with --csv")
        del table["metrics"][_WIDEST_TABLE:]
    if form == "json":
        print_json(table["groups"] or table["jobs"])
    elif not count and form != "csv":
        notes.append(f"The project {project} has no jobs yet" if project else "It has no trials yet")
    elif form == "table":
        _print_table(table)
    else:
        print_text(FORMATS[form](table))
    print_notes([*table["mark_notes"], *notes])


def _print_table(table: TableView) -> None:
    from monkey.common import tables
    from monkey.common.units import plural
    from monkey.spec.results.sheet import sheet_of

    if (more := len(table["params"]) - _WIDEST_TABLE) > 0 and width():  # They would push the results off.
        table["notes"].append(f"{plural(more, 'more parameter')}: see all with --csv")
        del table["params"][_WIDEST_TABLE:]
    columns = sheet_of(table).columns
    rows = list(zip(*([cell.plain for cell in column.cells] for column in columns), strict=True))
    print_lines(tables.table([column.heading for column in columns], rows, width()))


def _this_project() -> str:
    from monkey.client.project.root import find_project

    return find_project().name()
