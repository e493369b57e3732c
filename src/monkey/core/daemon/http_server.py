"""The HTTP server. Importing FastAPI is a third of a core's start, so a new core takes submits before it has."""

import contextlib
import gc
import json
from collections.abc import Iterator
from typing import TYPE_CHECKING

import uvicorn
from pydantic import TypeAdapter

from monkey.core.api import limits
from monkey.core.api.submission import Submission, accept
from monkey.core.app import Core
from monkey.core.auth.team import Caller

if TYPE_CHECKING:
    from fastapi import FastAPI
    from starlette.types import ASGIApp, Message, Receive, Scope, Send

    from monkey.core.daemon.tls_listener import Listener


class Front:
    def __init__(self, core: Core) -> None:
        self.core = core
        self.restarts = False  # once it has stopped
        self._app: FastAPI | None = None
        self._listener: Listener | None = None
        self._submission = TypeAdapter(Submission)

    def app(self) -> "FastAPI":
        if not self._app:
            from monkey.core.api.app import create_app

            self._app = create_app(self.core)
            self._app.state.front = self
            gc.freeze()
        return self._app

    def listener(self) -> "Listener":
        if not self._listener:
            from monkey.core.daemon.tls_listener import Listener

            self._listener = Listener(self)
        return self._listener

    async def close(self) -> None:
        if self._listener:
            await self._listener.close()

    async def __call__(self, scope: "Scope", receive: "Receive", send: "Send") -> None:
        """For the private socket, which only the core's own account can open."""
        await self.serve(self.core.team.host, scope, receive, send)

    async def serve(self, caller: Caller, scope: "Scope", receive: "Receive", send: "Send") -> None:
        if scope["path"] == "/v1/ping":  # from a client that has waited a while for something else
            await _answer(send, b"{}")
            return
        scope["caller"] = caller
        self.core.engine.asker.set(caller.name)
        if not (screened := await limits.screen(scope, receive, send)):
            return
        receive = screened
        if self._app or (scope["method"], scope["path"]) != ("POST", "/v1/jobs"):
            await self.app()(scope, receive, send)
            return
        messages = [await receive()]
        try:
            body = json.loads(messages[0]["body"])
            answer = json.dumps(await accept(self.core, caller, self._submission.validate_python(body))).encode()
        except Exception:  # a submit can be repeated, and the application knows how to explain a refusal

            async def replay() -> "Message":
                return messages.pop(0) if messages else await receive()

            await self.app()(scope, replay, send)
            return
        await _answer(send, answer)


async def _answer(send: "Send", body: bytes) -> None:
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": body})


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # the core handles them


def create_server(app: "ASGIApp") -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        interface="asgi3",
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=60,
        timeout_graceful_shutdown=2,
    )
    return _Server(config)
