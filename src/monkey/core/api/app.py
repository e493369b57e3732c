"""The application, and how its errors reach the client."""

from collections.abc import Iterable

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError

from monkey import __version__
from monkey.agent import files
from monkey.common.errors import Forbidden, MonkeyError, UsageError
from monkey.common.home import Home
from monkey.core.api import (
    clouds,
    clusters,
    jobs,
    lines,
    machines,
    results,
    sweeps,
    system,
    team,
    viewers,
)
from monkey.core.api.common import answer
from monkey.core.store.errors import Unreachable
from monkey.providers.contract import Trouble

EXPLAINED = (MonkeyError, Trouble, OSError, RequestValidationError)


def create_app(parts: Iterable[object]) -> FastAPI:
    """Each route is given those of the `parts` that it names."""
    modules = (clouds, clusters, jobs, lines, machines, results, sweeps, system, team, viewers)
    routes = [route for module in modules for route in module.router.routes]
    app = FastAPI(title="Monkey", version=__version__, routes=routes, docs_url=None, redoc_url=None)
    app.state.parts = {type(part): part for part in parts}
    for kind in EXPLAINED:
        app.add_exception_handler(kind, _explain)
    app.add_exception_handler(400, _unreadable)
    return app


async def _unreadable(request: Request, error: Exception) -> Response:
    return answer({"error": "The request's body is not JSON in UTF-8."}, 400)


async def _explain(request: Request, error: Exception) -> Response:
    status, message = explanation(request.app.state.parts[Home], error)
    return answer({"error": message}, status)


def explanation(home: Home, error: Exception) -> tuple[int, str]:
    if isinstance(error, RequestValidationError):  # without the values, which may be secrets
        faults = [f"{'.'.join(map(str, each['loc'][1:]))}: {each['msg']}" for each in error.errors()[:3]]
        return 422, f"The core refused the request ({'; '.join(faults)})."
    if isinstance(error, Unreachable):
        return 503, str(error)
    if files.is_out_of_space(error):
        return 507, f"The disk that holds {home.path} is full. Free some space."
    return 400 if isinstance(error, UsageError) else 403 if isinstance(error, Forbidden) else 409, str(error)
