"""`monkey run`."""

import os
import sys
from typing import TYPE_CHECKING, Any

import click

from monkey.cli.common import (
    UP_TO_THE_COMMAND,
    Handler,
    client,
    complete_provider,
    json_option,
    note,
    outcome,
    print_json,
    print_lines,
)

if TYPE_CHECKING:
    from monkey.client.submit.options import Options


_OF_A_RETRY_TOO = [
    click.option("-p", "--provider", multiple=True, metavar="NAME[,NAME]", shell_complete=complete_provider,
                 help="Where it may run, the preferred one first."),
    click.option("-i", "--instance", metavar="HOST", help="Run on this machine only."),
    click.option("--cpus", type=float, metavar="N", help="CPUs to reserve.  [default: 1]"),
    click.option("--memory", metavar="SIZE", help="Memory to reserve, like 16G."),
    click.option("--gpus", metavar="[TYPE:]N", help="GPUs, like 2 or a100:2; 0 for none."),
    click.option("--timeout", metavar="TIME", help="Fail after this much running time, like 90s or 2h."),
    click.option("--partition", metavar="NAME", help="Slurm's partition."),
    click.option("--time", metavar="TIME", help="Of one Slurm allocation, like 4h. A longer job resumes in the next."),
    click.option("--sbatch", multiple=True, metavar="KEY=VALUE", help="Any other option of sbatch, like account=lab."),
    click.option("--retries", type=int, metavar="N", help="Run it again this many times if it fails."),
    click.option("--env", multiple=True, metavar="K=V", help="Set a variable in the job."),
    click.option("--resume-with", metavar="ARGS",
                 help="Add these words when it starts with a saved model; {checkpoint} is its path."),
    click.option("--resume-from", metavar="GLOB", help="What counts as a saved model; the newest match wins."),
]  # fmt: skip
_OPTIONS = [
    *_OF_A_RETRY_TOO,
    click.option("--cluster", metavar="NAME|FILE", help="Run on this cluster; with a cluster.yml, on one of its own."),
    click.option("-jf", "--job-file", "--job_file", type=click.Path(), help="In place of the nearest job.yml."),
    click.option("-f", "--foreground", is_flag=True, help="Stream the log, and exit with the command's status."),
    click.option("--name", help="A name to show in lists."),
    click.option("--use-busy-gpus", is_flag=True, help="If no GPU is free, share one that another process holds."),
    click.option("--nodes", type=int, metavar="N", help="Machines, each of which runs the command."),
    click.option("--priority", type=int, default=0, metavar="N", help="Higher goes first.  [default: 0]"),
    click.option("--budget", type=float, metavar="DOLLARS", help="Checkpoint and pause once it has cost this much."),
    click.option("--secret", multiple=True, metavar="K", help="Pass a variable of this shell, and never show it."),
    click.option("--persist", multiple=True, metavar="PATH", type=click.Path(),
                 help="Keep only this folder or file across attempts, not all that the job writes."),
    click.option("--no-persist", is_flag=True, help="Start every attempt from the submitted files alone."),
    click.option("--fresh/--no-fresh", default=None, help="Whether the --persist folders start empty."),
    click.option("--from", "from_job", metavar="JOB", help="Start with the files that this job wrote."),
    click.option("--data", multiple=True, metavar="PATH[=SOURCE]", type=click.Path(),
                 help="Read-only data, from a path, a URL or job:JOB/SUBPATH."),
    click.option("--mount", multiple=True, metavar="PATH=SOURCE", help="Data that is already on the machine."),
    click.option("--use-env", metavar="NAME|PATH", help="A conda or virtual environment that is already there."),
    click.option("--include", multiple=True, metavar="PATH", type=click.Path(),
                 help="Send this as code, though git ignores it."),
    click.option("--after", multiple=True, metavar="JOB", help="Wait until that job has succeeded."),
    click.option("--notify", multiple=True, metavar="TARGET", help="A command to run, or URL to post to, at the end."),
    click.option("--metric-pattern", multiple=True, metavar="REGEX", help="Take metrics from the output by this."),
    click.option("--output-metrics/--no-output-metrics", default=None, help="Whether to look for `loss: 0.3` there."),
    click.option("--dry-run", is_flag=True, help="Show what would happen, and submit nothing."),
    click.option("-y", "--yes", is_flag=True, help="Agree to all that would be asked, such as paying for a cloud."),
    json_option,
]  # fmt: skip


