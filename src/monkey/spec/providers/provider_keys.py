"""The keys that each type of provider takes. To add one, put it in a table here with its reader."""

import re
from typing import Any

from monkey.spec.job import slurm
from monkey.spec.providers.clouds import cloud_of, cloud_types
from monkey.spec.yaml.readers import count, duration, flag, number, one_of, positive, size, text
from monkey.spec.yaml.value import Reader, Value


def _gpus(value: Value) -> int | list[int]:
    if not value.is_list:
        return count(value)
    indices = [count(item) for item in value.items()]
    if len(set(indices)) < len(indices):
        raise value.error("`gpus` lists a GPU twice; give each index once")
    return indices


def _address(value: Value) -> str:
    host = text(value)
    if host.startswith("-") or " " in host or not host.isprintable():  # ssh would read an option
        raise value.error(f"{host!r} is not a host; write one like gpu01 or me@gpu01, and several as a list")
    return host


def _hosts(value: Value) -> list[dict[str, Any]]:
    hosts: dict[str, dict[str, Any]] = {}
    for item in value.items():
        host = item.fields(HOST_KEYS) if item.is_mapping else {"host": _address(item)}
        if "host" not in host:
            raise item.error("this entry of `hosts` names no machine; add `host: NAME`")
        if host["host"] in hosts:
            raise item.error(f"host {host['host']!r} is listed twice; keep one")
        hosts[host["host"]] = host
    return list(hosts.values())


def _time_limit(value: Value) -> float:
    if (seconds := value.parse(slurm.parse_limit)) > 10**9:
        raise value.error(f"{value.label} is too large; write a smaller number")
    return seconds


def _disk_size(value: Value) -> int:
    """Clouds count disks in gigabytes, so a bare number is that."""
    return count(value) * 1024**3 if value.text().isdigit() else size(value)


def _sbatch(value: Value) -> dict[str, str | bool]:
    """Options as typed; true and false switch one that takes no value."""
    options = value.fields({}, others=lambda option: flag(option) if type(option.plain()) is bool else option.text())
    try:
        return slurm.checked_options(options.items())
    except ValueError as error:
        raise value.error(f"`sbatch`: {error}") from None


def _line(value: Value) -> str:
    if not (line := text(value)).isprintable():
        raise value.error(f"{line!r} has a line break or control character; write it on one line")
    return line


def _gke_cluster(value: Value) -> str:
    if not re.fullmatch(r"([a-z][-a-z\d.:]*/[a-z][-a-z\d]*/)?[a-z]([-a-z\d]{0,38}[a-z\d])?", name := text(value)):
        raise value.error(
            f"{name!r} is no GKE cluster; write NAME or PROJECT/LOCATION/NAME, and a NAME in up to 40 of a-z, 0-9, -"
        )
    return name


def _kubernetes_name(value: Value) -> str:
    if not re.fullmatch(r"[a-z\d]([a-z\d.-]{0,251}[a-z\d])?", name := text(value)):
        raise value.error(f"{name!r} is no name in Kubernetes; use lower-case letters, digits and hyphens")
    return name


def _nfs_export(value: Value) -> str:
    if not re.fullmatch(r"[^\s/]+:/.*", export := text(value)):
        raise value.error(f"{export!r} is not an NFS export; write it like 10.0.0.2:/exports/ml")
    return export


def _pod_template(value: Value) -> dict[str, Any]:
    def strings(part: Value) -> dict[str, Any]:
        return part.fields({}, others=Value.text)

    def metadata(part: Value) -> dict[str, Any]:
        return part.fields({"labels": strings, "annotations": strings})

    def named(part: Value) -> list[dict[str, Any]]:
        entries = [item.fields({"name": text}, others=Value.plain) for item in part.items()]
        if not all("name" in entry for entry in entries):
            raise part.error("each entry here needs a `name`; the job's own container is called job")
        return entries

    def spec(part: Value) -> dict[str, Any]:
        lists = dict.fromkeys(("containers", "initContainers", "volumes"), named)
        return part.fields({**lists, "nodeSelector": strings}, others=Value.plain)

    return value.fields({"metadata": metadata, "spec": spec})


_CAPACITY: dict[str, Reader] = {"cpus": positive(number), "memory": size, "gpus": _gpus}
_SITE: dict[str, Reader] = {"path": text, "python": text}
_SLURM_JOB: dict[str, Reader] = {
    "partition": _line,
    "time": positive(_time_limit),
    "sbatch": _sbatch,
    "slurm_cluster": lambda value: value.parse(slurm.checked_cluster),
    "build_on": one_of("login", "compute"),
}
_POD: dict[str, Reader] = {"image": text, "pod_template": _pod_template}
_ENGINE: dict[str, Reader] = {"registry": text, "platform": text, "fetch_limit": size, "cache_limit": size, **_SITE}
MACHINE_KEYS: dict[str, Reader] = {
    "region": text,
    "zone": text,
    "machine_type": text,
    "disk_size": positive(_disk_size),
    "disk_type": text,
    "base_image": text,
    "spot": flag,
    "spot_price": number,
    "on_demand": flag,
}
# Every cloud has these, besides those that it declares.
CLOUD_KEYS: dict[str, Reader] = {
    "max_instances": count,
    "budget": number,
    "idle_timeout": duration,
    "boot_timeout": positive(duration),
    "max_lifetime": positive(duration),
    "lost_after": positive(duration),
    "fetch_limit": size,
    "cache_limit": size,
    **MACHINE_KEYS,
}
# AWS and GCP both declare these.
ACCOUNT_KEYS: dict[str, Reader] = {
    "credentials": text,
    "bucket": text,
    "key_name": text,
    "network": text,
    "endpoint": text,
    "storage_endpoint": text,
    "metadata_url": text,
}

# An entry of `hosts`.
HOST_KEYS: dict[str, Reader] = {"host": _address, **_CAPACITY, **_SITE}

# An entry of providers.yml, by type. A cloud brings its own.
TYPE_KEYS: dict[str, dict[str, Reader]] = {
    "local": {**_CAPACITY, "cache_limit": size},
    "ssh": {
        "hosts": _hosts,
        "inventory": text,
        "group": text,
        "ssh_config": text,
        "lost_after": positive(duration),
        "fetch_limit": size,
        "cache_limit": size,
        **_SITE,
        **_CAPACITY,
    },
    "slurm": {
        "host": _address,
        "ssh_config": text,
        **_SLURM_JOB,
        **_ENGINE,
        "poll": positive(duration),
        "lost_after": positive(duration),
    },
    "kubernetes": {
        "kubeconfig": text,
        "context": text,
        "gke": _gke_cluster,
        "credentials": text,
        "endpoint": text,
        "namespace": _kubernetes_name,
        "volume": _kubernetes_name,
        "nfs": _nfs_export,
        **_POD,
        **_ENGINE,
        "gpu_resource": text,
        "gateway_template": _pod_template,
        "poll": positive(duration),
        "idle_timeout": positive(duration),
    },
}

# An entry of `providers` in job.yml, whose type only the core knows.
CHOICE_KEYS: dict[str, Reader] = {"instance": _address, **MACHINE_KEYS, **_SLURM_JOB, **_POD}


def known_types() -> list[str]:
    """Those whose keys are checked."""
    return [*TYPE_KEYS, *cloud_types()]


def keys_of(kind: str) -> dict[str, Reader] | None:
    """None for a third party's provider that is no cloud, which checks its own."""
    if kind in TYPE_KEYS or kind not in cloud_types():
        return TYPE_KEYS.get(kind)
    return {**cloud_of(kind).keys, **CLOUD_KEYS}
