"""What the commands share: options, and ways to print."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from monkey.client.connection.client import Client
    from monkey.spec.views.jobs import Status

Handler = TypeVar("Handler", bound=Callable[..., Any])

UP_TO_THE_COMMAND = {"allow_interspersed_args": False}  # options end at its first word

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, and nothing else, on stdout.")


def client() -> Client:
    from monkey.client.connection.client import Client

    return Client()


def only_on_the_cores_machine() -> None:
    """For a command that changes the core's own files, or its process."""
    import shlex

    from monkey.common.errors import UsageError

    if far := (connection := client()).far:
        command = shlex.join(["monkey", *sys.argv[1:3]])
        where = "An admin can run it there" if connection.is_shared else f"Run it there, after `ssh {far.address}`"
        raise UsageError(
            f"`{command} ...` works only on the core's own machine, and MONKEY_CORE is {far.address}. {where}."
        )


def print_json(value: object) -> None:
    import json

    click.echo(json.dumps(value, indent=2))


def print_lines(lines: Iterable[str]) -> None:
    sys.stdout.buffer.write("".join(f"{line}\n" for line in lines).encode(errors="surrogateescape"))
    sys.stdout.flush()


def note(text: str) -> None:
    click.echo(text, err=True)


def width() -> int | None:
    """Of the terminal; nothing is cut short for a pipe."""
    return os.get_terminal_size().columns if sys.stdout.isatty() else None


def outcome(job: Status) -> str:
    from monkey.common.tables import printable

    reason = (job["reason"] or "").removeprefix(job["state"]).removeprefix("; ")
    return f"{job['id']} {job['state']}" + (f": {printable(reason)}" if reason else "")


def complete_job(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    from monkey.client.connection.client import Client
    from monkey.common.errors import MonkeyError

    try:
        ids = [job["id"] for job in Client(autostart=False).get("jobs", limit=100)]
    except MonkeyError:
        return []
    return [each for each in ids if each.startswith(typed)] or [
        each[-3:] for each in ids if each[-3:].startswith(typed)
    ]


def complete_provider(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    from monkey.common.errors import MonkeyError

    try:
        return [name for name in provider_types(autostart=False) if name.startswith(typed)]
    except MonkeyError:
        return []


def provider_option(help: str, *, multiple: bool = False) -> Callable[[Handler], Handler]:
    return click.option(
        "-p", "--provider", multiple=multiple, metavar="NAME", shell_complete=complete_provider, help=help
    )


def provider_types(*, autostart: bool = True) -> dict[str, str]:
    """By name, the default first. It needs no core on this machine."""
    from monkey.client.connection.client import Client
    from monkey.spec.providers.providers_file import load_providers

    if (connection := Client(autostart=autostart)).far:
        return dict(connection.get("core")["providers"])
    return {each.name: each.type for each in load_providers(connection.home.providers_file)}


def job_argument(handler: Handler) -> Handler:
    return click.argument("job", shell_complete=complete_job)(handler)


def jobs_argument(*, required: bool = True) -> Callable[[Handler], Handler]:
    return click.argument(
        "jobs", nargs=-1, required=required, metavar="JOB..." if required else "[JOB]...", shell_complete=complete_job
    )
