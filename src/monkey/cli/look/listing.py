"""`monkey list`."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

import click

from monkey.cli.common import (
    client,
    json_option,
    note,
    print_json,
    print_lines,
    provider_option,
    width,
)
from monkey.cli.machines.clusters import list_clusters
from monkey.client.submit.flags import listed, parsed
from monkey.common.tables import cost_text, local_time, table, with_reasons
from monkey.common.units import format_size, parse_moment

if TYPE_CHECKING:
    from monkey.spec.views.jobs import JobView
    from monkey.spec.views.machines import InstanceView, ProviderView
    from monkey.spec.views.sweeps import SweepView


STATES = ["queued", "provisioning", "preparing", "running", "stopping", "paused", "succeeded", "failed", "cancelled"]
_SHOWN = 20


def _states(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> list[str]:
    return [click.Choice(STATES).convert(state, param, ctx) for state in listed(given)]


def _since(ctx: click.Context, param: click.Parameter, given: str | None) -> float | None:
    return None if given is None else parsed("--since", lambda text: parse_moment(text, time.time()), given)


only_provider = provider_option("List only those on this provider.", multiple=True)
only_tag = click.option("--tag", multiple=True, metavar="TAG", help="List only those that have this tag.")


@click.group("list", commands=[list_clusters])
def list_() -> None:
    """List jobs, sweeps, instances, clusters, providers or what takes the disk."""


@list_.command()
@click.argument("query", nargs=-1)
@only_provider
@only_tag
@click.option(
    "--since",
    metavar="TIME",
    callback=_since,
    help="List only jobs submitted since then, like 2h, 3d, today, yesterday or 2026-03-01.",
)
@click.option(
    "-n",
    "--num-jobs",
    type=click.IntRange(0, 10**9),
    help=f"List this many; 0 means all.  [default: {_SHOWN}, or with --json all]",
)
@click.option(
    "--state",
    multiple=True,
    metavar="STATE",
    callback=_states,
    help=f"List only jobs in these states: {', '.join(STATES)}.",
)
@click.option("--project", help="List only this project's jobs.")
@click.option("--owner", metavar="NAME", help="List only this user's jobs.")
@click.option("--mine", is_flag=True, help="On a shared core, list only your own jobs.")
@json_option
def jobs(
    query: tuple[str, ...],
    provider: tuple[str, ...],
    tag: tuple[str, ...],
    since: float | None,
    num_jobs: int | None,
    state: list[str],
    project: str | None,
    owner: str | None,
    mine: bool,
    as_json: bool,
) -> None:
    """List jobs, newest first.

    QUERY is what the dashboard's search box takes. A word is looked for in a job's id, name, command, tags and note.
    `lr=0.1` and `'val_acc>0.9'` compare a parameter or a metric. All must hold.
    """
    from monkey.spec.views.job_table import job_table

    limit = num_jobs if num_jobs is not None else 0 if as_json else _SHOWN + 1
    filters = {"q": " ".join(query), "provider": listed(provider), "tag": listed(tag), "since": since}
    filters |= {"state": state, "project": project, "owner": owner, "mine": mine}
    connection = client()
    found: list[JobView] = connection.get("jobs", limit=limit, **filters)
    if as_json:
        print_json(found)
    elif not found:
        note("No job matches." if any(filters.values()) else "No jobs yet. Try: monkey run -f echo hello")
    else:
        print_lines(job_table(found[:_SHOWN] if num_jobs is None else found, width(), owners=connection.is_shared))
        if num_jobs is None and len(found) > _SHOWN:
            note(f"These are the newest {_SHOWN}; -n 0 shows all.")


@list_.command()
@only_tag
@click.option(
    "-n",
    "--num-sweeps",
    type=click.IntRange(0, 10**9),
    default=_SHOWN,
    show_default=True,
    help="List this many; 0 means all.",
)
@json_option
def sweeps(tag: tuple[str, ...], num_sweeps: int, as_json: bool) -> None:
    """List sweeps and their progress, newest first."""
    from monkey.cli.run.sweep import progress_of
    from monkey.spec.views.job_table import remark_on

    connection = client()
    found: list[SweepView] = connection.get("sweeps", limit=num_sweeps, tag=listed(tag))
    if as_json:
        print_json(found)
    elif not found:
        note("No sweep matches." if tag else "No sweeps yet. Try: monkey sweep -f -P n=1..3 echo score={n}")
    else:
        paid = any(each["cost"] is not None for each in found)
        tagged = any(each["tags"] for each in found)
        owners = connection.is_shared or len({each["owner"] for each in found}) > 1
        rows = [
            [
                each["id"],
                each["name"],
                *[each["owner"]] * owners,
                each["state"],
                local_time(each["created_at"], "%b %d %H:%M"),
                progress_of(each),
                *[cost_text(each["cost"], each["budget"])] * paid,
                *[",".join(each["tags"]) or None] * tagged,
                each["command"],
            ]
            for each in found
        ]
        header = ["ID", "NAME", *["OWNER"] * owners, "STATUS", "CREATED", "TRIALS", *["COST"] * paid]
        lines = table([*header, *["TAGS"] * tagged, "COMMAND"], rows, width())
        print_lines(with_reasons(lines, list(map(remark_on, found))))


@list_.command()
@only_provider
@json_option
def instances(provider: tuple[str, ...], as_json: bool) -> None:
    """List machines, with their load and their free CPUs, memory, disk and GPUs."""
    names: list[str | None] = [*listed(provider)] or [None]
    found = [each for name in names for one in client().post("providers", name=name) for each in one["instances"]]
    print_json(found) if as_json else print_lines(instance_table(found))


def instance_table(found: list[InstanceView]) -> list[str]:
    paid = any(each["price"] is not None for each in found)

    def rental(each: InstanceView) -> list[object]:
        kind = each["machine_type"] and each["machine_type"] + (" spot" if each["spot"] else "")
        return [each["address"], kind, cost_text(each["price"]), cost_text(each["cost"])] if paid else []

    def row(each: InstanceView) -> list[object]:
        head = [each["name"], each["provider"], each["state"], *rental(each), each["jobs"]]
        if each["state"] == "unreachable" or each["load"] is None:
            return [*head, *[None] * 5]
        names = ", ".join(sorted({gpu["name"] for gpu in each["gpus"]}))
        return [
            *head,
            f"{each['load']:.1f}",
            f"{each['cpus_free']:g}/{each['cpus']:g}",
            f"{format_size(each['memory_free'])}/{format_size(each['memory'])}",
            format_size(each["disk_free"] or 0),
            f"{each['gpus_free']}/{len(each['gpus'])} {names}".strip() if each["gpus"] else None,
        ]

    header = [
        "INSTANCE",
        "PROVIDER",
        "STATE",
        *["ADDRESS", "TYPE", "AN HOUR", "COST"] * paid,
        "JOBS",
        "LOAD",
        "FREE CPUS",
        "FREE MEMORY",
        "FREE DISK",
        "FREE GPUS",
    ]
    return with_reasons(table(header, list(map(row, found)), width()), [each["reason"] for each in found])


@list_.command()
@json_option
def providers(as_json: bool) -> None:
    """List providers and their limits. The first is the default."""
    found: list[ProviderView] = client().post("providers")
    if as_json:
        print_json(found)
        return
    paid = any(each["spent"] is not None for each in found)
    rows = [
        [
            each["name"],
            each["type"],
            f"{sum(one['state'] in ('idle', 'busy') for one in each['instances'])}/{len(each['instances'])}",
            each["jobs"],
            each["max_jobs"],
            each["max_gpus"],
            *[cost_text(each["spent"], each["budget"])] * paid,
        ]
        for each in found
    ]
    header = ["NAME", "TYPE", "INSTANCES UP", "JOBS", "MAX JOBS", "MAX GPUS", *["SPENT"] * paid]
    print_lines(with_reasons(table(header, rows, width()), [each["reason"] for each in found]))


@list_.command()
@json_option
def storage(as_json: bool) -> None:
    """List what takes the disk, here and on every machine, and the largest jobs."""
    found = client().get("storage")
    if as_json:
        print_json(found)
        return
    sites, largest = found["sites"], found["jobs"]
    kinds = list(sites[0]["used"])
    sizes = ([site["free"], *map(site["used"].get, kinds)] for site in sites)
    rows = [
        [site["site"], *(None if n is None else format_size(n) for n in row)]
        for site, row in zip(sites, sizes, strict=True)
    ]
    header = ["SITE", "FREE", *map(str.upper, kinds)]
    print_lines(with_reasons(table(header, rows), [site["reason"] for site in sites]))
    if largest:
        rows = [
            [job["id"], job["name"], job["state"], format_size(job["outputs"]), format_size(job["checkpoints"])]
            for job in largest
        ]
        lines = table(["LARGEST JOBS", "NAME", "STATUS", "OUTPUTS", "CHECKPOINTS"], rows, width())
        print_lines(["", *with_reasons(lines, [job["output_warning"] for job in largest])])
    note("`monkey rm JOB` and then `monkey gc` frees a job's files; `monkey gc --caches` frees idle caches.")
