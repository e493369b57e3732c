"""Streams from clients into running jobs."""

import socket
import time
from dataclasses import dataclass
from typing import Any

from monkey.agent.streams.opening import NOT_YET, OVER, UNREACHABLE, NoStream, Request
from monkey.common.errors import Forbidden, UsageError
from monkey.core.auth.rights import Rights
from monkey.core.auth.team import Caller
from monkey.core.jobs import gangs
from monkey.core.jobs.model import FINAL, Job, Launch, State
from monkey.core.launches.registry import Registry
from monkey.core.shutdown import Shutdown
from monkey.core.store.job_store import JobStore
from monkey.providers.contract import Trouble

_LONGEST_WAIT = 10.0  # seconds; then the client asks again
_UNDER_WAY = (State.PREPARING, State.RUNNING, State.STOPPING)


@dataclass(frozen=True)
class Target:
    job: str
    rank: int
    endpoint: str
    arguments: dict[str, Any]
    bulk: bool


@dataclass(eq=False)
class JobStreams:
    """Opens a stream for a job's owner or an admin, by way of its machine's link.

    It raises NoStream with a whole message for the user, whose code says whether to ask again.
    """

    _store: JobStore
    _registry: Registry
    _rights: Rights
    _shutdown: Shutdown

    async def open(self, caller: Caller, target: Target, end: socket.socket, known: str | None) -> dict[str, Any]:
        """Join a copy of `end` to the stream. With `known`, the last refusal, it waits a while for that to change."""
        self._rights.require_control(caller, [job_id := self._store.resolve(target.job)])
        deadline = time.monotonic() + _LONGEST_WAIT
        while True:
            job, next_try = self._store.job(job_id), time.monotonic() + 1
            try:
                return {**await self._try(caller, job, target, end, is_awaited=known is not None), "job": job_id}
            except NoStream as error:
                is_late = time.monotonic() > deadline or self._shutdown.is_set()
                if str(error) != known or is_late:
                    raise
            if self._store.job(job_id) == job:
                await self._store.next_change(job_id, max(0, next_try - time.monotonic()))

    async def _try(
        self, caller: Caller, job: Job, target: Target, end: socket.socket, *, is_awaited: bool
    ) -> dict[str, Any]:
        if not 0 <= target.rank < (size := len(job.needs.members)):
            raise UsageError(
                f"{job.id} has no rank {target.rank}, only {f'0 to {size - 1}' if size > 1 else 'rank 0'}."
            )
        if job.state in FINAL:
            raise NoStream(f"{job.id} has ended ({job.state}), and can be reached only while it runs.", OVER)
        launch = _launch_of(job, target.rank)
        if not launch or job.state not in _UNDER_WAY or (job.state is State.PREPARING and not is_awaited):
            reason = f" ({why})" if (why := self._store.reason(job)) else ""
            raise NoStream(f"{job.id} is {job.state}{reason}, and can be reached only while it runs.", NOT_YET)
        provider = self._registry.get(launch.allocation.provider)
        if not caller.admin and (why := self._rights.why_off(provider.spec)):
            raise Forbidden(f"{why}.")
        try:
            link = provider.site(launch.allocation.instance)
            request = Request(launch=launch.name, endpoint=target.endpoint, arguments=target.arguments)
            return await link.streams.open(request, end, bulk=target.bulk)
        except Trouble as trouble:
            raise NoStream(f"{job.id}: {trouble}.", UNREACHABLE) from None
        except NoStream as error:
            raise NoStream(f"{job.id}: {str(error).rstrip('.')}.", error.code) from None


def _launch_of(job: Job, rank: int) -> Launch | None:
    members = [job.live, *gangs.peers(job, job.live)] if job.live else []
    return members[rank] if rank < len(members) else None
