"""What the core asks of a provider that makes machines."""

from collections.abc import Callable, Collection, Sequence
from typing import Protocol, runtime_checkable

from monkey.common.frozen import frozen
from monkey.providers.contract import Machine
from monkey.providers.provisioning.login import Login
from monkey.providers.provisioning.market import MachineOrders, Market
from monkey.providers.provisioning.offers import Offer
from monkey.spec.job.cloud import Cluster, MachineRequest
from monkey.spec.job.config import Resources


@frozen()
class AccountStatus:
    """Amounts are dollars."""

    trouble: str | None
    max_instances: int
    budget: float | None
    spent: float
    price: float  # of all its machines, an hour
    out_of_budget: str | None  # in words, once it is


class NamedClusters(Protocol):
    """The clusters that users make by hand. Each method raises MonkeyError with what to do if it cannot go on."""

    async def check(self, name: str) -> None:
        """Learn which of its machines have gone."""

    async def create(self, request_id: str, cluster: Cluster, *, roll_back: bool) -> bool:
        """Whether it is whole yet. If it is not, ask again with the same id."""

    async def delete(self, name: str, timeout: float) -> dict[str, str | None]:
        """Returns the machines that are not gone in time, and why."""


class Provisioner(Protocol):
    """Makes, prices and ends one provider's machines.

    It runs on the core's event loop, and only its coroutines may wait. They raise Trouble for a fault that may pass.
    """

    @property
    def clusters(self) -> NamedClusters: ...

    def market(self) -> Market:
        """What it has and what it could make, as of now."""

    def carry_out(self, orders: MachineOrders) -> None:
        """Take the orders on. Their machines are listed at once, and are made when `provision` asks for them."""

    async def provision(self, instance: str, snapshots: Sequence[str], say: Callable[[str], None]) -> None:
        """Put a job's files within its machine's reach, then wait for that. Raises MonkeyError if none would do."""

    async def offers(self) -> Sequence[Offer]:
        """All that it sells, the cheapest first. From then on `market` has them."""

    def status(self) -> AccountStatus: ...

    def hourly_price(self, instance: str, *, planned: bool = False) -> float:
        """What the jobs on a machine pay between them. Only the `planned` price counts what has yet to be made."""

    def silence(self, instance: str) -> str | None:
        """Why a machine that may be running cannot be given new deadlines. `on_machines` tells when that is over."""

    async def confirm_deadlines(self, instance: str) -> None:
        """Returns once it has its launches' present deadlines, or needs none. Raises NotSent with its `silence`."""

    def ran_until(self, instance: str, launch: str) -> float:
        """When the launch was last known to be under way, or 0."""

    def login(self) -> Login:
        """Its credentials, with which jobs' data may be read."""

    async def create_instance(
        self, request_id: str, request: MachineRequest, wanted: Resources, idle_timeout: float
    ) -> Machine:
        """The machine made for this id, as far as it has got. Ask again until it is up."""

    async def delete_instances(self, names: Collection[str], timeout: float) -> dict[str, str | None]:
        """Their jobs are stopped first. Returns those that are not gone in time, and why."""

    async def collect_garbage(self, snapshots: Collection[str]) -> int | None:
        """Free its storage of all inputs but these. Returns the bytes freed, or None if it has no storage yet."""

    async def take_down(self, *, results: bool) -> list[str]:
        """Delete its machines and what was set up for it, and on request its results. Returns what was done."""


@runtime_checkable
class MakesMachines(Protocol):
    """What a provider has besides its ten methods, if its capabilities say that it makes machines."""

    @property
    def provisioner(self) -> Provisioner: ...