def run_options(handler: Handler, *, of_retry: bool = False) -> Handler:
    for option in reversed(_OF_A_RETRY_TOO if of_retry else _OPTIONS):
        handler = option(handler)
    return handler


def retry_options(handler: Handler) -> Handler:
    return run_options(handler, of_retry=True)


def options_from(flags: dict[str, Any]) -> "Options":
    from monkey.client.submit.options import Options
    from monkey.common.errors import UsageError

    for pair in flags["env"]:
        if "=" not in pair:
            raise UsageError(f"--env takes NAME=VALUE. To pass {pair} from this shell unseen, use --secret {pair}.")
    return Options(**{**flags, "env": dict(pair.split("=", 1) for pair in flags["env"])})


@click.command(context_settings=UP_TO_THE_COMMAND)
@run_options
@click.argument("command", nargs=-1, type=click.UNPROCESSED)
def run(command: tuple[str, ...], foreground: bool, dry_run: bool, as_json: bool, **flags: Any) -> None:
    """Snapshot the project and run a command as a job.

    Prints the job's id. Options end at the command's first word. Several words are passed exactly as they are; a
    single word is a shell line.
    """
    from monkey.cli.terminal import Terminal
    from monkey.client.batch import IsArray
    from monkey.client.submit.submitter import submit

    try:
        job = submit(command, options_from(flags), Terminal(), dry_run=dry_run)
    except IsArray:
        from monkey.cli.run.sweep import sweep

        click.get_current_context().forward(sweep)
        return
    if dry_run:
        print_json(job) if as_json else print_lines(describe_plan(job))
    else:
        report_submitted(job, foreground=foreground, as_json=as_json)


def report_submitted(job: dict[str, Any], *, foreground: bool, as_json: bool) -> None:
    if foreground:
        status = follow(job["id"], to_stderr=as_json)
        if as_json:
            print_json(client().get("job", job=job["id"]))
        sys.exit(status)
    print_json(job) if as_json else click.echo(job["id"])


def follow(job_id: str, *, to_stderr: bool = False) -> int:
    """Stream a job's log to its end, and return the status to exit with."""
    from monkey.cli.terminal import show_log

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
    has_succeeded = status["state"] == "succeeded"
    if status["reason"] or not has_succeeded:
        note(f"monkey: {outcome(status)}")
    return 0 if has_succeeded else int(status["exit_code"] or 1)


def describe_plan(plan: dict[str, Any]) -> list[str]:
    import shlex

    from monkey.common.tables import command_line, facts
    from monkey.common.units import format_duration, format_resources, format_size, plural

    def amount(measured: dict[str, int]) -> str:
        return f"{plural(measured['files'], 'file')}, {format_size(measured['size'])}"

    source = plan.get("image") or plan.get("env_file")
    rows = {
        "Command": command_line(plan["command"]),
        "Project": plan["folder"],
        "Starts in": plan.get("workdir"),
        "Code": amount(plan["code"]),
        "Also frozen": [f"{path} ({amount(measured)})" for path, measured in plan["libraries"].items()],
        "Private files": plan["private_files"],
        "Left out": [
            f"{path} ({kind})" for path, kind in plan["left_out"].items() if kind in ("data", "key", "output", "beside")
        ][:20],
        "Data": [f"{path} ({amount(measured)})" for path, measured in plan["data"].items()],
        "Mounts": [f"{path} -> {source}" for path, source in plan.get("mounts", {}).items()],
        "Persist": "nothing" if plan.get("no_persist") else plan.get("persist"),
        "Resume with": shlex.join(plan.get("resume_with", ())),
        "Environment": plan.get("use_env")
        or (plan.get("env_type") and plan["env_type"] + (f", from {source}" if source else "")),
        "Variables": [f"{name}={value}" for name, value in plan.get("env", {}).items()],
        "Secrets": plan["secrets"],
        "Resources": format_resources(**plan["resources"]),
        "Timeout": plan.get("timeout") and format_duration(plan["timeout"]),
        "After": plan["after"],
        "Provider": plan["provider"],
    }
    return [*facts(rows), "", plan["plan"]]
