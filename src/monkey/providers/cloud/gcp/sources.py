"""Reads the buckets that gs:// sources name."""

from collections.abc import Iterator, Sequence
from urllib.parse import quote

from monkey.common.errors import UsageError
from monkey.providers.cloud.backend import Denied, Download, NoLogin, Stored
from monkey.providers.cloud.gcp import credentials
from monkey.providers.cloud.gcp.access import WEEK, NarrowTokens, Signatures
from monkey.providers.cloud.gcp.api import Api, Endpoints, Json
from monkey.providers.cloud.gcp.errors import Forbidden, Missing
from monkey.providers.provisioning.login import Login

_FIELDS = "name,size,crc32c,md5Hash"


class GcsReader:
    def __init__(self, bucket: str, login: Login) -> None:
        endpoints, identity = Endpoints.of(login.options, login.environ), None
        try:
            if not login.anonymous:
                identity = credentials.find(login.options.get("credentials"), login.environ, endpoints.token)
        except credentials.NoCredentials as error:
            raise NoLogin(str(error)) from None
        except UsageError as error:
            raise Denied(str(error)) from None
        self._api, self._bucket = Api(identity, endpoints), bucket
        self._objects = f"{endpoints.storage}/storage/v1/b/{bucket}/o"

    def find(self, key: str) -> Stored | None:
        try:
            return _stored(self._api.call("GET", f"{self._objects}/{quote(key, safe='')}", fields=_FIELDS))
        except (Missing, Forbidden):  # rights may be to the folder of that name alone
            return None

    def list(self, prefix: str) -> Iterator[Stored]:
        return map(_stored, self._api.items(self._objects, prefix=prefix, fields=f"items({_FIELDS}),nextPageToken"))

    def downloads(self, prefix: str, keys: Sequence[str]) -> Sequence[Download]:
        identity, storage = self._api.identity, self._api.endpoints.storage
        if identity and identity.can_sign:
            signatures = Signatures(identity.credentials, storage, self._bucket)
            return [signatures.download(key, lasting=WEEK) for key in keys]
        narrow = NarrowTokens(self._api, self._bucket)
        if identity and keys == [prefix]:
            return [narrow.download(prefix)]
        headers = narrow.to_read(prefix) if identity else {}
        return [Download(f"{storage}/{self._bucket}/{quote(key)}", headers) for key in keys]


def _stored(item: Json) -> Stored:
    """By content, so that uploading the same bytes again fetches nothing."""
    return Stored(item["name"], f"{item['size']} {item.get('md5Hash')} {item.get('crc32c')}")
