"""Reads Ansible's two inventory formats, INI and YAML, into one shape."""

import os
import re
import shlex
from dataclasses import dataclass, field
from typing import NamedTuple

from ruamel.yaml.nodes import Node, ScalarNode

from monkey.common.errors import UsageError
from monkey.spec.yaml.document import load_document, read_settings
from monkey.spec.yaml.value import Value

_MOST_HOSTS = 10_000
_YAML = (".yml", ".yaml", ".json")


class Variable(NamedTuple):
    text: str
    where: str  # file and line

    def error(self, message: str) -> UsageError:
        return UsageError(f"{self.where}: {message}")


Variables = dict[str, Variable]


@dataclass
class Group:
    hosts: set[str] = field(default_factory=set)
    children: dict[str, str] = field(default_factory=dict)  # each with the file and line that names it
    variables: Variables = field(default_factory=dict)


class Inventory:
    def __init__(self) -> None:
        self.hosts: dict[str, Variables] = {}
        self.groups = {"all": Group(), "ungrouped": Group()}

    def group(self, name: str) -> Group:
        return self.groups.setdefault(name, Group())

    def add_hosts(self, group: str, pattern: Variable, variables: Variables) -> None:
        names = pattern.text
        if with_port := re.fullmatch(r"((?:[^:\[\]]|\[[^\]]*\])+):([0-9]+)", names):
            names, variables = with_port[1], {"ansible_port": Variable(with_port[2], pattern.where), **variables}
            if re.fullmatch(r"\[[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:]*\]", names):  # an IPv6 address
                names = names[1:-1]
        for name in _expand(names, pattern):
            if not re.fullmatch(r"(?!-)[\w.@:%+-]*[\w.]", name):
                raise pattern.error(f"{pattern.text!r} is not a host; write one like gpu01, or a range like gpu[01:04]")
            self.hosts.setdefault(name, {}).update(variables)
            self.group(group).hosts.add(name)


def read_inventory(path: str) -> Inventory:
    content = read_settings(path, "the inventory")
    text = content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", errors="replace")
    if text.startswith("#!"):
        raise UsageError(f"{path}:1: this is a script; name the file that `ansible-inventory --list -y` makes of it")
    lines = [line.strip() for line in text.split("\n")]
    first = next((line for line in lines if line and line[0] not in "#;"), "")
    inventory = Inventory()
    if path.endswith(_YAML) or re.match(r"---|\{|[\w-]+:(\s|$)", first):
        for name, group in _load_yaml(path).pairs().items():
            _read_group(inventory, name, group)
    else:
        _read_ini(inventory, path, lines)
    return inventory


def read_variable_files(stem: str) -> Variables:
    """One entry of group_vars or host_vars: a file, or a folder of them."""
    paths = [stem + ending for ending in ("", *_YAML)]
    if os.path.isdir(stem):
        paths = [f"{stem}/{name}" for name in sorted(os.listdir(stem)) if name.endswith(_YAML) or "." not in name]
    variables: Variables = {}
    for path in filter(os.path.isfile, paths):
        if (document := _load_yaml(path)).is_mapping:  # an encrypted file reads as one long word
            variables |= _variables(document)
    return variables


def _expand(names: str, pattern: Variable) -> list[str]:
    found = re.search(r"\[(?:([0-9]{0,9}):([0-9]{1,9})|([a-zA-Z]):([a-zA-Z]))(?::([1-9][0-9]{0,8}))?\]", names)
    if not found:
        return [names]
    start, end, first, last, step = found.groups("")
    low, high = (ord(first), ord(last)) if first else (int(start or 0), int(end))
    numbers, rests = range(low, high + 1, int(step or 1)), _expand(names[found.end() :], pattern)
    if not 0 < len(numbers) * len(rests) <= _MOST_HOSTS:
        raise pattern.error(f"the range in {pattern.text!r} must run upwards, over at most {_MOST_HOSTS:,} hosts")
    parts = [chr(each) if first else str(each).zfill(len(start) * start.startswith("0")) for each in numbers]
    return [names[: found.start()] + part + rest for part in parts for rest in rests]


