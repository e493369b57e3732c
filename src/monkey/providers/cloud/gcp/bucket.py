"""A Cloud Storage bucket: its objects, and the making and removing of Monkey's own."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

from monkey.providers.cloud.backend import Denied, Download, Upload
from monkey.providers.cloud.gcp.access import NarrowTokens, Signatures
from monkey.providers.cloud.gcp.api import Api, Json
from monkey.providers.cloud.gcp.errors import Exists, Forbidden, Missing, PastTheEnd
from monkey.providers.cloud.gcp.marks import OWNER, Marks

_PRIVATE = {"publicAccessPrevention": "enforced", "uniformBucketLevelAccess": {"enabled": True}}


class GcsBucket:
    def __init__(self, api: Api, name: str) -> None:
        self._api, self.name = api, name
        self.url = f"{api.endpoints.storage}/storage/v1/b/{name}"
        self._access: Signatures | NarrowTokens = NarrowTokens(api, name)
        if api.identity and api.identity.can_sign:
            self._access = Signatures(api.identity.credentials, api.endpoints.storage, name)

    def put(self, key: str, data: bytes) -> None:
        url = f"{self._api.endpoints.storage}/upload/storage/v1/b/{self.name}/o"
        headers = {"Content-Type": "application/octet-stream"}
        self._api.send("POST", url, headers, params={"uploadType": "media", "name": key}, data=data)

    def get(self, key: str, span: tuple[int, int] | None = None) -> bytes | None:
        if span and span[0] >= span[1]:  # HTTP has no empty range
            return None if self.get(key, (0, 1)) is None else b""
        headers = {"Range": f"bytes={span[0]}-{span[1] - 1}"} if span else {}
        try:
            return self._api.send("GET", self._object(key), headers, params={"alt": "media"}).content
        except Missing:
            return None
        except PastTheEnd:
            return b""

    def list(self, prefix: str) -> Iterator[tuple[str, int]]:
        for item in self._api.items(f"{self.url}/o", prefix=prefix, fields="items(name,size),nextPageToken"):
            yield item["name"], int(item["size"])

    def delete(self, keys: Iterable[str]) -> None:
        with ThreadPoolExecutor(16) as pool:
            for _ in pool.map(self._delete, keys):
                pass

    def download(self, key: str) -> Download:
        return self._access.download(key)

    def upload(self, prefix: str) -> Upload:
        return self._access.upload(prefix)

    def _delete(self, key: str) -> None:
        with contextlib.suppress(Missing):
            self._api.send("DELETE", self._object(key))

    def _object(self, key: str) -> str:
        return f"{self.url}/o/{quote(key, safe='')}"


class BucketSetUp:
    """A bucket that Monkey did not make is used as it is, and never changed or removed."""

    def __init__(self, api: Api, bucket: GcsBucket, marks: Marks) -> None:
        self._api, self._bucket, self._marks, self._name = api, bucket, marks, bucket.name

    def set_up(self, project: str, region: str, say: Callable[[str], None]) -> None:
        if not (found := self._find()):
            self._make(project, region)
            say(f"made the bucket {self._name}")
        elif self._is_ours(found) and not _is_private(found):
            self._api.call("PATCH", self._bucket.url, {"iamConfiguration": _PRIVATE})
            say(f"made the bucket {self._name} private again")
        else:
            say(f"found the bucket {self._name}")
        if not self._can_admit_machines(self._find() or {}):
            raise Denied(
                f"without a key, machines can use {self._name} only if it has uniform bucket-level access; "
                "turn that on, or choose another `bucket`"
            )

    def fault(self) -> str | None:
        if not (found := self._find()):
            return f"the bucket {self._name} is missing"
        if self._is_ours(found) and not _is_private(found):
            return f"the bucket {self._name} is no longer kept private"
        return None if self._can_admit_machines(found) else f"the bucket {self._name} lacks uniform access"

    def take_down(self, say: Callable[[str], None]) -> None:
        if not (found := self._find()):
            return
        if not self._is_ours(found):
            return say(f"kept the bucket {self._name}, which Monkey did not make")
        try:
            with contextlib.suppress(Missing):
                self._api.send("DELETE", self._bucket.url)
            say(f"removed the bucket {self._name}")
        except Exists:
            say(f"kept the bucket {self._name}, which is not empty")

    def _find(self) -> Json | None:
        try:
            return self._api.call("GET", self._bucket.url)
        except Missing:
            return None
        except Forbidden:
            raise Denied(
                f"the bucket {self._name} is someone else's, or this account lacks storage.buckets.get on it; "
                "choose another `bucket`, or grant the right"
            ) from None

    def _make(self, project: str, region: str) -> None:
        bucket = {
            "name": self._name,
            "location": region,
            "labels": self._marks.labels,
            "iamConfiguration": _PRIVATE,
            "softDeletePolicy": {"retentionDurationSeconds": "0"},  # or each replaced checkpoint is billed for a week
        }
        with contextlib.suppress(Exists):  # an answer was lost; the look that follows shows whose it is
            self._api.call("POST", self._bucket.url.rpartition("/")[0], bucket, project=project)

    def _is_ours(self, bucket: Json) -> bool:
        return bool(bucket.get("labels", {}).get(OWNER) == self._marks.owner)

    def _can_admit_machines(self, bucket: Json) -> bool:
        return bool(self._api.identity and self._api.identity.can_sign) or _is_uniform(bucket)


def _is_uniform(bucket: Json) -> bool:
    return bool(bucket.get("iamConfiguration", {}).get("uniformBucketLevelAccess", {}).get("enabled"))


def _is_private(bucket: Json) -> bool:
    return _is_uniform(bucket) and bucket["iamConfiguration"].get("publicAccessPrevention") == "enforced"
