"""A provider that makes its machines when jobs need them, and ends them when none does."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from typing import ClassVar

from monkey.agent.messages import Report
from monkey.agent.site.order import Cause, Order, Private
from monkey.providers import sources
from monkey.providers.base.reports import read_report
from monkey.providers.cloud import checkup
from monkey.providers.cloud.access import Access
from monkey.providers.cloud.instances.controller import InstanceController
from monkey.providers.cloud.instances.fleet import Fleet
from monkey.providers.cloud.instances.store import store_at
from monkey.providers.cloud.instances.survey import Survey
from monkey.providers.cloud.link import CloudLink
from monkey.providers.cloud.provisioner import CloudProvisioner
from monkey.providers.cloud.state import AccountState
from monkey.providers.contract import (
    Action,
    Capabilities,
    Context,
    Draft,
    Finding,
    Machine,
    NotSent,
    Presence,
    Seen,
    Trouble,
)
from monkey.providers.transport.connection import in_thread
from monkey.spec.providers.provider import ProviderSpec


async def _defaults(draft: Draft, context: Context) -> dict[str, str]:
    return await in_thread(lambda: Access(draft.spec, context, draft.environ).backend().defaults())


async def _set_up(draft: Draft, context: Context) -> list[str]:
    """Returns what was made or found."""
    access, said = Access(draft.spec, context, draft.environ), list[str]()
    await in_thread(lambda: access.set_up(said.append))
    if not (store := store_at(access.folder)).is_known:
        store.compare(await access.call(lambda backend: backend.instances()), context.billed(access.spec.name))
    return said


class CloudProvider:
    """The provider for every cloud, which supplies only a `Backend`.

    It runs launches on the machines of its fleet. While a machine does not answer, and once it has gone, it reads what
    the machine published to the bucket. The making of machines is its `provisioner`'s.
    """

    actions: ClassVar[dict[str, Action]] = {"defaults": _defaults, "set-up": _set_up}

    @staticmethod
    def capabilities(spec: ProviderSpec) -> Capabilities:
        return Capabilities(makes_machines=True)

    @staticmethod
    def has_machines(spec: ProviderSpec, context: Context) -> bool:
        return bool(store_at(context.home.join("clouds", spec.name)).entries)

    def __init__(self, spec: ProviderSpec, context: Context) -> None:
        self.spec = spec
        self.lost_after: float = spec.options.get("lost_after", 600)
        access = Access(spec, context)
        access.refuse_to_move()
        self.state = AccountState(access)
        self.fleet = Fleet(self.state)
        self._survey = Survey(self.state, self.fleet)
        self.provisioner = CloudProvisioner(self.state, self.fleet, self._survey)
        self._unsent_stops: set[str] = set()  # for machines that have yet to answer
        self._archived: dict[str, CloudLink] = {}
        self._pulses: dict[str, object] = {}

    def machines(self) -> list[Machine]:
        return [self.fleet.machine(name) for name, each in self.fleet.controllers.items() if not each.entry.ended_at]

    def site(self, instance: str) -> CloudLink:
        if controller := self.fleet.controllers.get(instance):
            return controller.link
        if instance not in self._archived:
            self._archived[instance] = CloudLink(instance, self.state.access, lambda _: None, lambda _: None)
            self._archived[instance].trouble = f"{instance} has been deleted"
        return self._archived[instance]

    def plan(self, instance: str, order: Order) -> str:
        return f"Its files would go to the bucket, and from there to {instance}."

    async def start(self, instance: str, order: Order, private: Private, say: Callable[[str], None]) -> Seen:
        controller = self.fleet.controllers[instance]
        link = controller.link
        await controller.heartbeat.renew()
        while "report" not in (answer := await link.start(order, private)):
            for root in answer["missing"]:
                await self.provisioner.upload(root, say)
                say(f"{instance} is fetching its files from the bucket")
                try:
                    await link.fetch_packs(*await self.provisioner.input_cache.links(root))
                except Trouble:
                    self.provisioner.input_cache.doubt(root)
                    raise
            if answer.get("missing_checkpoint") and order.checkpoint:
                say(f"sending its checkpoint to {instance}")
                await link.bulk.push([order.checkpoint], order.job)
            await sources.supply(link, answer)
        return read_report(answer["report"], instance)

    async def stop(self, instance: str, launch: str, *, hard: bool) -> None:
        if (controller := self.fleet.controllers.get(instance)) and controller.entry.ready:
            await controller.link.stop(launch, hard=hard)
        else:
            self._unsent_stops.add(launch)

    async def release(self, instance: str, launch: str, *, keep_logs: bool) -> None:
        if (controller := self.fleet.controllers.get(instance)) and controller.is_up:
            await controller.link.release(launch, keep_logs=keep_logs)
        self._pulses.pop(launch, None)
        self.provisioner.seen_running.pop(launch, None)
        self._unsent_stops.discard(launch)

    async def observe(self, instance: str, launches: list[str]) -> dict[str, Seen]:
        controller = self.fleet.controllers.get(instance)
        if controller and not controller.entry.ready:  # so nothing has been sent to it
            over = bool(controller.entry.ending and not controller.fatal)
            return {
                name: Seen(Presence.GONE, stopped=over or name in self._unsent_stops, site=instance)
                for name in launches
            }
        if controller and controller.is_up:
            with contextlib.suppress(Trouble):
                reports = await controller.link.observe(launches)
                if controller.entry.ending and (late := [name for name in launches if not reports[name]["members"]]):
                    for name in late:
                        await controller.link.stop(name, hard=False)
                    reports = await controller.link.observe(launches)
                return {name: self._read(controller, name, reports[name]) for name in launches}
        return {name: await self._observe_in_bucket(instance, name) for name in launches}

    def _read(self, controller: InstanceController, launch: str, report: Report) -> Seen:
        controller.link.note_report(launch, report)
        seen = read_report(report, controller.entry.name)
        if not seen.done:
            self.provisioner.seen_running[launch] = time.time()
        for member in seen.members:
            if member.ending and member.ending.cause == Cause.PREEMPTED:  # before its job can be placed there again
                self.state.note_preemption(controller.entry.offer.zone)
                controller.end(member.ending.detail or Cause.PREEMPTED)
        return seen

    async def _observe_in_bucket(self, instance: str, launch: str) -> Seen:
        controller = self.fleet.controllers.get(instance)  # it may have come since the last launch was looked at
        link, was_known = self.site(instance), self.state.store.is_known
        is_gone = not controller or controller.entry.ended_at
        status = await link.archive(lambda archive: archive.status(launch))
        if controller and status and self._pulses.setdefault(launch, status["now"]) != status["now"]:
            self._pulses[launch], controller.alive_at = status["now"], time.monotonic()
            self.provisioner.seen_running[launch] = status["now"]
        if not (status and status["member"].get("done")):
            if not was_known:  # so a machine that it lacks may well be running
                with contextlib.suppress(NotSent):
                    await self._survey.know_the_machines()
                return Seen(Presence.UNKNOWN, self.state.store.trouble)
            if not is_gone:
                return Seen(Presence.UNKNOWN, controller.doing if controller else None)
        why = (controller and controller.entry.ending) or f"{instance} is gone"
        if not status:
            return Seen(Presence.GONE, why, stopped=True, site=instance)
        member = status["member"]
        if not member.get("done"):  # whatever its command did, its outputs went with the machine
            ending = member.get("ending")
            if not ending or ending["cause"] not in (Cause.PREEMPTED, Cause.BUDGET):
                ending = {"cause": Cause.PREEMPTED, "detail": why, "at": status["now"]}
            member = {"began_at": status["now"], **member, "ending": ending, "done": True, "stage": None}
        checkpoint = link.newest_checkpoint(launch, status)
        report = Report(now=time.time(), stopped=True, members=[member], checkpoint=checkpoint, lagging=False)
        return self._read(controller, launch, report) if controller else read_report(report, instance)

    async def examine(self, instance: str) -> list[Finding]:
        """The account, as its machines come and go."""
        return await checkup.examine(self.state, self._survey)

    async def refresh(self, *, log_in: bool = False) -> None:
        if log_in and self.state.forgive(now=True):
            self.state.access.context.on_machines()

    async def close(self) -> None:
        self.provisioner.is_closed = True
        self.state.store.save_costs(now=True)
        self.state.catalog.close()
        self._survey.task.cancel()
        await self.fleet.close()
        await asyncio.gather(*(link.close() for link in self._archived.values()))
