"""Compute Engine within one project, where a change is an operation that finishes later."""

import time
import uuid
from collections.abc import Iterator

from monkey.providers.cloud.backend import CloudError, Unsure
from monkey.providers.cloud.gcp import errors
from monkey.providers.cloud.gcp.api import Api, Json

_TIMEOUT = 180  # seconds


def last(link: str) -> str:
    """The name at the end of a resource's link."""
    return link.rpartition("/")[2]


class Compute:
    """A path is within the project, unless it starts with `projects/`."""

    def __init__(self, api: Api, project: str) -> None:
        self._api, self.project = api, project

    def get(self, path: str) -> Json | None:
        try:
            return self._api.call("GET", self._url(path))
        except errors.Missing:
            return None

    def items(self, path: str, **params: str) -> Iterator[Json]:
        return self._api.items(self._url(path), **params)

    def pages(self, path: str, **params: str) -> Iterator[Json]:
        return self._api.pages(self._url(path), **params)

    def begin(self, verb: str, path: str, body: Json | None = None, token: str | None = None) -> Json:
        return self._api.call(verb, self._url(path), body, requestId=token or str(uuid.uuid4()))

    def change(self, verb: str, path: str, body: Json | None = None, token: str | None = None) -> None:
        """Make a change, and wait to learn whether it worked."""
        operation = self.begin(verb, path, body, token)
        scope = f"zones/{last(operation['zone'])}" if "zone" in operation else "global"
        url = self._url(f"{scope}/operations/{operation['name']}")  # its own link would bypass `endpoint`
        deadline, pause = time.monotonic() + _TIMEOUT, 0.02
        while operation["status"] != "DONE":
            if time.monotonic() > deadline:
                raise Unsure(f"Google is still working on {last(operation['targetLink'])}")
            time.sleep(pause)
            pause = min(pause * 2, 2)
            try:
                operation = self._api.call("GET", url)
            except CloudError as error:  # the change itself was accepted
                raise Unsure(str(error)) from None
        if "error" in operation:
            raise errors.of_operation(operation)

    def _url(self, path: str) -> str:
        within = "" if path.startswith("projects/") else f"projects/{self.project}/"
        return f"{self._api.endpoints.compute}/{within}{path}"
