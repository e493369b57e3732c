"""One provider's machines and offers as a value, on which the scheduler plans. No I/O, and no clock."""

import hashlib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace

from monkey.common.frozen import frozen
from monkey.providers.contract import Gpu, Machine
from monkey.providers.provisioning.offers import DEAREST, Offer, PriceList, is_in_market
from monkey.spec.job.cloud import HEAD, Cluster, MachineRequest, Role
from monkey.spec.job.config import Resources
from monkey.spec.providers.provider import ProviderSpec

CLUSTER_TAG, ROLE_TAG, CREATOR_TAG = "monkey-cluster", "monkey-role", "monkey-creator"


@dataclass(frozen=True)
class Membership:
    """A machine's place in a cluster."""

    cluster: str
    role: str
    index: int
    setup: tuple[str, ...] = ()
    tags: dict[str, str] = field(default_factory=dict)
    job: str | None = None  # whose own the cluster is


@frozen()
class Rental:
    """A machine that the provider has, or is to make."""

    name: str
    request: MachineRequest
    offer: Offer
    price: float  # an hour, with its disk
    idle_timeout: float
    member: Membership | None = None
    cost: float = 0
    by_hand: bool = False
    made: bool = False
    ready: bool = False  # it has booted and answered
    ending: bool = False
    aged: bool = False  # half of its lifetime is over

    def machine(self, trouble: str | None = "it has yet to be made") -> Machine:
        gpus = tuple(Gpu(index, name=self.offer.gpu_name) for index in range(self.offer.gpus))
        return Machine(self.name, self.offer.cpus, self.offer.memory, gpus, trouble=trouble, site=self.name)


@frozen()
class MachineOrders:
    """What one provider is to do. With nothing in it, it still tells that a job wants a machine, and so prices."""

    make: tuple[Rental, ...] = ()
    end: tuple[str, ...] = ()  # idle machines, which make way for another kind
    clusters: tuple[Cluster, ...] = ()  # that the new machines belong to


