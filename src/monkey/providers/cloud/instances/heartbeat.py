"""Keeps a machine told of how to write to the bucket, and of when to stop should the core not come back."""

import contextlib
import time
from typing import TYPE_CHECKING, Any

from monkey.agent.site.order import Cause
from monkey.providers.cloud.backend import Upload
from monkey.providers.cloud.instances.store import Entry
from monkey.providers.cloud.link import CloudLink
from monkey.providers.contract import Trouble

if TYPE_CHECKING:
    from monkey.providers.cloud.provider import CloudProvider

_EVERY = 2.0
_SIGN_EVERY = 120.0
_TIME_TO_SAVE = 600.0


class Heartbeat:
    def __init__(self, cloud: "CloudProvider", entry: Entry, link: CloudLink) -> None:
        self.cloud = cloud
        self.entry = entry
        self.link = link
        self.state: dict[str, Any] = {}  # the watchdog's
        self._evicted: str | None = None
        self._upload: Upload | None = None
        self._signed_at = self._renewed_at = float("-inf")

    @property
    def is_due(self) -> bool:
        return not self.entry.ready or time.monotonic() - self._renewed_at > _EVERY

    def evict(self, why: str) -> None:
        """Have the machine stop its jobs now."""
        self._evicted, self._renewed_at = why, float("-inf")

    async def renew(self) -> None:
        if time.time() - self._signed_at > _SIGN_EVERY:
            with contextlib.suppress(Trouble) if self._upload else contextlib.nullcontext():
                self._upload = await self.cloud.access.call(lambda cloud: cloud.bucket.upload(self.link.prefix))
            self._signed_at = time.time()
        assert self._upload
        stops = self._stops(self._upload)
        self.state = await self.link.call("lease", prefix=self.link.prefix, upload=vars(self._upload), stops=stops)
        self._renewed_at = time.monotonic()

    def _stops(self, upload: Upload) -> list[dict[str, Any]]:
        cloud, entry, now = self.cloud, self.entry, time.time()
        assert entry.created_at and entry.expires_at

        def stop(at: float, cause: str, detail: str, launch: str | None = None) -> dict[str, Any]:
            return {"after": at - now, "cause": cause, "detail": detail, "launch": launch}

        def in_time(start: float, end: float) -> float:
            return end - min(_TIME_TO_SAVE, (end - start) / 5)

        lapsing = f"{entry.name} was about to lose its access to the bucket, which only a running core renews"
        stops = [
            stop(in_time(self._signed_at, upload.expires_at), Cause.PREEMPTED, lapsing),
            stop(
                in_time(entry.created_at, entry.expires_at), Cause.PREEMPTED, f"{entry.name} reached its max_lifetime"
            ),
        ]
        if self._evicted:
            stops.append(stop(now, Cause.PREEMPTED, self._evicted))
        if cloud.provisioner.budget is not None and (rate := cloud.book.rate()):
            hours = (cloud.provisioner.budget - cloud.book.spent()) / rate
            stops.append(stop(now + hours * 3600, Cause.BUDGET, cloud.provisioner.at_its_budget))
        for launch in cloud.launches_on(entry.name):
            if deadline := cloud.context.deadline(launch):
                stops.append(stop(deadline[0], Cause.BUDGET, deadline[1], launch))
        return stops
