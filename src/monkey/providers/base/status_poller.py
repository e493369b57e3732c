"""Asks an engine about all launches at once, no more often than is polite, and knows when an answer is out of date."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from enum import Enum

from monkey.agent.messages import Ticket
from monkey.agent.site.facts import Ending
from monkey.providers.contract import Trouble
from monkey.providers.transport.timeouts import wait_at_most

log = logging.getLogger(__name__)


class Phase(Enum):
    WAITING = "waiting"  # for room, so no runner of it is alive
    ALIVE = "alive"  # starting, running or winding up, as far as is known
    ENDED = "ended"


@dataclass(frozen=True)
class Status:
    phase: Phase
    reason: str | None = None
    ending: Ending | None = None  # the cause and detail to record, if its runner has not; None withdraws it
    timeout: float | None = None  # it has ended so if this lasts that long, with no sign of life
    where: str | None = None  # the pod that runs it
    is_frozen: bool = False  # its processes are suspended


@dataclass
class _Entry:
    ticket: Ticket | None
    progress: object
    since: float  # when that was first seen; what the engine said before then is of an earlier state
    beat: object = None
    status: Status | None = None
    doubted_since: float | None = None


class StatusPoller:
    """An `EngineProvider` reads each launch's `status` from it. A failed query sets `trouble`, and proves nothing."""

    def __init__(
        self,
        ask: Callable[[dict[str, Ticket | None]], Awaitable[Mapping[str, Status]]],
        on_news: Callable[[Iterable[str]], None],
        *,
        usually: float,
        at_most: float,
        when_calm: float = 0,
    ) -> None:
        """It asks `usually` seconds apart, and `at_most` when there is a launch that it knows nothing of.

        While the answers stay the same, the gap grows to `when_calm`.
        """
        self.trouble: str | None = None
        self._ask = ask
        self._on_news = on_news
        self._usually, self._at_most = usually, at_most
        self._when_calm, self._changed_at = max(when_calm, usually), time.monotonic()
        self._entries: dict[str, _Entry] = {}
        self._woken = asyncio.Event()
        self._task = asyncio.create_task(self._keep_asking())

    def status(
        self, launch: str, ticket: Ticket | None = None, progress: object = None, beat: object = None
    ) -> Status | None:
        """What the engine has said since the launch came to this `progress`. A new `beat` is a sign of life."""
        entry = self._entries.get(launch)
        if not entry or entry.progress != progress:
            entry = self._entries[launch] = _Entry(ticket, progress, time.monotonic())
            self._woken.set()
        if beat != entry.beat:
            entry.beat, entry.doubted_since = beat, None
            if entry.status and entry.status.timeout is not None and entry.status.phase is Phase.ENDED:
                entry.status = None  # it was given up for its silence, and has now been heard
                self._woken.set()
        entry.ticket = ticket
        return entry.status

    def forget(self, launch: str) -> None:
        self._entries.pop(launch, None)

    async def close(self) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])

    async def _keep_asking(self) -> None:
        last, took, failures = -math.inf, 0.0, 0
        while True:
            self._woken.clear()
            unknown = [entry.since for entry in self._entries.values() if not entry.status]
            # A moment after a submit, the engine has a reason to give.
            soon = max(last + self._at_most, min(unknown, default=math.inf) + self._at_most / 10)
            gap = min(max(self._usually, (last - self._changed_at) / 4), self._when_calm)
            due = max(soon if unknown else last + gap, last + 10 * took)
            due = last + min(300, self._usually * 2 ** min(failures - 1, 4)) if failures else due
            if not self._entries or time.monotonic() < due:
                await wait_at_most(due - time.monotonic() if self._entries else None, self._woken)
                continue
            began = time.monotonic()
            failures = 0 if await self._call(began) else failures + 1
            last = time.monotonic()
            took = min(last - began, self._when_calm)

    async def _call(self, began: float) -> bool:
        asked, before = dict(self._entries), self.trouble
        try:
            statuses, self.trouble = await self._ask({name: entry.ticket for name, entry in asked.items()}), None
        except Exception as error:
            if not isinstance(error, Trouble):
                log.exception("an engine's answer is unreadable")
            statuses, self.trouble = {}, str(error)
        news = []
        for name, entry in asked.items():
            if not (status := statuses.get(name)) or status.timeout is None:
                entry.doubted_since = None
            else:
                entry.doubted_since = entry.doubted_since or began
                if began - entry.doubted_since >= status.timeout:
                    status = replace(status, phase=Phase.ENDED)
            if status != entry.status or self.trouble != before:
                entry.status = status
                news.append(name)
        self._changed_at = began if news else self._changed_at
        self._on_news(news)
        return not self.trouble
