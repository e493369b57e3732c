"""What every route needs."""

import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias, TypeVar

from fastapi import Depends, Request, Response
from pydantic import Field

from monkey.core.auth.team import Caller
from monkey.core.jobs.model import Job
from monkey.core.store.job_store import JobStore

Port = Annotated[int, Field(ge=0, le=65535)]
Part = TypeVar("Part")
Endpoint = TypeVar("Endpoint", bound=Callable[..., Any])

FOR_EVERYONE: set[object] = set()
LONGEST_WAIT = 20  # then the client asks again


def for_everyone(endpoint: Endpoint) -> Endpoint:
    """Lets every user of a shared core call it. A route without this is for admins."""
    FOR_EVERYONE.add(endpoint)
    return endpoint


async def _caller(request: Request) -> Caller:
    caller: Caller = request.scope["caller"]
    return caller


Calling = Annotated[Caller, Depends(_caller)]

if TYPE_CHECKING:
    Given: TypeAlias = Annotated[Part, "given"]
else:

    class Given:
        """A route's parameter `store: Given[JobStore]` gets the part of that class from the application's wiring."""

        def __class_getitem__(cls, kind):
            async def find(request: Request):
                return request.app.state.parts[kind]

            return Annotated[kind, Depends(find)]


async def _named_job(store: Given[JobStore], job: str) -> Job:
    return store.job(store.resolve(job))


NamedJob = Annotated[Job, Depends(_named_job)]  # The request gives its id or its letters as `job`.


def answer(value: Any, status: int = 200) -> Response:
    """As ASCII JSON, which also carries arguments and file names that are not UTF-8."""
    return Response(json.dumps(value, default=vars), status, media_type="application/json")
