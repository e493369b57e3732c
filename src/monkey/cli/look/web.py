"""`monkey web` and `monkey tensorboard`."""

import os
import re
import signal
import sys

import click

from monkey.cli.common import client, jobs_argument, json_option, note, print_json, print_lines
from monkey.cli.look.relay import reached

_PORT = click.IntRange(0, 65535)

no_browser_option = click.option("--no-browser", is_flag=True, help="Only print the link.")


@click.command()
@no_browser_option
@click.option(
    "--port",
    type=_PORT,
    metavar="N",
    help="Listen on this port from now on; 0 takes any that is free.  [default: 6659, or any free port if that is "
    "taken]",
)
@click.option(
    "--allow-host",
    multiple=True,
    metavar="NAME",
    help="Also answer to a proxy of this name. These replace the earlier names, and '' leaves none.",
)
@click.option("--new-token", is_flag=True, help="Sign out every browser, link and scraper.")
@click.option("--stop", is_flag=True, help="Stop serving it, until `monkey web` is run again.")
@json_option
def web(
    no_browser: bool, port: int | None, allow_host: tuple[str, ...], new_token: bool, stop: bool, as_json: bool
) -> None:
    """Open the dashboard in a browser.

    Prints a link that signs in, and returns. The core serves the page, and /metrics for Prometheus, on this machine's
    loopback address. For a core on another machine, this relays the page until Ctrl-C.
    """
    if stop:
        if port is not None or allow_host or new_token:
            raise click.UsageError("--stop takes no setting. Give those when you start it again.")
        client().post("web/stop")
        print_json({"url": None}) if as_json else note("The dashboard is off.")
        return
    if wrong := [name for name in allow_host if not re.fullmatch(r"[A-Za-z0-9.-]*", name)]:
        raise click.BadParameter(f"{wrong[0]!r} is not a bare name, like lab.example.org", param_hint="--allow-host")
    hosts = [name.lower() for name in allow_host if name] if allow_host else None
    opening = not no_browser and _has_a_screen()
    connection = client()
    opened = connection.post(
        "web", port=None if connection.far else port, hosts=hosts, new_token=new_token, ticket=opening
    )
    with reached(connection, opened["port"], port) as port:
        url, token_file = _link(port, opened["token"]), None if connection.far else opened["token_file"]
        print_json({"url": url, "port": port, "token_file": token_file}) if as_json else print_lines([url])
        _show(port, opened["ticket"])


@click.command()
@jobs_argument()
@no_browser_option
@click.option(
    "--port", type=_PORT, metavar="N", help="Listen on this port.  [default: the first that is free from 6006 on]"
)
@json_option
def tensorboard(jobs: tuple[str, ...], no_browser: bool, port: int | None, as_json: bool) -> None:
    """Run TensorBoard over jobs or sweeps, wherever they run.

    Prints a link that signs in, and keeps the event files in step until Ctrl-C.
    """
    from monkey.cli.terminal import Terminal
    from monkey.client.results.tensorboard import Board

    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)  # so that its folder is removed
    with Board(client(), jobs, Terminal()) as board:
        port = board.start(port)
        url = _link(port, board.access.token)
        print_json({"url": url, "port": port, "logdir": board.folder}) if as_json else print_lines([url])
        _show(port, board.access.ticket() if not no_browser and _has_a_screen() else None)
        note("TensorBoard follows the jobs until Ctrl-C.")
        board.keep_in_step()


def _link(port: int, token: str) -> str:
    return f"http://127.0.0.1:{port}/?token={token}"


def _has_a_screen() -> bool:
    """Without one, `webbrowser` would take over the terminal with a text browser."""
    return sys.platform == "darwin" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))


def _show(port: int, ticket: str | None) -> None:
    import subprocess

    if ticket:  # from a process of its own, since a browser may print on stdout and need not return
        quiet = subprocess.DEVNULL
        opener = [sys.executable, "-I", "-m", "webbrowser", "-t", _link(port, ticket)]
        subprocess.Popen(opener, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True)
    elif os.environ.get("SSH_CONNECTION"):
        note(f"To open it on your own computer, run there: ssh -N -L {port}:127.0.0.1:{port} {os.uname().nodename}")
