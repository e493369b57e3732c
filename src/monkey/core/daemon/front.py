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
from monkey.core.api.submitting import accept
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
            await _answer(send, b"{}")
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
            body, core = self._submission.validate_python(json.loads(messages[0]["body"])), self._core
            if not body.dry_run:
                accepted = await accept(core.store, core.job_views, core.admission, caller, body)
                await _answer(send, json.dumps(accepted).encode())
                return

        async def replay() -> "Message":
            return messages.pop(0) if messages else await receive()

        await self.app()(scope, replay, send)


async def _answer(send: "Send", body: bytes) -> None:
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": body})
