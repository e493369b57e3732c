"""`monkey sweep`."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import click

from monkey.cli.common import UP_TO_THE_COMMAND, client, json_option, note, outcome, print_json, print_lines
from monkey.cli.flags import given, job_flags
from monkey.spec.job.options import RunOptions
from monkey.spec.sweeps.options import SweepKeywords, SweepOptions

if TYPE_CHECKING:
    from monkey.spec.views.sweeps import FullSweepView, SweepView


_OWN = ["params", *(name for name in SweepKeywords.__annotations__ if name not in RunOptions.__annotations__)]


@click.command(context_settings=UP_TO_THE_COMMAND)
@click.option(
    "-f", "--foreground", is_flag=True, help="Show progress and the best trial until the end. Ctrl-C leaves it running."
)
@click.option(
    "--extend",
    metavar="SWEEP",
    help="Add trials to this sweep, from its own snapshot. Points that it has are not run again, and --trials counts "
    "the new ones.",
)
@job_flags(SweepOptions, *_OWN, *RunOptions.__annotations__)
@click.option("--dry-run", is_flag=True, help="List the commands, and submit nothing. TPE's are not known in advance.")
@json_option
@click.argument("command", nargs=-1, type=click.UNPROCESSED)
def sweep(
    command: tuple[str, ...], foreground: bool, extend: str | None, dry_run: bool, as_json: bool, **flags: Any
) -> None:
    """Run a command many times, with different values.

    Prints the sweep's id.

    \b
    monkey sweep -P lr=1e-3,1e-4 -P seed=0..4 python train.py --lr {lr} --seed {seed}
    monkey sweep --extend train -P seed=0..9
    \b
    a,b,[c,d]             these values, as typed
    0..4  0..100..25      whole numbers, with both ends
    flag(--amp)           {NAME} is that flag, or nothing
    uniform(0,0.5)  loguniform(1e-5,1e-1)  randint(16,256)    with --trials
    """
    from monkey.cli.run.dry_run import describe_sweep
    from monkey.cli.terminal import Terminal
    from monkey.client.submit.sweeping import extend_sweep, preview_sweep, submit_sweep
    from monkey.common.tables import command_line

    params: dict[str, str] = {}
    for name, _, values in (each.partition("=") for each in flags.pop("params") or ()):
        if name in params:
            raise click.UsageError(f"-P {name} is given twice. Put all its values in one, with commas between.")
        params[name] = values
    options = given({**flags, "params": params})
    found: SweepView
    if extend is not None:
        if command:
            raise click.UsageError("--extend runs the sweep's own command. Leave this one out.")
        found = extended = extend_sweep(client(), extend, options, Terminal(), dry_run=dry_run)
        if dry_run:
            print_json(found) if as_json else print_lines(map(command_line, extended["commands"]))
            return
    elif dry_run:
        plan = preview_sweep(command, options, Terminal())
        print_json(plan) if as_json else print_lines(describe_sweep(plan))
        return
    else:
        found = submit_sweep(command, options, Terminal())
    if foreground:
        found = watch(found["id"])
    print_json(found) if as_json else click.echo(found["id"])
    sys.exit(1 if foreground and found["state"] != "succeeded" else 0)


def progress_of(sweep: SweepView) -> str:
    counts = sweep["counts"]
    ended = sum(counts.get(state, 0) for state in ("succeeded", "pruned", "failed", "cancelled"))
    return f"{ended}/{sweep['trials']} ended" + "".join(f", {count} {state}" for state, count in sorted(counts.items()))


def best_of(sweep: FullSweepView) -> str | None:
    from monkey.common.tables import number_text, printable

    if not ((best := sweep["best"]) and (goal := sweep["ranked_by"])):
        return None
    metric = goal["metric"]
    values = " ".join(f"{name}={value}" for name, value in best["params"].items())
    story = f"{metric} {number_text(best['metrics'][metric])} by {best['id'][-3:]} ({values})"
    if goal.get("best"):
        story += f" at {best['unit']} {best['step']}; its last was {number_text(best['last'])}"
    elif best["best"] not in (None, best["last"]):
        story += f"; its best was {number_text(best['best'])}, at {best['unit']} {best['step']}"
    return printable(story)


def watch(sweep_id: str) -> FullSweepView:
    """Show progress until the sweep ends or is held: in place on a terminal, and else a line for each change."""
    import contextlib
    import time

    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    from monkey.client.api.waiting import SETTLED

    note(sweep_id)
    core, console, shown = client(), Console(stderr=True), None
    try:
        with Live(console=console, auto_refresh=False) if console.is_terminal else contextlib.nullcontext() as live:
            while True:
                began = time.monotonic()
                sweep: FullSweepView = core.get("thing", id=sweep_id)
                lines = [progress_of(sweep), *([f"best: {best}"] if (best := best_of(sweep)) else [])]
                lines += [sweep["reason"]] if sweep["reason"] and sweep["state"] not in SETTLED else []
                if lines != shown:
                    live.update(Text("\n".join(lines)), refresh=True) if live else note("; ".join(lines))
                    shown = lines
                if sweep["state"] in SETTLED:
                    break
                core.post("wait", jobs=[sweep_id], seconds=max(0.5 if live else 2, 10 * (time.monotonic() - began)))
    except KeyboardInterrupt:
        note(f"monkey: {sweep_id} runs on. `monkey compare {sweep_id[-3:]}` shows it; `monkey cancel` ends it.")
        raise
    core.post("wait", jobs=[sweep_id], seconds=0)  # so that a later `wait --all` does not tell of it again
    note(outcome(sweep))
    return sweep
