"""Reads cluster.yml."""

import re
from dataclasses import replace
from typing import Any

from monkey.spec.job.cloud import HEAD, Cluster, MachineRequest, Role
from monkey.spec.job.config import Resources
from monkey.spec.job.job_file import installables
from monkey.spec.providers.provider_keys import MACHINE_KEYS
from monkey.spec.yaml.document import load_document
from monkey.spec.yaml.readers import count, duration, gpu_request, number, positive, size, text, texts
from monkey.spec.yaml.value import Reader, Value

MOST_MACHINES = 200
_MOST_TAGS = 30
_LONGEST_SETUP = 2000  # it travels in the boot script, of which EC2 takes 16 KB

_MACHINE: dict[str, Reader] = {
    **{key: reader for key, reader in MACHINE_KEYS.items() if key != "region"},
    "cpus": positive(number),
    "memory": size,
    "gpus": gpu_request,
    "install": installables,
    "setup": texts,
}


def load_cluster_file(path: str) -> Cluster:
    document = load_document(path)
    fields = document.fields(
        {
            "provider": text,
            "idle_timeout": duration,
            "tags": lambda tags: tuple(
                value.parse(lambda said, key=key: checked_tag(key, said))  # type: ignore[misc]
                for key, value in tags.pairs().items()
            ),
            "head": _head,
            "workers": _workers,
            **_MACHINE,
        }
    )
    roles = {HEAD: fields.get("head", {}), **fields.get("workers", {})}
    own = {key: fields[key] for key in ("provider", "idle_timeout", "tags") if key in fields}
    try:
        return checked(Cluster(roles=tuple(_role(name, fields, each) for name, each in roles.items()), **own))
    except ValueError as error:
        raise document.error(str(error)) from None


def _head(value: Value) -> dict[str, Any]:
    heads = [item.fields({"count": count, **_MACHINE}) for item in value.items()]
    if (total := sum(each.get("count", 1) for each in heads)) != 1 or len(heads) != 1:
        raise value.error(f"a cluster has one head, and this has {total}; list the other machines under `workers`")
    return heads[0]


def _workers(value: Value) -> dict[str, dict[str, Any]]:
    if not (value.is_mapping or value.is_list):
        return {"worker": {"count": count(value)}}
    groups: dict[str, dict[str, Any]] = {}
    for item in value.items():
        fields = item.fields({"name": lambda name: name.parse(_checked_role), "count": count, **_MACHINE})
        if (name := fields.pop("name", "worker")) in groups:
            raise item.error(f"two groups of workers are called `{name}`; give each a `name` of its own")
        groups[name] = fields
    return groups


def _role(name: str, common: dict[str, Any], own: dict[str, Any]) -> Role:
    """What is at the top of the file holds for every machine. A role adds to its lists, and overrides the rest."""
    fields = common | own
    install, setup = ((*common.get(key, ()), *own.get(key, ())) for key in ("install", "setup"))
    resources = Resources(fields.get("cpus", 1), fields.get("memory", 0), *fields.get("gpus", (0, None)))
    return Role(name, own.get("count", 1), MachineRequest.of(fields, tuple(dict.fromkeys(install))), resources, setup)


def _checked_role(name: str) -> str:
    if name == HEAD:
        raise ValueError("a cluster has one head; give these workers another name")
    if not re.fullmatch(r"[a-z][a-z0-9]{0,9}", name):
        raise ValueError(f"{name!r} is not a role's name; use up to 10 of a-z and 0-9, starting with a letter")
    return name


def checked_name(name: str) -> str:
    if not re.fullmatch(r"[a-z]([a-z0-9-]{0,18}[a-z0-9])?", name):
        raise ValueError(f"{name!r} is not a cluster's name; use up to 20 of a-z, 0-9 and -, starting with a letter")
    if name == "none" or re.fullmatch(r"job-\d+", name):
        raise ValueError(f"{name!r} is a name that Monkey keeps for itself; choose another")
    return name


def checked_tag(key: str, value: str) -> tuple[str, str]:
    if key == "Name" or key.lower().startswith(("monkey", "aws:")):
        raise ValueError(f"the tag {key!r} is Monkey's or the cloud's to set; choose another")
    if not 0 < len(key) <= 127 or len(value) > 256 or not (key + value).isprintable():
        raise ValueError("a tag is one line, with a key of 1 to 127 characters and a value of up to 256")
    return key, value


def checked(cluster: Cluster) -> Cluster:
    """Less its roles that have no machines."""
    if cluster.size > MOST_MACHINES:
        raise ValueError(f"a cluster has at most {MOST_MACHINES} machines, and this has {cluster.size}")
    if len(cluster.tags) > _MOST_TAGS:
        raise ValueError(f"a cluster has at most {_MOST_TAGS} tags")
    if any(len("".join(role.setup).encode()) > _LONGEST_SETUP for role in cluster.roles):
        raise ValueError(f"`setup` has over {_LONGEST_SETUP} bytes; have it fetch a script and run that")
    return replace(cluster, roles=tuple(role for role in cluster.roles if role.count))
