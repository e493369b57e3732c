"""`monkey create` and `monkey delete`."""

import sys
from typing import Any

import click

from monkey.cli.common import client, json_option, note, print_json, provider_option
from monkey.cli.machines.clusters import create_cluster, delete_cluster


@click.group(commands=[create_cluster])
def create() -> None:
    """Make a cloud machine or a cluster by hand."""


@click.group(commands=[delete_cluster])
def delete() -> None:
    """End cloud machines or a cluster."""


@create.command("instance")
@provider_option("Make it in this cloud.  [default: the first cloud]")
@click.option(
    "--machine-type", "--machine_type", help="The type of machine.  [default: the cheapest that has what is asked for]"
)
@click.option(
    "--cpus",
    type=click.FloatRange(0, 10**9, min_open=True),
    default=1,
    metavar="N",
    help="It has at least this many CPUs.",
)
@click.option("--memory", default="0", metavar="SIZE", help="It has at least this much memory, like 16G.")
@click.option("--gpus", default="0", metavar="[TYPE:]N", help="It has these GPUs, like 1 or a100:2.")
@click.option("--zone", help="Make it in this zone only.")
@click.option("--disk-size", "--disk_size", metavar="SIZE", help="The size of its disk. A bare number is gigabytes.")
@click.option("--disk-type", "--disk_type", help="The type of its disk, as the cloud names it.")
@click.option("--base-image", "--base_image", help="The image to boot.  [default: Ubuntu]")
@click.option(
    "--spot/--no-spot", default=None, help="Whether it is a cheap machine that may be taken back.  [default: spot]"
)
@click.option("--spot-price", "--spot_price", metavar="DOLLARS", help="The most to pay an hour.")
@click.option("--install", multiple=True, metavar="NAME", help="Install this software, as `install` in job.yml does.")
@click.option(
    "--idle-timeout",
    default="1h",
    metavar="TIME",
    show_default=True,
    help="It ends after this long with no job and no typing.",
)
@click.option("--dry-run", is_flag=True, help="Show the type and its price, and make nothing.")
@click.option("-y", "--yes", is_flag=True, hidden=True)
@json_option
def create_instance(provider: str | None, dry_run: bool, yes: bool, as_json: bool, **flags: Any) -> None:
    """Make a machine, wait until it is up, and print its name.

    Jobs that it suits may run on it. It ends itself when it has been idle for --idle-timeout.
    """
    from monkey.agent import files
    from monkey.client.setup.clouds import purchase

    order = {"request": files.unique_name(), "provider": provider, **purchase(flags)}
    quote = client().post("instances", **order, dry_run=True)
    note(f"{quote['provider']} has {quote['offer']}.")
    if dry_run:
        return print_json(quote) if as_json else None
    said = None
    while (machine := client().post("instances", **order))["state"] == "starting":
        if machine["reason"] != said:
            note(said := machine["reason"])
    name = machine["name"]
    note(f"`monkey ssh {name}` opens a shell there, and `monkey delete instance {name}` ends it.")
    return print_json(machine) if as_json else click.echo(name)


@delete.command("instance")
@click.argument("names", nargs=-1, required=True, metavar="INSTANCE...")
@click.option("--force", is_flag=True, help="Do so even with jobs on it. They checkpoint and resume elsewhere.")
@click.option("-y", "--yes", is_flag=True, hidden=True)
@json_option
def delete_instance(names: tuple[str, ...], force: bool, yes: bool, as_json: bool) -> None:
    """Delete machines with their disks, and wait until they are gone."""
    left = client().post("instances/delete", instances=names, force=force)
    for name in names:
        note(
            f"{name} is not gone yet, and the core goes on: {left[name] or 'it is shutting down'}"
            if name in left
            else f"Deleted {name}."
        )
    if as_json:
        print_json({"deleted": [name for name in names if name not in left], "ending": list(left)})
    sys.exit(int(bool(left)))
