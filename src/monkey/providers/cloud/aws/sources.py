"""Reads the buckets that s3:// sources name."""

from collections.abc import Iterator, Sequence

from monkey.common.errors import UsageError
from monkey.providers.cloud.aws.api import WEEK, Api, Json, translating
from monkey.providers.cloud.aws.errors import code_of, reply_of
from monkey.providers.cloud.backend import CloudError, Denied, Download, NoLogin, Rejected, Stored
from monkey.providers.provisioning.login import Login


class S3Reader:
    def __init__(self, bucket: str, login: Login) -> None:
        try:
            self._api = Api(login.options, login.environ, anonymous=login.anonymous)
        except UsageError as error:
            raise Denied(str(error)) from None
        if not login.anonymous and not self._api.has_credentials:
            raise NoLogin("there are no AWS credentials")
        self._bucket = bucket
        self._region = self._find_region()

    def find(self, key: str) -> Stored | None:
        try:
            found = self._api.call("s3", "head_object", region=self._region, Bucket=self._bucket, Key=key)
        except (Denied, Rejected):  # rights may be to the folder of that name alone, and listing says more of the rest
            return None
        return _stored({"Key": key, "Size": found["ContentLength"], "ETag": found.get("ETag")})

    def list(self, prefix: str) -> Iterator[Stored]:
        where = {"Bucket": self._bucket, "Prefix": prefix}
        try:
            yield from map(_stored, self._api.every("s3", "list_objects_v2", "Contents", region=self._region, **where))
        except CloudError as error:  # the usual advice is about a provider's own set-up
            if code_of(error) == "NoSuchBucket":
                raise Rejected(f"there is no bucket {self._bucket}") from None
            if code_of(error) == "AccessDenied":
                raise Denied("S3 denies access to it, or it does not exist") from None
            raise

    def downloads(self, prefix: str, keys: Sequence[str]) -> Sequence[Download]:
        with translating("sign"):
            sign = self._api.client("s3", self._region).generate_presigned_url
            return [Download(sign("get_object", {"Bucket": self._bucket, "Key": key}, WEEK)) for key in keys]

    def _find_region(self) -> str:
        """A link must be signed for the bucket's own region, which S3 tells even those whom it refuses."""
        try:
            reply = self._api.call("s3", "head_bucket", Bucket=self._bucket)
        except (Denied, Rejected) as error:
            reply = reply_of(error)
        return str(reply.get("ResponseMetadata", {}).get("HTTPHeaders", {}).get("x-amz-bucket-region", ""))


def _stored(found: Json) -> Stored:
    return Stored(found["Key"], f"{found['Size']} {found.get('ETag')}")
