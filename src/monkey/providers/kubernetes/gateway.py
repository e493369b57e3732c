"""The pod through which the core reaches a shared volume. It is made when needed, and leaves by itself."""

import asyncio
import hashlib
import json
import time

from monkey.agent import files
from monkey.agent.site.order import Cause
from monkey.common.errors import MonkeyError
from monkey.providers.base.status_poller import Phase
from monkey.providers.contract import Trouble
from monkey.providers.kubernetes import states
from monkey.providers.kubernetes.api import Cluster, Refusal
from monkey.providers.kubernetes.manifests import Manifests
from monkey.providers.kubernetes.policy import Policy

_KIND = "monkey/gateway"
_SETTLING = 3.0  # a new pod is without a node for a moment, even where there is room


class Gateway:
    """Finds or makes the pod for a `PodLink`, and replaces one that has ended or that the namespace refuses."""

    def __init__(
        self, cluster: Cluster, manifests: Manifests, policy: Policy, provider: str, idle_timeout: float
    ) -> None:
        self._cluster = cluster
        self._manifests = manifests
        self._policy = policy
        self._timeout = max(idle_timeout, 10)
        settings = json.dumps([provider, manifests.site, manifests.settings], sort_keys=True)
        self._kind = hashlib.sha256(settings.encode()).hexdigest()[:16]  # one from before a restart will do
        self._name: str | None = None
        self._ended: set[str] = set()

    async def pod(self) -> str:
        """Waits while it is starting, and raises if something holds it up."""
        began, pause = time.monotonic(), 0.05
        while True:
            found = await states.survey(self._cluster, f"{_KIND}={self._kind}")
            self._name = next((name for name, each in found.items() if each.job and name not in self._ended), None)
            if not self._name:
                await self._create()
                continue
            (job, status, refusal), waited = found[self._name], time.monotonic() - began
            if job and refusal:
                self._policy.learn(refusal)
                if self._policy.fit(job, may_shrink=True) != job:
                    await self.remove()
                    began = time.monotonic()
                    continue
            if status.where and not status.timeout:
                return status.where
            story = f"the pod that reaches the volume cannot start: {status.reason}"
            if status.phase is Phase.ENDED or (status.timeout and (status.where or waited > status.timeout)):
                await self.remove()
                if status.ending and status.ending["cause"] == Cause.BROKEN and waited > 0.5:
                    raise MonkeyError(story)
            elif status.phase is Phase.WAITING and waited > _SETTLING:
                raise Trouble(story)
            await asyncio.sleep(pause := min(2, pause * 1.2))

    async def _create(self) -> None:
        manifest = self._manifests.gateway(f"monkey-gateway-{files.unique_name()[:10]}", self._timeout)
        for part in (manifest, manifest["spec"]["template"]):
            part["metadata"]["labels"][_KIND] = self._kind
        try:
            await self._cluster.create("jobs", self._policy.fit(manifest, may_shrink=True))
        except Refusal as refusal:
            if refusal.status in (400, 422):
                raise MonkeyError(f"{refusal}; check `pod_template`") from None
            raise

    async def remove(self) -> None:
        if name := self._name:
            await self._cluster.delete("jobs", name)
            self._ended.add(name)
            self._name = None
