"""A provider's S3 bucket."""

import contextlib
import itertools
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from monkey.providers.cloud.aws.api import Api, Json, translating
from monkey.providers.cloud.aws.errors import code_of, retry_while
from monkey.providers.cloud.aws.marks import Marks
from monkey.providers.cloud.backend import CloudError, Denied, Download, Upload

_BATCH = 1000
_DOWNLOAD_LIFE = 24 * 3600
_PRIVATE = dict.fromkeys(("BlockPublicAcls", "IgnorePublicAcls", "BlockPublicPolicy", "RestrictPublicBuckets"), True)


class S3Bucket:
    def __init__(self, api: Api, marks: Marks, name: str | None) -> None:
        self._api, self._marks = api, marks
        self._own_name = f"monkeyfs-{marks.suffix}"
        self.name = name or self._own_name

    def put(self, key: str, data: bytes) -> None:
        self._call("put_object", Key=key, Body=data)

    def get(self, key: str, span: tuple[int, int] | None = None) -> bytes | None:
        if span and span[0] >= span[1]:
            return b""  # S3 would ignore such a range, and send everything
        part = {"Range": f"bytes={span[0]}-{span[1] - 1}"} if span else {}
        try:
            return bytes(self._call("get_object", Key=key, **part)["Body"])
        except CloudError as error:
            if code_of(error) not in ("NoSuchKey", "InvalidRange"):
                raise
            return b"" if code_of(error) == "InvalidRange" else None

    def list(self, prefix: str) -> Iterator[tuple[str, int]]:
        for found in self._api.every("s3", "list_objects_v2", "Contents", Bucket=self.name, Prefix=prefix):
            yield found["Key"], found["Size"]

    def delete(self, keys: Iterable[str]) -> None:
        left = iter(keys)
        while batch := [{"Key": key} for key in itertools.islice(left, _BATCH)]:
            for failure in self._call("delete_objects", Delete={"Objects": batch, "Quiet": True}).get("Errors", ()):
                raise CloudError(f"s3://{self.name}/{failure['Key']} could not be deleted: {failure['Message']}")

    def download(self, key: str) -> Download:
        with translating("sign"):
            where = {"Bucket": self.name, "Key": key}
            return Download(self._api.client("s3").generate_presigned_url("get_object", where, _DOWNLOAD_LIFE))

    def upload(self, prefix: str) -> Upload:
        now, life = time.time(), self._api.signature_life()
        with translating("sign"):
            post = self._api.client("s3").generate_presigned_post(self.name, prefix + "${filename}", ExpiresIn=life)
        return Upload(post["url"], {name: value for name, value in post["fields"].items() if name != "key"}, now + life)

    def check(self) -> None:
        if not self._exists():
            raise Denied(f"its bucket {self.name} is missing; {self._marks.repair}")
        with _passing_over("NoSuchBucketPolicy", "AccessDenied", "NotImplemented"):
            if self._call("get_bucket_policy_status").get("PolicyStatus", {}).get("IsPublic"):
                raise Denied(f"the bucket {self.name} is open to the public; close it, or choose another `bucket`")

    def set_up(self, say: Callable[[str], None]) -> None:
        if not (existed := self._exists()):
            region = self._api.region  # us-east-1 is the one region that may not be named
            where = {} if region == "us-east-1" else {"CreateBucketConfiguration": {"LocationConstraint": region}}
            with _passing_over("BucketAlreadyOwnedByYou"):
                self._call("create_bucket", **where)
            tags = {"TagSet": self._marks.listed()}
            retry_while(lambda: self._call("put_bucket_tagging", Tagging=tags), lambda e: code_of(e) == "NoSuchBucket")
        if not existed or self._is_ours():
            with _passing_over("NotImplemented", "MalformedXML"):  # from servers other than Amazon's
                self._call("put_public_access_block", PublicAccessBlockConfiguration=_PRIVATE)
        self.check()
        say(f"{'found' if existed else 'made'} the bucket {self.name}")

    def take_down(self, say: Callable[[str], None]) -> None:
        if not self._exists():
            return
        if not self._is_ours():
            say(f"kept the bucket {self.name}, which Monkey did not make")
            return
        with _passing_over("BucketNotEmpty"):
            self._call("delete_bucket")
            say(f"removed the bucket {self.name}")
            return
        say(f"kept the bucket {self.name}, which holds other files")

    def _exists(self) -> bool:
        try:
            region = self._call("head_bucket").get("BucketRegion")
        except CloudError as error:
            if code_of(error) == "404":
                return False
            if code_of(error) == "403":
                why = "is another account's, or this user may not list it"
                raise Denied(
                    f"the bucket {self.name} {why}; choose another `bucket`, or see docs/guides/machines/aws.md"
                ) from error
            raise
        if region and region != self._api.region and not self._api.endpoint("s3"):
            raise Denied(
                f"the bucket {self.name} is in {region}, so machines in {self._api.region} would pay for every byte; "
                "choose another `bucket` or `region`"
            )
        return True

    def _is_ours(self) -> bool:
        """A bucket is made and marked in two calls. Its default name vouches for it after a crash between them."""
        with _passing_over("NoSuchTagSet", "AccessDenied"):
            return self._marks.are_on(self._call("get_bucket_tagging"))
        return self.name == self._own_name

    def _call(self, method: str, **params: Any) -> Json:
        return self._api.call("s3", method, Bucket=self.name, **params)


@contextlib.contextmanager
def _passing_over(*codes: str) -> Iterator[None]:
    try:
        yield
    except CloudError as error:
        if code_of(error) not in codes:
            raise
