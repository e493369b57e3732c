"""What `monkey create cluster` and `monkey run --cluster` say a cluster is."""

import os
from dataclasses import replace
from typing import Any

from monkey.client.connection.client import Client
from monkey.client.submit.flags import listed, parsed
from monkey.common import units
from monkey.common.errors import UsageError
from monkey.spec.job.cloud import HEAD, Cluster, Role
from monkey.spec.job.job_file import checked_installable
from monkey.spec.providers.cluster_file import checked, checked_name, checked_tag, load_cluster_file


def for_job(text: str, folder: str) -> Cluster | None:
    """A name, or the file of a cluster that is to be the job's own."""
    if text == "none":
        return None
    if "." in text or "/" in text:
        return load_cluster_file(os.path.join(folder, os.path.expanduser(text)))
    return Cluster(text)


def described(name: str, path: str | None, flags: dict[str, Any]) -> Cluster:
    """The file, or else the cluster as it was last created, with the flags on top."""
    parsed("NAME", checked_name, name)
    if path:
        base = load_cluster_file(path)
    else:
        known = Client().get(f"clusters/{name}")
        base = Cluster.from_json(known) if known else Cluster(roles=(Role(HEAD),))
    head, *workers = base.roles
    if flags["workers"] is not None:
        if len(workers) > 1:
            raise UsageError(f"--workers: {name} has several groups of workers. Change their `count` in its file.")
        like_the_head = Role("worker", wish=head.wish, setup=head.setup)
        workers = [replace(workers[0] if workers else like_the_head, count=flags["workers"])]
    elif not workers and any(flags[f"worker_{key}"] for key in ("type", "image", "gpus")):
        raise UsageError("Say how many workers there are to be, with --workers N.")
    roles = (_with_flags(head, "head", flags), *(_with_flags(each, "worker", flags) for each in workers))
    tags = dict([*base.tags, *(parsed("--tag", _tag, text) for text in flags["tag"])])
    idle = flags["idle_timeout"]
    idle_timeout = base.idle_timeout if idle is None else parsed("--idle-timeout", units.parse_duration, idle)
    cluster = Cluster(name, flags["provider"] or base.provider, roles, idle_timeout, tuple(tags.items()))
    return parsed(name, lambda _: checked(cluster), "")


def _with_flags(role: Role, kind: str, flags: dict[str, Any]) -> Role:
    added = (parsed("--install", checked_installable, name) for name in listed(flags["install"]))
    given = {"machine_type": flags[f"{kind}_type"], "base_image": flags[f"{kind}_image"], "spot": flags["spot"]}
    given["install"] = tuple(dict.fromkeys([*role.wish.install, *added]))
    wish, resources = (
        replace(role.wish, **{key: each for key, each in given.items() if each is not None}),
        role.resources,
    )
    if gpus := flags.get(f"{kind}_gpus"):
        count, model = parsed("--worker-gpus", units.parse_gpus, gpus)
        resources = replace(resources, gpus=count, gpu_type=model)
    setup = (*role.setup, *(line for line in flags["setup"] if line not in role.setup))
    return replace(role, wish=wish, resources=resources, setup=setup)


def _tag(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise ValueError("write it as KEY=VALUE")
    return checked_tag(key, value)
