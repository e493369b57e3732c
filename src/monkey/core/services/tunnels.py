"""Tunnels to the dashboards of Ray jobs."""

import asyncio

from monkey.agent.site.layout import Site
from monkey.common.errors import MonkeyError, UsageError
from monkey.core.auth.rights import Rights
from monkey.core.auth.team import Caller
from monkey.core.jobs.model import Job
from monkey.core.launches.registry import Registry
from monkey.core.store.job_store import JobStore
from monkey.providers.contract import Trouble
from monkey.providers.transport.tunnel import Tunnel


class Tunnels:
    """Each lasts as long as its job's attempt. Opening one raises MonkeyError if the job cannot be reached."""

    def __init__(self, store: JobStore, registry: Registry, rights: Rights) -> None:
        self._store = store
        self._registry = registry
        self._rights = rights
        self._open: dict[tuple[str, int], Tunnel] = {}  # by job and attempt
        self._watchers: set[asyncio.Task[None]] = set()

    def _own_job(self, caller: Caller, reference: str) -> Job:
        """Ray's dashboard runs commands in the job."""
        self._rights.require_control(caller, [job_id := self._store.resolve(reference)])
        return self._store.job(job_id)

    async def open(self, caller: Caller, reference: str, port: int | None) -> dict[str, int | str]:
        job, port = self._own_job(caller, reference), port if caller.admin else None
        spec = self._store.spec_of(job.id)
        if spec.engine != "ray":
            raise UsageError(f"{job.id} is not a Ray job. `engine: ray` in job.yml makes one.")
        if not (job.live and (attempt := _running_attempt(job))):
            raise MonkeyError(f"{job.id} is {job.state}, and has a Ray cluster only while it runs.")
        link = self._registry.get(job.live.allocation.provider).site(job.live.allocation.instance)
        try:
            await link.ready()
            scratch = Site(link.facts["site"]).launch(job.live.name).scratch(attempt, 0)
            fresh = Tunnel(link, f"{scratch}/control/ray")
            token = await fresh.token()
        except Trouble as trouble:
            raise MonkeyError(f"There is no way to the dashboard of {job.id}: {trouble}.") from None
        tunnel = self._open.setdefault((job.id, attempt), fresh)
        if tunnel is fresh:
            watcher = asyncio.create_task(self._watch(job.id, attempt, tunnel))
            self._watchers.add(watcher)
            watcher.add_done_callback(self._watchers.discard)
        if not tunnel.port or port not in (None, tunnel.port):
            try:
                await tunnel.listen(port or 0)
            except OSError:
                raise UsageError(f"Port {port} is taken or not allowed. Choose another, or leave it out.") from None
        return {"port": tunnel.port, "token": token}

    def find(self, caller: Caller, reference: str) -> Tunnel | None:
        job = self._own_job(caller, reference)
        return self._open.get((job.id, _running_attempt(job)))

    async def _watch(self, job_id: str, attempt: int, tunnel: Tunnel) -> None:
        try:
            while (job := self._store.active.get(job_id)) and _running_attempt(job) == attempt:
                await tunnel.keep_awake()
                await asyncio.sleep(1)
        finally:
            self._open.pop((job_id, attempt)).close()


def _running_attempt(job: Job) -> int:
    """0 if there is none."""
    last = job.attempts[-1] if job.attempts else None
    return last.number if last and job.live and last.launch == job.live.name and not last.ended_at else 0
