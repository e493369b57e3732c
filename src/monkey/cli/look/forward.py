"""`monkey forward`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from monkey.cli.common import client, job_argument, json_option, note, print_json, print_lines

if TYPE_CHECKING:
    from monkey.client.connection.client import Client
    from monkey.client.ports.forward import Mapping


@click.command()
@job_argument
@click.argument("ports", nargs=-1, metavar="[[LOCAL:]PORT]...")
@click.option("--rank", type=click.IntRange(0), default=0, metavar="N", help="The member to reach.  [default: 0]")
@click.option("--wait", is_flag=True, help="Wait for the job to start, if it has not.")
@click.option("-d", "--detach", is_flag=True, help="Return at once, and forward until the job ends or --stop.")
@click.option("--stop", is_flag=True, help="End what --detach or `run --port` began: for these ports, or for all.")
@json_option
def forward(job: str, ports: tuple[str, ...], rank: int, wait: bool, detach: bool, stop: bool, as_json: bool) -> None:
    """Carry a running job's ports to this machine.

    Prints a link for each, at 127.0.0.1, and goes on until Ctrl-C or the job's end. LOCAL is the port here: by default
    the same number, and with 0 any that is free. With no port, it takes those of the job's `--port`. It outlasts a
    broken link and follows the job to its next attempt. Other users of this machine can connect too, as with `ssh -L`.
    """
    from monkey.client.connection.streams import open_stream
    from monkey.client.ports import background
    from monkey.client.ports.forward import RAY, Mapping, parse

    if stop and (wait or detach):
        raise click.UsageError("--stop takes neither --wait nor --detach.")
    asked, connection = list(dict.fromkeys(map(parse, ports))), client()
    if len(dict(asked)) < len(asked):
        raise click.UsageError("A port of the job is named twice. Name each once.")
    found = connection.get("job", job=job)
    job = found["id"]  # letters may come to mean a newer job
    running = [each for each in background.find(connection, job) if each.port != RAY]
    if stop:
        by_port = [each for each in running if not asked or (each.rank == rank and each.port in dict(asked))]
        others = dict(asked).keys() - {each.port for each in by_port}  # A link shows only the local number.
        stopped = [each for each in running if each in by_port or each.local in others]
        for each in stopped:
            background.stop(connection, each)
        none = "No such port was being forwarded." if asked else "Nothing was being forwarded."
        print_json([]) if as_json else note("The forwarding has ended." if stopped else none)
        return
    known = {port: port for port in found["ports"]} | {each.port: each.local for each in running if each.rank == rank}
    if not (wanted := [Mapping(job, port, local, rank) for port, local in asked or known.items()]):
        raise click.UsageError(f"{job} was submitted with no --port. Name one, as in: monkey forward {job[-3:]} 8888")
    is_kept = all(each in running for each in wanted)
    if wait or not is_kept:
        open_stream(connection, job, "presence", rank=rank, bulk=True, wait=wait, on_wait=note).close()
    if detach or is_kept:
        _show([background.start(connection, each) for each in wanted], as_json)
        for each in set(running) - set(background.find(connection, job)):
            note(f"{each.url} is now closed.")
    else:
        _carry(connection, wanted, running, as_json)


def _carry(connection: Client, wanted: list[Mapping], running: list[Mapping], as_json: bool) -> None:
    import queue
    import threading

    from monkey.cli.terminal import Terminal
    from monkey.client.ports.forward import Forward
    from monkey.common.errors import MonkeyError, UsageError

    forwards = [Forward(connection, each, Terminal().note) for each in wanted if each not in running]
    for each in forwards:
        try:
            each.open()
        except UsageError as error:
            example = f"monkey forward {each.mapping.job[-3:]} 0:{each.mapping.port}"
            raise UsageError(f"{error} Write LOCAL:PORT, or take any that is free with: {example}") from None
        if each.is_direct:
            note(f"The job runs on this machine, so its port {each.mapping.port} is here already.")
    _show([*(each for each in wanted if each in running), *(each.mapping for each in forwards)], as_json)
    note("Forwarding until Ctrl-C, or until the job ends.")
    outcomes: queue.SimpleQueue[MonkeyError | None] = queue.SimpleQueue()

    def follow(one: Forward) -> None:
        try:
            one.follow()
            outcomes.put(None)
        except MonkeyError as error:
            outcomes.put(error)

    for each in forwards:
        threading.Thread(target=follow, args=(each,), daemon=True).start()
    if failure := outcomes.get():
        raise failure
    note(f"{wanted[0].job} has ended.")


def _show(mappings: list[Mapping], as_json: bool) -> None:
    if as_json:
        print_json([{**vars(each), "url": each.url} for each in mappings])
    else:
        print_lines(f"{each.url} -> port {each.port} of {each.job}" for each in mappings)
