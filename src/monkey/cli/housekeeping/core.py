"""`monkey core`."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

import click

from monkey.cli.common import client, json_option, note, only_on_the_cores_machine, print_json
from monkey.cli.housekeeping import database, tokens

if TYPE_CHECKING:
    from monkey.spec.views.system import CoreView


_FILE = click.Path(exists=True, dir_okay=False)


@click.group(commands=[tokens.token, *database.COMMANDS])
def core() -> None:
    """Start, stop or ask about the core, which starts by itself."""


@core.command()
@click.option(
    "--listen",
    metavar="ADDRESS",
    help="From now on, serve a team over TLS at this address, like 0.0.0.0:6660. The port is 6660 unless given.",
)
@click.option(
    "--cert", type=_FILE, help="With --listen, use this certificate chain in place of one that the core signs."
)
@click.option("--key", type=_FILE, help="The key of --cert, if that file lacks it.")
@click.option("--no-listen", is_flag=True, help="Stop serving a team. Its tokens are kept.")
@click.option(
    "--allow-local/--no-allow-local", default=None, help="Whether a team's jobs may run on the core's own machine."
)
@click.option(
    "--database",
    "url",
    metavar="URL",
    help="Keep the history in PostgreSQL from now on; - reads the URL from standard input.",
)
@click.option("--foreground", is_flag=True, help="Be the core until it stops, for a service manager.")
@json_option
def start(
    listen: str | None,
    cert: str | None,
    key: str | None,
    no_listen: bool,
    allow_local: bool | None,
    url: str | None,
    foreground: bool,
    as_json: bool,
) -> None:
    """Start the core, unless it is running. It remembers what it is told here."""
    if (listen and no_listen) or (cert and not listen) or (key and not cert) or listen == "":
        raise click.UsageError("Give --listen ADDRESS, perhaps with --cert and --key; or else --no-listen.")
    if url or cert or foreground or ((listen or no_listen) and client().is_shared):
        only_on_the_cores_machine()
    if url:
        database.use_database(url)
    if listen or no_listen or allow_local is not None:
        files = {"cert": cert and os.path.abspath(cert), "key": key and os.path.abspath(key)}
        client().post("team", listen="" if no_listen else listen, local=allow_local, **files)
    if foreground:
        from monkey.client.connection.maintenance import become_core

        become_core(client().home)
    found = _show_status(start=True, as_json=as_json)
    if allow_local and found and found["url"]:
        note("Every user can now run commands as the core's account, and so read all secrets and make tokens.")
    if listen:
        note("Next: monkey core token issue NAME")


@core.command()
@json_option
def status(as_json: bool) -> None:
    """Say whether the core is running. Starts nothing."""
    _show_status(start=False, as_json=as_json)


@core.command()
@json_option
def stop(as_json: bool) -> None:
    """Stop the core. Running jobs go on; queued ones wait for the next command.

    A core that is frozen is killed.
    """
    from monkey.client.connection.client import Client
    from monkey.client.connection.maintenance import core_stopped
    from monkey.client.connection.remote_core.over_ssh import OverSsh

    connection = Client(autostart=False)
    if connection.is_shared:  # nobody could start it again from here
        only_on_the_cores_machine()
    if isinstance(connection.far, OverSsh):
        connection.far.stop_core()
    elif os.path.exists(connection.home.core_lock):
        with core_stopped(connection.home):
            pass
    if as_json:
        print_json({"running": False, "pid": None, "home": connection.home.path})
    else:
        note("The core is stopped. Running jobs go on.")


def _show_status(*, start: bool, as_json: bool) -> CoreView | None:
    """Returns what the core says of itself, if one is running."""
    from monkey.client.connection.client import Client
    from monkey.client.connection.core_process import other_host
    from monkey.client.connection.sockets import NotRunning

    connection = Client(autostart=start)
    place = {"home": connection.home.path, "address": connection.far and connection.far.address}
    try:
        found: CoreView = connection.get("core")
    except NotRunning:
        where = f"at {connection.far.address}" if connection.far else f"for {connection.home.path}"
        host = None if connection.far else other_host(connection.home)
        if as_json:
            print_json({"running": False, "pid": None, **place, "elsewhere": host})
        elif host:
            click.echo(f"The core {where} is on {host}. After `monkey core stop`, any command starts one here.")
        else:
            click.echo(f"No core is running {where}. Any command starts one.")
        return None
    if as_json:
        print_json({"running": True, **place, **found})
    else:
        _describe(found, f"at {connection.far.address}" if connection.far else f"for {found['home']}")
    return found


def _describe(status: CoreView, where: str) -> None:
    from monkey.common.build import Build

    jobs = ", ".join(f"{count} {state}" for state, count in status["jobs"].items())
    tally = f": {jobs or 'no jobs'}" if jobs or not status["trouble"] else ""  # Its database may be away.
    click.echo(f"Core {status['version']} is running {where} as process {status['pid']}{tally}.")
    if not status["database"].endswith(".db"):
        click.echo(f"Its history is in {status['database']}.")
    if status["url"]:
        role, local = ", an admin" * status["admin"], "on" if status["local"] else "off"
        click.echo(f"It serves a team at {status['url']}, with `local` {local}. You are {status['user']}{role}.")
    if (theirs := status.get("build", "an older one")) != (mine := Build.on_disk().label):
        note(f"Its build is {theirs}, and this command's is {mine}.")
    if status["trouble"]:
        note(status["trouble"])