def _read_ini(inventory: Inventory, path: str, lines: list[str]) -> None:
    group, kind = "ungrouped", "hosts"
    for number, text in enumerate(lines, 1):
        line = Variable(text, f"{path}:{number}")
        if not text or text[0] in "#;":
            continue
        if section := re.fullmatch(r"\[([^\s:\]]+)(?::(\w+))?\]\s*(?:[#;].*)?", text):
            group, kind = section[1], section[2] or "hosts"
            if kind not in ("hosts", "vars", "children"):
                raise line.error(
                    f"a section cannot be `:{kind}`; write [{group}], [{group}:vars] or [{group}:children]"
                )
            if kind != "vars":
                inventory.group(group)
            elif group not in ("all", "ungrouped") and not _declares(lines, group):
                raise line.error(f"there is no group {group!r} for these variables; add [{group}] or correct the name")
        elif text.startswith("[") and not re.match(r"\[[^\]\s]*:[^\]\s]*\]", text):
            raise line.error("this is not a section; write one like [gpu], with no spaces")
        elif kind == "vars":
            name, value = _assignment(text, line)
            quoted = re.fullmatch(r"""(["'])(.*)\1\s*(?:#.*)?""", value)
            value = quoted[2] if quoted else re.sub(r"\s+#.*", "", value)
            inventory.group(group).variables[name] = Variable(value, line.where)
        elif kind == "children":
            child = text.partition("#")[0].strip()
            if child != "ungrouped" and not _declares(lines, child):
                raise line.error(f"there is no group {child!r}; add [{child}], or list hosts under [{group}]")
            inventory.group(group).children[child] = line.where
        else:
            try:
                pattern, *words = shlex.split(text, comments=True)
            except ValueError:
                raise line.error("this line has an unclosed quote; close it") from None
            pairs = (_assignment(word, line) for word in words)
            variables = {name: Variable(value, line.where) for name, value in pairs}
            inventory.add_hosts(group, Variable(pattern, line.where), variables)


def _declares(lines: list[str], group: str) -> bool:
    headings = (f"[{group}]", f"[{group}:hosts]", f"[{group}:children]")
    return any(line.startswith(headings) for line in lines)


def _assignment(text: str, line: Variable) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise line.error("a variable is written name=value; put one host on a line, and quote a value with spaces")
    return name.strip(), value.strip()


def _load_yaml(path: str) -> Value:
    document = load_document(path)
    _drop_tags(document.node)
    return document


def _drop_tags(node: Node) -> None:
    """`!vault` and `!unsafe` are no mistake here, and mostly mark variables that are not ours to read."""
    if isinstance(node, ScalarNode):
        if str(node.tag).startswith("!"):
            node.tag = "tag:yaml.org,2002:str"
        return
    for child in node.value:
        _drop_tags(child[1] if isinstance(child, tuple) else child)


def _read_group(inventory: Inventory, name: str, value: Value) -> None:
    group = inventory.group(name)
    parts = value.fields(dict.fromkeys(("hosts", "vars", "children"), lambda part: part))
    if "vars" in parts:
        group.variables |= _variables(parts["vars"])
    for pattern, host in _named(parts.get("hosts")).items():
        inventory.add_hosts(name, Variable(pattern, f"{host.file}:{host.line}"), _variables(host))
    for child, below in _named(parts.get("children")).items():
        group.children[child] = f"{below.file}:{below.line}"
        _read_group(inventory, child, below)


def _named(value: Value | None) -> dict[str, Value]:
    """Ansible also takes a lone name in place of a mapping."""
    if value and not (value.is_mapping or value.is_list or " " in value.text()):
        return {value.text(): Value(ScalarNode("tag:yaml.org,2002:null", ""), value.file, value.line, value.label)}
    return value.pairs() if value else {}


def _variables(value: Value) -> Variables:
    plain = {name: each for name, each in value.pairs().items() if not (each.is_mapping or each.is_list)}
    return {
        name: Variable("" if each.is_empty else each.text().strip(), f"{each.file}:{each.line}")
        for name, each in plain.items()
    }
