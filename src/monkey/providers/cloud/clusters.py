"""Makes, keeps and deletes a provider's clusters. Each machine's own life is its keeper's."""

import asyncio
import contextlib
import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from monkey.common.errors import MonkeyError
from monkey.providers.cloud import seats
from monkey.providers.cloud.backend import Offer
from monkey.providers.cloud.instances import by_hand
from monkey.providers.cloud.instances.controller import InstanceController
from monkey.providers.cloud.instances.store import Entry
from monkey.providers.contract import Trouble
from monkey.spec.job.cloud import HEAD, Cluster

if TYPE_CHECKING:
    from monkey.providers.cloud.provider import CloudProvider

_ANSWER_WITHIN = 2.0
_ROLL_CALL = 10.0
_ROLLING_BACK = 120.0
_JUST_TYPED = 5.0


@dataclass
class _Build:
    """One `monkey create cluster`."""

    earlier: Cluster | None
    keepers: dict[str, InstanceController] = field(
        default_factory=dict
    )  # those that it ordered, even once they are gone


class Clusters:
    def __init__(self, cloud: "CloudProvider") -> None:
        self._cloud = cloud
        self._builds: dict[str, _Build] = {}

    def all(self) -> dict[str, Cluster]:
        """A job's own is forgotten with its last machine."""
        book = self._cloud.book
        for cluster in list(book.clusters.values()):
            if cluster.job and not seats.members(book, cluster.name, ending_too=True):
                del book.clusters[cluster.name]
        return book.clusters

    def keepers(self, name: str, *, ending_too: bool = False) -> list[InstanceController]:
        return [self._cloud.keepers[each.name] for each in seats.members(self._cloud.book, name, ending_too=ending_too)]

    def launches(self, name: str) -> list[str]:
        keepers = self.keepers(name, ending_too=True)
        return [launch for each in keepers for launch in self._cloud.launches_on(each.entry.name)]

    def tend(self, keeper: InstanceController) -> bool:
        """Whether a machine that has no job is wanted for the sake of its cluster, which stands or sleeps as one."""
        if not (seat := keeper.entry.seat) or self._cloud.provisioner.spent():
            return False
        if seat.job and not self._cloud.context.wants_its_cluster(seat.job):
            keeper.end(f"{seat.job} no longer needs its cluster")
            return False
        mates = self.keepers(seat.cluster)
        if any(self._cloud.launches_on(each.entry.name) and not each.is_waiting for each in mates):
            if keeper.is_waiting:
                keeper.ask()
            return True
        return any(self._cloud.launches_on(each.entry.name) or _is_attended(each) for each in mates)

    def overhead(self, entry: Entry) -> float:
        """This machine's share of the hourly price of those that stand idle in a job's own cluster."""
        if not (entry.seat and entry.seat.job):
            return 0
        made = [each for each in seats.members(self._cloud.book, entry.seat.cluster) if each.instance]
        idle = [each for each in made if not self._cloud.launches_on(each.name)]
        return sum(each.price for each in idle) / max(1, len(made) - len(idle))

    def nearest(self, entry: Entry, offers: list[Offer]) -> Offer:
        """The best, in the zone of its cluster's other machines if it can be: traffic between zones is billed."""
        mates = seats.members(self._cloud.book, entry.seat.cluster) if entry.seat else []
        zones = [each.offer.zone for each in mates if each.instance] or [each.offer.zone for each in mates[:1]]
        return max(offers, key=lambda offer: zones.count(offer.zone))

    async def call_the_roll(self, name: str) -> None:
        """Learn which members have gone. One that is only silent may be sound, and its disk is the user's."""
        if keepers := self.keepers(name):
            await self._cloud.survey.ask()
            answers = await asyncio.gather(*map(_is_silent, keepers))
            if silent := " ".join(each.entry.name for each, answer in zip(keepers, answers, strict=True) if answer):
                raise MonkeyError(
                    f"Part of {name} is running but does not answer, so nothing was changed. Check this computer's "
                    f"network, or give it up with `monkey delete instance {silent}`, and run this again."
                )

    async def create(self, request: str, cluster: Cluster, *, roll_back: bool) -> bool:
        """Whether it is whole yet. If not, ask again with the same request."""
        cloud, deadline = self._cloud, time.monotonic() + _ANSWER_WITHIN
        build = self._builds.get(request) or await self._begin(request, cluster)
        while not (failure := self._order(request, cluster, build)):
            if all(keeper.is_up for keeper in self.keepers(cluster.name)):
                for entry in seats.surplus(cloud.book, cluster):
                    cloud.keepers[entry.name].end(f"{cluster.name} was made smaller")
                del self._builds[request]
                return True
            if time.monotonic() > deadline:
                return False
            await asyncio.sleep(0.1)
        del self._builds[request]
        if not roll_back:
            raise MonkeyError(f"{cluster.name} is not whole: {failure}. What was made stays; run this again to finish.")
        if build.earlier:
            cloud.book.clusters[cluster.name] = build.earlier
        else:
            cloud.book.clusters.pop(cluster.name, None)
        cloud.book.save()
        left = await by_hand.delete(list(build.keepers.values()), "was rolled back", _ROLLING_BACK)
        done = f"The core is still deleting {', '.join(left)}" if left else "The machines made just now are deleted"
        raise MonkeyError(f"{cluster.name} could not be made: {failure}. {done}; --keep-partial would keep them.")

    async def delete(self, name: str, timeout: float) -> dict[str, str | None]:
        """Returns the machines that are not gone in time, and why."""
        self._cloud.book.clusters.pop(name, None)
        self._cloud.book.save()
        self._cloud.context.on_machines()
        return await by_hand.delete(self.keepers(name, ending_too=True), "went with its cluster", timeout)

    async def _begin(self, request: str, cluster: Cluster) -> _Build:
        cloud = self._cloud
        await cloud.see_to_set_up()
        await cloud.survey.ask()
        await self.call_the_roll(cluster.name)
        head = {seats.CLUSTER_TAG: cluster.name, seats.ROLE_TAG: HEAD}
        for other in await cloud.access.call(lambda backend: backend.tagged(head)):
            if other.name not in cloud.book.entries:
                raise MonkeyError(
                    f"{cluster.name} would have two heads: {other.name} ({other.id}, in {other.zone}) is one, and is "
                    "not this core's. Choose another name, or have its maker delete it."
                )
        cloud.provisioner.forgive(now=True)
        self._builds[request] = build = _Build(cloud.book.clusters.get(cluster.name))
        cloud.book.clusters[cluster.name] = cluster
        for entry in seats.members(cloud.book, cluster.name):
            entry.idle_timeout = seats.idle_timeout(cloud.provisioner, cluster)
        cloud.book.save()
        cloud.context.on_machines()
        return build

    def _order(self, request: str, cluster: Cluster, build: _Build) -> str | None:
        """Order what is missing, or say why the cluster cannot be had."""
        cloud = self._cloud
        if cluster.name not in cloud.book.clusters:
            return "it was deleted meanwhile"
        build.keepers |= {name: each for name, each in cloud.keepers.items() if each.entry.request == request}
        if why := cloud.provisioner.spent() or next(
            (each.fatal for each in build.keepers.values() if each.fatal), None
        ):
            return why
        for ordered in seats.fill(cloud.provisioner, cluster):
            if isinstance(ordered, str):
                return ordered
            build.keepers[ordered.name] = cloud.keepers[ordered.name]
            build.keepers[ordered.name].entry.request = request
        return None


def _is_attended(keeper: InstanceController) -> bool:
    is_being_made = keeper.entry.request and not keeper.entry.ready
    return bool(is_being_made or (keeper.is_up and keeper.lease.state.get("unused_for", _JUST_TYPED) < _JUST_TYPED))


async def _is_silent(keeper: InstanceController) -> bool:
    """Of a machine that has been up, and that the cloud does not say has gone."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_ROLL_CALL):
            while keeper.entry.ready and not keeper.entry.ending:
                with contextlib.suppress(Trouble):  # a core that has just started is still dialling
                    await keeper.lease.renew()
                    break
                await asyncio.sleep(0.2)
            return False
    return not keeper.entry.ending
