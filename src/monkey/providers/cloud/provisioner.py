"""The `Provisioner` that every cloud shares."""

import asyncio
import contextlib
from collections.abc import Callable, Collection, Sequence

from monkey.agent import files
from monkey.agent.site.layout import Site
from monkey.common.units import format_size
from monkey.providers.cloud.archive import Archive
from monkey.providers.cloud.backend import Backend, Denied, Offer
from monkey.providers.cloud.clusters import Clusters
from monkey.providers.cloud.input_cache import InputCache
from monkey.providers.cloud.instances.fleet import Fleet, delete
from monkey.providers.cloud.instances.survey import Survey
from monkey.providers.cloud.state import AccountState
from monkey.providers.contract import Machine
from monkey.providers.errors import NotSent, Trouble
from monkey.providers.provisioning.login import Login
from monkey.providers.provisioning.market import MachineOrders, Market, max_instances
from monkey.providers.provisioning.provisioner import AccountStatus
from monkey.spec.job.cloud import MachineRequest
from monkey.spec.job.config import Resources

_TO_TAKE_DOWN = 600


class CloudProvisioner:
    """Does the core's bidding with one account's machines and bucket. `Provisioner` says what each method promises."""

    def __init__(self, state: AccountState, fleet: Fleet, survey: Survey) -> None:
        self._state = state
        self._access = state.access
        self._fleet = fleet
        self._survey = survey
        self.clusters = Clusters(state, fleet, survey)
        self.input_cache = InputCache(state.access, Site(state.access.context.home.site).store)
        self.seen_running: dict[str, float] = {}  # when each launch was last known to be under way
        self.is_closed = False

    def market(self) -> Market:
        market = self._state.market()
        market.unavailable = market.unavailable or self._fleet.silence
        return market

    def carry_out(self, orders: MachineOrders) -> None:
        self._state.catalog.keep_fresh()
        self._state.store.clusters |= {cluster.name: cluster for cluster in orders.clusters}
        for rental in orders.make:
            self._fleet.add(rental)
        for name in orders.end:
            self._fleet.controllers[name].end("it made way for another kind of machine")

    async def provision(self, instance: str, snapshots: Sequence[str], say: Callable[[str], None]) -> None:
        name = self._state.spec.name
        if not (controller := self._fleet.controllers.get(instance)):
            raise NotSent(f"{instance} is gone")
        try:
            await self._survey.see_to_set_up()
            for root in snapshots:
                await self.upload(root, say)
        except Denied as error:
            self._state.note_denial(str(error), by_bucket=True)
            raise NotSent(f"{name} refused its files") from None
        controller.ask()
        while True:
            controller.raise_if_lost()
            if self.is_closed:
                raise Trouble(f"the settings of {name} have changed")
            if controller.is_up:
                return
            say(controller.doing or "")
            await asyncio.sleep(0.1)

    async def upload(self, root: str, say: Callable[[str], None]) -> None:
        loop = asyncio.get_running_loop()

        def progress(done: int, total: int) -> None:
            loop.call_soon_threadsafe(say, f"sending {format_size(total)} to the bucket: {done / total:.0%}")

        await self.input_cache.upload(root, progress)

    async def offers(self) -> Sequence[Offer]:
        return (await self._state.catalog.loaded()).offers

    def status(self) -> AccountStatus:
        state, store, spent = self._state, self._state.store, self._state.out_of_budget()
        trouble = store.trouble or self._survey.trouble or spent
        return AccountStatus(trouble, max_instances(state.spec), state.budget, store.spent(), store.rate(), spent)

    def hourly_price(self, instance: str, *, planned: bool = False) -> float:
        """In a job's own cluster, that includes a share of the machines that stand idle."""
        if not ((entry := self._state.store.entries.get(instance)) and (entry.instance or planned)):
            return 0
        mates = self._fleet.members(entry.member.cluster) if entry.member and entry.member.job else []
        made = [each.entry for each in mates if each.entry.instance or planned]
        idle = [each for each in made if not self._state.launches_on(each.name)]
        return entry.price + sum(each.price for each in idle) / max(1, len(made) - len(idle))

    def silence(self, instance: str) -> str | None:
        controller = self._fleet.controllers.get(instance)
        return controller.heartbeat.silence if controller else self._doubt

    async def confirm_deadlines(self, instance: str) -> None:
        if controller := self._fleet.controllers.get(instance):
            await controller.heartbeat.confirm()
        elif self._doubt:
            raise NotSent(self._doubt)

    @property
    def _doubt(self) -> str | None:
        """Why a machine that the store lacks may be running all the same."""
        store = self._state.store
        return None if store.is_known else store.trouble or f"{self._state.spec.name} has yet to list its machines"

    def ran_until(self, instance: str, launch: str) -> float:
        entry = self._state.store.entries.get(instance)
        return self.seen_running.get(launch) or (entry.ran_until if entry and not entry.ready else 0)

    def login(self) -> Login:
        account = self._access.account()
        return Login(account.options, account.environ)

    async def create_instance(
        self, request_id: str, request: MachineRequest, wanted: Resources, idle_timeout: float
    ) -> Machine:
        await self._survey.see_to_set_up()
        return await self._fleet.create(request_id, request, wanted, idle_timeout)

    async def delete_instances(self, names: Collection[str], timeout: float) -> dict[str, str | None]:
        return await delete((self._fleet.controllers[name] for name in names), "was deleted on request", timeout)

    async def collect_garbage(self, snapshots: Collection[str]) -> int | None:
        """What machines are publishing stays too, as do results that only the bucket has."""
        if not self._access.is_set_up:
            return None
        await self._survey.know_the_machines()
        entries = self._state.store.entries
        machines, results = set(entries), self._access.context.left_at_sites()

        def is_kept(name: str) -> bool:
            machine, launch, *_ = name.split("/")
            return machine in machines or machine in entries or launch in results

        prefix = f"{self._access.prefix}machines/"
        freed = await self._access.call(lambda backend: Archive(backend.bucket, prefix).keep_only(is_kept))
        return freed + await self.input_cache.keep_only(snapshots)

    async def take_down(self, *, results: bool) -> list[str]:
        await self._survey.know_the_machines()
        access, controllers = self._access, list(self._fleet.controllers.values())
        said = [f"Deleted the machine {entry.name}." for entry in self._state.store.alive()]
        if left := await delete(controllers, "went with its provider", _TO_TAKE_DOWN):
            raise Trouble("; ".join(f"{name} is not gone yet ({why or 'try again'})" for name, why in left.items()))
        if controllers:
            await asyncio.wait([each.task for each in controllers], timeout=60)
        await self._survey.ask()

        def remove(backend: Backend) -> None:
            prefix = access.prefix if results else f"{access.prefix}inputs/"
            with contextlib.suppress(Denied):  # it may be gone already
                backend.bucket.delete([key for key, _ in backend.bucket.list(prefix)])
            backend.take_down(said.append, bucket=results)

        await access.call(remove)
        self._state.store.erase()
        for name in set(files.names_in(access.folder)) - (set() if results else {"account.json"}):
            files.remove(f"{access.folder}/{name}")
        return said
