"""The keys that each type of provider takes. To add one, put it in a table here with its reader."""

import re
from collections.abc import Mapping

from monkey.spec.job import slurm
from monkey.spec.providers.clouds import cloud_of, cloud_types
from monkey.spec.yaml.keys import Key
from monkey.spec.yaml.readers import checked, count, duration, flag, number, one_of, positive, size, text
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


def _hosts(value: Value) -> list[dict[str, object]]:
    hosts: dict[str, dict[str, object]] = {}
    for item in value.items():
        host = item.fields(HOST_KEYS) if item.is_mapping else {"host": _address(item)}
        if "host" not in host:
            raise item.error("this entry of `hosts` names no machine; add `host: NAME`")
        if host["host"] in hosts:
            raise item.error(f"host {host['host']!r} is listed twice; keep one")
        hosts[host["host"]] = {**host}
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


def _pod_template(value: Value) -> dict[str, object]:
    def strings(part: Value) -> dict[str, object]:
        return part.fields({}, others=Value.text)

    def metadata(part: Value) -> dict[str, object]:
        return part.fields({"labels": strings, "annotations": strings})

    def named(part: Value) -> list[dict[str, object]]:
        entries = [item.fields({"name": text}, others=Value.plain) for item in part.items()]
        if not all("name" in entry for entry in entries):
            raise part.error("each entry here needs a `name`; the job's own container is called job")
        return entries

    def spec(part: Value) -> dict[str, object]:
        lists = dict.fromkeys(("containers", "initContainers", "volumes"), named)
        return part.fields({**lists, "nodeSelector": strings}, others=Value.plain)

    return value.fields({"metadata": metadata, "spec": spec})


# fmt: off
_CAPACITY = {
    "cpus": Key(positive(number), "The CPUs that each machine offers.", "as detected"),
    "memory": Key(size, "The memory that each machine offers, like 64G.", "as detected"),
    "gpus": Key(_gpus, "The GPUs that each machine offers: a count, or indices like `[0,2]`.", "as detected"),
}
_SITE = {
    "path": Key(text, "Monkey's folder on each host. Hosts may share it, and so may cores.", "`~/.monkey-site`"),
    "python": Key(text, "A Python 3.8 or newer on each machine.", "`python3`, or a newer one that Monkey finds"),
}
_CACHE_LIMIT = Key(
    size, "The most that idle cached data and environments may take at a site. Set it where there is a quota.",
    "half of the room")
_FETCH_LIMIT = Key(
    size, "Larger logs, and the large files of larger outputs, stay where they were made until they are asked for.",
    "1G, and larger outputs follow in the background")
_SSH_CONFIG = Key(text, "The configuration file for ssh.", "`~/.ssh/config`")
_SLURM_JOB = {
    "partition": Key(_line, "Slurm's partition.", "the cluster's"),
    "time": Key(
        positive(_time_limit),
        "The limit of one Slurm allocation: a duration with its unit, `HH:MM:SS` or `D-HH[:MM[:SS]]`. A job that needs "
        "longer resumes in the next.",
        "the partition's"),
    "sbatch": Key(
        _sbatch,
        "Any other options of sbatch, by their long names. `true` switches on one that takes no value. The flag takes "
        "`account=lab` or `exclusive`."),
    "slurm_cluster": Key(
        checked(slurm.checked_cluster),
        "This is given as `--clusters` to each of Slurm's commands, where one login node serves several clusters."),
    "build_on": Key(
        one_of("login", "compute"), "The Slurm nodes where environments are prepared: `login` or `compute`.",
        "`login`"),
}
_POD = {
    "image": Key(
        text, "The image of a Kubernetes job that names none. It needs `sh`, and Python 3.8 or newer.",
        "`python:3.12`"),
    "pod_template": Key(
        _pod_template, "The `metadata` and `spec` to merge into each Kubernetes pod. The flag takes a YAML file."),
}
_ENGINE = {
    "registry": Key(text, "Where an image built from a Dockerfile is pushed when it changes, like `ghcr.io/team`."),
    "platform": Key(text, "The platform to build a Dockerfile for, like `linux/arm64`.", "`linux/amd64`"),
    "fetch_limit": _FETCH_LIMIT,
    "cache_limit": _CACHE_LIMIT,
}
MACHINE_KEYS = {
    "region": Key(text, "The cloud's region, where machines are made."),
    "zone": Key(text, "The zone. A provider's is tried first, and a job's is the only one that is tried."),
    "machine_type": Key(
        text, "The type of machine. With no `resources`, the job gets all of it.",
        "the cheapest that meets `resources`"),
    "disk_size": Key(positive(_disk_size), "The size of its disk. A bare number is gigabytes.", "to suit the image"),
    "disk_type": Key(text, "The type of its disk, as the cloud names it.", "to suit the image"),
    "base_image": Key(
        text, "The image to boot. It needs a Linux that runs a start-up script.",
        "Ubuntu, with NVIDIA's driver for GPUs"),
    "spot": Key(flag, "`false` asks for on-demand machines only.", "`true`"),
    "spot_price": Key(number, "The most dollars to pay an hour for a spot machine.", "the going rate"),
    "on_demand": Key(flag, "`true` allows on-demand machines when no spot one can be had.", "`false`"),
}
# Every cloud has these, besides those that it declares.
CLOUD_KEYS = {
    "max_instances": Key(count, "The most machines at once.", "2"),
    "budget": Key(number, "The most dollars to spend in all. At the limit, jobs checkpoint and pause."),
    "idle_timeout": Key(duration, "How long a machine waits for another job.", "5m"),
    "boot_timeout": Key(positive(duration), "How long a machine may take to boot and install.", "20m"),
    "max_lifetime": Key(
        positive(duration),
        "After this long a machine ends, whatever it is doing, and its jobs resume on another. Past half of that, only "
        "jobs that name it or its cluster are placed on it.",
        "30d"),
    "lost_after": Key(positive(duration), "How long a machine may be silent, over SSH and in the bucket.", "10m"),
    "fetch_limit": Key(
        size, "Larger logs, and the large files of larger outputs, stay in the bucket until they are asked for.", "1G"),
    "cache_limit": _CACHE_LIMIT,
    **MACHINE_KEYS,
}
# AWS and GCP both declare these.
ACCOUNT_KEYS = {
    "credentials": Key(text, "An IAM user's `.csv`, or a service account's `.json`.", "the SDK's usual ones"),
    "bucket": Key(text, "The name of the bucket for data and results. `provider add` makes it if need be."),
    "key_name": Key(text, "The name of AWS's key pair. GCP stores no key, so there it has no effect."),
    "network": Key(text, "An existing network to use.", "one that Monkey makes"),
    "endpoint": Key(text, "An address in place of the cloud's own API."),
    "storage_endpoint": Key(text, "An address in place of the cloud's own storage. Machines must reach it too."),
    "metadata_url": Key(text, "Where a machine asks whether it is being preempted.", "the cloud's own"),
}

