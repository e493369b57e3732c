"""The application on the TCP listener. It has routes of its own, and none of the private socket's."""

import asyncio
import socket

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException

from monkey.common.errors import UsageError
from monkey.core.api.app import EXPLAINED, explanation
from monkey.core.api.common import answer, core_of
from monkey.core.daemon.dashboard import Dashboard
from monkey.core.daemon.http_server import create_server
from monkey.web import actions, assets, charts, downloads, news, prometheus
from monkey.web.guard import Guard
from monkey.web.hub import Hub
from monkey.web.pages import compare, files, job, jobs, machines
from monkey.web.rendering import page

MODULES = (jobs, job, files, compare, machines, charts, news, actions, downloads, prometheus, assets)


def create_app(hub: Hub) -> FastAPI:
    app = FastAPI(routes=[route for module in MODULES for route in module.router.routes], openapi_url=None)
    app.state.core, app.state.hub = hub.core, hub
    for kind in (*EXPLAINED, HTTPException, Exception):
        app.add_exception_handler(kind, _explain)
    return app


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        status, message = error.status_code, "There is no such page." if error.status_code == 404 else error.detail
    elif isinstance(error, EXPLAINED):
        status, message = explanation(core_of(request), error)
    else:
        status, message = 500, f"The core failed on this request. {core_of(request).home.log} says why."
    if "text/html" not in request.headers.get("accept", ""):
        return answer({"error": message}, status)
    missing = status == 404 or (isinstance(error, UsageError) and message.startswith("There is no"))
    return page(request, "error.html", 404 if missing else status, message=message, missing=missing)


async def serve(dashboard: Dashboard, listener: socket.socket, closing: asyncio.Event) -> None:
    hub = Hub(dashboard.core, closing)
    server = create_server(Guard(create_app(hub), dashboard))
    serving = asyncio.create_task(server.serve([listener]))
    await closing.wait()
    server.should_exit = True
    hub.beat()
    await serving
    await hub.close()
