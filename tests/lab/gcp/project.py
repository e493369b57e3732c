"""A project's Compute Engine resources, and the operations that change them."""

import itertools
import re
import threading
import uuid
from collections.abc import Callable
from datetime import datetime, timedelta, timezone

from tests.lab.gcp.discovery import Violation
from tests.lab.gcp.web import Refusal, invalid, not_found, page

PROJECT = "lab-project"
LINK = f"https://www.googleapis.com/compute/v1/projects/{PROJECT}/"
PAGE = 20  # Google's pages hold 500


class Failure(Exception):
    """Ends an operation with an error, after the request itself was answered with 200."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.code = status, code


class Project:
    def __init__(self, spawn: Callable[[Callable[[], None]], None]) -> None:
        self.resources: dict[str, dict] = {}  # by path, such as "global/networks/default"
        self.operations: dict[str, dict] = {}
        self.request_ids: dict[str, dict] = {}  # clear it, and Google has forgotten them
        self.lock = threading.RLock()
        self._ids, self._spawn = itertools.count(7_000_000_000_000_000_001), spawn

    def find(self, path: str) -> dict:
        """By name or by id."""
        folder, _, key = path.rpartition("/")
        for resource in self.within(folder):
            if key in (resource["name"], resource["id"]):
                return resource
        raise not_found(f"projects/{PROJECT}/{path}")

    def within(self, folder: str) -> list[dict]:
        """`*` stands for any zone."""
        pattern = re.compile(re.escape(folder).replace(r"\*", "[^/]+") + "/[^/]+")
        return [resource for path, resource in list(self.resources.items()) if pattern.fullmatch(path)]

    def add(self, folder: str, resource: dict) -> dict:
        path = f"{folder}/{resource['name']}"
        if path in self.resources:
            raise Refusal(409, "alreadyExists", f"The resource 'projects/{PROJECT}/{path}' already exists")
        self.resources[path] = {**resource, "id": str(next(self._ids)), "selfLink": LINK + path}
        return self.resources[path]

    def remove(self, resource: dict) -> None:
        if self.resources.get(path_of(resource["selfLink"])) is resource:
            del self.resources[path_of(resource["selfLink"])]

    def once(self, params: dict, begin: Callable[[], dict]) -> dict:
        """Begin an operation, unless this requestId has."""
        token = params.get("requestId")
        if token is not None and (not re.fullmatch(r"[-0-9a-f]{32,36}", token) or not uuid.UUID(token).int):
            raise invalid("requestId", "it must be a UUID that is not zero")
        with self.lock:
            if not (operation := self.request_ids.get(token)):
                operation = begin()
                if token:
                    self.request_ids[token] = operation
                    operation["clientOperationId"] = token
            return dict(operation)

    def operate(self, kind: str, target: dict, work: Callable[[], None] = lambda: None) -> dict:
        """`work` begins once the lock is free, so the caller's first view is of an unfinished operation."""
        name = f"operation-{next(self._ids)}"
        zone = re.match(r"zones/[^/]+", path_of(target["selfLink"]))
        scope = zone[0] if zone else "global"
        operation = {
            "name": name,
            "operationType": kind,
            "status": "RUNNING",
            "insertTime": timestamp(),
            "targetId": target["id"],
            "targetLink": target["selfLink"],
            "selfLink": f"{LINK}{scope}/operations/{name}",
        } | ({"zone": LINK + scope} if zone else {})
        self.operations[f"{scope}/operations/{name}"] = operation

        def finish() -> None:
            with self.lock:
                outcome = {"status": "DONE"}
            try:
                work()
            except Failure as failure:
                errors = [{"code": failure.code, "message": str(failure)}]
                outcome |= {"error": {"errors": errors}, "httpErrorStatusCode": failure.status}
            with self.lock:
                operation.update(outcome)

        self._spawn(finish)
        return operation

    def operation(self, params: dict, _: None) -> dict:
        path = f"{'zones/' + params['zone'] if 'zone' in params else 'global'}/operations/{params['operation']}"
        if path not in self.operations:
            raise not_found(path)
        return self.operations[path]

    def zone_operations(self, params: dict, _: None) -> dict:
        return listing([op for path, op in self.operations.items() if f"zones/{params['zone']}/" in path], params)


def timestamp() -> str:
    """Google writes them in Pacific time."""
    return datetime.now(timezone(timedelta(hours=-8))).isoformat(timespec="milliseconds")


def path_of(link: str) -> str:
    """A full or partial link, as a path within the project."""
    return link.removeprefix(LINK).removeprefix(f"projects/{PROJECT}/")


def listing(resources: list[dict], params: dict) -> dict:
    if expression := params.get("filter"):
        if not (test := re.fullmatch(r'([-\w.]+) = ("[^"]*"|\w+)', expression)):
            raise Violation(f"The lab reads only filters of the form `field = value`, not {expression!r}")
        resources = [each for each in resources if _field(each, test[1]) == test[2].strip('"')]
    items, more = page(resources, params, PAGE)
    return ({"items": items} if items else {}) | more


def _field(resource: dict, path: str):
    name, _, rest = path.partition(".")
    return _field(resource.get(name, {}), rest) if rest else resource.get(name)
