"""`monkey rerun`, `diff` and `checkout`."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import click

from monkey.cli.common import client, job_argument, json_option, note, print_json, print_lines
from monkey.cli.flags import foreground_option, job_flags
from monkey.common.tables import printable
from monkey.common.units import plural
from monkey.spec.job.options import RunOptions

if TYPE_CHECKING:
    from monkey.spec.views.results import Difference, Pairs


_SHOWN_OF_A_PART = 50


class _CommandEndsOptions(click.Command):
    """Options may follow JOB, but as in `monkey run` they end at the command's first word."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        takes_value = {name for each in self.params if not getattr(each, "is_flag", True) for name in each.opts}
        words = [at for at, word in enumerate(args) if word[:1] != "-" and (not at or args[at - 1] not in takes_value)]
        if len(words) > 1 and "--" not in args[: words[1]]:
            args = [*args[: words[1]], "--", *args[words[1] :]]
        return super().parse_args(ctx, args)


@click.command(cls=_CommandEndsOptions)
@job_argument
@click.argument("command", nargs=-1, type=click.UNPROCESSED, metavar="[-- COMMAND...]")
@job_flags(RunOptions, "provider", "instance", "name", defaults=False)
@click.option("--secret", multiple=True, metavar="K", help="For another user's job, give it this variable of yours.")
@click.option(
    "--unpinned", is_flag=True, help="Ignore the versions, the image and the GPU model that the job recorded."
)
@foreground_option
@json_option
def rerun(job: str, command: tuple[str, ...], foreground: bool, as_json: bool, **how: Any) -> None:
    """Run a job again from the same code, data and packages.

    On another provider, what job.yml asked of that provider still holds, such as a machine type.
    """
    from monkey.cli.run.run import report_submitted
    from monkey.cli.terminal import Terminal
    from monkey.client.submit import history

    report_submitted(history.rerun(client(), job, command, Terminal(), **how), foreground=foreground, as_json=as_json)


@click.command()
@click.argument("first", metavar="JOB")
@click.argument("second", metavar="JOB")
@json_option
def diff(first: str, second: str, as_json: bool) -> None:
    """Show what differs between two jobs."""
    found: Difference = client().get("difference", first=first, second=second)
    if as_json:
        print_json(found)
        return
    parts = {"Command": [f"{sign} {line}" for sign, line in zip("-+", found["command"], strict=False)]}
    for title, pairs in {
        "Parameters": found["params"],
        "Variables": found["env"],
        "Settings": found["settings"],
    }.items():
        parts[title] = _changed(pairs)
    parts["Data"] = [f"{path}: {how}" for path, how in found["data"].items()]
    parts["Packages"], parts["Ran on"] = _changed(found["packages"]), _changed(found["runtime"])
    lines = []
    for title, rows in parts.items():
        more = [f"and {len(rows) - _SHOWN_OF_A_PART} more; --json has all"] if len(rows) > _SHOWN_OF_A_PART else []
        lines += [title, *(f"  {printable(row)}" for row in rows[:_SHOWN_OF_A_PART] + more), ""] if rows else []
    if found["code"]:
        lines += ["Code", *map(_coloured, found["code"].split("\n")[:-1])]
    print_lines(lines) if lines else note(f"{' and '.join(found['jobs'])} have the same inputs.")


def _changed(pairs: Pairs) -> list[str]:
    return [
        f"{name}: {' -> '.join('(none)' if each is None else str(each) for each in both)}"
        for name, both in pairs.items()
    ]


def _coloured(line: str) -> str:
    if not sys.stdout.isatty():
        return line

    colour = None if line.startswith(("+++", "---")) else {"+": "green", "-": "red", "@": "cyan"}.get(line[:1])
    return click.style(printable(line.expandtabs()), fg=colour, bold=line.startswith("diff "))


@click.command()
@job_argument
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False))
@json_option
def checkout(job: str, folder: str, as_json: bool) -> None:
    """Write the exact code of a job into a new folder."""
    from monkey.client.submit import history

    found = history.checkout(client(), job, folder)
    note(f"{plural(found['files'], 'file')} of {found['id']}, which ran: {printable(found['command'])}")
    print_json(found) if as_json else print_lines([found["path"]])
