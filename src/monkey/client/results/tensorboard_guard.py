"""Stands before TensorBoard's routes, as the dashboard's guard does before its own."""

import html
import http
from collections.abc import Iterable
from urllib.parse import quote
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from monkey.common.access import SCRIPT_SOURCE, Access

Headers = list[tuple[str, str]]


def guard(app: WSGIApplication, access: Access) -> WSGIApplication:
    """TensorBoard's addresses are all relative, so the root stays in the page's own."""

    def guarded(request: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        headers = {key[5:].lower().replace("_", "-"): text for key, text in request.items() if key.startswith("HTTP_")}
        path = quote(request["PATH_INFO"], encoding="latin-1")
        verdict = access.judge(request["REQUEST_METHOD"], path, request["QUERY_STRING"], headers)
        more = [*verdict.headers.items(), ("referrer-policy", "same-origin")]
        script = access.script(verdict, hides_root=False)
        if verdict.status != 200:
            status = f"{verdict.status} {http.HTTPStatus(verdict.status).phrase}"
            respond(status, [*more, ("content-type", "text/html")])
            return [f"<!doctype html>{script}{html.escape(verdict.message)}".encode()]
        request["PATH_INFO"] = request["PATH_INFO"].removeprefix(verdict.root)
        if script and request["PATH_INFO"] == "/":
            status, sent, page = _with_script(app, request, script)
            respond(status, [*sent, *more])
            return [page]
        return app(request, lambda status, sent, *rest: respond(status, [*sent, *more], *rest))

    return guarded


def _with_script(app: WSGIApplication, request: WSGIEnvironment, script: str) -> tuple[str, Headers, bytes]:
    from werkzeug import Response

    page = Response.from_app(app, {**request, "HTTP_ACCEPT_ENCODING": "identity"}, buffered=True)
    page.set_data(page.get_data() + script.encode())
    policy = page.content_security_policy
    policy.script_src = f"{policy.script_src or ''} {SCRIPT_SOURCE}"
    return page.status, page.headers.to_wsgi_list(), page.get_data()
