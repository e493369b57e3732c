"""Authorised calls to Google, and the addresses that they go to."""

import functools
import threading
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC
from typing import Any
from urllib.parse import urlsplit

import requests
from google.auth.exceptions import GoogleAuthError, TransportError
from google.auth.transport.requests import Request
from requests.adapters import HTTPAdapter
from urllib3 import Retry

from monkey.common.errors import UsageError
from monkey.providers.cloud.backend import Denied, Unsure
from monkey.providers.cloud.gcp import errors
from monkey.providers.cloud.gcp.credentials import Identity, gcloud_setting

Json = dict[str, Any]

_TIMEOUT = (10, 60)  # to connect, and between bytes
# Every request that Monkey makes is safe to repeat.
_RETRY = Retry(
    total=2,
    backoff_factor=0.25,
    allowed_methods=None,
    status_forcelist=(429, 500, 502, 503, 504),
    raise_on_status=False,
)


@dataclass(frozen=True)
class Endpoints:
    compute: str
    billing: str
    container: str
    sts: str
    storage: str
    token: str | None  # None: the credentials' own

    @classmethod
    def of(cls, options: Mapping[str, Any], environ: Mapping[str, str]) -> "Endpoints":
        def root(service: str, setting: str | None) -> str:
            address = setting or gcloud_setting("api_endpoint_overrides", service, environ)
            parts = urlsplit(address or f"https://{service}.googleapis.com")
            if parts.scheme not in ("http", "https") or not parts.netloc:
                raise UsageError(f"{address!r} is not an endpoint; write one like https://{service}.googleapis.com")
            return parts.geturl().rstrip("/").removesuffix(f"/{service}/v1")

        endpoint, emulator = options.get("endpoint"), environ.get("STORAGE_EMULATOR_HOST")
        return cls(
            compute=root("compute", endpoint) + "/compute/v1",
            billing=root("cloudbilling", endpoint) + "/v1",
            container=root("container", endpoint) + "/v1",
            sts=root("sts", endpoint) + "/v1",
            storage=root("storage", options.get("storage_endpoint") or emulator),
            token=root("oauth2", endpoint) + "/token" if endpoint else None,
        )


class Api:
    """Without an identity, it calls as anyone may."""

    def __init__(self, identity: Identity | None, endpoints: Endpoints) -> None:
        self.identity, self.endpoints = identity, endpoints
        self._session = requests.Session()
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, HTTPAdapter(max_retries=_RETRY, pool_maxsize=32))
        self._lock = threading.Lock()

    def call(self, verb: str, url: str, body: Json | None = None, **params: str) -> Json:
        return _decoded(self.send(verb, url, json=body, params=params))

    def pages(self, url: str, **params: str) -> Iterator[Json]:
        while True:
            yield (page := self.call("GET", url, None, **params))
            if not page.get("nextPageToken"):
                return
            params["pageToken"] = page["nextPageToken"]

    def items(self, url: str, **params: str) -> Iterator[Json]:
        for page in self.pages(url, **params):
            yield from page.get("items", [])

    def send(self, verb: str, url: str, headers: Mapping[str, str] = {}, **request: Any) -> requests.Response:
        response = self._send(verb, url, headers={**headers, **self._authorisation()}, **request)
        if response.status_code == 401 and self.identity:  # revoked early, or the clock has jumped
            self.token(lasting=float("inf"))
            response = self._send(verb, url, headers={**headers, **self._authorisation()}, **request)
        if not response.ok:
            raise errors.of_response(response)
        return response

    def exchange(self, form: Mapping[str, str]) -> Json:
        """Trade one token for another."""
        response = self._send("POST", f"{self.endpoints.sts}/token", data=form)
        if not response.ok:
            raise errors.of_response(response)
        return _decoded(response)

    def token(self, lasting: float) -> tuple[str, float]:
        """An access token, renewed unless it has that many seconds left, and when it expires."""
        assert self.identity
        credentials = self.identity.credentials
        with self._lock:
            if not credentials.token or _expiry(credentials) < time.time() + lasting:
                try:
                    credentials.refresh(functools.partial(Request(self._session), timeout=_TIMEOUT))
                except GoogleAuthError as error:
                    raise self._not_accepted(error) from None
            return credentials.token, _expiry(credentials)

    def _authorisation(self) -> dict[str, str]:
        if not self.identity:
            return {}
        headers = {"Authorization": f"Bearer {self.token(lasting=120)[0]}"}
        if payer := self.identity.credentials.quota_project_id:
            headers["X-Goog-User-Project"] = payer
        return headers

    def _send(self, verb: str, url: str, **request: Any) -> requests.Response:
        try:
            # With no `auth`, requests would put a login from ~/.netrc in place of the token.
            return self._session.request(verb, url, timeout=_TIMEOUT, auth=lambda same: same, **request)
        except requests.RequestException as error:
            raise Unsure(f"no answer from {urlsplit(url).netloc} ({type(error).__name__}); check the network") from None

    def _not_accepted(self, error: GoogleAuthError) -> Denied | Unsure:
        assert self.identity
        if isinstance(error, TransportError) or error.retryable:
            return Unsure("no answer from Google's sign-in service; check the network")
        renew = "make a new key" if self.identity.can_sign else "run `gcloud auth application-default login`"
        said = str(error.args[0]).rstrip(".")
        return Denied(f"Google did not accept {self.identity.source} ({said}); check the clock, or {renew}")


def _decoded(response: requests.Response) -> Json:
    try:
        return dict(response.json()) if response.content else {}
    except ValueError:
        raise Unsure(f"the answer from {urlsplit(response.url).netloc} is not Google's; check the network") from None


def _expiry(credentials: Any) -> float:
    return float(credentials.expiry.replace(tzinfo=UTC).timestamp()) if credentials.expiry else 0
