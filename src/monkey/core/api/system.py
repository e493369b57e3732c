"""The core itself, and its providers."""

import asyncio
import os
import sys
from dataclasses import dataclass
from typing import Any

from fastapi import APIRouter, Request, Response

from monkey import __version__
from monkey.common.build import Build
from monkey.common.errors import UsageError
from monkey.core.api.common import answer, caller_of, core_of, for_everyone, listener_of
from monkey.core.app import Core
from monkey.core.auth import rights
from monkey.core.daemon import home_lock
from monkey.core.results import views
from monkey.core.services import admission, cleanup
from monkey.core.store.db.line import Unreachable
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
async def status(request: Request) -> Response:
    core = core_of(request)
    core.registry.reload()
    facts: dict[str, Any] = {"pid": os.getpid(), "version": __version__, "id": core.id, "database": core.db.line.name}
    facts |= {"build": home_lock.BUILD.label, "extras": [name for name in _EXTRAS if name in sys.modules]}
    try:
        facts["jobs"], trouble = core.db.counts(), core.engine.trouble
    except Unreachable as error:
        facts["jobs"], trouble = {}, str(error)
    caller, listener = caller_of(request), listener_of(request) if core.team.listen else None
    facts |= {"home": core.home.path, "socket": core.home.socket(), "user": caller.name, "admin": caller.admin}
    facts |= {"url": listener and listener.url, "local": core.team.allows_local, "providers": _types(core)}
    return answer({**facts, "trouble": trouble or core.registry.error or (listener and listener.trouble)})


def _types(core: Core) -> dict[str, str]:
    """Of the providers that take jobs."""
    specs = (provider.spec for provider in core.registry.current.values())
    return {spec.name: spec.type for spec in specs if not rights.why_off(core, spec)}


@router.post("/core/stop")
async def stop(request: Request) -> Response:
    core_of(request).stopping.set()
    return answer({"pid": os.getpid()})


@router.post("/core/restart")
async def restart(request: Request) -> Response:
    """As what is now installed in its place, and with the same pid. It does nothing if that is what runs."""
    if Build.on_disk() != home_lock.BUILD:
        request.app.state.front.restarts = True
        core_of(request).stopping.set()
    return answer({"pid": os.getpid()})


@router.post("/providers")
@for_everyone
async def providers(request: Request, body: Inquiry) -> Response:
    """Asks the machines first, so the answer is current."""
    core = core_of(request)
    core.registry.reload_or_refuse()
    known = core.registry.current
    if body.name and body.name not in known:
        raise UsageError(f"There is no provider {body.name!r}; {suggest(body.name, known)}")
    caller = caller_of(request)
    admission.use_ssh_agent(core, None if caller.token else body.ssh_agent)
    names = [body.name] if body.name else list(known)
    await asyncio.gather(*(known[name].refresh(log_in=body.log_in and caller.admin) for name in names))
    hidden: dict[str, Any] = {} if caller.admin else {"settings": {}}  # a third party's may hold a password
    return answer([{**views.provider_view(core, name), **hidden} for name in names if name in core.registry.current])


@router.post("/gc")
async def collect_garbage(request: Request, body: Collection) -> Response:
    return answer(await cleanup.collect_garbage(core_of(request), caches=body.caches))
