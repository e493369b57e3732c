"""Setting up a Kubernetes provider, and making, joining and deleting a GKE cluster, which is written down as one."""

import os
from collections.abc import Callable
from typing import Any

from monkey.client.api.waiting import wait_for
from monkey.client.connection.client import Client
from monkey.client.results.logs import FINAL
from monkey.client.setup import clouds
from monkey.common.errors import MonkeyError
from monkey.common.home import Home
from monkey.common.tables import table
from monkey.common.units import format_money, format_resources, plural
from monkey.spec.providers import providers_edit
from monkey.spec.providers.gke import Layout
from monkey.spec.providers.providers_edit import Entry
from monkey.spec.providers.providers_file import load_providers
from monkey.spec.views.machines import PoolView

Say = Callable[[str], None]


def entry_of(name: str) -> Entry | None:
    """The provider of that name, if it is a GKE cluster."""
    entry = providers_edit.written_entry(Home.default().providers_file, name, "kubernetes")
    return entry if entry and "gke" in entry else None


def plan(entry: Entry, layout: Layout | None, project: str | None = None, zone: str | None = None) -> dict[str, Any]:
    """Fills the entry in. With no credentials of its own, it takes the account of the first `gcp` provider."""
    home = Home.default()
    account = next((each.options for each in load_providers(home.providers_file) if each.type == "gcp"), None)
    if account and "credentials" not in entry and "/" not in entry["gke"]:
        entry |= {key: account[key] for key in ("credentials", "endpoint") if key in account and key not in entry}
        project = project or account.get("project")
    found: dict[str, Any] = clouds.perform("plan-cluster", entry, "gcp", layout=layout, project=project, zone=zone)
    entry |= found["settings"]
    return found


def set_up_kubernetes(entry: Entry, say: Say) -> None:
    """The cluster is written into the entry, so that `kubectl config use-context` moves no job."""
    if "gke" in entry:
        plan(entry, None)
    else:
        usual = (os.environ.get("KUBECONFIG") or "~/.kube/config").split(os.pathsep)
        paths = (os.path.abspath(os.path.expanduser(each)) for each in usual if each)
        entry.setdefault("kubeconfig", os.pathsep.join(paths))
    entry |= clouds.perform("set-up", entry)
    if "nfs" in entry:
        say(f"The claim {entry['volume']} in {entry['namespace']} leads to {entry['nfs']}.")
    elif "volume" not in entry:
        say("With no --volume or --nfs, a job there needs the core to start, to resume and to hand over its results.")


def price_lines(adds: list[PoolView]) -> list[str]:
    def row(pool: PoolView) -> list[object]:
        has = format_resources(pool["cpus"], pool["memory"], pool["gpus"], pool["gpu_name"], 1)
        return [pool["pool"], "1" if pool["is_fixed"] else f"0 to {pool['most']}", has, format_money(pool["price"])]

    least = sum(pool["price"] for pool in adds if pool["is_fixed"])
    most = format_money(sum(pool["price"] * pool["most"] for pool in adds))
    cost = f"It costs {format_money(least)} an hour until it is deleted, and up to {most} with every node in use."
    lines = table(["POOL", "NODES", "EACH HAS", "EACH, AN HOUR"], list(map(row, adds)))
    dated = [f"These are estimates from {pool['priced_on']}." for pool in adds if pool["priced_on"]][:1]
    return [*lines, cost if least else f"That adds up to {most} an hour.", *dated, "No budget applies to it."]


def create(entry: Entry, layout: Layout, say: Say) -> None:
    """It is written down first, so that a cluster whose making is interrupted is still listed, and can be deleted."""
    path, is_new = Home.default().providers_file, not entry_of(entry["name"])
    if is_new:
        providers_edit.add(path, {key: value for key, value in entry.items() if key != "nfs"}, first=False)
    try:
        clouds.perform("create-cluster", entry, "gcp", layout=layout)
    except MonkeyError as error:
        if is_new and _is_gone(entry):
            providers_edit.remove(path, entry["name"])
            raise MonkeyError(f"{error}\nNothing of the cluster is left.") from None
        raise MonkeyError(f"{error}\nRun this again, or `monkey delete cluster {entry['name']}`.") from None
    set_up_kubernetes(entry, say)
    providers_edit.add(path, entry, first=False, replace=True)


def _is_gone(entry: Entry) -> bool:
    try:
        return bool(plan(entry, None)["state"] == "gone")
    except MonkeyError:
        return False


def delete(entry: Entry, say: Say, *, force: bool) -> None:
    client, name = Client(), entry["name"]
    if plan(entry, None)["is_own"]:
        if (jobs := client.get("dependants", provider=name)) and not force:
            count = plural(len(jobs), "unfinished job")
            raise MonkeyError(f"{name} has {count}, such as {jobs[0]}. Move or cancel them first, or add --force.")
        if jobs:
            say(f"Cancelling {plural(len(jobs), 'job')}.")
            client.post("actions/cancel", jobs=jobs)
            if left := [job["id"] for job in wait_for(client, jobs, 300) if job["state"] not in FINAL]:
                client.post("actions/cancel", jobs=left, force=True)
        say(f"Deleting {name}, which takes some minutes.")
    was_there = clouds.perform("delete-cluster", entry, "gcp")
    providers_edit.remove(Home.default().providers_file, name)
    say(f"Deleted {name}." if was_there else f"{name} was gone already, and is now out of providers.yml.")
