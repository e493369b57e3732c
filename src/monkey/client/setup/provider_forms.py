"""What `monkey provider add` offers for each type. A type's keys become its flags."""

import functools
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from monkey.client.setup import clouds, cluster_forms, gke
from monkey.common.errors import UsageError
from monkey.spec.providers import ssh_config
from monkey.spec.providers.clouds import cloud_of, cloud_types, working_clouds
from monkey.spec.providers.inventory import load_inventory
from monkey.spec.providers.provider_keys import keys_of
from monkey.spec.providers.providers_edit import Entry, read_entry
from monkey.spec.yaml.keys import Key

# Given a question, its default and what to do with the answer, which raises UsageError for a bad one.
Ask = Callable[[str, str, Callable[[str], None]], None]

HELP = {
    "name": "What -p will call it.  [default: the type]",
    "hosts": "Aliases, names or user@host, separated by commas.",
    "inventory": "An Ansible inventory, INI or YAML.",
    "group": "Only this group of the inventory.",
    "ssh_config": "In place of ~/.ssh/config.",
    "lost_after": "How long a silent host keeps its jobs.  [default: 10m]",
    "fetch_limit": "Larger outputs stay on the host until asked for.  [default: those over 1G follow later]",
    "cache_limit": "The most room for cached data and environments on each machine.",
    "path": "Monkey's folder on each host.  [default: ~/.monkey-site]",
    "python": "A Python 3.8 or newer on each host.  [default: python3]",
    "cpus": "Of each machine, in place of what is detected.",
    "memory": "Of each machine, such as 64G.",
    "gpus": "A count, or indices such as 0,2 or [1].",
    "credentials": "An IAM .csv or a service account's .json.  [default: the SDK's usual ones]",
    "region": "Where machines and the bucket are.",
    "zone": "The one to try first.",
    "bucket": "For data and results; made if it does not exist.",
    "key_name": "The name of the SSH key in the cloud.",
    "network": "An existing network, in place of one that Monkey makes.",
    "max_instances": "The most machines at once.  [default: 2]",
    "budget": "Dollars, in all; jobs checkpoint and pause at the limit.",
    "idle_timeout": "How long a machine waits for another job.  [default: 5m]",
    "boot_timeout": "How long a machine may take to boot and install.  [default: 20m]",
    "max_lifetime": "After this a machine ends, and its jobs resume on another.  [default: 30d]",
    "machine_type": "For jobs that name none.  [default: the cheapest that fits]",
    "disk_size": "A bare number is gigabytes.",
    "disk_type": "As the cloud names it.",
    "base_image": "[default: Ubuntu]",
    "spot": "true or false.  [default: true]",
    "spot_price": "The most to pay an hour for a spot machine.",
    "on_demand": "true allows on-demand machines when there are no spot ones.  [default: false]",
    "endpoint": "In place of the cloud's own API.",
    "storage_endpoint": "In place of the cloud's own storage.",
    "metadata_url": "Where a machine hears of its preemption.",
    "max_jobs": "The most jobs at once.",
    "max_gpus": "The most GPUs at once.",
    "before": "A shell line to source before each job; may be repeated.",
}
REPEATED = ("hosts", "before", "sbatch")
_LOCAL_FILES = ("inventory", "ssh_config", "credentials", "kubeconfig")


@dataclass(frozen=True)
class Form:
    summary: str
    interview: Callable[[Entry, Ask], None]  # asks for what the flags left out
    leads: bool = False  # it becomes the default in place of `local`; one that costs money should not
    # Makes or mends what the provider needs, before it is written down, and may add to the entry.
    set_up: Callable[[Entry, Callable[[str], None]], None] | None = None
    help: dict[str, str] = field(default_factory=dict)  # for keys that mean something else here


def keys(kind: str) -> list[str]:
    return ["name", *(keys_of(kind) or ()), "max_jobs", "max_gpus", "before"]


def put(entry: Entry, key: str, given: str | Sequence[str]) -> None:
    """Set a key from what was typed for it."""
    text = given if isinstance(given, str) else ",".join(given)
    value: Any = text
    if key == "before":
        value = list(given)
    elif key == "sbatch":
        value = cluster_forms.sbatch_options(given)
    elif key in ("pod_template", "gateway_template"):
        value = cluster_forms.pod_template(text)
    elif key == "hosts" or (key == "gpus" and set(text) & set(",[")):
        value = re.findall(r"[^\s,]+", text.strip("[]"))
    elif key in _LOCAL_FILES:
        value = os.path.abspath(os.path.expanduser(text))  # the core runs in another folder
        if not os.path.exists(value) or os.path.isdir(value):
            raise UsageError(f"there is no file {value}; check the path given for `{key}`")
    needed = {"hosts": ["any"]} if entry["type"] == "ssh" else {}
    read_entry({**needed, **entry, key: value})
    entry[key] = value


