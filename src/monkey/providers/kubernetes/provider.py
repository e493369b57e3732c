"""What is common to clusters with a shared volume and without: a Job and a Secret for each launch."""

import asyncio
import contextlib
import io
import json
import time
from collections.abc import Callable
from dataclasses import replace

from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import walk_tree

from monkey.agent.messages import Ticket
from monkey.agent.site.order import Order, Private
from monkey.common.errors import MonkeyError
from monkey.providers.base.engines import EngineProvider
from monkey.providers.base.status_poller import Status, StatusPoller
from monkey.providers.contract import Context, Finding, Machine, Postponed, Seen, Trouble
from monkey.providers.kubernetes import gpus, rights, states
from monkey.providers.kubernetes.api import Cluster, Refusal
from monkey.providers.kubernetes.exec import write_file
from monkey.providers.kubernetes.jobs import Jobs
from monkey.providers.kubernetes.manifests import CORE, NAME, PRIVATE_FILE, Manifests, Object
from monkey.providers.transport.batching import Shared
from monkey.spec.providers.provider import ProviderSpec

_AFTER_A_REFUSAL = 5.0


class KubernetesProvider(EngineProvider):
    """Gives each launch to the cluster as a Job. One that the cluster will not take yet counts as queued."""

    title = "Kubernetes"

    def __init__(self, spec: ProviderSpec, context: Context, site: str) -> None:
        super().__init__(spec, context)
        self.cluster = Cluster(context.home, spec.options)
        self.manifests = Manifests(spec.options, context.core_id, site)
        self.poller = StatusPoller(
            self._list, context.on_news, usually=1.5, at_most=0.5, when_calm=spec.options.get("poll", 15)
        )
        self.jobs = Jobs(self.cluster, context.home.join("kubernetes"))
        self.listed: dict[str, Object | None] = {}  # each launch's Job
        self._pods: dict[str, str | None] = {}  # and the pod that runs it
        self._trouble: str | None = None
        self._refused: tuple[float, str] = (0, "")
        self._nodes: list[dict[str, str]] = []
        self._listing_nodes: Shared[None] = Shared()
        self._first_login = asyncio.create_task(self._keep_trying_to_log_in())

    async def _keep_trying_to_log_in(self) -> None:
        while not self.cluster.login:
            await self.refresh()
            self.context.on_machines()
            await asyncio.sleep(5 if self._trouble else 0)

    @property
    def identity(self) -> str:
        login = self.cluster.login
        return f"{login.server}, namespace {login.namespace}" if login else ""

    def machines(self) -> list[Machine]:
        connecting = not (self.cluster.login or self._trouble)
        trouble = f"reading the kubeconfig of {self.spec.name}" if connecting else self._trouble
        facts = {"site": self.manifests.site}
        return [
            Machine(
                self.spec.name,
                trouble=trouble,
                connecting=connecting,
                site=self.identity,
                facts=facts,
                engine="kubernetes",
            )
        ]

    def _job(self, order: Order, *, has_secrets: bool, uid: int | None) -> Object:
        terms = gpus.expressions(order.request.get("gpu_type"), self._nodes)
        return self.manifests.job(order, has_secrets=has_secrets, uid=uid, gpu_terms=terms)

    def plan(self, instance: str, order: Order) -> str:
        builds = order.env_type == "docker" and order.env_file and not order.image
        shown = replace(order, image=f"{self.spec.options.get('registry')}/monkey-env") if builds else order
        manifest, text, yaml = self._job(shown, has_secrets=bool(order.secrets), uid=None), io.StringIO(), YAML()
        walk_tree(manifest)
        yaml.width = 200
        yaml.dump(manifest, text)
        first = f"{order.env_file} would be built and pushed if it has changed. " if builds else ""
        return f"{first}This Job would be created at {self.identity or self.spec.name}:\n\n{text.getvalue()}"

    async def prepared(self, order: Order, private: Private, say: Callable[[str], None]) -> tuple[Order, Private]:
        """As they are to be left at the site."""
        if time.monotonic() < self._refused[0] and not order.within:
            raise Postponed(self._refused[1])
        order = await self.with_built_image(order, say)
        if order.env_type == "docker" and not order.image:
            lack = f"a `registry` for {self.spec.name} to push it to" if order.env_file else "an `image` in job.yml"
            raise MonkeyError(f"{order.env_file or '`env_type: docker`'} needs {lack}; add one and `monkey retry`")
        image = order.image or order.request.get("image", self.manifests.image)
        return replace(order, image=image), Private(file=PRIVATE_FILE) if private.portable() else Private()

    async def start_in_shell(self, instance: str, order: Order, private: Private, say: Callable[[str], None]) -> Seen:
        """It gets no Job and no Secret. Its secrets go into the memory of the shell's pod, and stay off the volume."""
        order, at_site = await self.prepared(order, private, say)
        if at_site.file:
            at_site = Private(file=f"/dev/shm/monkey-{self.manifests.name(order.launch)}.json")
            data = json.dumps(private.portable()).encode()
            await write_file(self.cluster, await self.pod_of(order.within or ""), at_site.file or "", data)
        await self.stage(instance, order, at_site, say)
        return await self.look(instance, order.launch)

    async def create(self, order: Order, private: Private, uid: int | None) -> None:
        if order.request.get("gpu_type"):
            await self._listing_nodes.run(None, self._list_nodes)
        try:
            if private.portable():
                await self.cluster.create("secrets", self.manifests.secret(order, private))
            await self.jobs.create(self._job(order, has_secrets=bool(private.portable()), uid=uid))
        except Trouble as error:
            if isinstance(error, Refusal) and error.status in (400, 413, 422):
                raise MonkeyError(f"{error}; `monkey run --dry-run` shows the manifest") from None
            self._refused = time.monotonic() + _AFTER_A_REFUSAL, str(error)
            raise Postponed(str(error)) from None

    async def _list_nodes(self) -> None:
        with contextlib.suppress(Trouble):  # the Role does not allow it
            self._nodes = [node["metadata"].get("labels", {}) for node in await self.cluster.list("nodes")]

    async def pod_of(self, launch: str) -> str:
        launch = self.shells.get(launch, launch)
        if not (pod := self._pods.get(launch)):  # It may have started since the last poll.
            found = await states.survey(self.cluster, f"{NAME}={self.manifests.name(launch)}")
            pod = next((each.status.where for each in found.values()), None)
        if not pod:
            raise Trouble("its pod is not running")
        return pod

    async def revoke(self, instance: str, launch: str) -> None:
        await self.jobs.delete(self.manifests.name(launch))

    async def delete(self, launch: str) -> None:
        self.poller.forget(launch)
        await self.jobs.delete(name := self.manifests.name(launch))
        try:
            await self.cluster.delete("secrets", name)
        except Refusal as refusal:
            if refusal.status != 403:  # with no right to Secrets, none was made
                raise

    async def _list(self, tickets: dict[str, Ticket | None]) -> dict[str, Status]:
        names = {launch: self.manifests.name(launch) for launch in tickets}
        found = await self.jobs.survey(f"{CORE}={self.context.core_id}", list(names.values()))
        self.listed = {launch: found[name].job for launch, name in names.items()}
        self._pods = {launch: found[name].status.where for launch, name in names.items()}
        return {launch: found[name].status for launch, name in names.items()}

    async def examine(self, instance: str) -> list[Finding]:
        try:
            missing = await rights.missing(self.cluster)
        except Trouble as error:
            return [Finding("cluster", False, str(error), "see that `kubectl get pods` works with this kubeconfig")]
        return [Finding("cluster", True, self.identity), rights.finding(missing)]

    async def refresh(self, *, log_in: bool = False) -> None:
        try:
            await self.cluster.log_in()
            self._trouble = None
        except Trouble as error:
            self._trouble = None if self.cluster.login else str(error)

    async def close(self) -> None:
        self._first_login.cancel()
        await self.poller.close()
        await self.cluster.close()
