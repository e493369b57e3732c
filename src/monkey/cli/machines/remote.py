"""`monkey ssh`, `exec` and `cp`."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from monkey.cli.common import (
    UP_TO_THE_COMMAND,
    Handler,
    client,
    json_option,
    note,
    print_json,
    provider_option,
)
from monkey.common.errors import MonkeyError, UsageError
from monkey.common.tables import printable
from monkey.common.units import format_size

if TYPE_CHECKING:
    from monkey.client.machines.remote import Result
    from monkey.spec.views.machines import RouteView


def _choice_options(handler: Handler) -> Handler:
    providers = provider_option("Use all the machines of this provider.", multiple=True)
    instances = click.option(
        "-i",
        "--instance",
        "--cluster",
        multiple=True,
        metavar="NAME[,NAME]",
        help="Use only these machines or clusters.",
    )
    return providers(instances(json_option(handler)))


@click.command(context_settings=UP_TO_THE_COMMAND)
@click.argument("target", metavar="JOB|INSTANCE")
@click.argument("command", nargs=-1, type=click.UNPROCESSED)
@click.option("-t", "--tty", is_flag=True, help="Give COMMAND a terminal, as `top` needs.")
@click.option("--rank", type=int, default=0, metavar="N", help="Enter this member of a multi-node job.")
def ssh(target: str, command: tuple[str, ...], tty: bool, rank: int) -> None:
    """Open a shell in a running job, or on a machine.

    With a COMMAND, run that there and exit with its status. In a job it has the job's node, folder, environment,
    container and GPUs, and it ends when the job does.
    """
    from monkey.client.machines import remote

    command = command[1:] if command[:1] == ("--",) else command
    route = remote.find_route(connection := client(), target)
    if isinstance(route, str):
        from monkey.cli import console

        sys.exit(console.enter(connection, route, command, rank=rank, tty=tty or None))
    if rank:
        raise UsageError(f"--rank picks a member of a job, and {target} is a machine.")
    start = remote.as_script(command) if command else 'exec "${SHELL:-sh}"' + " -l" * bool(route["ssh"])
    script = f"cd; {start}"
    if tty or not command:
        remote.open_terminal(route, script)
    try:
        sys.exit(remote.run(route, script, _writer(sys.stdout), _writer(sys.stderr), stdin=None))
    except MonkeyError as error:
        raise MonkeyError(f"{route['name']}: {error}") from None


@click.command("exec", context_settings=UP_TO_THE_COMMAND)
@_choice_options
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def exec_(provider: tuple[str, ...], instance: tuple[str, ...], as_json: bool, command: tuple[str, ...]) -> None:
    """Run a command on many machines at once.

    Those of the default provider, unless -p or -i says which. Several words are an exact argv; one is a shell line.
    """
    from monkey.client.machines import remote

    routes = remote.find_routes(client(), provider, instance)
    script, widest = f"cd; {remote.as_script(command)}", max(len(route["name"]) for route in routes)

    def collect(route: RouteView) -> Result:
        output, errors = bytearray(), bytearray()
        status = remote.run(route, script, output.extend, errors.extend)
        return {
            "exit_code": status,
            "stdout": output.decode(errors="replace"),
            "stderr": errors.decode(errors="replace"),
        }

    def show(route: RouteView) -> Result:
        output, errors = (_Lines(f"{route['name']:<{widest}} | ", _writer(each)) for each in (sys.stdout, sys.stderr))
        status = remote.run(route, script, output.add, errors.add)
        output.end()
        errors.end()
        return {"exit_code": status}

    _report(routes, collect if as_json else show, {"exit_code": None, "stdout": "", "stderr": ""}, as_json)


@click.command()
@_choice_options
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
@click.argument("destination")
def cp(
    provider: tuple[str, ...], instance: tuple[str, ...], as_json: bool, sources: tuple[str, ...], destination: str
) -> None:
    """Copy files to or from many machines at once.

    \b
    monkey cp weights.pt lab:models/    to every machine of a provider
    monkey cp data gpu01,gpu02:         to the homes of two
    monkey cp lab:run.log logs          to logs/HOST/run.log

    With no name before the colon, or no colon at all, the machines are those of -p and -i, or the default provider's.
    """
    from monkey.client.machines import copying, remote

    wheres, paths = zip(*(_place(each, is_there=not os.path.lexists(each)) for each in sources), strict=True)
    fetching = wheres[0] is not None
    where, path = _place(destination, is_there=not fetching)
    if len(set(wheres)) > 1 or (fetching and where is not None):
        raise UsageError("Copy from here to machines, or from one set of machines to here. Write a local a:b as ./a:b.")
    if absent := [source for source in sources if not fetching and not os.path.exists(source)]:
        raise UsageError(f"There is no file {absent[0]!r}. One on a machine is written HOST:PATH.")
    if (named := wheres[0] or where) and instance:
        raise UsageError("Name the machines once: with -i, or before the colon.")
    routes = remote.find_routes(client(), provider, (named,) if named else instance)

    def copy(route: RouteView) -> Result:
        if not fetching:
            return {"size": copying.send(route, list(paths), path)}
        alone = len(routes) == 1 and named != route["provider"] and bool(named or instance)
        return {"size": copying.fetch(route, list(paths), path if alone else os.path.join(path, route["name"], ""))}

    _report(routes, copy, {"size": None}, as_json)


def _place(text: str, *, is_there: bool) -> tuple[str | None, str]:
    """The machines, or None for here, and the path.

    As for scp, a slash before the colon makes it a local name, but for CLUSTER/ROLE in a place that `is_there`.
    """
    where, colon, path = text.partition(":")
    names_machines = "/" not in where or (is_there and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", where))
    return (where, path) if colon and names_machines else (None, text)


def _report(routes: list[RouteView], work: Callable[[RouteView], Result], blank: Result, as_json: bool) -> None:
    from monkey.client.machines.remote import on_each

    results = {}
    for result in on_each(routes, work):
        results[result["provider"], result["name"]] = result | (blank | result)
        if result["reason"]:
            note(f"monkey: {result['name']}: {printable(result['reason'])}")
        elif result.get("exit_code"):
            note(f"monkey: {result['name']}: exited with status {result['exit_code']}")
        elif "size" in result:
            note(f"{result['name']}: copied {format_size(result['size'] or 0)}")
    if as_json:
        print_json([results[route["provider"], route["name"]] for route in routes])
    sys.exit(int(any(each["reason"] or each.get("exit_code") for each in results.values())))


def _writer(stream: Any) -> Callable[[bytes], None]:
    def write(data: bytes) -> None:
        stream.buffer.write(data)
        stream.buffer.flush()

    return write


class _Lines:
    """Passes on whole lines only, each under its machine's name, so that machines never break into each other's."""

    def __init__(self, prefix: str, write: Callable[[bytes], None]) -> None:
        self.prefix = prefix.encode()
        self.write = write
        self.rest = b""

    def add(self, data: bytes) -> None:
        *lines, self.rest = (self.rest + data).split(b"\n")
        self.write(b"".join(b"%b%b\n" % (self.prefix, line) for line in lines))
        if len(self.rest) > 1 << 20:
            self.end()

    def end(self) -> None:
        if self.rest:
            self.add(b"\n")
