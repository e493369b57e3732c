"""`monkey create cluster`, `delete cluster` and `list clusters`."""

import sys
from typing import Any

import click

from monkey.cli.common import (
    client,
    json_option,
    note,
    only_on_the_cores_machine,
    print_json,
    print_lines,
    provider_option,
    width,
)
from monkey.cli.machines.gke import OrGke
from monkey.common.errors import UsageError
from monkey.common.tables import cost_text, table, with_reasons


def _is_on_gke(name: str) -> bool:
    from monkey.client.setup import gke

    connection = client()
    return (
        any(each["name"] == name for each in connection.get("provider-clusters"))
        if connection.far
        else bool(gke.entry_of(name))
    )


@click.command("cluster", cls=OrGke)
@click.argument("name")
@click.option(
    "--type",
    type=click.Choice(["gke"]),
    expose_value=False,
    help="Make a Kubernetes cluster on GKE. Add --help for its flags.",
)
@click.option("-f", "--file", "path", type=click.Path(), help="Read this cluster.yml. The flags override it.")
@provider_option("Make it in this cloud.  [default: the first cloud]")
@click.option("--workers", type=click.IntRange(0, 10**9), metavar="N", help="The number of machines besides the head.")
@click.option("--head-type", metavar="TYPE", help="The head's type of machine.  [default: the cheapest]")
@click.option("--head-image", metavar="IMAGE", help="The image that the head boots.  [default: Ubuntu]")
@click.option("--worker-type", metavar="TYPE", help="The workers' type of machine.  [default: the cheapest]")
@click.option("--worker-image", metavar="IMAGE", help="The image that the workers boot.  [default: Ubuntu]")
@click.option("--worker-gpus", metavar="[TYPE:]N", help="GPUs on each worker, like 1 or a100:2.")
@click.option(
    "--spot/--no-spot", default=None, help="Whether they are cheap machines that may be taken back.  [default: spot]"
)
@click.option("--install", multiple=True, metavar="NAME", help="Install this software, as `install` in job.yml does.")
@click.option("--setup", multiple=True, metavar="COMMAND", help="Run this once on each new machine, as it boots.")
@click.option("--tag", multiple=True, metavar="KEY=VALUE", help="Put this tag on each machine and disk.")
@click.option(
    "--idle-timeout",
    metavar="TIME",
    help="It sleeps after this long with no job and no typing on any machine.  [default: 1h]",
)
@click.option("--keep-partial", is_flag=True, help="If a machine cannot be had, keep those that could.")
@click.option("--dry-run", is_flag=True, help="Show what is missing and its price, and make nothing.")
@click.option("-y", "--yes", is_flag=True, hidden=True)
@json_option
def create_cluster(name: str, path: str | None, keep_partial: bool, dry_run: bool, as_json: bool, **flags: Any) -> None:
    """Make a head and its workers, and wait until all are up.

    Run it again to make what is missing, or to change the size.
    """
    from monkey.agent import files
    from monkey.client.machines.clusters import described

    if _is_on_gke(name):
        raise UsageError(f"{name} is a GKE cluster. Add --type gke, or choose another name.")
    order = {"request": files.unique_name(), "cluster": described(name, path, flags), "roll_back": not keep_partial}
    plan = client().post("clusters", **order, dry_run=True)
    for line in plan["plan"]:
        note(line)
    if dry_run:
        return print_json(plan) if as_json else None
    said = None
    while (cluster := client().post("clusters", **order))["state"] == "starting":
        if (progress := f"{cluster['up']} of {cluster['size']} are up; {cluster['reason']}") != said:
            note(said := progress)
    if cluster["reason"]:
        note(f"{name}: {cluster['reason']}.")
    note(f"`monkey run --cluster {name}` uses it, and `monkey delete cluster {name}` ends it.")
    return print_json(cluster) if as_json else click.echo(name)


@click.command("cluster")
@click.argument("name")
@click.option(
    "--force", is_flag=True, help="Do so even if it has jobs. They checkpoint and wait, or on GKE are cancelled."
)
@click.option("-y", "--yes", is_flag=True, hidden=True)
@json_option
def delete_cluster(name: str, force: bool, yes: bool, as_json: bool) -> None:
    """Delete a cluster's machines, and wait until they are gone."""
    from monkey.client.setup import gke

    if _is_on_gke(name):
        only_on_the_cores_machine()
        entry = gke.entry_of(name)
        assert entry
        gke.delete(entry, note, force=force)
        return print_json({"name": name, "ending": []}) if as_json else None
    left = client().post("clusters/delete", name=name, force=force)
    note(f"The core goes on deleting {', '.join(left)}." if left else f"Deleted {name}.")
    if as_json:
        print_json({"name": name, "ending": list(left)})
    sys.exit(int(bool(left)))


@click.command("clusters")
@json_option
def list_clusters(as_json: bool) -> None:
    """List clusters, with their size and price."""
    found = client().get("clusters") + client().get("provider-clusters")
    if as_json:
        return print_json(found)
    if not found:
        return note("No clusters. Try: monkey create cluster team --workers 2 --dry-run")
    rows = [
        [
            *(each[key] for key in ("name", "type", "provider", "state")),
            f"{each['up']}/{each['size']}",
            len(each["jobs"]),
            cost_text(each["price"]),
            cost_text(each["cost"]),
            each["creator"],
        ]
        for each in found
    ]
    header = ["NAME", "TYPE", "PROVIDER", "STATE", "MACHINES UP", "JOBS", "AN HOUR", "COST", "CREATOR"]
    print_lines(with_reasons(table(header, rows, width()), [each["reason"] for each in found]))
