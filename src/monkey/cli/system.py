"""`monkey rm`, `gc`, `core` and `completion`."""

import contextlib
from typing import Any

import click

from monkey.cli.common import client, jobs_argument, json_option, note, print_json


@click.command()
@jobs_argument()
@click.option("--force", is_flag=True, help="Even if a silent machine may still be running one.")
@json_option
def rm(jobs: tuple[str, ...], force: bool, as_json: bool) -> None:
    """Forget finished jobs, with their logs and outputs."""
    from monkey.spec.units import plural

    removed = client().post("remove", jobs=jobs, force=force)
    note(f"Removed {plural(len(removed['removed']), 'job')}. `monkey gc` frees the disk that their files take.")
    if as_json:
        print_json(removed)


@click.command()
@click.option(
    "--caches", is_flag=True, help="Also every idle environment and download, not only those unused for 14 days."
)
@json_option
def gc(caches: bool, as_json: bool) -> None:
    """Free the disk that no job needs, here and on every machine."""
    from monkey.spec.units import format_size

    sites = client().post("gc", caches=caches)
    if as_json:
        print_json({"freed": sum(site["freed"] for site in sites), "sites": sites})
        return
    for site in sites:
        result = f"skipped, since {site['reason']}" if site["reason"] else f"freed {format_size(site['freed'])}"
        click.echo(f"{site['site']}: {result}")


@click.group()
def core() -> None:
    """Start, stop or ask about the core, which starts by itself."""


def _status(*, start: bool) -> dict[str, Any]:
    from monkey.client.connection import Client, NotRunning

    asker = Client(autostart=start)
    try:
        return {"running": True, **asker.get("core"), "home": asker.home.path}
    except NotRunning:
        return {"running": False, "pid": None, "home": asker.home.path}


def _print_status(status: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(status)
    elif not status["running"]:
        click.echo(f"No core is running for {status['home']}. Any command starts one.")
    else:
        jobs = ", ".join(f"{count} {state}" for state, count in status["jobs"].items()) or "no jobs"
        click.echo(f"Core {status['version']} is running for {status['home']} as process {status['pid']}: {jobs}.")
        if status["trouble"]:
            note(status["trouble"])


@core.command()
@json_option
def start(as_json: bool) -> None:
    """Start the core, unless it is running."""
    _print_status(_status(start=True), as_json)


@core.command()
@json_option
def status(as_json: bool) -> None:
    """Say whether the core is running. Starts nothing."""
    _print_status(_status(start=False), as_json)


@core.command()
@json_option
def stop(as_json: bool) -> None:
    """Stop the core. Running jobs go on; queued ones wait for the next command."""
    from monkey._errors import MonkeyError
    from monkey.agent import files
    from monkey.client.connection import Client, NotRunning

    asker = Client(autostart=False)
    with contextlib.suppress(NotRunning):
        asker.get("core")
        try:
            # With the first lock held, a waiting client cannot start the next core before this one is seen gone.
            with files.locked(asker.home.join("start.lock")):
                asker.post("core/stop")
                with files.locked(asker.home.core_lock, patience=30):
                    pass
        except files.Busy:
            raise MonkeyError(f"The core has not stopped. Its pid is in {asker.home.core_record}.") from None
    if as_json:
        print_json({"running": False, "pid": None, "home": asker.home.path})
    else:
        note("The core is stopped. Running jobs go on.")


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print a script that completes commands and job ids.

    \b
    bash, zsh:  eval "$(monkey completion bash)"   in your rc file
    fish:       monkey completion fish | source
    """
    from click.shell_completion import shell_complete

    shell_complete(ctx.find_root().command, {}, "monkey", "_MONKEY_COMPLETE", f"{shell}_source")
