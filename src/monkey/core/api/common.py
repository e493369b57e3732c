"""What every route needs."""

import json
from typing import Any

from fastapi import Request, Response

from monkey.core.core import Core

LONGEST_WAIT = 20  # then the client asks again


def core_of(request: Request) -> Core:
    core: Core = request.app.state.core
    return core


def answer(value: Any, status: int = 200) -> Response:
    """As ASCII JSON, which also carries arguments and file names that are not UTF-8."""
    return Response(json.dumps(value, default=vars), status, media_type="application/json")
