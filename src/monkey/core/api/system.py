"""The core itself, and its providers."""

import asyncio
import os
import sys
from dataclasses import dataclass

from fastapi import APIRouter, Response

from monkey import __version__
from monkey.agent.site.layout import Site
from monkey.common.build import Build
from monkey.common.errors import UsageError
from monkey.common.home import Home
from monkey.core import home_lock
from monkey.core.api.common import Calling, Given, answer, for_everyone
from monkey.core.api.http.tls_listener import Listener
from monkey.core.auth.team import Team
from monkey.core.launches.registry import Registry
from monkey.core.results.job_views import JobViews
from monkey.core.results.machine_views import MachineViews
from monkey.core.services.disk import disk_use
from monkey.core.services.disk.cleanup import Cleanup
from monkey.core.services.requirements import use_ssh_agent
from monkey.core.shutdown import Shutdown
from monkey.core.store.errors import Unreachable
from monkey.core.store.job_store import JobStore
from monkey.spec.views.system import CoreView
from monkey.spec.yaml.value import suggest

router = APIRouter(prefix="/v1")

_EXTRAS = ("boto3", "optuna")  # A core that has needed one is not to be replaced by an install without it.


@dataclass
class Inquiry:
    name: str | None = None  # None: every provider
    log_in: bool = False  # try refused logins again
    ssh_agent: str | None = None


@dataclass
class Collection:
    caches: bool = False


@router.get("/core")
@for_everyone
async def status(
    store: Given[JobStore],
    registry: Given[Registry],
    home: Given[Home],
    team: Given[Team],
    machine_views: Given[MachineViews],
    listener: Given[Listener],
    caller: Calling,
) -> Response:
    registry.reload()
    try:
        counts, trouble = store.history.counts(), store.trouble
    except Unreachable as error:
        counts, trouble = {}, str(error)
    view: CoreView = {
        "pid": os.getpid(),
        "version": __version__,
        "build": home_lock.BUILD.label,
        "id": registry.context.core_id,
        "home": home.path,
        "socket": home.socket(),
        "database": store.history.name,
        "jobs": counts,
        "providers": {name: registry.current[name].spec.type for name in machine_views.places()},
        "extras": [name for name in _EXTRAS if name in sys.modules],
        "user": caller.name,
        "admin": caller.admin,
        "url": listener.url,
        "local": team.allows_local,
        "trouble": trouble or registry.error or listener.trouble,
    }
    return answer(view)


@router.post("/core/stop")
async def stop(shutdown: Given[Shutdown]) -> Response:
    shutdown.set()
    return answer({"pid": os.getpid()})


@router.post("/core/restart")
async def restart(shutdown: Given[Shutdown]) -> Response:
    """As what is now installed in its place, and with the same pid. It does nothing if that is what runs."""
    if Build.on_disk() != home_lock.BUILD:
        shutdown.restarts = True
        shutdown.set()
    return answer({"pid": os.getpid()})


@router.post("/providers")
@for_everyone
async def providers(
    registry: Given[Registry], machine_views: Given[MachineViews], caller: Calling, body: Inquiry
) -> Response:
    """Asks the machines first, so the answer is current."""
    registry.reload_or_refuse()
    known = registry.current
    if body.name and body.name not in known:
        raise UsageError(f"There is no provider {body.name!r}; {suggest(body.name, known)}")
    use_ssh_agent(registry, None if caller.token else body.ssh_agent)
    names = [body.name] if body.name else list(known)
    await asyncio.gather(*(known[name].refresh(log_in=body.log_in and caller.admin) for name in names))
    hidden: dict[str, object] = {} if caller.admin else {"settings": {}}  # a third party's may hold a password
    return answer([{**machine_views.provider(name), **hidden} for name in names if name in registry.current])


@router.post("/gc")
async def collect_garbage(cleanup: Given[Cleanup], body: Collection) -> Response:
    return answer(await cleanup.collect_garbage(caches=body.caches))


@router.get("/storage")
async def storage(
    store: Given[JobStore], registry: Given[Registry], home: Given[Home], site: Given[Site], job_views: Given[JobViews]
) -> Response:
    return answer(
        {"sites": await disk_use.of_sites(registry, home, site), "jobs": disk_use.of_largest_jobs(store, job_views)}
    )
