"""What `monkey provider add` offers for each type. A type's keys become its flags."""

import functools
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from monkey.client.setup import clouds, gke
from monkey.common.errors import UsageError
from monkey.spec.providers import ssh_config
from monkey.spec.providers.clouds import cloud_of, cloud_types, working_clouds
from monkey.spec.providers.inventory import load_inventory
from monkey.spec.providers.provider_keys import keys_of
from monkey.spec.providers.providers_edit import Entry, read_entry
from monkey.spec.providers.providers_file import COMMON_KEYS
from monkey.spec.yaml.document import load_document
from monkey.spec.yaml.keys import Key

# Given a question, its default and what to do with the answer, which raises UsageError for a bad one.
Ask = Callable[[str, str, Callable[[str], None]], None]

REPEATED = ("hosts", "before", "sbatch")
_LOCAL_FILES = ("inventory", "ssh_config", "credentials", "kubeconfig")


@dataclass(frozen=True)
class Form:
    summary: str
    interview: Callable[[Entry, Ask], None]  # asks for what the flags left out
    leads: bool = False  # it becomes the default in place of `local`; one that costs money should not
    # Makes or mends what the provider needs, before it is written down, and may add to the entry.
    set_up: Callable[[Entry, Callable[[str], None]], None] | None = None


def keys(kind: str) -> dict[str, str]:
    """The keys that `add` has flags for, each with its help. A third party's key may have none."""
    found = {"name": COMMON_KEYS["name"], **(keys_of(kind) or {}), **COMMON_KEYS}
    return {name: key.flag_help() if isinstance(key, Key) else "" for name, key in found.items() if name != "type"}


def put(entry: Entry, key: str, given: str | Sequence[str]) -> None:
    """Set a key from what was typed for it."""
    text = given if isinstance(given, str) else ",".join(given)
    value: Any = text
    if key == "before":
        value = list(given)
    elif key == "sbatch":
        pairs = (each.lstrip("-").partition("=") for each in given)
        value = {name: setting if equals else True for name, equals, setting in pairs}
    elif key in ("pod_template", "gateway_template"):
        value = load_document(os.path.expanduser(text)).plain()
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
    "slurm": Form("A Slurm cluster.", _interview_slurm, leads=True),
    "kubernetes": Form(
        "A Kubernetes cluster.",
        _interview_kubernetes,
        leads=True,
        set_up=gke.set_up_kubernetes,
    ),
    "local": Form("This machine, or a part of it.", _interview_local),
}


def types() -> list[str]:
    return [*_FORMS, *working_clouds()]


def form_of(kind: str) -> Form | None:
    if kind in _FORMS or kind not in cloud_types():
        return _FORMS.get(kind)
    cloud = cloud_of(kind)
    return Form(cloud.summary, _interview_cloud, set_up=clouds.set_up)
