"""`monkey create cluster --type gke`."""

import itertools
import sys
from typing import Any

import click

from monkey.cli.common import client, json_option, note, only_on_the_cores_machine, print_json
from monkey.common.errors import UsageError

_KEYS = ("credentials", "endpoint", "nfs", "registry", "image", "namespace")


class OrGke(click.Command):
    """With `--type gke`, the whole line is another command's, whose flags are its own."""

    def make_context(
        self, info_name: str | None, args: list[str], parent: click.Context | None = None, **extra: Any
    ) -> click.Context:
        if "--type=gke" in args or ("--type", "gke") in itertools.pairwise(args):
            return create_gke.make_context(info_name, args, parent, **extra)
        return super().make_context(info_name, args, parent, **extra)


@click.command("cluster")
@click.argument("name")
@click.option("--type", "kind", type=click.Choice(["gke"]), required=True, help="Make it on GKE.")
@click.option(
    "--credentials",
    metavar="FILE",
    help="A service account's .json file.  [default: those of your first gcp provider, or Google's usual ones]",
)
@click.option("--project", help="Make it in this project.  [default: that of the credentials]")
@click.option(
    "--zone", help="Make it in this zone.  [default: where a cluster of that name is, or gcloud's, or us-east1-b]"
)
@click.option("--machine-type", multiple=True, help="Make a pool of this type.  [default: e2-standard-4]")
@click.option(
    "--gpus",
    multiple=True,
    metavar="[TYPE:]N",
    help="Make a further pool, of the cheapest type with these GPUs and four CPUs for each.",
)
@click.option(
    "--max-nodes", type=click.IntRange(1, 1000), default=4, show_default=True, help="The most nodes in each pool."
)
@click.option("--spot", is_flag=True, help="Use cheap nodes that may be taken back.")
@click.option(
    "--disk-size",
    type=click.IntRange(20, 65536),
    default=100,
    show_default=True,
    help="The disk of each node, in gigabytes.",
)
@click.option("--network", default="default", show_default=True, help="The VPC, which must be that of Filestore.")
@click.option(
    "--nfs", metavar="SERVER:/PATH", help="A Filestore share that you have made, for code, data and checkpoints."
)
@click.option("--registry", help="Push images built from a Dockerfile here, like us-east1-docker.pkg.dev/PROJECT/REPO.")
@click.option("--image", help="The image for jobs that name none.  [default: python:3.12]")
@click.option("--namespace", help="A namespace that exists.  [default: default]")
@click.option("--endpoint", help="Use this address in place of Google's own API.")
@click.option("--dry-run", is_flag=True, help="Show the pools and their prices, and make nothing.")
@click.option("-y", "--yes", is_flag=True, help="Agree to the price.")
@json_option
def create_gke(name: str, dry_run: bool, yes: bool, as_json: bool, **flags: Any) -> None:
    """Make a Kubernetes cluster on GKE, and add it as the provider NAME.

    Run again, it adds the pools that are missing. A cluster of that name that Monkey did not make is joined as it is.
    """
    from monkey.client.setup import gke, provider_forms
    from monkey.client.submit.flags import parsed
    from monkey.common import units
    from monkey.common.home import Home
    from monkey.spec.providers import providers_edit
    from monkey.spec.providers.gke import Layout

    only_on_the_cores_machine()
    gpus = tuple(parsed("--gpus", units.parse_gpus, each) for each in flags["gpus"])
    layout = Layout(flags["machine_type"], gpus, *(flags[key] for key in ("max_nodes", "spot", "disk_size", "network")))
    Home.default().create()
    if not (entry := gke.entry_of(name)):
        providers_edit.refuse_if_taken(Home.default().providers_file, name, replace=False)
        if any(each["name"] == name for each in client().get("clusters")):
            raise UsageError(f"There is a cluster {name!r} already, which is not on GKE. Choose another name.")
        provider_forms.put(entry := {"name": name, "type": "kubernetes"}, "gke", name)
    for key in _KEYS:
        if flags[key] is not None:
            provider_forms.put(entry, key, flags[key])

    plan = gke.plan(entry, layout, flags["project"], flags["zone"])
    if plan["adds"]:
        note("\n".join(gke.price_lines(plan["adds"])))
    else:
        note(f"{entry['gke']} " + ("has all of those pools." if plan["is_own"] else "exists, and is used as it is."))
    if not dry_run:
        if plan["adds"]:
            if not (yes or (sys.stdin.isatty() and click.confirm("Go ahead?", err=True))):
                raise UsageError("Nothing was made. Add --yes to agree to that.")
            note(f"Setting up {entry['gke']}, which takes some minutes.")
        gke.create(entry, layout, note)
        note(f"Use it with `monkey run -p {name}`. `monkey delete cluster {name}` ends it.")
    if as_json:
        print_json({"name": name, "type": "gke", "gke": entry["gke"], "pools": plan["adds"]})
