"""`monkey metrics`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from monkey.cli.common import client, job_argument, json_option, note, print_json, print_lines, width
from monkey.cli.compare.shared import print_text

if TYPE_CHECKING:
    from monkey.spec.views.results import CurveView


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
    from monkey.cli.compare.braille import plot
    from monkey.common.errors import UsageError
    from monkey.spec.results.export import csv_text
    from monkey.spec.results.flat import by_step
    from monkey.spec.results.query import suggestion

    columns = min(width() or 100, 160)
    curves: dict[str, CurveView] = client().get(
        "curves", job=job, name=names, points=points or (0 if as_csv or as_json else columns * 6)
    )
    if missing := [name for name in names if name not in curves]:
        known = list(client().get("job", job=job)["metrics"])
        guess, listed = suggestion(missing[0], known), ", ".join(known) or "none so far"
        raise UsageError(f"The job has no metric `{missing[0]}`.{guess} It has {listed}.")
    if as_json:
        print_json(curves)
    elif as_csv:
        print_text(csv_text(["step", *curves], ([step, *row] for _, step, row in by_step(list(curves.values())))))
    elif not curves:
        note(
            "It has no metrics so far. They come from output like `loss: 0.3`, a trainer's log files and monkey.log()."
        )
    else:
        drawn = {name: curve for name, curve in curves.items() if name != "epoch" or name in names or len(curves) == 1}
        print_lines([line for name, curve in drawn.items() for line in ["", *plot(name, curve, columns)]][1:])