def verify(entry: Entry) -> None:
    """What no single key shows."""
    if entry["type"] == "ssh" and not (entry.get("hosts") or "inventory" in entry):
        raise UsageError("Say which machines, with --hosts gpu01,gpu02 or --inventory FILE.")
    if "inventory" in entry:
        load_inventory(entry["inventory"], entry.get("group"))
    elif "group" in entry:
        raise UsageError("A group is part of an inventory. Add --inventory FILE.")


def _ask_for(entry: Entry, ask: Ask, key: str, question: str, default: str) -> None:
    """The default is left out of the file, so that it stays a default."""
    if key not in entry:
        ask(question, default, lambda answer: put(entry, key, answer) if answer != default else None)


def _interview_local(entry: Entry, ask: Ask) -> None:
    _ask_for(entry, ask, "cpus", "CPUs that jobs may use", "all")
    _ask_for(entry, ask, "memory", "Memory that jobs may use, such as 16G", "all")
    _ask_for(entry, ask, "gpus", "GPUs that jobs may use: a count, or indices such as 0,2", "all")


def _interview_ssh(entry: Entry, ask: Ask) -> None:
    offered = dict(enumerate(ssh_config.aliases(entry.get("ssh_config", ssh_config.USUAL)), 1))

    def take_hosts(answer: str) -> None:
        entry.pop("inventory", None)
        if os.path.isfile(os.path.expanduser(answer)) or "/" in answer:
            put(entry, "inventory", answer)
            load_inventory(entry["inventory"])
            return
        words = re.findall(r"[^\s,]+", answer)
        if stray := [word for word in words if word.isdecimal() and int(word) not in offered]:
            raise UsageError(f"{stray[0]} is not in the list; give a number from it, or a host's name")
        put(entry, "hosts", [offered[int(word)] if word.isdecimal() else word for word in words])

    def take_group(answer: str) -> None:
        load_inventory(entry["inventory"], answer)
        if answer != "all":
            put(entry, "group", answer)

    if "hosts" not in entry and "inventory" not in entry:
        menu = "".join(f"{number:>4}  {alias}\n" for number, alias in offered.items())
        question = f"Your ssh config has:\n{menu}Hosts, by number or name" if menu else "Hosts, such as gpu01, me@gpu02"
        ask(f"{question}, or an Ansible inventory file", "", take_hosts)
    if "inventory" in entry and "group" not in entry:
        ask("Group of the inventory", "all", take_group)
    _ask_for(entry, ask, "path", "Folder on the hosts for code, data and environments", "~/.monkey-site")


def _interview_cloud(entry: Entry, ask: Ask) -> None:
    if kind := cloud_of(entry["type"]).key_file:
        _ask_for(entry, ask, "credentials", f"Key file: {kind}", "the usual credentials")
    for key in clouds.defaults(entry):
        if key not in entry:
            ask(key.replace("_", " ").capitalize(), clouds.defaults(entry)[key], functools.partial(put, entry, key))
    _ask_for(entry, ask, "max_instances", "The most machines at once", "2")
    _ask_for(entry, ask, "budget", "The most dollars to spend, in all", "no limit")


def _interview_slurm(entry: Entry, ask: Ask) -> None:
    _ask_for(entry, ask, "host", "Login node, as you would give it to ssh", "this machine")
    _ask_for(entry, ask, "path", "Folder that all nodes share, for code, data and environments", "~/.monkey-site")
    _ask_for(entry, ask, "partition", "Partition", "the default")
    _ask_for(entry, ask, "time", "Time limit of one allocation, such as 4h", "the default")


def _interview_kubernetes(entry: Entry, ask: Ask) -> None:
    def take_volume(answer: str) -> None:
        if answer != "none":
            put(entry, "nfs" if ":" in answer else "volume", answer)

    if "gke" not in entry:
        _ask_for(entry, ask, "context", "Context of your kubeconfig", "the current one")
    _ask_for(entry, ask, "namespace", "Namespace", "the context's")
    _ask_for(entry, ask, "image", "Image for jobs that name none", "python:3.12")
    if not ("volume" in entry or "nfs" in entry):
        ask("Shared volume: the name of a claim, or an NFS export as SERVER:/PATH", "none", take_volume)


_FORMS = {
    "ssh": Form("Machines that you have a login on.", _interview_ssh, leads=True),
    "slurm": Form("A Slurm cluster.", _interview_slurm, leads=True, help=cluster_forms.SLURM_HELP),
    "kubernetes": Form(
        "A Kubernetes cluster.",
        _interview_kubernetes,
        leads=True,
        set_up=gke.set_up_kubernetes,
        help=cluster_forms.KUBERNETES_HELP,
    ),
    "local": Form("This machine, or a part of it.", _interview_local),
}


def types() -> list[str]:
    return [*_FORMS, *working_clouds()]


def form_of(kind: str) -> Form | None:
    if kind in _FORMS or kind not in cloud_types():
        return _FORMS.get(kind)
    cloud = cloud_of(kind)
    own = {name: key.help for name, key in cloud.keys.items() if isinstance(key, Key)}
    return Form(cloud.summary, _interview_cloud, set_up=clouds.set_up, help=own)
