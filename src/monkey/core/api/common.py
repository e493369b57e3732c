"""What every route needs."""

import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from fastapi import Request, Response
from pydantic import Field

from monkey.core.app import Core
from monkey.core.auth.team import Caller

if TYPE_CHECKING:
    from monkey.core.daemon.tls_listener import Listener

Port = Annotated[int, Field(ge=0, le=65535)]
Endpoint = TypeVar("Endpoint", bound=Callable[..., Any])

FOR_EVERYONE: set[object] = set()
LONGEST_WAIT = 20  # then the client asks again


def for_everyone(endpoint: Endpoint) -> Endpoint:
    """Lets every user of a shared core call it. A route without this is for admins."""
    FOR_EVERYONE.add(endpoint)
    return endpoint


def caller_of(request: Request) -> Caller:
    caller: Caller = request.scope["caller"]
    return caller


def listener_of(request: Request) -> "Listener":
    listener: Listener = request.app.state.front.listener()
    return listener


def core_of(request: Request) -> Core:
    core: Core = request.app.state.core
    return core


def answer(value: Any, status: int = 200) -> Response:
    """As ASCII JSON, which also carries arguments and file names that are not UTF-8."""
    return Response(json.dumps(value, default=vars), status, media_type="application/json")
