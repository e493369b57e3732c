"""A provider that makes its machines when jobs need them, and ends them when none does."""

import asyncio
import contextlib
import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from monkey.agent.site.layout import Site
from monkey.agent.site.order import Cause, Order, Private
from monkey.common.units import format_size
from monkey.providers import sources
from monkey.providers.base.reports import read_report
from monkey.providers.cloud import maintenance
from monkey.providers.cloud.access import Access
from monkey.providers.cloud.backend import Denied
from monkey.providers.cloud.catalog import Catalog
from monkey.providers.cloud.clusters import Clusters
from monkey.providers.cloud.input_cache import InputCache
from monkey.providers.cloud.instances.controller import InstanceController
from monkey.providers.cloud.instances.provisioner import Provisioner, describe
from monkey.providers.cloud.instances.store import Entry, book_at
from monkey.providers.cloud.instances.survey import Survey
from monkey.providers.cloud.link import CloudLink
from monkey.providers.contract import Capabilities, Context, Finding, Gpu, Machine, NotSent, Presence, Seen, Trouble
from monkey.spec.job.cloud import MachineRequest
from monkey.spec.job.config import Resources
from monkey.spec.providers.provider import ProviderSpec

log = logging.getLogger(__name__)


class CloudProvider:
    @staticmethod
    def capabilities(spec: ProviderSpec) -> Capabilities:
        return Capabilities(makes_machines=True)

    def __init__(self, spec: ProviderSpec, context: Context) -> None:
        self.spec = spec
        self.context = context
        self.lost_after: float = spec.options.get("lost_after", 600)
        self.boot_timeout: float = spec.options.get("boot_timeout", 1200)
        self.access = Access(spec, context)
        self.access.refuse_to_move()
        self.book = book_at(f"{self.access.folder}/machines.json")
        self.catalog = Catalog(self.access, context.on_machines)
        self.provisioner = Provisioner(spec, self.book, self.catalog, self._keep)
        self.input_cache = InputCache(self.access, Site(context.home.site).store)
        self.survey = Survey(self)
        self.clusters = Clusters(self)
        self.bad_boots: Counter[MachineRequest] = Counter()  # in a row
        self.keepers: dict[str, InstanceController] = {}
        self.requests: dict[
            str, InstanceController
        ] = {}  # of machines made by hand, which are told of even once they are gone
        self.ran_until: dict[str, float] = {}  # when each launch was last known to be under way
        self._unsent_stops: set[str] = set()  # for machines that have yet to answer
        self._archived: dict[str, CloudLink] = {}
        self._pulses: dict[str, object] = {}
        self._is_closed = False
        for entry in self.book.entries.values():
            self._keep(entry)

    def _keep(self, entry: Entry) -> Machine:
        self.keepers[entry.name] = InstanceController(self, entry)
        return self.machine(entry.name)

    @property
    def trouble(self) -> str | None:
        return self.survey.trouble or self.provisioner.spent()

    def launches_on(self, instance: str) -> list[str]:
        return self.context.launches_on(self.spec.name, instance)

    def note_change(self, instance: str) -> None:
        if instance not in self.book.entries:
            self.keepers.pop(instance, None)
        self.context.on_news(self.launches_on(instance))
        self.context.on_machines()

    def machines(self) -> list[Machine]:
        return [self.machine(name) for name, keeper in self.keepers.items() if not keeper.entry.ended_at]

    def machine(self, name: str) -> Machine:
        keeper = self.keepers[name]
        entry, offer = keeper.entry, keeper.entry.offer
        trouble = None if keeper.is_up and not entry.ending else keeper.doing
        state = "ending" if entry.ending else None if entry.ready else "starting"
        rental = {"machine_type": offer.machine_type, "zone": offer.zone, "spot": offer.spot, "price": entry.price}
        rental |= {"address": keeper.link.address, "cost": entry.cost} | ({"state": state} if state else {})
        rental |= {"cluster": entry.seat.cluster, "role": entry.seat.role} if entry.seat else {}
        if not trouble and not self.launches_on(name) and keeper.lease.state.get("unused_for", math.inf) < 60:
            rental["reason"] = "typing in a terminal there keeps it"
        gpus = tuple(Gpu(index, name=offer.gpu_name) for index in range(offer.gpus))
        facts = {**keeper.link.facts, "rental": rental}
        return Machine(name, offer.cpus, offer.memory, gpus, trouble=trouble, site=name, facts=facts)

    def site(self, instance: str) -> CloudLink:
        if keeper := self.keepers.get(instance):
            return keeper.link
        if instance not in self._archived:
            self._archived[instance] = CloudLink(instance, self.access, lambda _: None, lambda _: None)
            self._archived[instance].trouble = f"{instance} has been deleted"
        return self._archived[instance]

    def sample(self, wish: MachineRequest, wanted: Resources) -> Machine | None:
        """Stands for the machine that it would make, in a dry run."""
        wish = wish.over(self.spec.options)
        if not (offers := self.catalog.matching(wish, wanted)):
            return None
        offer = next(iter(self.provisioner.zones(offers[0], wish)), offers[0])
        return Machine(f"a new {describe(offer, self.catalog.price(wish, offer))}, in {offer.zone}")

    def plan(self, instance: str, order: Order) -> str:
        return f"Its files would go to the bucket, and from there to {instance}."

    async def provision(self, instance: str, roots: Sequence[str], say: Callable[[str], None]) -> None:
        """Put a job's files in the bucket, then wait for its machine. Raises MonkeyError if none would do."""
        if not (keeper := self.keepers.get(instance)):
            raise NotSent(f"{instance} is gone")
        try:
            await self.see_to_set_up()
            for root in roots:
                await self._stock(root, say)
        except Denied as error:
            self.provisioner.note_bucket_refusal(str(error))
            raise NotSent(f"{self.spec.name} refused its files") from None
        keeper.ask()
        while True:
            keeper.raise_if_lost()
            if self._is_closed:
                raise Trouble(f"the settings of {self.spec.name} have changed")
            if keeper.is_up:
                return
            say(keeper.doing or "")
            await asyncio.sleep(0.1)

    async def see_to_set_up(self) -> None:
        """It may have been written into providers.yml by hand."""
        if not self.access.is_set_up:
            await self.access.call(lambda _: self.access.set_up(log.info))

    async def _stock(self, root: str, say: Callable[[str], None]) -> None:
        loop = asyncio.get_running_loop()

        def progress(done: int, total: int) -> None:
            loop.call_soon_threadsafe(say, f"sending {format_size(total)} to the bucket: {done / total:.0%}")

        await self.input_cache.stock(root, progress)

    async def start(self, instance: str, order: Order, private: Private, say: Callable[[str], None]) -> Seen:
        keeper = self.keepers[instance]
        link = keeper.link
        await keeper.lease.renew()
        while "report" not in (answer := await link.call("start", order=vars(order), private=vars(private))):
            for root in answer["missing"]:
                await self._stock(root, say)
                say(f"{instance} is fetching its files from the bucket")
                try:
                    await link.call("fetch_packs", **await self.input_cache.links(root))
                except Trouble:
                    self.input_cache.doubt(root)
                    raise
            if answer.get("missing_checkpoint") and order.checkpoint:
                say(f"sending its checkpoint to {instance}")
                await link.bulk.push([order.checkpoint], order.job)
            await sources.supply(link, answer)
        return read_report(answer["report"], instance)

    async def stop(self, instance: str, launch: str, *, hard: bool) -> None:
        if (keeper := self.keepers.get(instance)) and keeper.entry.ready:
            await keeper.link.call("stop", name=launch, hard=hard)
        else:
            self._unsent_stops.add(launch)

    async def release(self, instance: str, launch: str, *, keep_logs: bool) -> None:
        if (keeper := self.keepers.get(instance)) and keeper.is_up:
            await keeper.link.call("release", name=launch, keep_logs=keep_logs)
        self._pulses.pop(launch, None)
        self.ran_until.pop(launch, None)
        self._unsent_stops.discard(launch)

    async def observe(self, instance: str, launches: list[str]) -> dict[str, Seen]:
        keeper = self.keepers.get(instance)
        if keeper and not keeper.entry.ready:  # so nothing has been sent to it
            over = bool(keeper.entry.ending and not keeper.fatal)
            return {
                name: Seen(Presence.GONE, stopped=over or name in self._unsent_stops, site=instance)
                for name in launches
            }
        if keeper and keeper.is_up:
            with contextlib.suppress(Trouble):
                reports = await keeper.link.call("observe", names=launches)
                if keeper.entry.ending and (late := [name for name in launches if not reports[name]["members"]]):
                    for name in late:
                        await keeper.link.call("stop", name=name, hard=False)
                    reports = await keeper.link.call("observe", names=launches)
                return {name: self._read(keeper, name, reports[name]) for name in launches}
        return {name: await self._observe_in_bucket(instance, keeper, name) for name in launches}

    def _read(self, keeper: InstanceController, launch: str, report: dict[str, Any]) -> Seen:
        keeper.link.note_report(launch, report)
        seen = read_report(report, keeper.entry.name)
        if not seen.done:
            self.ran_until[launch] = time.time()
        for member in seen.members:
            if member.ending and member.ending.cause == Cause.PREEMPTED:  # before its job can be placed there again
                self.provisioner.note_preemption(keeper.entry.offer.zone)
                keeper.end(member.ending.detail or Cause.PREEMPTED)
        return seen

    async def _observe_in_bucket(self, instance: str, keeper: InstanceController | None, launch: str) -> Seen:
        link, is_gone = self.site(instance), not keeper or keeper.entry.ended_at
        status = await link.archive(lambda archive: archive.status(launch))
        if keeper and status and self._pulses.setdefault(launch, status["now"]) != status["now"]:
            self._pulses[launch], keeper.alive_at = status["now"], time.monotonic()
            self.ran_until[launch] = status["now"]
        if not is_gone and not (status and status["member"].get("done")):
            return Seen(Presence.UNKNOWN, keeper.doing if keeper else None)
        why = (keeper and keeper.entry.ending) or f"{instance} is gone"
        if not status:
            return Seen(Presence.GONE, why, stopped=True, site=instance)
        member = status["member"]
        if not member.get("done"):  # whatever its command did, its outputs went with the machine
            ending = member.get("ending", {})
            if ending.get("cause") not in (Cause.PREEMPTED, Cause.BUDGET):
                ending = {"cause": Cause.PREEMPTED, "detail": why, "at": status["now"]}
            member = {"began_at": status["now"], **member, "ending": ending, "done": True, "stage": None}
        checkpoint = link.newest_checkpoint(launch, status)
        report = {"now": time.time(), "stopped": True, "members": [member], "checkpoint": checkpoint}
        return self._read(keeper, launch, report) if keeper else read_report(report, instance)

    async def examine(self, instance: str) -> list[Finding]:
        """The account, as its machines come and go."""
        return await maintenance.examine(self)

    async def refresh(self, *, log_in: bool = False) -> None:
        if log_in and self.provisioner.forgive(now=True):
            self.context.on_machines()

    async def close(self) -> None:
        self._is_closed = True
        self.book.save_costs(now=True)
        self.catalog.close()
        for task in [self.survey.task, *(keeper.task for keeper in self.keepers.values())]:
            task.cancel()
        await asyncio.gather(
            *(link.close() for link in [*self._archived.values(), *(each.link for each in self.keepers.values())])
        )
