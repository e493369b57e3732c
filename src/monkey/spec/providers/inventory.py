"""The hosts of an Ansible inventory, and how to reach each."""

import os
import re
import shlex
from typing import Any

from monkey.common.errors import UsageError
from monkey.spec.providers.inventory_files import Inventory, Variable, Variables, read_inventory, read_variable_files
from monkey.spec.yaml.value import suggest

_OVER_SSH = ("ssh", "smart", "paramiko", "paramiko_ssh")


def load_inventory(path: str, group: str | None = None) -> dict[str, dict[str, Any]]:
    """For each host of the group, in the file's order: any of `address`, `ssh_options` and `python`."""
    inventory, group = read_inventory(path), group or "all"
    if group not in inventory.groups:
        raise UsageError(f"{path}: there is no group {group!r}; {suggest(group, inventory.groups)}")
    folder, depths = os.path.dirname(path), _depths(inventory)
    # Ansible's order: a child beats its parent, a later name an earlier one, and a host its groups.
    ordered = sorted(depths, key=lambda name: (depths[name], name))
    members = {name: _members(inventory, name) for name in ordered}
    beside = {name: read_variable_files(f"{folder}/group_vars/{name}") for name in ordered}
    hosts = {}
    for name, own in inventory.hosts.items():
        if name in members[group]:
            groups = [each for each in ordered if name in members[each]]
            layers = [*(inventory.groups[each].variables for each in groups), *(beside[each] for each in groups)]
            variables = {"inventory_hostname": Variable(name, path)}
            for layer in [*layers, own, read_variable_files(f"{folder}/host_vars/{name}")]:
                variables |= layer
            connection = _setting(variables, "connection")
            if not connection or connection.text.rpartition(".")[2] in _OVER_SSH:
                hosts[name] = _route(variables, folder)
    if not hosts:
        raise UsageError(f"{path}: group {group!r} has no host that ssh reaches; add one, or choose another `group`")
    return hosts


def _depths(inventory: Inventory) -> dict[str, int]:
    depths = {name: int(name != "all") for name in inventory.groups}
    for _ in inventory.groups:
        moved = None
        for name, group in inventory.groups.items():
            for child, where in group.children.items():
                if depths[child] <= depths[name]:
                    depths[child], moved = depths[name] + 1, f"{where}: group {child!r}"
        if not moved:
            return depths
    raise UsageError(f"{moved} is in a loop of groups that hold each other; remove one from the other's children")


def _members(inventory: Inventory, name: str) -> set[str]:
    if name == "all":
        return set(inventory.hosts)
    if name == "ungrouped":
        named = (group.hosts for each, group in inventory.groups.items() if each not in ("all", "ungrouped"))
        return set(inventory.hosts).difference(*named)
    reached = {name}
    while more := {child for each in reached for child in inventory.groups[each].children} - reached:
        reached |= more
    return {host for each in reached for host in inventory.groups[each].hosts}


def _route(variables: Variables, folder: str) -> dict[str, Any]:
    route: dict[str, Any] = {}
    options = []
    if address := _setting(variables, "ssh_host", "host"):
        if not re.fullmatch(r"[^\s-]\S*", address.text):
            raise address.error(f"{address.text!r} is not an address; write one like 10.0.0.5 or gpu01.lab")
        route["address"] = address.text
    if user := _setting(variables, "ssh_user", "user"):
        options += ["-l", user.text]
    if port := _setting(variables, "ssh_port", "port"):
        if not (re.fullmatch(r"[0-9]{1,5}", port.text) and 0 < int(port.text) < 65536):
            raise port.error(f"{port.text!r} is not a port; write a number from 1 to 65535")
        options += ["-p", port.text]
    if key := _setting(variables, "ssh_private_key_file", "private_key_file"):
        options += ["-i", os.path.join(folder, os.path.expanduser(key.text))]
    for more in filter(None, [_setting(variables, "ssh_common_args"), _setting(variables, "ssh_extra_args")]):
        try:
            options += shlex.split(more.text)
        except ValueError:
            raise more.error("these ssh arguments have an unclosed quote; close it") from None
    if (python := _setting(variables, "python_interpreter")) and not python.text.startswith("auto"):
        route["python"] = python.text.removeprefix("/usr/bin/env ")
    return route | ({"ssh_options": options} if options else {})


def _setting(variables: Variables, *names: str) -> Variable | None:
    """The first of these `ansible_` variables that is set, with each plain `{{ name }}` in it filled in."""
    found = next((variables[key] for name in names if (key := f"ansible_{name}") in variables), None)
    if not found or not found.text:
        return None
    text = found.text
    for _ in range(5):  # a variable may name another, or itself
        text = re.sub(r"\{\{\s*(\w+)\s*\}\}", lambda use: variables.get(use[1], Variable(use[0], "")).text, text[:4096])
    if re.search(r"\{\{|\{%|\$ANSIBLE_VAULT", text):
        raise found.error("only Ansible can work out this template or vault value; write the value itself")
    return Variable(text, found.where)
