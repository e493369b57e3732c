"""Commands that change a job's course."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from monkey.cli.common import client, jobs_argument, json_option, note, outcome, print_json
from monkey.cli.flags import given, job_flags
from monkey.spec.job.options import RetryOptions

if TYPE_CHECKING:
    from monkey.spec.views.sweeps import JobOrSweep


def _act(verb: str, jobs: tuple[str, ...], as_json: bool, **how: Any) -> None:
    _report(client().post(f"actions/{verb}", jobs=jobs, **how), as_json)


def _report(changed: list[JobOrSweep], as_json: bool) -> None:
    for text in dict.fromkeys(text for job in changed for text in job.pop("notes", ())):
        note(f"monkey: {text}")
    if as_json:
        print_json(changed)
        return
    for job in changed[:20]:
        note(outcome(job))
    if len(changed) > 20:
        note(f"and {len(changed) - 20} more")


@click.command()
@jobs_argument()
@click.option(
    "--force", is_flag=True, help="Do not wait to hear from its machine. The job is stopped there once that answers."
)
@json_option
def cancel(jobs: tuple[str, ...], force: bool, as_json: bool) -> None:
    """Stop jobs for good, keeping their outputs so far.

    To stop a job, Monkey takes a checkpoint, sends SIGTERM to all its processes, waits up to its `grace`, and then
    sends SIGKILL. Given several jobs, it acts on all of them or on none.
    """
    _act("cancel", jobs, as_json, force=force)


@click.command()
@jobs_argument()
@json_option
def pause(jobs: tuple[str, ...], as_json: bool) -> None:
    """Checkpoint jobs and free their machines.

    Given several jobs, it acts on all of them or on none.
    """
    _act("pause", jobs, as_json)


@click.command()
@jobs_argument()
@click.option(
    "--budget", type=float, metavar="DOLLARS", help="Give them a new budget, which counts what is already spent."
)
@click.option("-y", "--yes", is_flag=True, help="Let them spill from a free provider to a paid one.")
@click.option("--anyway", is_flag=True, help="Let them start though a job that they run after fails or is cancelled.")
@json_option
def resume(jobs: tuple[str, ...], budget: float | None, yes: bool, anyway: bool, as_json: bool) -> None:
    """Queue paused jobs again.

    Given several jobs, it acts on all of them or on none.
    """
    from monkey.client.submit.options import checked

    _act("resume", jobs, as_json, may_spill=yes, anyway=anyway, **checked({"budget": budget}, "budget"))


class _WithCommand(click.Command):
    """What follows `--` is the new command, and not more jobs."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        left = super().parse_args(ctx, args[:end])
        ctx.params["command"] = args[end + 1 :]
        return left

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND...]"]


@click.command(cls=_WithCommand)
@jobs_argument()
@click.option("--latest-code", is_flag=True, help="Go on with the project's code as it is now.")
@click.option(
    "--checkpoint", type=click.IntRange(1), metavar="N", help="Go on from this checkpoint. `monkey info` lists them."
)
@job_flags(RetryOptions, defaults=False)
@json_option
def retry(jobs: tuple[str, ...], as_json: bool, **flags: Any) -> None:
    """Queue failed or cancelled jobs again, from their checkpoints.

    Their retries and timeout are renewed. What no option changes stays as it was, and a command after `--` takes the
    place of the job's. Given several jobs, it acts on all of them or on none.
    """
    from monkey.cli.terminal import Terminal
    from monkey.client.submit import history

    how = {name: flags.pop(name) for name in ("latest_code", "command", "checkpoint")}
    _report(history.retry(client(), jobs, given(flags), Terminal(), **how), as_json)


@click.command()
@jobs_argument()
@job_flags(RetryOptions, "provider", "instance")
@click.option("-y", "--yes", is_flag=True, help="Let it spill from a free provider to a paid one.")
@json_option
def move(
    jobs: tuple[str, ...], provider: tuple[str, ...] | None, instance: str | None, yes: bool, as_json: bool
) -> None:
    """Checkpoint a job here and resume it there.

    Given several jobs, it acts on all of them or on none.
    """
    from monkey.cli.terminal import Terminal
    from monkey.client.project import leaving
    from monkey.client.submit.flags import provider_names

    if not provider and not instance:
        raise click.UsageError("Say where to, with -p NAME or -i HOST.")
    leaving.before_moving(client(), jobs, provider_names(provider), instance, Terminal())
    _act("move", jobs, as_json, providers=provider_names(provider), instance=instance, may_spill=yes)


@click.command()
@jobs_argument()
@click.option("--hard", is_flag=True, help="Give it no warning, as when a machine dies.")
@json_option
def preempt(jobs: tuple[str, ...], hard: bool, as_json: bool) -> None:
    """Interrupt a job on purpose, to see that it resumes.

    Given several jobs, it acts on all of them or on none.
    """
    _act("preempt", jobs, as_json, hard=hard)
