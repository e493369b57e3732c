"""`monkey provider check`, `monkey gc` and `monkey provider remove`, for a cloud."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Collection
from typing import TYPE_CHECKING

from monkey.agent import files
from monkey.agent.cloud import signed
from monkey.common.units import format_money, plural
from monkey.providers.cloud.archive import Archive
from monkey.providers.cloud.backend import Backend, Denied
from monkey.providers.cloud.instances import by_hand
from monkey.providers.contract import Finding, Trouble
from monkey.spec.job.cloud import MachineRequest
from monkey.spec.job.config import Resources

if TYPE_CHECKING:
    from monkey.providers.cloud.provider import CloudProvider

_TIMEOUT = 600


async def examine(cloud: "CloudProvider") -> list[Finding]:
    """All that can be tried without paying for a machine."""
    access, provisioner = cloud.access, cloud.provisioner

    async def set_up() -> str:
        await access.call(lambda backend: backend.check())
        return "the network, the key and the bucket are in place"

    async def machines() -> str:
        await cloud.survey.ask()
        return f"{plural(len(cloud.book.alive()), 'machine')}, of at most {provisioner.max_instances}"

    async def prices() -> str:
        await cloud.catalog.loaded()
        if why := provisioner.lack(MachineRequest(), Resources()):
            raise Trouble(why)
        wish = MachineRequest().over(cloud.spec.options)
        offer = cloud.catalog.matching(wish, Resources())[0]
        image = await access.call(lambda backend: backend.image(wish.base_image, offer))
        return f"{provisioner.quote(MachineRequest(), Resources())}, from {image}"

    def round_trip(backend: Backend) -> str:
        key = f"{access.prefix}check/probe"
        signed.post(vars(backend.bucket.upload(f"{access.prefix}check/")), key, b"probe")
        signed.get(vars(backend.bucket.download(key)))
        backend.bucket.delete([key])
        return "written and read as a machine does it"

    async def budget() -> str:
        if why := provisioner.spent():
            raise Trouble(why)
        limit = "with no budget" if provisioner.budget is None else f"of {format_money(provisioner.budget)}"
        return f"{format_money(cloud.book.spent())} spent, {limit}"

    async def finding(name: str, check: Callable[[], Awaitable[str]]) -> Finding:
        try:
            return Finding(name, True, await check())
        except (Trouble, OSError) as error:
            repair = f"`monkey provider add {cloud.spec.type} --name {cloud.spec.name}` repairs it"
            return Finding(name, False, str(error), repair if name == "bucket" else None)

    checks = {"set-up": set_up, "machines": machines, "prices": prices, "bucket": lambda: access.call(round_trip)}
    return [await finding(name, check) for name, check in {**checks, "budget": budget}.items()]


async def collect_garbage(cloud: "CloudProvider", snapshots: Collection[str]) -> int:
    """Keep these inputs, what machines are publishing, and results that only the bucket has. Gives the bytes freed."""
    machines, results = set(cloud.book.entries), cloud.context.left_at_sites()

    def is_kept(name: str) -> bool:
        machine, launch, *_ = name.split("/")
        return machine in machines or machine in cloud.book.entries or launch in results

    prefix = f"{cloud.access.prefix}machines/"
    freed = await cloud.access.call(lambda backend: Archive(backend.bucket, prefix).keep_only(is_kept))
    return freed + await cloud.input_cache.keep_only(snapshots)


async def take_down(cloud: "CloudProvider", *, bucket: bool) -> list[str]:
    """With `bucket`, its results go too. Returns what was done."""
    access, keepers = cloud.access, list(cloud.keepers.values())
    said = [f"Deleted the machine {entry.name}." for entry in cloud.book.alive()]
    if left := await by_hand.delete(keepers, "went with its provider", _TIMEOUT):
        raise Trouble("; ".join(f"{name} is not gone yet ({why or 'try again'})" for name, why in left.items()))
    if keepers:
        await asyncio.wait([keeper.task for keeper in keepers], timeout=60)
    await cloud.survey.ask()

    def remove(backend: Backend) -> None:
        prefix = access.prefix if bucket else f"{access.prefix}inputs/"
        with contextlib.suppress(Denied):  # it may be gone already
            backend.bucket.delete([key for key, _ in backend.bucket.list(prefix)])
        backend.take_down(said.append, bucket=bucket)

    await access.call(remove)
    cloud.book.forget_costs()
    cloud.book.clusters.clear()
    for name in set(files.names_in(access.folder)) - (set() if bucket else {"account.json"}):
        files.remove(f"{access.folder}/{name}")
    return said
