"""A cluster whose site is a volume that all pods share. Its jobs start, resume and finish with the core away."""

import contextlib
import posixpath
from collections.abc import Callable
from dataclasses import replace

from monkey.agent.site.order import Order, Private
from monkey.common.errors import MonkeyError
from monkey.common.home import user_name
from monkey.providers.base import checkup
from monkey.providers.contract import Context, Finding, Machine, NotSent, Presence, Seen, Trouble
from monkey.providers.kubernetes.gateway import Gateway
from monkey.providers.kubernetes.link import PodLink
from monkey.providers.kubernetes.manifests import VOLUME, folder_of
from monkey.providers.kubernetes.provider import KubernetesProvider
from monkey.providers.transport.batching import Batcher
from monkey.spec.providers.provider import ProviderSpec


class SharedVolumeProvider(KubernetesProvider):
    """Reaches the one site through a gateway pod, which it makes whenever it needs the volume."""

    def __init__(self, spec: ProviderSpec, context: Context) -> None:
        folder = spec.options.get("path", folder_of(user_name())).removeprefix(VOLUME + "/").lstrip("/")
        super().__init__(spec, context, posixpath.join(VOLUME, folder, context.core_id))
        idle_timeout = spec.options.get("idle_timeout", 60)
        gateway = Gateway(self.cluster, self.manifests, self.jobs.policy, spec.name, idle_timeout)
        self._link = PodLink(
            spec.name,
            self.cluster,
            self.manifests,
            context,
            fetch_limit=spec.fetch_limit,
            idle_timeout=idle_timeout,
            find_pod=gateway.pod,
            pod_of=self.pod_of,
            on_idle=gateway.remove,
        )
        self._releasing: Batcher[bool, None] = Batcher(self._link.engine.release)
        self._unsent: set[str] = set()  # turned away at the door, so that ending them needs no gateway
        self._revoked: set[str] = set()

    def machines(self) -> list[Machine]:
        return [replace(each, trouble=each.trouble or self._link.obstacle) for each in super().machines()]

    def site(self, instance: str) -> PodLink:
        return self._link

    async def start(self, instance: str, order: Order, private: Private, say: Callable[[str], None]) -> Seen:
        if order.within:
            return await self.start_in_shell(instance, order, private, say)
        try:
            order, at_site = await self.prepared(order, private, say)
            if self._link.trouble:
                say("starting the pod that reaches the volume")
            await self._link.ready()
        except (NotSent, MonkeyError) as error:
            if not self._link.facts:
                self._unsent.add(order.launch)
            raise MonkeyError(self._link.hopeless) if self._link.hopeless else error from None
        self._unsent.discard(order.launch)
        await self.stage(instance, order, at_site, say)
        await self.create(order, private, self._link.facts["uid"])
        await self._link.engine.note_ticket(order.launch, {"job": self.manifests.name(order.launch)})
        return await self.look(instance, order.launch)

    async def stop(self, instance: str, launch: str, *, hard: bool) -> None:
        if launch in self._unsent:
            return
        if self._link.obstacle:  # it may be this very job's pod that leaves the gateway no room
            await self.revoke(instance, launch)
            self._revoked.add(launch)
        else:
            await super().stop(instance, launch, hard=hard)

    async def observe(self, instance: str, launches: list[str]) -> dict[str, Seen]:
        sent = [name for name in launches if name not in self._unsent]
        found = await super().observe(instance, sent) if sent else {}
        if self._link.obstacle:
            found = {name: replace(seen, stoppable=name not in self._revoked) for name, seen in found.items()}
        return {name: found.get(name) or Seen(Presence.GONE, stopped=True, site=self.identity) for name in launches}

    async def release(self, instance: str, launch: str, *, keep_logs: bool) -> None:
        if launch in self._unsent:
            self._unsent.remove(launch)
        else:
            self._revoked.discard(launch)
            await self.delete(launch)
            await self._releasing.ask(launch, keep_logs)

    async def examine(self, instance: str) -> list[Finding]:
        findings = await super().examine(instance)
        if not findings[0].ok:
            return findings
        with contextlib.suppress(Trouble):
            await self._link.ready()
        return [*findings, *(each for each in checkup.basics(self._link) if each.check != "login")]

    async def close(self) -> None:
        await self._link.close()
        await super().close()
