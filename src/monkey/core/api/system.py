"""The core itself, and its providers."""

import asyncio
import os
from dataclasses import dataclass
from typing import Any

from fastapi import APIRouter, Request, Response

from monkey import __version__
from monkey._errors import UsageError
from monkey.core import admission, cleanup, views
from monkey.core.api.common import answer, core_of
from monkey.spec.value import suggest

router = APIRouter(prefix="/v1")


@dataclass
class Inquiry:
    name: str | None = None  # None: every provider
    log_in: bool = False  # try refused logins again
    ssh_agent: str | None = None


@dataclass
class Collection:
    caches: bool = False


@router.get("/core")
async def status(request: Request) -> Response:
    core = core_of(request)
    core.registry.reload()
    facts: dict[str, Any] = {"pid": os.getpid(), "version": __version__, "id": core.id, "jobs": core.db.counts()}
    return answer({**facts, "trouble": core.engine.trouble or core.registry.error})


@router.post("/core/stop")
async def stop(request: Request) -> Response:
    core_of(request).stopping.set()
    return answer({"pid": os.getpid()})


@router.post("/providers")
async def providers(request: Request, body: Inquiry) -> Response:
    """Asks the machines first, so the answer is current."""
    core = core_of(request)
    core.registry.reload()
    if core.registry.error:
        raise UsageError(core.registry.error)
    known = core.registry.current
    if body.name and body.name not in known:
        raise UsageError(f"There is no provider {body.name!r}; {suggest(body.name, known)}")
    admission.use_ssh_agent(core, body.ssh_agent)
    names = [body.name] if body.name else list(known)
    await asyncio.gather(*(known[name].refresh(log_in=body.log_in) for name in names))
    return answer([views.provider_view(core, name) for name in names if name in core.registry.current])


@router.post("/gc")
async def collect_garbage(request: Request, body: Collection) -> Response:
    return answer(await cleanup.collect_garbage(core_of(request), caches=body.caches))
