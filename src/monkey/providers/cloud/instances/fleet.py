"""All the machines of one provider."""

import asyncio
import contextlib
import time
from collections.abc import Iterable
from dataclasses import replace

from monkey.common.errors import MonkeyError
from monkey.providers.cloud.instances.controller import InstanceController
from monkey.providers.cloud.instances.store import Entry
from monkey.providers.cloud.state import AccountState
from monkey.providers.contract import Machine
from monkey.providers.provisioning.market import Rental
from monkey.spec.job.cloud import MachineRequest
from monkey.spec.job.config import Resources

ANSWER_WITHIN = 2.0  # then a client that waits for a machine is told how far it has got, and asks again
_JUST_TYPED = 5.0


class Fleet:
    """Keeps a controller at work on each machine in the store, and tells the core when one changes."""

    def __init__(self, state: AccountState) -> None:
        self._state = state
        self._context = state.access.context
        self.controllers: dict[str, InstanceController] = {}
        self._by_request: dict[str, InstanceController] = {}  # made by hand, and told of even once they are gone
        self.follow_the_store()

    def follow_the_store(self) -> None:
        for name, entry in self._state.store.entries.items():
            if name not in self.controllers:
                self.controllers[name] = InstanceController(
                    self._state, entry, self._note_change, self._keeps_for_cluster, self._share_budget
                )

    def add(self, rental: Rental, request_id: str | None = None) -> InstanceController:
        entry = Entry(
            rental.name, rental.request, rental.offer, rental.price, rental.idle_timeout, rental.member, request_id
        )
        self._state.store.entries[entry.name] = entry
        self.follow_the_store()
        return self.controllers[entry.name]

    @property
    def silence(self) -> str | None:
        """Why the provider's budget cannot be shared with another machine now."""
        silences = (each.heartbeat.silence for each in self.controllers.values() if self._state.budget is not None)
        return next(filter(None, silences), None)

    async def _share_budget(self) -> None:
        """Each machine must have a deadline that allows for a new one, before that is made."""
        if self._state.budget is not None:
            await asyncio.gather(*(each.heartbeat.confirm() for each in self.controllers.values()))

    def _note_change(self, instance: str) -> None:
        if instance not in self._state.store.entries:
            self.controllers.pop(instance, None)
        self._context.on_news(self._state.launches_on(instance))
        self._context.on_machines()

    def machine(self, name: str) -> Machine:
        controller = self.controllers[name]
        entry, offer = controller.entry, controller.entry.offer
        trouble = None if controller.is_up and not entry.ending else controller.doing
        state = "ending" if entry.ending else None if entry.ready else "starting"
        rental = {"machine_type": offer.machine_type, "zone": offer.zone, "spot": offer.spot, "price": entry.price}
        rental |= {"address": controller.link.address, "cost": entry.cost} | ({"state": state} if state else {})
        rental |= {"cluster": entry.member.cluster, "role": entry.member.role} if entry.member else {}
        if not trouble and not self._state.launches_on(name) and controller.heartbeat.unused_for < 60:
            rental["reason"] = "typing in a terminal there keeps it"
        return replace(entry.rental().machine(trouble), facts={**controller.link.facts, "rental": rental})

    def members(self, cluster: str, *, ending_too: bool = False) -> list[InstanceController]:
        entries = self._state.store.members(cluster)
        return [self.controllers[each.name] for each in entries if ending_too or not each.ending]

    def _keeps_for_cluster(self, controller: InstanceController) -> bool:
        """Whether a machine that has no job is wanted for the sake of its cluster, which stands or sleeps as one."""
        if not (member := controller.entry.member) or self._state.out_of_budget():
            return False
        if member.job and not self._context.wants_its_cluster(member.job):
            controller.end(f"{member.job} no longer needs its cluster")
            return False
        mates, launches_on = self.members(member.cluster), self._state.launches_on
        if any(launches_on(each.entry.name) and not each.is_waiting for each in mates):
            if controller.is_waiting:
                controller.ask()
            return True
        return any(launches_on(each.entry.name) or _is_attended(each) for each in mates)

    async def create(self, request_id: str, request: MachineRequest, wanted: Resources, idle_timeout: float) -> Machine:
        """If one type cannot be had, the next is ordered."""
        deadline = time.monotonic() + ANSWER_WITHIN
        while True:
            stored = (each for each in self.controllers.values() if each.entry.request_id == request_id)
            found = self._by_request.get(request_id) or next(stored, None)
            if found and (found.fatal or (found.entry.ending and found.entry.instance)):
                raise MonkeyError(found.fatal or found.entry.ending)
            if not found or found.entry.ended_at:
                self._state.catalog.keep_fresh()
                if isinstance(
                    planned := self._state.out_of_budget() or self._state.market().plan(request, wanted), str
                ):
                    raise MonkeyError(planned)
                self._by_request[request_id] = self.add(replace(planned, idle_timeout=idle_timeout), request_id)
            elif not found.entry.ending and (found.is_up or time.monotonic() > deadline):
                return self.machine(found.entry.name)
            await asyncio.sleep(0.05)

    async def close(self) -> None:
        for controller in self.controllers.values():
            controller.task.cancel()
        await asyncio.gather(*(each.link.close() for each in self.controllers.values()))


async def delete(controllers: Iterable[InstanceController], why: str, timeout: float) -> dict[str, str | None]:
    """Their jobs are stopped first, as by a preemption. Returns those that are not gone in time, and why."""
    doomed = list(controllers)
    for each in doomed:
        each.heartbeat.evict(f"{each.entry.name} {why}")
        each.end(f"{each.entry.name} {why}")
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(timeout):
            while not all(each.entry.ended_at for each in doomed):
                await asyncio.sleep(0.05)
    return {each.entry.name: each.trouble for each in doomed if not each.entry.ended_at}


def _is_attended(controller: InstanceController) -> bool:
    is_being_made = controller.entry.request_id and not controller.entry.ready
    return bool(is_being_made or (controller.is_up and controller.heartbeat.unused_for < _JUST_TYPED))
