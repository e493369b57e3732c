"""`monkey study`."""

import os
import sys
from typing import Any

import click

from monkey.cli.common import client, json_option, note, print_json, print_lines
from monkey.cli.flags import given, job_flags
from monkey.common.errors import MonkeyError, UsageError
from monkey.spec.job.options import RunOptions

_POSITIVE = click.FloatRange(0, min_open=True)


@click.command(context_settings={"show_default": True})
@click.option(
    "-o",
    "--output",
    default="study.html",
    metavar="FILE",
    type=click.Path(dir_okay=False, writable=True),
    help="Write the report here.",
)
@click.option(
    "-d",
    "--duration",
    default=120.0,
    type=_POSITIVE,
    metavar="SECONDS",
    help="How long each run trains. Starting Ray comes on top.",
)
@click.option(
    "-k",
    "--server_kill_timeout",
    "--server-kill-timeout",
    "kill_after",
    default=30.0,
    type=_POSITIVE,
    metavar="SECONDS",
    help="Kill the server this long after each start.",
)
@click.option(
    "-r",
    "--server_recovery_timeout",
    "--server-recovery-timeout",
    "down_for",
    default=10.0,
    type=click.FloatRange(0),
    metavar="SECONDS",
    help="Keep it down this long.",
)
@click.option(
    "-e",
    "--experiment",
    multiple=True,
    metavar="NAME[,NAME]",
    help="Presets of `monkey train`. ALL is all ten. PAPER is checkpointing and chain replication, each sync and "
    "async, and relaxed consistency.  [default: each strategy once, which is eight]",
)
@click.option(
    "--kills", default="0..2", metavar="COUNTS", help="How often a run's server is killed, like 2, 0,2 or 0..2."
)
@click.option("--seeds", default="0", metavar="SEEDS", help="Repeat each run with each of these, like 0..2.")
@click.option("--workers", default=2, type=click.IntRange(1), metavar="N", help="The workers of each run.")
@click.option(
    "--model", default="DEBUG", metavar="DEBUG|IMAGENET|module:factory", help="This is passed to `monkey train`."
)
@click.option("--data", metavar="DIR", help="This is passed to `monkey train`.")
@click.option(
    "--metrics_port",
    "--metrics-port",
    type=click.IntRange(0, 65535),
    metavar="N",
    help="This is passed to `monkey train`.",
)
@job_flags(RunOptions, "provider", "instance", "job_file")
@click.option("--cpus", type=float, metavar="N", help="CPUs to reserve for a run.  [default: a whole machine's]")
@click.option(
    "--max-parallel",
    default=1,
    type=click.IntRange(1),
    metavar="N",
    help="Make this many runs at once, on several machines.",
)
@click.option("--again", is_flag=True, help="Start a new sweep, though the same study has one.")
@click.option(
    "--from",
    "sweep_ids",
    multiple=True,
    metavar="SWEEP",
    help="Run nothing, and report what this sweep has measured so far. Several join studies that differ only in "
    "experiments, kills and seeds.",
)
@json_option
@click.argument("more", nargs=-1, metavar="[-- OPTIONS OF TRAIN]")
def study(output: str, sweep_ids: tuple[str, ...], as_json: bool, **flags: Any) -> None:
    """Compare the training strategies under failure, in a report.

    Each run is a `monkey train`, and a trial of one sweep. With -p, -i or --job-file the runs are jobs of this project.
    Options after `--` are passed to `monkey train`, as in `-- --checkpoint-interval 20`. Ctrl-C leaves the sweep
    running, and the same command picks it up again.
    """
    from monkey.agent.files import write_atomically
    from monkey.study import figures, gathering, report

    if not os.access(folder := os.path.dirname(os.path.abspath(output)), os.W_OK):
        raise UsageError(f"The report cannot be written: {folder} is not a folder that you may write to.")
    found = figures.of_study(*gathering.gather(client(), sweep_ids or [_run(**flags)]))
    if found["unfinished"]:
        trouble = gathering.trouble_of(client(), found)
        if not found["groups"]:
            raise MonkeyError(trouble)
        note(f"monkey: {trouble}")
    write_atomically(os.path.abspath(output), report.page(found).encode(), mode=0o666)
    if as_json:
        print_json({**found, "report": os.path.abspath(output)})
    else:
        print_lines([*report.summary(found), "", f"The report is in {output}"])
    sys.exit(1 if found["unfinished"] else 0)


def _run(*, experiment: list[str], kills: str, seeds: str, max_parallel: int, again: bool, **flags: Any) -> str:
    from monkey.cli.terminal import Terminal
    from monkey.study import design, runs
    from monkey.train.command import train

    options = given({name: flags.pop(name) for name in ("provider", "instance", "job_file", "cpus")})
    lists = design.experiments_in(experiment), design.numbers_in("--kills", kills), design.numbers_in("--seeds", seeds)
    planned = design.Design(*lists, **flags)
    train.make_context("train", [f"--experiment={lists[0][0]}", *planned.more])  # refuses what every run would
    sweep_id = runs.start(client(), planned, options, max_parallel, again, Terminal())
    try:
        _watch(sweep_id)
    except KeyboardInterrupt:
        note(f"monkey: {sweep_id} runs on. The same `monkey study` picks it up again; `monkey cancel` ends it.")
        raise
    return sweep_id


def _watch(sweep_id: str) -> None:
    """A line for each change, asked for seldom so as to leave the machine to the runs."""
    from monkey.cli.run.sweep import progress_of
    from monkey.client.api.waiting import SETTLED

    core, shown = client(), None
    while True:
        (sweep,) = core.post("wait", jobs=[sweep_id], seconds=5 if shown else 0)
        reason = sweep["reason"] if sweep["state"] != "running" else None
        if (line := "; ".join(filter(None, [f"{sweep_id}: {progress_of(sweep)}", reason]))) != shown:
            note(shown := line)
        if sweep["state"] in SETTLED:
            return
