"""`monkey plot`."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import click

from monkey.cli.common import client, jobs_argument, json_option, note, print_json
from monkey.cli.compare.shared import at_option, best_over_option, mean_over_option, print_notes

if TYPE_CHECKING:
    from monkey.spec.views.results import BandsView


@click.command()
@jobs_argument()
@click.argument("metric")
@click.option("--by", metavar="PARAM", help="Give each value of this parameter a colour. It averages nothing.")
@mean_over_option
@best_over_option
@at_option
@click.option("-o", "--output", type=click.Path(dir_okay=False), metavar="FILE", help="Write a .pdf, .svg or .png.")
@click.option("--log", is_flag=True, help="Put the values on a logarithmic axis.")
@click.option("--title", default="", metavar="TEXT", help="Put this above the figure.")
@click.option("--size", default="5.5x3.2", metavar="WxH", help="In inches. The default of 5.5x3.2 suits one column.")
@json_option
def plot(
    jobs: tuple[str, ...],
    metric: str,
    by: str | None,
    mean_over: tuple[str, ...],
    best_over: tuple[str, ...],
    at: str | None,
    output: str | None,
    log: bool,
    title: str,
    size: str,
    as_json: bool,
) -> None:
    """Draw jobs' curves as a figure, with a mean and a band over seeds.

    It takes jobs or sweeps. There is a line for each row that `monkey compare` shows with the same options, and a
    band is one sample deviation to each side. It needs the extra `plot`. With --json it prints
    each line's `steps`, `mean`, `std` and `n`.

    \b
      monkey plot qra val_acc --by method --mean-over seed --best-over lr -o curves.pdf
    """
    from pathlib import Path

    from monkey.common.errors import UsageError
    from monkey.spec.results import figure

    kind = Path(output or "").suffix[1:].lower()
    if kind not in figure.KINDS and (output or not as_json):
        raise UsageError("Name the figure's file with -o, as in `-o curves.pdf`. It may end in .pdf, .svg or .png.")
    found = re.fullmatch(r"(\d+\.?\d*)x(\d+\.?\d*)", size)
    if not found or not all(1 <= float(each) <= 30 for each in found.groups()):
        raise UsageError(f"--size takes a width and a height of 1 to 30 inches, as in 3.25x2.4. It was given {size!r}.")
    query = {"at": at, "mean_over": mean_over, "best_over": best_over}
    bands: BandsView = client().post("bands", jobs=jobs, metric=metric, by=by, query=query)
    print_notes(bands["notes"])
    if output:
        drawn = figure.draw(bands, kind, title=title, log=log, size=(float(found[1]), float(found[2])))
        try:
            Path(output).write_bytes(drawn)
        except OSError as error:
            raise UsageError(f"{output} cannot be written: {error.strerror}. Name another file with -o.") from None
        note(f"Wrote {output}.")
    if as_json:
        print_json(bands)
