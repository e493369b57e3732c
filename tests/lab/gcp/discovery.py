"""Holds requests and replies to Google's own description of an API. It suits any API that has such a document."""

import functools
import importlib.util
import json
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from tests.lab.gcp.web import Request

_TYPES = {"string": str, "boolean": bool, "integer": int, "number": (int, float), "array": list, "object": dict}
_TEXT_FORMS = {"boolean": "true|false", "integer": r"-?\d+"}


class Violation(Exception):
    """The document does not allow this."""


@functools.cache
def document(api: str) -> "Discovery":
    """For a name such as "compute.v1", the document that comes with google-api-python-client."""
    package = Path(importlib.util.find_spec("googleapiclient").origin).parent
    return Discovery(json.loads((package / f"discovery_cache/documents/{api}.json").read_bytes()))


class Discovery:
    def __init__(self, description: dict) -> None:
        self._schemas, self._common = description["schemas"], description["parameters"]
        self._base = "/" + description["servicePath"]
        self._methods = {method["id"]: method for method in _methods(description)}

    def check_request(self, request: Request) -> tuple[str, dict[str, str], dict | None]:
        """The method's id, the parameters of its path and query, and its JSON body."""
        method, params, is_upload = self._find(request)
        known = self._common | method.get("parameters", {})
        for name in request.query:
            if known.get(name, {}).get("location") != "query":
                raise Violation(f"{method['id']} has no query parameter '{name}'")
        params |= request.query
        for name, rule in known.items():
            if name in params:
                _check_text(params[name], rule, name)
                if not re.fullmatch(_TEXT_FORMS.get(rule["type"], "(?s).*"), params[name]):
                    raise Violation(f"{name} must be of type {rule['type']}, not {params[name]!r}")
            elif rule.get("required"):
                raise Violation(f"{method['id']} needs the parameter '{name}'")
        if is_upload and params.get("uploadType") != "resumable":
            return method["id"], params, None
        if "request" not in method:
            if request.body:
                raise Violation(f"{method['id']} takes no body")
            return method["id"], params, None
        if request.body and request.headers.get_content_type() != "application/json":
            raise Violation(f"{method['id']} takes application/json")
        body = json.loads(request.body or b"{}")
        self._check(body, method["request"], "resource", None if is_upload else method["id"])
        return method["id"], params, body

    def check_response(self, method: str, value: object) -> None:
        self._check(value, self._methods[method]["response"], "response", None)

    def check_value(self, schema: str, value: object) -> None:
        self._check(value, {"$ref": schema}, schema, None)

    def _find(self, request: Request) -> tuple[dict, dict[str, str], bool]:
        found = []
        for method in self._methods.values():
            if method["httpMethod"] != request.verb:
                continue
            upload = method.get("mediaUpload", {}).get("protocols", {}).get("simple", {}).get("path")
            for template in filter(None, [self._base + method["path"], upload]):
                if request.path.endswith(template.rpartition("}")[2]) and (
                    match := _pattern(template).fullmatch(request.path)
                ):
                    params = {name: unquote(value) for name, value in match.groupdict().items()}
                    rules = method.get("parameters", {})
                    # Where a parameter spans segments, its pattern is all that tells one method from another.
                    spanning = re.findall(r"\{\+(\w+)\}", template)
                    if all(re.fullmatch(rules[name].get("pattern", ".*"), params[name]) for name in spanning):
                        found.append((method, params, template == upload))
        if not found:
            raise Violation(f"No method answers {request.verb} {request.path}")
        return min(found, key=lambda each: sum(map(len, each[1].values())))  # the most literal

    def _check(self, value: object, schema: dict, where: str, method: str | None) -> None:
        """Given the `method` that it is sent to, also insist on required fields and refuse those that Google sets."""
        if "$ref" in schema:
            schema = self._schemas[schema["$ref"]]
        kind = schema["type"]
        if kind == "any":
            return
        if not isinstance(value, _TYPES[kind]) or (isinstance(value, bool) and kind != "boolean"):
            raise Violation(f"{where} must be of type {kind}, not {value!r}")
        if kind == "string":
            _check_text(value, schema, where)
        elif kind == "array":
            for index, item in enumerate(value):
                self._check(item, schema["items"], f"{where}[{index}]", method)
        elif kind == "object":
            fields = schema.get("properties", {})
            for name, rule in fields.items():
                if method in rule.get("annotations", {}).get("required", []) and name not in value:
                    raise Violation(f"{where}.{name} is required by {method}")
            for name, item in value.items():
                if (rule := fields.get(name, schema.get("additionalProperties"))) is None:
                    raise Violation(f"{where} has no field '{name}'")
                if method and rule.get("readOnly"):
                    raise Violation(f"{where}.{name} is output only")
                self._check(item, rule, f"{where}.{name}", method)


def _check_text(text: str, rule: dict, where: str) -> None:
    if text not in rule.get("enum", [text]):
        raise Violation(f"{where} must be one of {', '.join(rule['enum'])}, not {text!r}")
    pattern = r"-?\d+" if rule.get("format") in ("int64", "uint64") else rule.get("pattern")
    if pattern and not re.fullmatch(pattern, text):
        raise Violation(f"{where} must match {pattern}, and {text!r} does not")


def _methods(resource: dict) -> Iterator[dict]:
    yield from resource.get("methods", {}).values()
    for inner in resource.get("resources", {}).values():
        yield from _methods(inner)


@functools.cache
def _pattern(template: str) -> re.Pattern:
    """`{name}` stands for one segment of the path, and `{+name}` for any number."""
    return re.compile(
        re.sub(r"\{(\+?)(\w+)\}", lambda slot: f"(?P<{slot[2]}>{'.+' if slot[1] else '[^/]+'})", template)
    )
