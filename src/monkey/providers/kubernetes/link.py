"""A link to an agent in a pod, which is open only while it is in use."""

import asyncio
import contextlib
import functools
import socket
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace

from monkey.agent.site.layout import Site
from monkey.common.errors import MonkeyError
from monkey.providers.contract import Context, NotSent, Trouble
from monkey.providers.kubernetes.api import Cluster
from monkey.providers.kubernetes.exec import Exec
from monkey.providers.kubernetes.manifests import Manifests
from monkey.providers.transport import bundle
from monkey.providers.transport.connection import Transport
from monkey.providers.transport.link import Fault, Link


class PodLink(Link):
    """The first request opens it, and raises NotSent if there is no pod to reach."""

    def __init__(
        self,
        name: str,
        cluster: Cluster,
        manifests: Manifests,
        context: Context,
        *,
        fetch_limit: int,
        idle_timeout: float,
        find_pod: Callable[[], Awaitable[str]],
        pod_of: Callable[[str], Awaitable[str]],
        on_idle: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        """`find_pod` raises Trouble if there is none just now, and MonkeyError if there can be none.

        `pod_of` names the pod that runs a launch, or raises Trouble.
        """
        self.hopeless: str | None = None  # that MonkeyError
        self._context = context
        self._idle_timeout = idle_timeout
        self._find_pod = find_pod
        self._pod_of = pod_of
        self._cluster = cluster
        self._on_idle = on_idle
        self._pod = ""
        self._wanted = asyncio.Event()
        self._used_at = 0.0
        self._published: str | None = None
        python = manifests.settings.get("python", "python3")
        transport = Transport(lambda: ["sh", "-s"], manifests.site, python, remote=lambda *a: self._exec(self._pod, *a))
        home = Site(context.home.site)
        super().__init__(
            name, transport, home, pace=2.5, fetch_limit=fetch_limit, on_news=context.on_news, on_change=self._publish
        )

    def _exec(self, pod: str, argv: list[str], stream: socket.socket, errors: int) -> Exec:
        assert self._cluster.login
        return Exec(self._cluster.login, pod, argv, stream, errors)

    async def _way_to(self, launch: str) -> tuple[str, Transport]:
        pod = await self._pod_of(launch)
        return pod, replace(self.transport, remote=functools.partial(self._exec, pod))

    @property
    def obstacle(self) -> str | None:
        """Why jobs should wait, or go elsewhere. Being closed for want of use is no reason."""
        return self.trouble if self._wanted.is_set() and self.tried.is_set() and not self.hopeless else None

    def _publish(self, _: Link) -> None:
        if self.obstacle != self._published:
            self._published = self.obstacle
            self._context.on_machines()

    async def ready(self) -> None:
        self._used_at = time.monotonic()
        if not self._wanted.is_set():
            self.tried.clear()
            self._wanted.set()
            self._redial.set()
        await self.tried.wait()
        if self.trouble:
            raise NotSent(self.trouble)

    def _is_idle(self) -> bool:
        if self.bulk.is_busy or len(self._calls) > 1 or (self.obstacle and self._context.jobs_wait()):
            self._used_at = time.monotonic()
        return time.monotonic() - self._used_at > (2 if self.hopeless else self._idle_timeout) and self.tried.is_set()

    async def _session(self) -> tuple[str, int | None]:
        while True:
            if self._wanted.is_set() and self._is_idle():
                self._wanted.clear()
                await self._retire()
            await self._wanted.wait()
            try:
                self._pod, self.hopeless = await self._find_pod(), None
            except (Trouble, MonkeyError) as error:
                self.hopeless = str(error) if isinstance(error, MonkeyError) else None
                return str(error), None
            self._used_at = time.monotonic()
            session = asyncio.create_task(super()._session())
            try:
                while not (session.done() or self._is_idle()):
                    await asyncio.wait([session], timeout=0.5)
                if session.done():
                    return session.result()
                self._wanted.clear()  # whoever comes now waits for the next session
            finally:
                session.cancel()
                await asyncio.wait([session])
            await self._retire()

    async def _retire(self) -> None:
        self._publish(self)
        if self._on_idle:
            with contextlib.suppress(Trouble):  # it ends by itself too
                await self._on_idle()

    def _diagnose(self, said: str, status: int | None, *, dialling: bool) -> str:
        line = said.splitlines()[-1].strip()[:700]
        remedy = None
        if dialling and status in bundle.NO_SITE:
            remedy = (
                "if another user made that folder, give the provider a new `path`; "
                "otherwise make the volume writable for the pod's user, or set `runAsUser` in `pod_template`"
            )
        elif dialling and status in bundle.NO_PYTHON:
            remedy = "choose an `image` with Python 3.8 or newer"
        self.fault = Fault("pod", line, remedy or "check again once that is mended")
        return f"{self.name}: {line}" + (f"; {remedy}" if remedy else "")
