"""The application on the TCP listener. It has routes of its own, and none of the private socket's."""

import asyncio
import socket
from collections.abc import Iterable, Mapping
from typing import Any

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException

from monkey.agent.site.layout import Site
from monkey.common.home import Home
from monkey.core.api.app import EXPLAINED, explanation
from monkey.core.api.common import answer
from monkey.core.api.http.server import create_server
from monkey.core.auth.team import Team
from monkey.core.launches.registry import Registry
from monkey.core.services.dashboard import Dashboard
from monkey.core.store.errors import NotFound
from monkey.core.store.job_store import JobStore
from monkey.web import actions, assets, charts, downloads, news, prometheus
from monkey.web.compare import exports
from monkey.web.compare.reader import Reader
from monkey.web.guard import Guard
from monkey.web.hub import Hub
from monkey.web.pages import compare, files, job, jobs, machines
from monkey.web.rendering import page
from monkey.web.totals import Totals

MODULES = (jobs, job, files, compare, machines, charts, exports, news, actions, downloads, prometheus, assets)


def create_app(parts: Mapping[type, object]) -> FastAPI:
    app = FastAPI(routes=[route for module in MODULES for route in module.router.routes], openapi_url=None)
    app.state.parts = parts
    for kind in (*EXPLAINED, HTTPException, Exception):
        app.add_exception_handler(kind, _explain)
    return app


async def _explain(request: Request, error: Exception) -> Response:
    home: Home = request.app.state.parts[Home]
    if isinstance(error, HTTPException):
        status, message = error.status_code, "There is no such page." if error.status_code == 404 else error.detail
    elif isinstance(error, EXPLAINED):
        status, message = explanation(home, error)
    else:
        status, message = 500, f"The core failed on this request. {home.log} says why."
    if "text/html" not in request.headers.get("accept", ""):
        return answer({"error": message}, status)
    missing = status == 404 or isinstance(error, NotFound)
    return page(request, "error.html", 404 if missing else status, message=message, missing=missing)


async def serve(given: Iterable[object], dashboard: Dashboard, listener: socket.socket, closing: asyncio.Event) -> None:
    """Each route gets those of the `given` parts that it names."""
    parts: dict[type, Any] = {type(part): part for part in given}
    store, team = parts[JobStore], parts[Team]
    hub, totals = Hub(store, parts[Registry], team, closing), Totals(store, parts[Home])
    store.job_changed.subscribe(totals.note)
    parts |= {Hub: hub, Totals: totals, Reader: Reader(hub, parts[Site])}
    server = create_server(Guard(create_app(parts), dashboard, team, store))
    serving = asyncio.create_task(server.serve([listener]))
    await closing.wait()
    server.should_exit = True
    hub.beat()
    await serving
    store.job_changed.unsubscribe(totals.note)
    await hub.close()