@dataclass
class Market:
    """What a provider has and could make, at one moment.

    It is a copy, so nothing that is done to it reaches the provider. The scheduler plans machines on a `draft`, where
    they count as if they were there, and then asks for the `orders` that its decisions need.
    """

    spec: ProviderSpec
    prices: PriceList
    rentals: dict[str, Rental] = field(default_factory=dict)
    clusters: dict[str, Cluster] = field(default_factory=dict)
    closed: str | None = None  # why none of its machines takes a job
    withheld: Mapping[str, str] = field(default_factory=dict)  # the same, for one job or sweep; the core adds it
    unavailable: str | None = None  # why it makes no machine now
    price_trouble: str | None = None  # why it has no prices
    refused: Mapping[tuple[str, str, bool], str] = field(default_factory=dict)  # why, by `key_of` an offer
    shunned: Collection[str] = ()  # zones that took a machine back lately
    seed: str = ""  # from which new machines get their names
    _planned: list[Rental] = field(default_factory=list)
    _to_end: list[str] = field(default_factory=list)
    _was_asked: bool = False

    @property
    def max_instances(self) -> int:
        return max_instances(self.spec)

    def lack(self, request: MachineRequest, wanted: Resources) -> str | None:
        """Why nothing that it sells would ever do."""
        why = self.prices.lack(self.completed(request), wanted, self.spec.options.get("region"))
        return why and f"{self.spec.name} {why}"

    def completed(self, request: MachineRequest) -> MachineRequest:
        return request.over(self.spec.options)

    def quote(self, request: MachineRequest, wanted: Resources) -> str:
        """The machine that it would try first, and its price."""
        offer = self._first(request := self.completed(request), wanted)
        return self.prices.describe(request, offer) if offer else "a price that is not yet known"

    def sample(self, request: MachineRequest, wanted: Resources) -> Machine | None:
        """Stands for the machine that it would make, in a dry run."""
        offer = self._first(request := self.completed(request), wanted)
        return Machine(f"a new {self.prices.describe(request, offer)}, in {offer.zone}") if offer else None

    def _first(self, request: MachineRequest, wanted: Resources) -> Offer | None:
        """One that has been refused, only if all have."""
        offers = self.prices.matching(request, wanted)
        usable = next((offer for offer in offers if key_of(offer) not in self.refused), None)
        return self.zones(usable, request)[0] if usable else next(iter(offers), None)

    def zones(self, offer: Offer, request: MachineRequest) -> list[Offer]:
        """The same type and market in each zone that is still worth trying, the best first."""
        same = self.prices.matching(replace(request, machine_type=offer.machine_type), Resources(cpus=0))
        usable = (each for each in same if each.spot is offer.spot and key_of(each) not in self.refused)
        preferred = self.spec.options.get("zone")
        return sorted(usable, key=lambda each: (each.zone in self.shunned, each.zone != preferred, each.price))

    def takes_jobs(self, instance: str) -> bool:
        return instance in self.rentals and not self.rentals[instance].ending

    def is_whole(self, request: MachineRequest) -> bool:
        return request.whole and bool(self.completed(request).machine_type)

    def suits(self, instance: str, request: MachineRequest, wanted: Resources) -> bool:
        """One far dearer than the job was quoted does not, even if it is there: the job would keep it alive."""
        rental, request = self.rentals[instance], self.completed(request)
        has, offer = rental.request, rental.offer
        quoted = next((each.price for each in self.prices.matching(request, wanted) if each.spot is offer.spot), 0)
        return (
            not (rental.ending or rental.member or rental.aged)
            and offer.price <= DEAREST * quoted
            and is_in_market(offer, request)
            and (request.machine_type == offer.machine_type if request.machine_type else not offer.arm)
            and request.zone in (None, offer.zone if rental.made else has.zone)
            and (request.base_image, request.disk_type) == (has.base_image, has.disk_type)
            and (request.disk_size == has.disk_size or 0 < (request.disk_size or 0) <= (has.disk_size or 0))
            and set(request.install) <= set(has.install)
        )

    def members(self, cluster: str) -> list[Rental]:
        """Those that are not ending, the head first."""
        placed = [(each.member, each) for each in self.rentals.values() if each.member and not each.ending]
        placed.sort(key=lambda pair: (pair[0].role != HEAD, pair[0].role, pair[0].index))
        return [rental for member, rental in placed if member.cluster == cluster]

    def vacancies(self, cluster: Cluster) -> list[tuple[Role, int]]:
        taken = {(each.member.role, each.member.index) for each in self.members(cluster.name) if each.member}
        return [
            (role, index) for role in cluster.roles for index in range(role.count) if (role.name, index) not in taken
        ]

    def surplus(self, cluster: Cluster) -> list[Rental]:
        counts, members = {role.name: role.count for role in cluster.roles}, self.members(cluster.name)
        return [each for each in members if each.member and each.member.index >= counts.get(each.member.role, 0)]

    def offer_for(self, role: Role) -> Offer | None:
        """What would be ordered first."""
        return next(iter(self.prices.matching(self.completed(role.wish), role.resources)), None)

    def whole(self, cluster: Cluster) -> list[tuple[Offer, float]]:
        """Each of its machines with its hourly price, as they are or would be made."""
        missing = [(self.completed(role.wish), self.offer_for(role)) for role, _ in self.vacancies(cluster)]
        made = [(each.offer, each.price) for each in self.members(cluster.name)]
        return made + [(offer, self.prices.price(request, offer)) for request, offer in missing if offer]

    def idle_timeout(self, cluster: Cluster | None = None) -> float:
        usual: float = 3600 if cluster and not cluster.job else self.spec.options.get("idle_timeout", 300)
        return usual if not cluster or cluster.idle_timeout is None else cluster.idle_timeout

    def draft(self) -> "Market":
        return replace(self, rentals=dict(self.rentals), clusters=dict(self.clusters), _planned=[], _to_end=[])

    def plan(
        self, request: MachineRequest, wanted: Resources, idle: Iterable[str] = (), member: Membership | None = None
    ) -> Rental | str:
        """A new machine, or why there is none now. One that is `idle`, and did not suit, gives up its place."""
        name, request, self._was_asked = self.spec.name, self.completed(request), True
        if not self.prices.is_known:
            return f"{name}: {self.price_trouble or 'asking for its prices'}"
        if self.unavailable:
            return f"{name}: {self.unavailable}"
        if not (offer := self._first(request, wanted)):
            return f"{name} sells no such machine"
        if why := self.refused.get(key_of(offer)):
            return f"{name} has no machine to give now, and is asked again each minute ({why})"
        if self._is_full(member):
            self._make_way([self.rentals[each] for each in idle])
            return f"{name} is at its max_instances of {self.max_instances}"
        unique = hashlib.sha256(f"{self.seed} {len(self._planned)}".encode()).hexdigest()
        rental = Rental(
            f"{member.cluster}-{member.role}-{unique[:6]}" if member else f"monkey-{unique[:8]}",
            request,
            offer,
            self.prices.price(request, offer),
            self.idle_timeout(self.clusters[member.cluster] if member else None),
            member,
        )
        self.rentals[rental.name] = rental
        self._planned.append(rental)
        return rental

    def plan_cluster(self, cluster: Cluster) -> list[Rental | str]:
        """For each vacancy, a new machine or why there is none."""
        self.clusters[cluster.name], planned = cluster, []
        for role, index in self.vacancies(cluster):
            tags = {**dict(cluster.tags), CLUSTER_TAG: cluster.name, ROLE_TAG: role.name, CREATOR_TAG: cluster.creator}
            member = Membership(cluster.name, role.name, index, role.setup, tags, cluster.job)
            planned.append(self.lack(role.wish, role.resources) or self.plan(role.wish, role.resources, (), member))
        return planned

    def orders(self, used: Iterable[str]) -> MachineOrders | None:
        """For the planned machines that are used, with the rest of their clusters. None if no machine was wanted."""
        if not self._was_asked:
            return None
        names = set(used)
        clusters = {each.member.cluster for each in self._planned if each.member and each.name in names}
        make = [
            each for each in self._planned if each.name in names or (each.member and each.member.cluster in clusters)
        ]
        return MachineOrders(
            tuple(make),
            tuple(self._to_end),
            tuple(self.clusters[name] for name in sorted(clusters)),
        )

    def _is_full(self, member: Membership | None) -> bool:
        """Of `max_instances`, a named cluster takes none, and a job's own takes one, or a sweep could run away."""
        owners = {each.member.job if each.member else each.name for each in self.rentals.values()} - {None}
        return len(owners) >= self.max_instances and not (member and member.job in (None, *owners))

    def _make_way(self, idle: list[Rental]) -> None:
        spare = [each for each in idle if not (each.by_hand or each.member or each in self._planned)]
        if spare and not any(each.ending for each in self.rentals.values()):
            self.rentals[spare[0].name] = replace(spare[0], ending=True)
            self._to_end.append(spare[0].name)


def max_instances(spec: ProviderSpec) -> int:
    return int(spec.options.get("max_instances", 2))


def key_of(offer: Offer) -> tuple[str, str, bool]:
    return offer.machine_type, offer.zone, offer.spot
