"""`monkey shell`."""

from __future__ import annotations

import contextlib
import sys
from typing import TYPE_CHECKING, Any

import click

from monkey.cli.common import client, complete_job, note
from monkey.cli.flags import given, job_flags
from monkey.common.errors import UsageError
from monkey.spec.job.declaration import declared
from monkey.spec.job.options import RetryOptions, RunOptions

if TYPE_CHECKING:
    from monkey.client.connection.client import Client
    from monkey.spec.job.shells import ShellRequest
    from monkey.spec.views.jobs import FullJobView

_OF_A_COMMAND = {"retries", "resume_with", "resume_from", "metric_pattern", "output_metrics", "notify", "tty"}
_FLAGS = [name for name in declared(RunOptions) if name not in {*_OF_A_COMMAND, "persist", "no_persist", "in_job"}]
_FOR_AN_ENDED_JOB = {*declared(RetryOptions), "name", "secrets", "follow", "idle_timeout"}
_HAS_ENDED = ("succeeded", "failed", "cancelled", "paused")


@click.command(context_settings={"allow_extra_args": True})
@click.argument("job", required=False, shell_complete=complete_job)
@click.option("--follow", is_flag=True, default=None, help="Keep the shell's folder in step with the project's edits.")
@click.option(
    "--idle-timeout",
    metavar="TIME",
    help="Give the resources back after this long with no typing and no command running.  [default: 30m]",
)
@click.option("--rank", type=click.IntRange(0), metavar="N", help="Of a running job, enter this member.  [default: 0]")
@job_flags(RunOptions, *_FLAGS)
def shell(job: str | None, **flags: Any) -> None:
    """Open a shell on new resources, in a running job, or on what a job left.

    With no JOB it takes resources as `monkey run` does, and starts your kind of shell in a copy of the project, with
    its environment. It is a job: what you write there comes home, `monkey attach` comes back to it, and `monkey run
    --in` runs other jobs on its resources.

    With a running JOB it enters that job, on its node, with its variables and GPUs. With one that has ended or is
    paused, it opens a new shell with that job's code, data, variables and last files, and leaves the job as it is. That
    shell asks for the job's resources, unless options say otherwise.
    """
    from monkey.agent.shells.durations import in_words
    from monkey.cli import console
    from monkey.cli.terminal import Terminal
    from monkey.client.shells import can_follow, followed, opening

    if click.get_current_context().args:
        raise UsageError(
            "`monkey shell` takes no command. Use `monkey run --tty COMMAND`, or in a job `monkey ssh JOB COMMAND`."
        )
    console.require_terminal("`monkey shell`")
    options, connection = given(flags), client()
    found: FullJobView | None = connection.get("job", job=job) if job else None
    if found and found["state"] not in _HAS_ENDED:
        sys.exit(_enter(connection, found, options))
    if found:
        _refuse_others(options, _FOR_AN_ENDED_JOB, f"{found['id']} is laid out again as it was")
        if found["follows"] and can_follow(found):  # The edits that it had followed are in no snapshot.
            options["follow"] = True
        elif found["follows"]:
            note(f"monkey: {found['id']} followed a project that is not here, so its code is as when it began.")
    elif "rank" in options:
        raise UsageError("--rank picks a member of a running job. Name the job, as in: monkey shell JOB --rank 1")
    asked = _request(options)
    if found:
        new = opening.on_what_is_left(connection, found, asked, options, Terminal())["id"]
        note(f"monkey: {found['id']} ran: {found['command']}")
    else:
        new = opening.on_the_project(asked, options, Terminal())["id"]
    note(f"monkey: this is the shell {new}. It ends after {in_words(asked.idle_timeout)} with nothing to do.")
    with contextlib.ExitStack() as held:
        try:
            if asked.follows:
                held.enter_context(followed(connection.get("job", job=new)))
        except KeyboardInterrupt:  # From here on `attach` sees to this.
            connection.post("actions/cancel", jobs=[new])
            raise
        sys.exit(console.attach(connection, new, is_new=True, until_final=False))


def _request(options: dict[str, Any]) -> ShellRequest:
    """Takes the shell's own options out of the others."""
    from monkey.client.submit.flags import parsed
    from monkey.client.submit.options import checked
    from monkey.spec.checks import duration, positive
    from monkey.spec.job.shells import IDLE_TIMEOUT, ShellRequest

    idle_timeout = parsed("--idle-timeout", positive(duration), options.pop("idle_timeout", IDLE_TIMEOUT))
    return ShellRequest(idle_timeout, options.pop("follow", False), **checked(options, "timeout", "nodes"))


def _enter(connection: Client, job: FullJobView, options: dict[str, Any]) -> int:
    from monkey.cli import console
    from monkey.client.shells import followed

    allowed = {"rank", "follow"} if job["idle_timeout"] else {"rank"}
    _refuse_others(options, allowed, f"{job['id']} is {job['state']}, and is entered as it is")
    with followed(job, options.get("follow", False)):
        return console.enter(connection, job["id"], rank=options.get("rank", 0))


def _refuse_others(options: dict[str, Any], allowed: set[str], why: str) -> None:
    for param in click.get_current_context().command.params:
        if param.name in options and param.name not in allowed:
            raise UsageError(f"{why}, so {max(param.opts, key=len)} does not apply. Leave it out.")
