"""What takes the disk, at each site and by job."""

import asyncio
import heapq
import shutil
from collections import Counter
from typing import Any

from sqlalchemy import Text, select

from monkey.agent.caches import housekeeping
from monkey.core.app import Core
from monkey.core.results import views
from monkey.core.store.db.schema import attempts, jobs
from monkey.providers.contract import Trouble
from monkey.providers.transport.link import Link

_LARGEST = 10


async def of_sites(core: Core) -> list[dict[str, Any]]:
    """The home first. Hosts that share a site have one row."""
    sharing: dict[str, list[Link]] = {}
    for link in remote_sites(core):
        sharing.setdefault(link.facts.get("site_id") or link.name, []).append(link)

    async def at(links: list[Link]) -> dict[str, Any]:
        link, name = min(links, key=lambda each: bool(each.trouble)), ", ".join(each.name for each in links)
        try:
            used = await link.call("disk_usage")
        except Trouble as error:
            return {"site": name, "free": None, "used": {}, "reason": str(error)}
        return {"site": name, "free": link.facts["disk_free"], "used": used, "reason": None}

    used, *others = await asyncio.gather(asyncio.to_thread(housekeeping.usage, core.site), *map(at, sharing.values()))
    free = shutil.disk_usage(core.home.path).free
    return [{"site": core.home.path, "free": free, "used": used, "reason": None}, *others]


def remote_sites(core: Core) -> list[Link]:
    lasting = (
        provider.site(machine.name)
        for provider in core.registry.current.values()
        for machine in provider.machines()
        if not machine.site_per_launch
    )
    return [link for link in lasting if not link.is_home]


def of_largest_jobs(core: Core) -> list[dict[str, Any]]:
    """By their files' full sizes, though two of them may share some."""
    outputs: Counter[str] = Counter()
    made = select(jobs.c.id, attempts.c.output, attempts.c.output_size).join(attempts).where(attempts.c.output_size > 0)
    for job_id, _, size in core.db.read(made.distinct()):
        outputs[job_id] += size
    listed = core.db.read(select(jobs.c.id, jobs.c.checkpoints).where(jobs.c.checkpoints.cast(Text) != "[]"))
    checkpoints = Counter({job_id: sum(each.get("size", 0) for each in kept) for job_id, kept in listed})
    largest = heapq.nlargest(_LARGEST, (sizes := outputs + checkpoints), key=sizes.__getitem__)
    return [
        {key: job[key] for key in ("id", "name", "state", "output_warning")}
        | {"outputs": outputs[job["id"]], "checkpoints": checkpoints[job["id"]]}
        for job in views.of_jobs(core, largest)
    ]
