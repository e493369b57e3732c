"""A cluster with no shared volume. Each pod is its own site, which the core must fill and then empty."""

import asyncio
import contextlib
import sys
import time
from collections.abc import Callable
from dataclasses import replace

from monkey.agent.site import facts
from monkey.agent.site.order import Order, Private
from monkey.providers.base.reports import read_report
from monkey.providers.base.status_poller import Phase, Status
from monkey.providers.contract import Context, Ending, MemberReport, Postponed, Presence, Seen, Trouble
from monkey.providers.kubernetes import states
from monkey.providers.kubernetes.link import PodLink
from monkey.providers.kubernetes.manifests import ATTEMPT, OWN_DISK
from monkey.providers.kubernetes.provider import KubernetesProvider
from monkey.spec.providers.provider import ProviderSpec


class SoloPodProvider(KubernetesProvider):
    """An instance is a launch. A job that runs in a shell has the shell's."""

    def __init__(self, spec: ProviderSpec, context: Context) -> None:
        super().__init__(spec, context, f"{OWN_DISK}/site")
        self._links: dict[str, PodLink] = {}
        self._created: dict[str, int] = {}  # since the core started, with the number of the attempt
        self._withdrawn: set[str] = set()

    def site(self, instance: str) -> PodLink:
        async def find_pod() -> str:
            if not ((status := self._status_of(instance)) and status.where):
                raise Trouble("its pod is not running")
            return status.where

        if instance not in self._links:
            self._links[instance] = PodLink(
                instance,
                self.cluster,
                self.manifests,
                self.context,
                fetch_limit=sys.maxsize,  # what stayed would go with the pod
                idle_timeout=60,
                find_pod=find_pod,
                pod_of=lambda _: self.pod_of(instance),
            )
        return self._links[instance]

    def _status_of(self, launch: str) -> Status | None:
        return self.poller.status(launch, progress=launch in self._created)

    async def start(self, instance: str, order: Order, private: Private, say: Callable[[str], None]) -> Seen:
        if order.within:
            return await self.start_in_shell(instance, order, private, say)
        order, at_site = await self.prepared(order, private, say)
        if order.launch not in self._created:
            await self.create(order, private, None)
            self._created[order.launch] = order.attempt
        status = self._status_of(order.launch)
        if not (status and status.where):
            reason = (status and status.reason) or self.poller.trouble or "waiting for its pod"
            raise (Trouble if status and status.phase is Phase.ALIVE else Postponed)(reason)
        await self.stage(instance, order, at_site, say)
        await self.site(instance).engine.note_ticket(order.launch, {"pod": status.where})
        return await self.look(instance, order.launch)

    async def stop(self, instance: str, launch: str, *, hard: bool) -> None:
        if (status := self._status_of(instance)) and status.where:
            await super().stop(instance, launch, hard=hard)
        else:
            await self.delete(launch)
            self._withdrawn.add(launch)

    async def observe(self, instance: str, launches: list[str]) -> dict[str, Seen]:
        found = {
            launch: await (self._observe(launch) if launch == instance else self._observe_in_shell(instance, launch))
            for launch in launches
        }
        return {launch: replace(seen, site=self.identity) for launch, seen in found.items()}

    async def _observe_in_shell(self, shell: str, launch: str) -> Seen:
        if not (status := self._status_of(shell)) or status == states.ENDING:
            return Seen(Presence.UNKNOWN, self.poller.trouble or "waiting for Kubernetes")
        if not status.where:
            return Seen(Presence.GONE, "the pod of the shell that it ran in was evicted or deleted", stopped=True)
        return (await super().observe(shell, [launch]))[launch]

    async def _observe(self, launch: str) -> Seen:
        if launch in self._withdrawn:
            return Seen(Presence.GONE, "its pod was deleted", stopped=True)
        if not (status := self._status_of(launch)):
            return Seen(Presence.UNKNOWN, self.poller.trouble or "waiting for Kubernetes")
        if status == states.DELETED:
            if launch in self._created:
                return self._ended(launch, status.ending, self._created[launch])
            return Seen(Presence.GONE, "its Job was deleted, and its files with it")
        if status.phase is Phase.ENDED and (job := self.listed.get(launch)):
            return self._ended(launch, status.ending, int(job["metadata"]["annotations"][ATTEMPT]))
        if status == states.ENDING:
            return Seen(Presence.UNKNOWN, status.reason)
        if not status.where:
            return Seen(Presence.GONE, "its pod was evicted or deleted")
        try:
            report = (await self.site(launch).engine.observe([launch]))[launch]
        except Trouble as error:
            return Seen(Presence.UNKNOWN, str(error))
        seen = read_report(report, "")  # never restartable, since a new pod would have none of its files
        is_starting = report["ticket"] and not (seen.members or seen.stopped)
        return replace(seen, presence=Presence.PRESENT) if is_starting else seen

    def _ended(self, launch: str, ending: facts.Ending | None, attempt: int) -> Seen:
        """What its runner would have recorded, had the record outlived the pod."""
        assert ending
        now = time.time()
        end = Ending(ending["cause"], now, detail=ending.get("detail"))
        return Seen(Presence.PRESENT, members=(MemberReport(attempt, began_at=now, ending=end, done=True),))

    async def release(self, instance: str, launch: str, *, keep_logs: bool) -> None:
        if launch != instance and (link := self._links.get(instance)) and not link.trouble:
            await link.release(launch, keep_logs=False)
        if link := self._links.pop(launch, None):
            if not link.trouble:  # a pod that is being evicted would otherwise sit out its grace period
                with contextlib.suppress(Trouble):
                    await link.release(launch, keep_logs=False)
            await link.close()
        await self.delete(launch)
        self.poller.forget(launch)
        self._created.pop(launch, None)
        self._withdrawn.discard(launch)

    async def close(self) -> None:
        await asyncio.gather(*(link.close() for link in self._links.values()))
        await super().close()
