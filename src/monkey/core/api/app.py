"""The application, and how its errors reach the client."""

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError

from monkey import __version__
from monkey._errors import MonkeyError, UsageError
from monkey.agent import files
from monkey.core.api import clouds, jobs, machines, results, sweeps, system
from monkey.core.api.common import answer, core_of
from monkey.core.core import Core
from monkey.providers.contract import Trouble


def create_app(core: Core) -> FastAPI:
    routes = [route for module in (clouds, jobs, machines, results, sweeps, system) for route in module.router.routes]
    app = FastAPI(title="Monkey", version=__version__, routes=routes, docs_url=None, redoc_url=None)
    app.state.core = core
    for kind in (MonkeyError, Trouble, OSError, RequestValidationError):
        app.add_exception_handler(kind, _explain)
    return app


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):  # without the values, which may be secrets
        faults = [f"{'.'.join(map(str, each['loc'][1:]))}: {each['msg']}" for each in error.errors()[:3]]
        return answer({"error": f"The core refused the request ({'; '.join(faults)})."}, 422)
    if files.is_out_of_space(error):
        return answer({"error": f"The disk that holds {core_of(request).home.path} is full. Free some space."}, 507)
    return answer({"error": str(error)}, 400 if isinstance(error, UsageError) else 409)
