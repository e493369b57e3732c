"""Keeps a machine told of how to write to the bucket, and of when to stop should the core not come back."""

import contextlib
import math
import time

from monkey.agent.messages import Deadline, SignedUpload, WatchdogState
from monkey.agent.site.order import Cause
from monkey.providers.cloud.backend import Upload
from monkey.providers.cloud.instances.store import Entry
from monkey.providers.cloud.link import CloudLink
from monkey.providers.cloud.state import AccountState
from monkey.providers.contract import Trouble

_EVERY = 2.0
_SIGN_EVERY = 120.0
_TIME_TO_SAVE = 600.0


class Heartbeat:
    """Sent by a machine's controller every two seconds. A machine that gets none ends itself once it has no job."""

    def __init__(self, account: AccountState, entry: Entry, link: CloudLink) -> None:
        self._account = account
        self.entry = entry
        self.link = link
        self.state: WatchdogState = {}
        self._evicted: str | None = None
        self._upload: Upload | None = None
        self._signed_at = self._renewed_at = float("-inf")

    @property
    def is_due(self) -> bool:
        return not self.entry.ready or time.monotonic() - self._renewed_at > _EVERY

    @property
    def unused_for(self) -> float:
        """The seconds since someone last typed in a terminal there."""
        return self.state.get("unused_for", math.inf)

    def evict(self, why: str) -> None:
        """Have the machine stop its jobs now."""
        self._evicted, self._renewed_at = why, float("-inf")

    async def renew(self) -> None:
        if time.time() - self._signed_at > _SIGN_EVERY:
            with contextlib.suppress(Trouble) if self._upload else contextlib.nullcontext():
                self._upload = await self._account.access.call(lambda backend: backend.bucket.upload(self.link.prefix))
            self._signed_at = time.time()
        upload = self._upload
        assert upload
        signed = SignedUpload(
            url=upload.url, fields=upload.fields, expires_at=upload.expires_at, headers=upload.headers
        )
        self.state = await self.link.heartbeat(self.link.prefix, signed, self._stops(upload))
        self._renewed_at = time.monotonic()

    def _stops(self, upload: Upload) -> list[Deadline]:
        account, entry, now = self._account, self.entry, time.time()
        assert entry.created_at and entry.expires_at

        def stop(at: float, cause: str, detail: str, launch: str | None = None) -> Deadline:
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
        if account.budget is not None and (rate := account.store.rate()):
            hours = (account.budget - account.store.spent()) / rate
            stops.append(stop(now + hours * 3600, Cause.BUDGET, account.at_its_budget))
        for launch in account.launches_on(entry.name):
            if deadline := account.access.context.deadline(launch):
                stops.append(stop(deadline[0], Cause.BUDGET, deadline[1], launch))
        return stops
