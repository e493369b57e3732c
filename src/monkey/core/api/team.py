"""Serving a team: where the core listens, and its tokens. All of it is for admins."""

from dataclasses import dataclass

from fastapi import APIRouter, Response

from monkey.common.errors import UsageError
from monkey.core.api.common import Given, answer
from monkey.core.api.http.tls_listener import Listener
from monkey.core.auth.team import Listening, Team, Token
from monkey.core.results.job_views import moment

router = APIRouter(prefix="/v1/team")


@dataclass
class Settings:
    """What is None stays as it was."""

    listen: str | None = None  # empty: no longer
    cert: str | None = None  # with `listen`; the core's own until one is given
    key: str | None = None
    local: bool | None = None


@dataclass
class Issue:
    user: str
    admin: bool = False


@dataclass
class Revocation:
    which: str  # a token's id, or a user for all of theirs


@router.post("")
async def change(team: Given[Team], listener: Given[Listener], body: Settings) -> Response:
    if body.listen is not None:
        given: Listening = {"address": body.listen, "cert": body.cert, "key": body.key or body.cert}
        files = given if body.cert else team.listen or given
        await listener.change({**files, "address": body.listen} if body.listen else None)
    if body.local is not None:
        await team.change(local=body.local)
    return answer({})


@router.get("/tokens")
async def list_tokens(team: Given[Team]) -> Response:
    return answer(list(map(_view, team.tokens())))


@router.post("/tokens")
async def issue(team: Given[Team], listener: Given[Listener], body: Issue) -> Response:
    if not (fingerprint := listener.fingerprint):
        raise UsageError(listener.trouble or "This core serves no team. First: monkey core start --listen ADDRESS")
    token, token_id = await team.issue(body.user, admin=body.admin)
    return answer({"id": token_id, **vars(body), "token": f"{token}.{fingerprint}", "url": listener.url})


@router.post("/tokens/revoke")
async def revoke(team: Given[Team], body: Revocation) -> Response:
    return answer(list(map(_view, await team.revoke(body.which))))


def _view(token: Token) -> dict[str, object]:
    return {**token, "created_at": moment(token["created_at"])}
