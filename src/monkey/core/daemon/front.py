"""The way to the API. Importing FastAPI is a third of a core's start, so a new core takes submits before it has."""

import asyncio
import contextlib
import gc
import json
import socket
from importlib import import_module
from typing import TYPE_CHECKING

from pydantic import TypeAdapter

from monkey.core.api.http import limits
from monkey.core.api.http.auth import Authenticator
from monkey.core.api.http.tls_listener import Listener
from monkey.core.app import Core
from monkey.core.auth.team import Caller
from monkey.core.services.dashboard import Dashboard
from monkey.core.services.submission import Submission

if TYPE_CHECKING:
    from fastapi import FastAPI
    from starlette.types import Message, Receive, Scope, Send


class Front:
    """Takes every request for the API, and gives the routes and the dashboard their parts."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self.listener = Listener(core.home, core.team, Authenticator(core.team, self.serve, self.app))
        self.dashboard = Dashboard(core.home, core.id, self._serve_dashboard)
        self._app: FastAPI | None = None
        self._submission = TypeAdapter(Submission)

    def app(self) -> "FastAPI":
        if not self._app:
            from monkey.core.api.app import create_app

            self._app = create_app([*self._core.parts(), self.listener, self.dashboard])
            gc.freeze()
        return self._app

    async def _serve_dashboard(self, dashboard: Dashboard, listener: socket.socket, closing: asyncio.Event) -> None:
        web = import_module("monkey.web.server")  # It is found by name, since the core does not depend on it.
        await web.serve(self._core.parts(), dashboard, listener, closing)

    async def close(self) -> None:
        await asyncio.gather(self.dashboard.close(), self.listener.close())

    async def __call__(self, scope: "Scope", receive: "Receive", send: "Send") -> None:
        """For the private socket, which only the core's own account can open."""
        await self.serve(self._core.team.host, scope, receive, send)

    async def serve(self, caller: Caller, scope: "Scope", receive: "Receive", send: "Send") -> None:
        if scope["path"] == "/v1/ping":  # from a client that has waited a while for something else
            await limits.reply(send, 200, {})
            return
        scope["caller"] = caller
        self._core.store.serve(caller.name)
        if not (screened := await limits.screen(scope, receive, send)):
            return
        receive = screened
        if self._app or (scope["method"], scope["path"]) != ("POST", "/v1/jobs"):
            await self.app()(scope, receive, send)
            return
        messages = [await receive()]
        with contextlib.suppress(Exception):  # A submit can be repeated, and the application explains a refusal.
            body = self._submission.validate_python(json.loads(messages[0]["body"]))
            if not body.dry_run:
                job_id, notes = await self._core.admission.submit(caller, body)
                await limits.reply(send, 200, {"job": self._core.job_views.of_job(job_id), "notes": notes})
                return

        async def replay() -> "Message":
            return messages.pop(0) if messages else await receive()

        await self.app()(scope, replay, send)
