"""Templates, and how values read in them. Everything is escaped: no template marks anything as safe."""

import json
import operator
import re
import shlex
import time
from datetime import UTC, datetime
from typing import Any
from urllib.parse import parse_qs, urlencode

import jinja2
from fastapi import Request, Response
from markupsafe import Markup

from monkey.common.abbreviate import names_apart
from monkey.common.tables import number_text
from monkey.common.units import format_duration, format_resources, format_size, plural
from monkey.web.assets import BUILD, FILES
from monkey.web.hub import Hub

_UNFINISHED = {"queued", "provisioning", "preparing", "running", "stopping", "paused", "held"}
# The states in which each button makes sense.
VERBS = {
    "pause": sorted(_UNFINISHED - {"paused", "stopping"}),
    "resume": ["held", "paused"],
    "retry": ["cancelled", "failed"],
    "move": sorted(_UNFINISHED - {"stopping"}),
    "cancel": sorted(_UNFINISHED),
}


def link(base: str, /, **query: Any) -> str:
    """Less what is empty. A file's name need not be UTF-8."""
    given = {key: value for key, value in query.items() if value}
    return base + "?" * bool(given) + urlencode(given, doseq=True, safe=":/", errors="surrogateescape")


def query_of(request: Request) -> dict[str, list[str]]:
    query = parse_qs(request.url.query, errors="surrogateescape")
    return {key: values for key, values in query.items() if key != "token"}


def text_of(value: Any) -> str:
    """In full: a setting is never rounded."""
    if value is None:
        return ""
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def brief(value: Any) -> str:
    text = text_of(value)
    return names_apart([text])[text]


def _time(moment: str | float, form: str = "clock") -> Markup:
    """The browser puts a "clock" or a "date" into its own time zone. A moment long "ago" is a date."""
    then = datetime.fromisoformat(moment) if isinstance(moment, str) else datetime.fromtimestamp(moment, UTC)
    seconds, text = time.time() - then.timestamp(), f"{then:%b %d, %Y %H:%M:%S} UTC"
    if form == "ago" and seconds < 7 * 86400:
        steps = [(86400, "d"), (3600, "h"), (60, "m")]
        form, text = (
            "",
            next((f"{seconds // size:.0f}{unit} ago" for size, unit in steps if seconds >= size), "just now"),
        )
    element = Markup('<time datetime="{}" data-form="{}">{}</time>')
    return element.format(then.isoformat(timespec="milliseconds"), "date" if form == "ago" else form, text)


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("monkey.web"), autoescape=True, trim_blocks=True, lstrip_blocks=True, auto_reload=False
)
_templates.filters.update(
    apart=names_apart,
    ago=lambda moment: _time(moment, "ago"),
    brief=brief,
    clock=_time,
    count="{:,}".format,
    duration=format_duration,
    money="${:,.2f}".format,
    number=number_text,
    quoted=shlex.quote,
    sentence=lambda text: f"{text[:1].upper()}{text[1:]}.",
    size=format_size,
    state=lambda job: "pruned" if job["pruned"] else job["state"],
    text=text_of,
    ticks=lambda message: re.split("`([^`]*)`", message),
)
_templates.tests.update(holding=operator.contains)
_templates.globals.update(
    build=BUILD,
    modules=[name for name in FILES if name.endswith(".js") and name != "theme.js"],
    link=link,
    plural=plural,
    resources=format_resources,
    verbs=VERBS,
)


def html(template: str, status: int = 200, /, **values: Any) -> Response:
    text = _templates.get_template(template).render(values)
    return Response(text.encode(errors="backslashreplace"), status, media_type="text/html")


def page(request: Request, template: str, status: int = 200, /, **values: Any) -> Response:
    hub: Hub = request.app.state.parts[Hub]
    query, caller = query_of(request), request.scope["caller"]

    def here(**changes: Any) -> str:
        return link(request.url.path, **{**query, **changes})

    values |= {"root": request.scope["root"], "sign_in": request.scope["sign_in"]}
    values["shared"] = hub.is_shared
    values["steers"] = lambda thing: caller.admin or thing["owner"] == caller.name
    return html(template, status, here=here, query=query, trouble=hub.trouble, mark=hub.mark, **values)
