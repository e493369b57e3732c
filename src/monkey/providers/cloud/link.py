"""The way to a cloud machine's files: over ssh while it answers, and through the bucket when it does not."""

import asyncio
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from monkey.agent import files
from monkey.agent.messages import Report
from monkey.agent.server import browse
from monkey.agent.site.facts import HeldCheckpoint
from monkey.agent.site.layout import Site
from monkey.agent.storage import trees
from monkey.agent.storage.outline import Part
from monkey.agent.storage.transfer import Chooser
from monkey.providers.cloud import boot
from monkey.providers.cloud.access import Access
from monkey.providers.cloud.archive import Archive, Status
from monkey.providers.cloud.backend import Instance
from monkey.providers.transport.bulk import Bulk
from monkey.providers.transport.connection import Transport
from monkey.providers.transport.link import Link
from monkey.providers.transport.openssh import OpenSsh

T = TypeVar("T")


class CloudLink(Link):
    """The link to one machine of a cloud. It dials only once the machine has an address."""

    def __init__(
        self, name: str, access: Access, on_news: Callable[[Iterable[str]], None], on_change: Callable[[Link], None]
    ) -> None:
        self.access = access
        self.home = Site(access.context.home.site)
        self.prefix = f"{access.prefix}machines/{name}/"
        self.address: str | None = None
        self.known_hosts = f"{access.folder}/{name}.known_hosts"
        self.reported: dict[str, HeldCheckpoint] = {}  # each launch's newest checkpoint, as the machine told it
        self._addressed = asyncio.Event()
        limit = access.spec.fetch_limit
        nowhere = Transport(lambda: ["false"], boot.SITE)
        super().__init__(name, nowhere, self.home, pace=2.0, fetch_limit=limit, on_news=on_news, on_change=on_change)
        self.trouble = f"{name} has no address"
        self.bulk = _Bulk(self)

    @property
    def site(self) -> str:
        return self.name

    def dial(self, instance: Instance) -> None:
        """Nothing changes until the cloud tells a new way to it."""
        if instance.shell and not self._addressed.is_set():
            self.transport = Transport(lambda: list(instance.shell), instance.site or boot.SITE)
        elif instance.address and instance.address != self.address and not instance.shell:
            self.transport = self._over_ssh(instance.address)
        else:
            return
        self.address, self.bulk.transport = instance.address, self.transport
        self._addressed.set()

    def _over_ssh(self, address: str) -> Transport:
        # The host key is filed under the machine's name, since addresses pass from one machine to the next.
        settings = {
            "HostKeyAlias": self.name,
            "UserKnownHostsFile": _quoted(self.known_hosts),
            "StrictHostKeyChecking": "accept-new",
            "CheckHostIP": "no",
            "IdentityFile": _quoted(self.access.key),
            "IdentitiesOnly": "yes",
            "PreferredAuthentications": "publickey",
            "User": boot.USER,
        }
        options = tuple(f"-o{key}={value}" for key, value in settings.items())
        ssh = OpenSsh(self.access.context.home, self.access.spec.name, address, options, timeout=5)
        # A refused login is tried again: the machine lets nobody in until it is ready.
        return Transport(ssh.shell, boot.SITE, ssh=ssh)

    async def _keep_connected(self) -> None:
        await self._addressed.wait()
        await super()._keep_connected()

    async def select(self, snapshot: str, include: Sequence[str], exclude: Sequence[str]) -> str:
        """An output that was too large to bring home is read from the bucket, since the machine will not last."""
        wanted = trees.glob_filter(include, exclude)
        return await self.archive(lambda archive: archive.fetch_output(snapshot, self.home.store, wanted))

    async def list_output(
        self, source: browse.Source, path: str, earlier: browse.Earlier = ()
    ) -> browse.Listing | None:
        if root := source.get("snapshot"):
            return browse.listing(await self._files_of(root), path, earlier)
        return await super().list_output(source, path, earlier)

    async def event_files(self, source: browse.Source, earlier: browse.Earlier = ()) -> dict[str, int] | None:
        if root := source.get("snapshot"):
            return browse.events_among(await self._files_of(root), earlier)
        return await super().event_files(source, earlier)

    async def _files_of(self, root: str) -> Iterator[browse.File]:
        return browse.stored_files(await self.archive(lambda archive: archive.output(root)[1]), root)

    async def archive(self, work: Callable[[Archive], T]) -> T:
        return await self.access.call(lambda cloud: work(Archive(cloud.bucket, self.prefix)))

    def note_report(self, launch: str, report: Report) -> None:
        if report["checkpoint"]:
            self.reported[launch] = report["checkpoint"]
        if any(member.get("unpublished") for member in report["members"]):
            self.fetch_limit = sys.maxsize  # nothing may be left on a machine that is about to go

    def newest_checkpoint(self, launch: str, status: Status) -> HeldCheckpoint | None:
        """One that came home over ssh may be newer than the last that reached the bucket."""
        published = status["checkpoint"]
        own: HeldCheckpoint | None = files.read_json(self.pulled_path(launch))
        store = self.home.checkpoints(self.home.launch(launch).job).store
        if own and store.has_tree(own["digest"]) and not (published and published["at"] > own["at"]):
            return own
        return published

    def pulled_path(self, launch: str) -> str:
        return f"{self.home.launch(launch).logs}/checkpoint.json"


class _Bulk(Bulk):
    def __init__(self, link: CloudLink) -> None:
        super().__init__(link.name, link.transport, link.home, link.ready, link._on_refusal)
        self.link = link

    async def pull(self, root: str, job: str) -> None:
        if not self.link.trouble:
            await super().pull(root, job)
        elif not self.home.store.has_tree(root):
            await self.link.archive(lambda archive: archive.fetch_output(root, self.home.store))

    async def pull_part(self, root: str, job: str, choose: Chooser) -> Part:
        if not self.link.trouble:
            return await super().pull_part(root, job, choose)
        siblings = [self.home.checkpoints(job).store]
        return await self.link.archive(lambda archive: archive.fetch_part(root, self.home.store, siblings, choose))

    async def pull_checkpoint(self, job: str, launch: str, reported: str) -> str:
        store = self.home.checkpoints(job).store
        if store.has_tree(reported):
            return reported
        if self.link.trouble:
            return await self.link.archive(lambda each: each.fetch(launch, "checkpoint", store, [self.home.store]))
        known = self.link.reported.get(launch, {"at": 0})
        root = await super().pull_checkpoint(job, launch, reported)
        os.makedirs(self.home.launch(launch).logs, exist_ok=True)
        files.write_json(self.link.pulled_path(launch), {**known, "digest": root})
        return root

    async def read(self, launch: str, stream: tuple[int, int, str], start: int, end: int) -> bytes:
        if not self.link.trouble:
            return await super().read(launch, stream, start, end)
        return await self.link.archive(lambda archive: b"".join(archive.read(launch, stream, start, end)))

    async def read_output(self, source: dict[str, str], path: str, start: int, end: int) -> bytes:
        if "snapshot" not in source:
            return await super().read_output(source, path, start, end)
        return await self.link.archive(lambda archive: archive.read_output(source["snapshot"], path, start, end))

    async def mirror(self, launch: str, stream: tuple[int, int, str], end: int, *, durable: bool) -> None:
        path = self.home.launch(launch).stream_path(*stream)
        if self.link.trouble and files.size_of(path) < end:
            await self.link.archive(lambda archive: archive.mirror(launch, stream, end, path))
        await super().mirror(launch, stream, end, durable=durable)


def _quoted(path: str) -> str:
    """As a value of ssh's configuration."""
    return '"{}"'.format(path.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%"))
