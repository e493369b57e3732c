"""Keeps a machine told of how to write to the bucket, and of when to stop should the core not come back."""

import asyncio
import contextlib
import math
import time

from monkey.agent.messages import Deadline, SignedUpload, WatchdogState
from monkey.agent.site.order import Cause
from monkey.providers.cloud.backend import Upload
from monkey.providers.cloud.instances.store import Entry
from monkey.providers.cloud.link import CloudLink
from monkey.providers.cloud.state import AccountState
from monkey.providers.contract import NotSent, Trouble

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
        self._turn = asyncio.Lock()  # so that an older deadline cannot overtake a newer one
        self._sent = self._acknowledged = 0
        self._trouble: str | None = None

    @property
    def is_due(self) -> bool:
        return not self.entry.ready or time.monotonic() - self._renewed_at > _EVERY

    @property
    def unused_for(self) -> float:
        """The seconds since someone last typed in a terminal there."""
        return self.state.get("unused_for", math.inf)

    @property
    def silence(self) -> str | None:
        """Why its deadlines cannot be brought forward, if it may still be spending up to them."""
        why = self._has_deadlines and (self.link.trouble or self._trouble)
        return (
            f"{self.entry.name} may still spend the rest of the budget, until it answers or is gone ({why})"
            if why
            else None
        )

    @property
    def _has_deadlines(self) -> bool:
        """One that is not ready has no job, and gets its deadlines before its first."""
        return self.entry.ready and _is_running(self.entry)

    def evict(self, why: str) -> None:
        """Have the machine stop its jobs now."""
        self._evicted, self._renewed_at = why, float("-inf")

    async def confirm(self) -> None:
        """Call this before more is spent from a budget that the machine shares. Raises NotSent if it is silent."""
        if self._has_deadlines and not self.silence:
            with contextlib.suppress(Trouble):
                await self.renew()
        if why := self.silence:
            raise NotSent(why)

    async def renew(self) -> None:
        """Returns once the machine has deadlines that are newer than this call. Calls that wait share one message."""
        wanted = self._sent + 1
        async with self._turn:
            if self._acknowledged >= wanted:
                return
            self._sent += 1
            try:
                await self._send()
            except Trouble as error:
                self._trouble = str(error)
                raise
            self._acknowledged = self._sent
            if self._trouble:
                self._trouble = None
                self._account.access.context.on_machines()

    async def _send(self) -> None:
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
            unseen = sum(_cost_since_seen(each, now) for each in account.store.alive())
            hours = (account.budget - account.store.spent() - unseen) / rate
            stops.append(stop(now + hours * 3600, Cause.BUDGET, account.at_its_budget))
        for launch in account.launches_on(entry.name):
            if deadline := account.access.context.deadline(launch):
                stops.append(stop(deadline[0], Cause.BUDGET, deadline[1], launch))
        return stops


def _is_running(entry: Entry) -> bool:
    """As far as the cloud has said."""
    return bool(entry.instance and entry.instance.phase.is_alive and not entry.ended_at)


def _cost_since_seen(entry: Entry, now: float) -> float:
    """A machine of which nothing is heard may have run on, and its share must not go to the others."""
    return entry.price * (now - max(entry.ran_until, entry.created_at or 0)) / 3600 if _is_running(entry) else 0
