"""Cloud Storage: gcp-storage-emulator holds the objects, behind a layer for all that it doesn't enforce."""

import contextlib
import http.client
import itertools
import json
import re
import threading
from urllib.parse import quote, unquote

from tests.lab.gcp import signatures
from tests.lab.gcp.accounts import Account, Accounts
from tests.lab.gcp.project import PROJECT
from tests.lab.gcp.web import Refusal, Reply, Request, not_found, page

_PAGE = 20  # Google's pages hold 1,000
_JSON = {"Content-Type": "application/json"}


class Storage:
    def __init__(self, accounts: Accounts, emulator_port: int) -> None:
        self.buckets: dict[str, dict] = {}  # their settings, of which the emulator keeps none
        self.public: set[str] = set()  # anyone may read these
        self.foreign: set[str] = set()  # in another project, where the lab's accounts have no rights
        self._accounts, self._port = accounts, emulator_port
        self._lock = threading.RLock()
        self._generations = itertools.count(1)  # the emulator's own can repeat
        self.methods = {
            "storage.buckets.get": lambda params, _: self._bucket(params["bucket"]),
            "storage.buckets.insert": lambda params, request: self._insert_bucket(params, json.loads(request.body)),
            "storage.buckets.patch": lambda params, request: self._patch_bucket(params, json.loads(request.body)),
            "storage.buckets.delete": self._delete_bucket,
            "storage.objects.get": self._get,
            "storage.objects.list": self._list,
            "storage.objects.insert": self._insert,
            "storage.objects.delete": self._delete,
        }

    def add_bucket(self, name: str, **settings: object) -> dict:
        self._emulator("POST", "/storage/v1/b", json.dumps({"name": name}).encode(), _JSON)
        self.buckets[name] = {"name": name, **settings}
        return self.buckets[name]

    def objects(self, bucket: str, prefix: str = "") -> list[dict]:
        self._bucket(bucket)
        items = json.loads(self._emulator("GET", f"/storage/v1/b/{bucket}/o").body)["items"]
        return sorted((_described(item) for item in items if item["name"].startswith(prefix)), key=lambda o: o["name"])

    def write(self, bucket: str, key: str, data: bytes) -> dict:
        self._bucket(bucket)
        with self._lock:  # the emulator's other ways in take no empty object
            path = f"/upload/storage/v1/b/{bucket}/o?uploadType=resumable&name={quote(key, safe='')}"
            start = json.dumps({"metadata": {"generation": str(next(self._generations))}}).encode()
            session = self._emulator("POST", path, start, _JSON).headers["Location"]
            return _described(json.loads(self._emulator("PUT", session[session.index("/upload") :], data).body))

    def read(self, bucket: str, key: str, span: str | None = None, generation: str | None = None) -> Reply:
        with self._lock:
            found = self._describe(bucket, key)
            if not found or generation not in (None, found["generation"]):
                raise not_found(f"{bucket}/{key}")
            if span and int(re.fullmatch(r"bytes=(\d+)-\d*", span)[1]) >= int(found["size"]) > 0:
                raise Refusal(416, "requestedRangeNotSatisfiable", "The requested range cannot be satisfied.")
            ranged = {"Range": span} if span and int(found["size"]) else {}
            reply = self._emulator("GET", f"{_object(bucket, key)}?alt=media", headers=ranged)
        kept = {name: value for name, value in reply.headers.items() if name == "Content-Range"}
        return Reply(reply.body, reply.status, kept | {"ETag": f'"{found["md5Hash"]}"'})

    def clear(self) -> None:
        self._emulator("GET", "/wipe")
        for each in (self.buckets, self.public, self.foreign):
            each.clear()

    def require(self, caller: Account | None, permission: str, bucket: str, key: str = "") -> None:
        if bucket in self.public and permission in ("storage.objects.get", "storage.objects.list"):
            return
        if caller is None:
            raise Refusal(401, "required", f"Anonymous caller does not have {permission} access")
        if bucket in self.foreign:
            raise Refusal(403, "forbidden", f"{caller.email} does not have {permission} access")
        caller.require(permission, f"projects/_/buckets/{bucket}/objects/{key}")
        if permission == "storage.objects.create" and self._describe(bucket, key):
            self.require(caller, "storage.objects.delete", bucket, key)

    def answer_xml(self, request: Request) -> Reply:
        """The XML API, which is where signed URLs and upload forms lead."""
        bucket, _, key = map(unquote, request.path[1:].partition("/"))
        data = request.body
        if request.verb == "POST" and not key:
            fields, data = signatures.read_form(request)
            caller = signatures.form_signer(bucket, fields, len(data), self._accounts) if "policy" in fields else None
            key = fields["key"]
        elif "X-Goog-Signature" in request.query:
            caller = signatures.url_signer(request, self._accounts)
        else:
            caller = self._accounts.caller(request) if "Authorization" in request.headers else None
        if not key or request.verb not in ("GET", "HEAD", "PUT", "POST"):
            raise Refusal(403, "AccessDenied", "The lab's XML API only reads and writes objects")
        if request.verb in ("GET", "HEAD"):
            self.require(caller, "storage.objects.get", bucket, key)
            return self.read(bucket, key, request.headers["Range"], request.query.get("generation"))
        self.require(caller, "storage.objects.create", bucket, key)
        self.write(bucket, key, data)
        return Reply(status=204 if request.verb == "POST" else 200)

    def _bucket(self, name: str) -> dict:
        if name not in self.buckets:
            raise Refusal(404, "notFound", "The specified bucket does not exist.")
        return self.buckets[name]

    def _insert_bucket(self, params: dict, body: dict) -> dict:
        if params["project"] != PROJECT:
            raise Refusal(400, "invalid", f"Unknown project id: {params['project']}")
        if not re.fullmatch(r"(?!goog)[a-z0-9][-_a-z0-9]{1,61}[a-z0-9]", body["name"]):
            raise Refusal(400, "invalid", f"Invalid bucket name: '{body['name']}'")
        if body["name"] in {*self.buckets, *self.foreign}:
            raise Refusal(409, "conflict", "The requested bucket name is not available.")
        return self.add_bucket(**body)

    def _patch_bucket(self, params: dict, body: dict) -> dict:
        self._bucket(params["bucket"]).update(body)
        return self._bucket(params["bucket"])

    def _delete_bucket(self, params: dict, _: Request) -> Reply:
        if self.objects(params["bucket"]):
            raise Refusal(409, "conflict", "The bucket you tried to delete is not empty.")
        self._emulator("DELETE", f"/storage/v1/b/{params['bucket']}")
        del self.buckets[params["bucket"]]
        return Reply(status=204)

    def _list(self, params: dict, _: Request) -> dict:
        items, more = page(self.objects(params["bucket"], params.get("prefix", "")), params, _PAGE)
        return ({"items": items} if items else {}) | more

    def _get(self, params: dict, request: Request) -> dict | Reply:
        found = self._existing(params)
        if params.get("alt") != "media":
            return found
        return self.read(params["bucket"], params["object"], request.headers["Range"], params.get("generation"))

    def _insert(self, params: dict, request: Request) -> dict:
        if params.get("uploadType") != "media":
            raise Refusal(400, "invalid", "The lab takes only uploadType=media")
        with self._lock:
            _check_precondition(params, self._describe(params["bucket"], params["name"]))
            return self.write(params["bucket"], params["name"], request.body)

    def _delete(self, params: dict, _: Request) -> Reply:
        with self._lock:
            self._existing(params)
            self._emulator("DELETE", _object(params["bucket"], params["object"]))
        return Reply(status=204)

    def _existing(self, params: dict) -> dict:
        if not (found := self._describe(params["bucket"], params["object"])):
            raise Refusal(404, "notFound", f"No such object: {params['bucket']}/{params['object']}")
        _check_precondition(params, found)
        return found

    def _describe(self, bucket: str, key: str) -> dict | None:
        reply = self._emulator("GET", _object(bucket, key))
        return _described(json.loads(reply.body)) if reply.status == 200 else None

    def _emulator(self, verb: str, path: str, body: bytes | None = None, headers: dict | None = None) -> Reply:
        with self._lock, contextlib.closing(http.client.HTTPConnection("127.0.0.1", self._port)) as connection:
            connection.request(verb, path, body, headers or {})
            response = connection.getresponse()
            return Reply(response.read(), response.status, dict(response.headers))


def _object(bucket: str, key: str) -> str:
    return f"/storage/v1/b/{bucket}/o/{quote(key, safe='')}"


def _described(item: dict) -> dict:
    return {name: str(item[name]) for name in ("bucket", "name", "size", "md5Hash", "crc32c")} | item["metadata"]


def _check_precondition(params: dict, found: dict | None) -> None:
    generation = found["generation"] if found else "0"
    if params.get("ifGenerationMatch", generation) != generation:
        raise Refusal(412, "conditionNotMet", "At least one of the pre-conditions you specified did not hold.")
