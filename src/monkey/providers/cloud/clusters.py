"""Makes and deletes a provider's named clusters."""

import asyncio
import contextlib
import time
from dataclasses import dataclass, field

from monkey.common.errors import MonkeyError
from monkey.providers.cloud.instances.controller import InstanceController
from monkey.providers.cloud.instances.fleet import ANSWER_WITHIN, Fleet, delete
from monkey.providers.cloud.instances.survey import Survey
from monkey.providers.cloud.state import AccountState
from monkey.providers.contract import Trouble
from monkey.providers.provisioning.market import CLUSTER_TAG, ROLE_TAG
from monkey.spec.job.cloud import HEAD, Cluster

_TO_ANSWER = 10.0
_ROLLING_BACK = 120.0


@dataclass
class _Build:
    """One `monkey create cluster`, with the machines that it ordered, even once they are gone."""

    earlier: Cluster | None
    ordered: dict[str, InstanceController] = field(default_factory=dict)


class Clusters:
    """The `NamedClusters` of a cloud. One that cannot be made whole is rolled back, unless its user says otherwise."""

    def __init__(self, state: AccountState, fleet: Fleet, survey: Survey) -> None:
        self._state = state
        self._store = state.store
        self._fleet = fleet
        self._survey = survey
        self._builds: dict[str, _Build] = {}

    async def check(self, name: str) -> None:
        """Learn which members have gone. One that is only silent may be sound, and its disk is the user's."""
        if controllers := self._fleet.members(name):
            await self._survey.ask()
            answers = await asyncio.gather(*map(_is_silent, controllers))
            if silent := " ".join(each.entry.name for each, answer in zip(controllers, answers, strict=True) if answer):
                raise MonkeyError(
                    f"Part of {name} is running but does not answer, so nothing was changed. Check this computer's "
                    f"network, or give it up with `monkey delete instance {silent}`, and run this again."
                )

    async def create(self, request_id: str, cluster: Cluster, *, roll_back: bool) -> bool:
        """Whether it is whole yet. If not, ask again with the same request."""
        deadline = time.monotonic() + ANSWER_WITHIN
        build = self._builds.get(request_id) or await self._begin(request_id, cluster)
        while not (failure := self._order(request_id, cluster, build)):
            if all(controller.is_up for controller in self._fleet.members(cluster.name)):
                for entry in self._state.market().surplus(cluster):
                    self._fleet.controllers[entry.name].end(f"{cluster.name} was made smaller")
                del self._builds[request_id]
                return True
            if time.monotonic() > deadline:
                return False
            await asyncio.sleep(0.1)
        del self._builds[request_id]
        if not roll_back:
            raise MonkeyError(f"{cluster.name} is not whole: {failure}. What was made stays; run this again to finish.")
        if build.earlier:
            self._store.clusters[cluster.name] = build.earlier
        else:
            self._store.clusters.pop(cluster.name, None)
        self._store.save()
        left = await delete(build.ordered.values(), "was rolled back", _ROLLING_BACK)
        done = f"The core is still deleting {', '.join(left)}" if left else "The machines made just now are deleted"
        raise MonkeyError(f"{cluster.name} could not be made: {failure}. {done}; --keep-partial would keep them.")

    async def delete(self, name: str, timeout: float) -> dict[str, str | None]:
        """Returns the machines that are not gone in time, and why."""
        self._store.clusters.pop(name, None)
        self._store.save()
        self._state.access.context.on_machines()
        return await delete(self._fleet.members(name, ending_too=True), "went with its cluster", timeout)

    async def _begin(self, request_id: str, cluster: Cluster) -> _Build:
        await self._survey.see_to_set_up()
        await self._survey.ask()
        await self.check(cluster.name)
        head = {CLUSTER_TAG: cluster.name, ROLE_TAG: HEAD}
        for other in await self._state.access.call(lambda backend: backend.tagged(head)):
            if other.name not in self._store.entries:
                raise MonkeyError(
                    f"{cluster.name} would have two heads: {other.name} ({other.id}, in {other.zone}) is one, and is "
                    "not this core's. Choose another name, or have its maker delete it."
                )
        self._state.forgive(now=True)
        self._builds[request_id] = build = _Build(self._store.clusters.get(cluster.name))
        self._store.clusters[cluster.name] = cluster
        for entry in self._store.members(cluster.name):
            entry.idle_timeout = self._state.market().idle_timeout(cluster)
        self._store.save()
        self._state.access.context.on_machines()
        return build

    def _order(self, request_id: str, cluster: Cluster, build: _Build) -> str | None:
        """Order what is missing, or say why the cluster cannot be had."""
        if cluster.name not in self._store.clusters:
            return "it was deleted meanwhile"
        build.ordered |= {
            name: each for name, each in self._fleet.controllers.items() if each.entry.request_id == request_id
        }
        if why := self._state.out_of_budget() or next(
            (each.fatal for each in build.ordered.values() if each.fatal), None
        ):
            return why
        for planned in self._state.market().plan_cluster(cluster):
            if isinstance(planned, str):
                return planned
            build.ordered[planned.name] = self._fleet.add(planned, request_id)
        return None


async def _is_silent(controller: InstanceController) -> bool:
    """Of a machine that has been up, and that the cloud does not say has gone."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_TO_ANSWER):
            while controller.entry.ready and not controller.entry.ending:
                with contextlib.suppress(Trouble):  # a core that has just started is still dialling
                    await controller.heartbeat.renew()
                    break
                await asyncio.sleep(0.2)
            return False
    return not controller.entry.ending
