"""Stands before every request that comes over TCP, before anything is made of its body."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from monkey import __version__
from monkey.core.api.http.limits import refuse
from monkey.core.auth.team import Caller, Team

if TYPE_CHECKING:
    from fastapi import FastAPI
    from starlette.types import Receive, Scope, Send


@dataclass(eq=False)
class Authenticator:
    """Passes a request on with its caller, or refuses it: for a bad token, or a route that is only for admins."""

    _team: Team
    _serve: "Callable[[Caller, Scope, Receive, Send], Awaitable[None]]"
    _app: "Callable[[], FastAPI]"

    async def __call__(self, scope: "Scope", receive: "Receive", send: "Send") -> None:
        kind, _, token = dict(scope["headers"]).get(b"authorization", b"").decode("latin-1").partition(" ")
        # What follows a dot is the certificate's fingerprint, which is for the client.
        caller = self._team.recognize(token.strip().partition(".")[0]) if kind.lower() == "bearer" else None
        if not caller:
            why = "This core does not know that token; it may have been revoked." if token else "This needs a token."
            await refuse(send, 401, f"{why} An admin issues one with `monkey core token issue NAME`.", receive)
        elif caller.admin or scope["path"] == "/v1/ping":
            await self._serve(caller, scope, receive, send)
        else:
            await self._serve_a_user(caller, scope, receive, send)

    async def _serve_a_user(self, caller: Caller, scope: "Scope", receive: "Receive", send: "Send") -> None:
        from starlette.routing import Match

        from monkey.core.api.common import FOR_EVERYONE

        route = next((each for each in self._app().routes if each.matches(scope)[0] is Match.FULL), None)
        if not route:
            await refuse(send, 404, f"This core has no such route. It is Monkey {__version__}; use the same.", receive)
        elif getattr(route, "endpoint", None) not in FOR_EVERYONE:
            await refuse(send, 403, f"Only an admin of this core can do that, and {caller.name} is not one.", receive)
        else:
            await self._serve(caller, scope, receive, send)
