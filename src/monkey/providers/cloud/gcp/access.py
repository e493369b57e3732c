"""Passes that let a machine use part of one bucket, and that give away nothing else of the account."""

import base64
import hashlib
import json
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from monkey.providers.cloud.backend import Download, Upload
from monkey.providers.cloud.gcp.api import Api

_ALGORITHM = "GOOG4-RSA-SHA256"
WEEK = 7 * 86400  # the longest that Google honours a signature
_ACCESS_TOKEN = "urn:ietf:params:oauth:token-type:access_token"


class Signatures:
    """Made with a service account's key, which stays here. Needs no call to Google, and no rights in IAM."""

    def __init__(self, credentials: Any, endpoint: str, bucket: str, clock: Callable[[], float] = time.time) -> None:
        self._credentials, self._bucket, self._url, self._clock = credentials, bucket, f"{endpoint}/{bucket}", clock

    def download(self, key: str, lasting: int = 12 * 3600) -> Download:
        url = urlsplit(f"{self._url}/{quote(key)}")
        now, scope = _stamp(self._clock())
        query = urlencode(
            {
                "X-Goog-Algorithm": _ALGORITHM,
                "X-Goog-Credential": f"{self._credentials.signer_email}/{scope}",
                "X-Goog-Date": now,
                "X-Goog-Expires": lasting,
                "X-Goog-SignedHeaders": "host",
            }
        )
        request = f"GET\n{url.path}\n{query}\nhost:{url.netloc}\n\nhost\nUNSIGNED-PAYLOAD"
        signature = self._sign(f"{_ALGORITHM}\n{now}\n{scope}\n{hashlib.sha256(request.encode()).hexdigest()}")
        return Download(f"{url.geturl()}?{query}&X-Goog-Signature={signature}")

    def upload(self, prefix: str) -> Upload:
        signed_at = int(self._clock())
        now, scope = _stamp(signed_at)
        fields = {
            "x-goog-algorithm": _ALGORITHM,
            "x-goog-credential": f"{self._credentials.signer_email}/{scope}",
            "x-goog-date": now,
        }
        exact = [{name: value} for name, value in {"bucket": self._bucket, **fields}.items()]
        expiration = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(signed_at + WEEK))
        terms = {"conditions": [["starts-with", "$key", prefix], *exact], "expiration": expiration}
        policy = base64.b64encode(json.dumps(terms).encode()).decode()
        fields |= {"policy": policy, "x-goog-signature": self._sign(policy)}
        return Upload(f"{self._url}/", fields, signed_at + WEEK)

    def _sign(self, message: str) -> str:
        return bytes(self._credentials.sign_bytes(message.encode())).hex()


class NarrowTokens:
    """For credentials with no key: the account's token, cut down by Google to a few objects. Lasts an hour at most."""

    def __init__(self, api: Api, bucket: str) -> None:
        self._api, self._bucket, self._url = api, bucket, f"{api.endpoints.storage}/{bucket}"

    def download(self, key: str) -> Download:
        headers, _ = self._narrowed("objectViewer", f"resource.name == {self._resource(key)}")
        return Download(f"{self._url}/{quote(key)}", headers)

    def to_read(self, prefix: str) -> dict[str, str]:
        return self._narrowed("objectViewer", f"resource.name.startsWith({self._resource(prefix)})")[0]

    def upload(self, prefix: str) -> Upload:
        # Replacing an object takes the right to delete it, which objectCreator lacks.
        headers, expiry = self._narrowed("objectUser", f"resource.name.startsWith({self._resource(prefix)})")
        return Upload(self._url, {}, expiry, headers)

    def _resource(self, key: str) -> str:
        return json.dumps(f"projects/_/buckets/{self._bucket}/objects/{key}", ensure_ascii=False)

    def _narrowed(self, role: str, condition: str) -> tuple[dict[str, str], float]:
        token, expiry = self._api.token(lasting=50 * 60)
        rule = {
            "availableResource": f"//storage.googleapis.com/projects/_/buckets/{self._bucket}",
            "availablePermissions": [f"inRole:roles/storage.{role}"],
            "availabilityCondition": {"expression": condition},
        }
        narrow = self._api.exchange(
            {
                "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
                "subject_token": token,
                "subject_token_type": _ACCESS_TOKEN,
                "requested_token_type": _ACCESS_TOKEN,
                "options": quote(json.dumps({"accessBoundary": {"accessBoundaryRules": [rule]}})),
            }
        )
        return {"Authorization": f"Bearer {narrow['access_token']}"}, expiry


def _stamp(now: float) -> tuple[str, str]:
    stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(now))
    return stamp, f"{stamp[:8]}/auto/storage/goog4_request"
