"""`monkey run`."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING, Any, NoReturn

import click

from monkey.cli.common import (
    UP_TO_THE_COMMAND,
    client,
    json_option,
    note,
    print_json,
    print_lines,
)
from monkey.cli.flags import foreground_option, given, job_flags
from monkey.spec.job.options import RunOptions

if TYPE_CHECKING:
    from monkey.spec.views.jobs import JobView


@click.command(context_settings=UP_TO_THE_COMMAND)
@foreground_option
@job_flags(RunOptions)
@click.option("--dry-run", is_flag=True, help="Show what would be sent and where it could run, and submit nothing.")
@json_option
@click.argument("command", nargs=-1, type=click.UNPROCESSED)
def run(command: tuple[str, ...], foreground: bool, dry_run: bool, as_json: bool, **flags: Any) -> None:
    """Snapshot the project and run a command as a job.

    Prints the job's id. Options end at the command's first word, and override job.yml. Those that may be repeated add
    to what job.yml says, unless their help says otherwise. Paths start from the current folder. A request that no
    machine could ever meet is refused at once.

    Several words reach the program exactly as they are. A single word is a line for bash, or for sh where there is no
    bash. A Slurm batch script brings its own options. The command starts in the same subfolder of the project's copy
    that you stand in, with nothing on stdin.

    With --tty it runs on a terminal, which is joined to yours, and `run` exits with the command's status. Ctrl-] then d
    detaches, as a lost connection does, and `monkey attach` comes back.
    """
    from monkey.cli.terminal import Terminal
    from monkey.client.batch.expanded import IsArray
    from monkey.client.submit.submitter import preview, submit

    options, terminal = given(flags), Terminal()
    try:
        if dry_run:
            from monkey.cli.run.dry_run import describe_plan

            plan = preview(command, options, terminal)
            print_json(plan) if as_json else print_lines(describe_plan(plan))
        elif options.get("tty"):
            from monkey.cli import console

            console.require_terminal("--tty", "Without it, `monkey run -f` shows the output and gives the status.")
            options.setdefault("retries", 0)  # or job.yml's would start it again after a Ctrl-C
            job = submit(command, options, terminal)["id"]
            _leave(job, console.attach(client(), job, is_new=True), as_json=as_json)
        else:
            report_submitted(submit(command, options, terminal), foreground=foreground, as_json=as_json)
    except IsArray:
        from monkey.cli.run.sweep import sweep

        click.get_current_context().forward(sweep)


def report_submitted(job: JobView, *, foreground: bool, as_json: bool) -> None:
    if foreground:
        _leave(job["id"], follow(job["id"], to_stderr=as_json), as_json=as_json)
    print_json(job) if as_json else click.echo(job["id"])


def _leave(job_id: str, status: int, *, as_json: bool) -> NoReturn:
    if as_json:
        print_json(client().get("job", job=job_id))
    sys.exit(status)


def follow(job_id: str, *, to_stderr: bool = False) -> int:
    """Stream a job's log to its end, and return the status to exit with."""
    from monkey.cli.look.log import concluded, show_log

    note(job_id)
    try:
        status = show_log(client(), job_id, follow=True, to_stderr=to_stderr)
    except BrokenPipeError:  # how the job ends is not known, so this must not read as success
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return 141
    except KeyboardInterrupt:
        letters = job_id[-3:]
        note(f"\nmonkey: {job_id} runs on. `monkey logs -f {letters}` watches it; `monkey cancel {letters}` ends it.")
        raise
    return concluded(status)
