"""What takes the disk, at each site and by job."""

import asyncio
import heapq
import shutil
from collections import Counter

from monkey.agent.caches import housekeeping
from monkey.agent.site.layout import Site
from monkey.common.home import Home
from monkey.core.launches.registry import Registry
from monkey.core.results.job_views import JobViews
from monkey.core.store.job_store import JobStore
from monkey.providers.contract import Trouble
from monkey.providers.transport.link import Link

_LARGEST = 10


async def of_sites(registry: Registry, home: Home, site: Site) -> list[dict[str, object]]:
    """The home first. Hosts that share a site have one row."""
    sharing: dict[str, list[Link]] = {}
    for link in remote_sites(registry):
        sharing.setdefault(link.facts.get("site_id") or link.name, []).append(link)

    async def at(links: list[Link]) -> dict[str, object]:
        link, name = min(links, key=lambda each: bool(each.trouble)), ", ".join(each.name for each in links)
        try:
            used = await link.disk_usage()
        except Trouble as error:
            return {"site": name, "free": None, "used": {}, "reason": str(error)}
        return {"site": name, "free": link.facts["disk_free"], "used": used, "reason": None}

    remote = asyncio.gather(*map(at, sharing.values()))
    used, others = await asyncio.gather(asyncio.to_thread(housekeeping.usage, site), remote)
    free = shutil.disk_usage(home.path).free
    return [{"site": home.path, "free": free, "used": used, "reason": None}, *others]


def remote_sites(registry: Registry) -> list[Link]:
    lasting = (
        provider.site(machine.name)
        for name, provider in registry.current.items()
        if not registry.capabilities(name).site_per_launch
        for machine in provider.machines()
    )
    return [link for link in lasting if not link.is_home]


def of_largest_jobs(store: JobStore, job_views: JobViews) -> list[dict[str, object]]:
    """By their files' full sizes, though two of them may share some."""
    outputs = store.history.output_sizes()
    checkpoints = Counter({job: sum(each.size for each in kept) for job, kept in store.history.checkpoints().items()})
    largest = heapq.nlargest(_LARGEST, (sizes := outputs + checkpoints), key=sizes.__getitem__)
    return [
        {
            "id": job["id"],
            "name": job["name"],
            "state": job["state"],
            "output_warning": job["output_warning"],
            "outputs": outputs[job["id"]],
            "checkpoints": checkpoints[job["id"]],
        }
        for job in job_views.of_jobs(largest)
    ]
