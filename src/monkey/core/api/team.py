"""Serving a team: where the core listens, and its tokens. All of it is for admins."""

from dataclasses import dataclass
from typing import Any

from fastapi import APIRouter, Request, Response

from monkey.common.errors import UsageError
from monkey.core.api.common import answer, core_of, listener_of
from monkey.core.results import views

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
async def change(request: Request, body: Settings) -> Response:
    if body.listen is not None:
        given = {"cert": body.cert, "key": body.key or body.cert}
        files = given if body.cert else core_of(request).team.listen or given
        await listener_of(request).change({**files, "address": body.listen} if body.listen else None)
    if body.local is not None:
        await core_of(request).team.change(local=body.local)
    return answer({})


@router.get("/tokens")
async def list_tokens(request: Request) -> Response:
    return answer(list(map(_view, core_of(request).team.tokens())))


@router.post("/tokens")
async def issue(request: Request, body: Issue) -> Response:
    listener = listener_of(request)
    if not (fingerprint := listener.fingerprint):
        raise UsageError(listener.trouble or "This core serves no team. First: monkey core start --listen ADDRESS")
    token, token_id = await core_of(request).team.issue(body.user, admin=body.admin)
    return answer({"id": token_id, **vars(body), "token": f"{token}.{fingerprint}", "url": listener.url})


@router.post("/tokens/revoke")
async def revoke(request: Request, body: Revocation) -> Response:
    return answer(list(map(_view, await core_of(request).team.revoke(body.which))))


def _view(token: dict[str, Any]) -> dict[str, Any]:
    return {**token, "created_at": views.moment(token["created_at"])}
