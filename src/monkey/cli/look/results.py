"""`monkey logs`, `output` and `wait`."""

from __future__ import annotations

import codecs
import itertools
import json
import sys
from typing import TYPE_CHECKING, Any

import click

from monkey.cli.common import client, job_argument, jobs_argument, json_option, note, outcome, print_json, print_lines
from monkey.common.tables import printable
from monkey.common.units import format_size, parse_duration, plural

if TYPE_CHECKING:
    from monkey.spec.views.sweeps import JobOrSweep


@click.command()
@job_argument
@click.option("-f", "--follow", is_flag=True, help="Keep printing until the job ends.")
@click.option("-n", "--tail", type=click.IntRange(0), metavar="N", help="Start at the last N lines.")
@click.option("--attempt", type=click.IntRange(1), metavar="N", help="Print only this attempt.")
@click.option(
    "--rank", type=click.IntRange(0), metavar="N", help="Print only this member of a job on several machines."
)
@json_option
def logs(job: str, follow: bool, tail: int | None, attempt: int | None, rank: int | None, as_json: bool) -> None:
    """Print a job's output, all attempts in order.

    The command's stdout and stderr come as one stream of bytes. Monkey's own notes and the output of set-up go to
    stderr.
    """
    if as_json:
        _log_as_json(job, follow, tail, attempt, rank)
        return
    from monkey.cli.look.log import show_log

    status = show_log(client(), job, follow=follow, tail=tail, attempt=attempt, rank=rank)
    went_wrong = status["state"] in ("failed", "cancelled") or (status["state"] == "succeeded" and status["reason"])
    if went_wrong and attempt is None:
        note(f"monkey: {outcome(status)}")


def _log_as_json(job: str, follow: bool, tail: int | None, attempt: int | None, rank: int | None) -> None:
    """Written piece by piece, since a log may not fit in memory."""
    from monkey.client.results.logs import LogReader

    reader = LogReader(client(), job, attempt, rank)
    pieces = (piece for stream, piece in reader.read(follow=follow, tail=tail) if stream == "log")
    texts = codecs.iterdecode(itertools.chain([next(pieces, b"")], pieces), "utf-8", "replace")
    sys.stdout.write(f'{{"id": "{reader.job}", "log": "')
    sys.stdout.writelines(json.dumps(text)[1:-1] for text in texts)
    print(f'", "state": "{reader.status["state"]}"}}')


@click.command()
@job_argument
@click.option("--to", type=click.Path(file_okay=False), metavar="DIR", help="Write into this folder instead.")
@click.option("--include", multiple=True, metavar="GLOB", help="Fetch only the paths that match.")
@click.option("--exclude", multiple=True, metavar="GLOB", help="Leave out the paths that match.")
@click.option(
    "--attempt",
    type=click.IntRange(1),
    metavar="N",
    help="Fetch the files as this attempt left them, into a folder named after it.",
)
@click.option(
    "--checkpoint",
    type=click.IntRange(1),
    metavar="N",
    help="Fetch this checkpoint, into a folder named after it. `monkey info` lists them.",
)
@click.option(
    "--force", is_flag=True, help="Also replace files that you have made or edited there, which otherwise stay."
)
@json_option
def output(
    job: str, to: str | None, include: tuple[str, ...], exclude: tuple[str, ...], as_json: bool, **which: Any
) -> None:
    """Fetch what a job wrote, during or after its run.

    Gives the newest version of each path, from whichever attempt, and prints the folder. That is monkey-output/LETTERS/
    in the project, or the full id if another job has those letters there. Data, virtual environments, and caches such
    as `__pycache__` and `.cache` are left out.

    A glob matches a path or any folder above it, and one with no slash matches a name at any depth.
    """
    from monkey.agent.folder.parents import STORED
    from monkey.cli.terminal import Terminal
    from monkey.client.results.logs import FINAL
    from monkey.client.results.outputs import fetch_output

    fetched = fetch_output(client(), job, to, include, exclude, Terminal(), **which)
    so_far = "" if fetched["state"] in FINAL else f" so far; it is {fetched['state']}"
    note(f"{plural(len(fetched['files']), 'file')}, {format_size(fetched['size'])}, from {fetched['id']}{so_far}")
    for number in sorted(set(fetched["earlier"].values())):
        paths = [printable(path) for path, each in fetched["earlier"].items() if each == number]
        more = f" and {len(paths) - 5} more" * (len(paths) > 5)
        note(f"From attempt {number}: {', '.join(paths[:5])}{more}")
    if any(STORED in path.split("/")[:2] for path in fetched["files"]):
        note(f"What it wrote above its project, in `..`, is in {STORED}/")
    print_json(fetched) if as_json else print_lines([fetched["path"]])


@click.command()
@jobs_argument(required=False)
@click.option(
    "--all",
    "every",
    is_flag=True,
    help="Wait for every unfinished job and sweep of yours, paused ones too, and count every failure not yet waited "
    "for.",
)
@click.option("--timeout", metavar="TIME", help="Give up after this long, like 90s or 2h.")
@json_option
def wait(jobs: tuple[str, ...], every: bool, timeout: str | None, as_json: bool) -> None:
    """Block until jobs end; exit 0 only if all succeeded."""
    from monkey.client.api.waiting import SETTLED, wait_for

    if bool(jobs) == every:
        raise click.UsageError("Name the jobs to wait for, or give --all.")
    try:
        seconds = None if timeout is None else parse_duration(timeout)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--timeout") from None
    told: set[str] = set()

    def explain(unfinished: list[JobOrSweep]) -> None:
        for job in unfinished:
            if job["reason"] and job["reason"] not in told and len(told) < 10:
                told.add(job["reason"])
                note(outcome(job))

    found = wait_for(client(), jobs or None, seconds, explain)
    others = [job for job in found if job["state"] != "succeeded"]
    for job in others[:20]:
        note(outcome(job) if job["state"] in SETTLED else f"Timed out: {outcome(job)}")
    if len(others) > 20:
        note(f"{len(others) - 20} more did not succeed.")
    if as_json:
        print_json(found)
    sys.exit(1 if others else 0)