# An entry of `hosts`.
HOST_KEYS: dict[str, Reader] = {"host": _address, **_CAPACITY, **_SITE}

# An entry of providers.yml, by type. A cloud brings its own.
TYPE_KEYS = {
    "local": {**_CAPACITY, "cache_limit": _CACHE_LIMIT},
    "ssh": {
        "hosts": Key(
            _hosts,
            "Aliases, names or `user@host`; the flag takes them with commas between. In the file, an entry may be a "
            "mapping of `host` and its own `cpus`, `memory`, `gpus`, `path` and `python`."),
        "inventory": Key(
            text, "An Ansible inventory, in INI or YAML. An entry of `hosts` adds a host to it, or settings to one."),
        "group": Key(text, "The group of the inventory to use.", "`all`"),
        "ssh_config": _SSH_CONFIG,
        "lost_after": Key(positive(duration), "How long a silent host keeps its jobs.", "10m"),
        "fetch_limit": _FETCH_LIMIT,
        "cache_limit": _CACHE_LIMIT,
        **_SITE,
        **_CAPACITY,
    },
    "slurm": {
        "host": Key(_address, "The login node.", "none, for this machine has `sbatch`"),
        "ssh_config": _SSH_CONFIG,
        **_SLURM_JOB,
        **_ENGINE,
        "path": Key(
            text,
            "Monkey's folder, on a file system that the nodes share. Homes are often small, so prefer scratch, which "
            "may be purged.",
            "`~/.monkey-site`"),
        "python": _SITE["python"],
        "poll": Key(positive(duration), "The time between two calls of `squeue`.", "30s"),
        "lost_after": Key(
            positive(duration), "How long Slurm may fail to list a job before it is started again.", "2m"),
    },
    "kubernetes": {
        "kubeconfig": Key(text, "The kubeconfig file.", "as for `kubectl`"),
        "context": Key(
            text, "Its context. `provider add` writes down the file, the context and the namespace, so that switching "
            "context moves no job.",
            "the current one"),
        "gke": Key(_gke_cluster, "A GKE cluster in place of a kubeconfig, as `NAME` or `PROJECT/LOCATION/NAME`."),
        "credentials": Key(
            text, "With `gke`, a service account's `.json`.", "a `gcp` provider's, or Google's usual ones"),
        "endpoint": Key(text, "With `gke`, an address in place of Google's own API."),
        "namespace": Key(_kubernetes_name, "The namespace of the jobs.", "the context's"),
        "volume": Key(_kubernetes_name, "A claim that pods on any node can share (`ReadWriteMany`)."),
        "nfs": Key(
            _nfs_export,
            "An export, as `SERVER:/PATH`. `provider add` makes a volume and a claim for it, and mends them if it is "
            "run again. `provider remove` leaves them."),
        **_POD,
        **_ENGINE,
        "path": Key(text, "Your folder on the volume.", "`monkey-USER`, by your login name"),
        "python": Key(text, "The Python in the images.", "`python3`"),
        "gpu_resource": Key(text, "The resource that stands for a GPU.", "`nvidia.com/gpu`"),
        "gateway_template": Key(
            _pod_template,
            "Like `pod_template`, for the gateway pod alone, which reaches the volume. It can set its resources or a "
            "`nodeSelector`."),
        "poll": Key(
            positive(duration), "Jobs and pods are listed every 1.5 s, and this far apart when nothing changes.",
            "15s"),
        "idle_timeout": Key(positive(duration), "How long the gateway pod waits for another job.", "1m"),
    },
}

# An entry of `providers` in job.yml, whose type only the core knows.
CHOICE_KEYS = {"instance": Key(_address, "Run on this machine only."), **MACHINE_KEYS, **_SLURM_JOB, **_POD}
# fmt: on


def known_types() -> list[str]:
    """Those whose keys are checked."""
    return [*TYPE_KEYS, *cloud_types()]


def keys_of(kind: str) -> Mapping[str, Reader] | None:
    """None for a third party's provider that is no cloud, which checks its own."""
    if kind in TYPE_KEYS or kind not in cloud_types():
        return TYPE_KEYS.get(kind)
    return {**cloud_of(kind).keys, **CLOUD_KEYS}
