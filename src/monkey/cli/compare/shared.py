"""What `compare`, `plot` and `metrics` have in common."""

import sys
from collections.abc import Iterable

import click

from monkey.cli.common import note

at_option = click.option(
    "--at",
    metavar="max:NAME|min:NAME|last",
    help="Take every metric at the step where this one was best, and rank by it. Without this the goal decides. A "
    "value that is not from that very step is marked.",
)
mean_over_option = click.option(
    "--mean-over",
    multiple=True,
    metavar="PARAM",
    help="Take the mean and the sample deviation of the jobs that differ only in this, such as `seed`. Only jobs that "
    "succeeded count, and the others are listed.",
)
best_over_option = click.option(
    "--best-over",
    multiple=True,
    metavar="PARAM",
    help="Of those that differ only in this, such as `lr`, keep the best: by the metric of --at, or else by the goal.",
)


def print_text(text: str) -> None:
    """As UTF-8 in any locale, and with its own line ends."""
    sys.stdout.buffer.write(text.encode(errors="backslashreplace"))
    sys.stdout.buffer.flush()


def print_notes(notes: Iterable[str]) -> None:
    from monkey.common.tables import printable

    for text in notes:
        note(printable(f"{text[0].upper()}{text[1:]}."))
