"""What the commands share: options, and ways to print."""

import os
import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from monkey.client.connection import Client

Handler = TypeVar("Handler", bound=Callable[..., Any])

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, and nothing else, on stdout.")


def client() -> "Client":
    from monkey.client.connection import Client

    return Client()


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


def outcome(job: dict[str, Any]) -> str:
    from monkey._table import printable

    reason = (job["reason"] or "").removeprefix(job["state"]).removeprefix("; ")
    return f"{job['id']} {job['state']}" + (f": {printable(reason)}" if reason else "")


def _complete_job(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    from monkey._errors import MonkeyError
    from monkey.client.connection import Client

    try:
        ids = [job["id"] for job in Client(autostart=False).get("jobs", limit=100)]
    except MonkeyError:
        return []
    return [each for each in ids if each.startswith(typed)] or [
        each[-3:] for each in ids if each[-3:].startswith(typed)
    ]


def complete_provider(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    from monkey._errors import MonkeyError
    from monkey._home import Home
    from monkey.spec.providers_file import load_providers

    try:
        return [each.name for each in load_providers(Home.default().providers_file) if each.name.startswith(typed)]
    except MonkeyError:
        return []


def job_argument(handler: Handler) -> Handler:
    return click.argument("job", shell_complete=_complete_job)(handler)


def jobs_argument(*, required: bool = True) -> Callable[[Handler], Handler]:
    return click.argument("jobs", nargs=-1, required=required, metavar="JOB...", shell_complete=_complete_job)
