"""Stands before every route: refuses strangers, and tells browsers to trust nothing but our own scripts."""

from fastapi import Response
from markupsafe import Markup
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from monkey.common.access import SCRIPT_SOURCE, Verdict
from monkey.core.api.common import answer
from monkey.core.auth.team import Team
from monkey.core.services.dashboard import Dashboard
from monkey.core.store.job_store import JobStore
from monkey.web.rendering import html

_POLICY = (
    f"default-src 'none'; script-src 'self' {SCRIPT_SOURCE}; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    "media-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_UNLESS_SET = {
    "content-security-policy": _POLICY,
    "x-content-type-options": "nosniff",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",  # an address may hold the root
    "cache-control": "no-store",
}


class Guard:
    def __init__(self, app: ASGIApp, dashboard: Dashboard, team: Team, store: JobStore) -> None:
        self.app = app
        self.dashboard = dashboard
        self._team = team
        self._store = store

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        path, query = (scope[key].decode("latin-1") for key in ("raw_path", "query_string"))
        scope["caller"] = self.dashboard.visitors.get(scope["client"][1], self._team.host)
        self._store.serve(scope["caller"].name)
        access = self.dashboard.access_for(scope["caller"])
        verdict = access.judge(scope["method"], path, query, headers)
        scope["path"], scope["root"] = scope["path"].removeprefix(verdict.root), verdict.root
        scope["sign_in"] = Markup(access.script(verdict, hides_root=True))

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                sent = MutableHeaders(scope=message)
                for name, value in {**_UNLESS_SET, **verdict.headers}.items():
                    sent.setdefault(name, value)
            await send(message)

        await (self.app if verdict.status == 200 else _refusal(verdict, scope))(scope, receive, send_with_headers)


def _refusal(verdict: Verdict, scope: Scope) -> Response:
    if not verdict.message:
        return Response(status_code=verdict.status)
    if "text/html" in Headers(scope=scope).get("accept", ""):
        return html("refused.html", verdict.status, message=verdict.message, sign_in=scope["sign_in"])
    return answer({"error": verdict.message}, verdict.status)
