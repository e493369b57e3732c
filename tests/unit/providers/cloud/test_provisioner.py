"""Which machine is ordered for a job, and at what price, with no cloud behind it."""

import asyncio
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest

from monkey.common.errors import MonkeyError, UsageError
from monkey.core.billing import spending
from monkey.core.jobs.model import Allocation, Bill, Job, Requirements
from monkey.core.scheduler.fit import Pool
from monkey.core.scheduler.placement import place
from monkey.core.scheduler.queue import Queue
from monkey.core.scheduler.usage import Usage
from monkey.providers.cloud.backend import Instance, Offer, Phase, Unsure
from monkey.providers.cloud.instances.store import Entry, store_at
from monkey.providers.cloud.state import AccountState
from monkey.spec.job.cloud import Cluster, MachineRequest, Role, Terms
from monkey.spec.job.config import Resources
from monkey.spec.providers.clouds import cloud_of
from monkey.spec.providers.provider import ProviderSpec
from tests.unit.core import samples

GIB = 1 << 30
# name: (dollars on demand, CPUs, GiB, GPUs, their model). Spot is a quarter of that in zone a, and half in zone b.
TYPES = {
    "tiny": (0.01, 2, 1, 0, ""),
    "arm": (0.02, 2, 4, 0, ""),
    "small": (0.04, 2, 4, 0, ""),
    "medium": (0.08, 4, 8, 0, ""),
    "large": (0.8, 32, 64, 0, ""),
    "t4": (0.4, 4, 16, 1, "NVIDIA T4"),
    "a100": (4, 12, 85, 1, "NVIDIA A100"),
    "a100x8": (32, 96, 680, 8, "NVIDIA A100"),
}
OFFERS = [
    Offer(name, f"east1-{zone}", spot, price * (share if spot else 1), cpus, memory * GIB, gpus, model, name == "arm")
    for name, (price, cpus, memory, gpus, model) in TYPES.items()
    for zone, share in (("a", 0.25), ("b", 0.5))
    for spot in (True, False)
]
SKY, SPILL = (("sky", None),), (("lab", None), ("sky", None))


class Cloud:
    """It is the access and the backend of a real `AccountState`, and the registry that has it."""

    def __init__(self, folder, **options):
        self.spec, self.asked, self.error = ProviderSpec("sky", "aws", options=options), 0, None
        self.folder, self.context = str(folder), SimpleNamespace(on_machines=lambda: None)
        self.cloud = cloud_of("aws")
        store_at.cache_clear()
        self.state = AccountState(self)
        self.catalog, self.store = self.state.catalog, self.state.store
        self.usage, self.free = Usage(), [samples.machine(cpus=1)]

    async def call(self, work):
        return work(self)

    def offers(self):
        self.asked += 1
        if self.error:
            raise self.error
        return OFFERS

    def disk_price(self, *_):
        return 0.01

    def load(self):
        asyncio.run(self.catalog.loaded())
        return self

    def machine(self, rental):
        return rental.machine(None)

    def pools(self):
        market = self.state.market()
        return {
            "lab": Pool(self.free),
            "sky": Pool(list(map(self.machine, market.rentals.values())), market=market),
        }

    def decide(self, *jobs):
        queue = Queue()
        for each in jobs:
            queue.add(each)
        return place(queue, self.pools(), self.usage)

    def add(self, rental):
        self.store.entries[rental.name] = Entry(
            rental.name, rental.request, rental.offer, rental.price, 300, rental.member
        )

    def place(self, *jobs):
        """For each: the offer of the machine that it got, "lab", or why it waits."""
        decision = self.decide(*jobs)
        for orders in decision.machines.values():
            for rental in orders.make:
                self.add(rental)
            for name in orders.end:
                self.store.entries[name].ending = "it made way"
        decided = dict(decision.hopeless)
        for each, given in decision.starts:
            self.usage.count_all(given, +1)
            decided[each] = self.store.entries[given.instance].offer if given.provider == "sky" else "lab"
        return [decided.get(each) or decision.reasons[each.needs] for each in jobs]

    def buy(self, **how):
        return self.place(job(**how))[0]

    def notes(self, **how):
        return spending.notes_on(self, job(**how).needs)


@pytest.fixture
def cloud(tmp_path):
    return lambda **options: Cloud(tmp_path / "sky", **{"max_instances": 9, **options}).load()


def job(serial=1, places=SKY, request=None, may_spill=False, spent=None, **resources):
    terms = Terms(MachineRequest(**request or {}), may_spill=may_spill, spent=spent)
    return Job(f"j{serial}", serial, Requirements(places, Resources(**resources), 0, terms=terms), created_at=0)


@pytest.mark.parametrize(
    ("how", "bought"),
    [
        ({}, ("small", True)),
        ({"cpus": 3}, ("medium", True)),
        ({"memory": 9 * GIB}, ("large", True)),
        ({"gpus": 1}, ("t4", True)),
        ({"gpus": 1, "gpu_type": "a100"}, ("a100", True)),
        ({"gpus": 2}, ("a100x8", True)),
        ({"request": {"machine_type": "arm"}}, ("arm", True)),
        ({"request": {"spot": False}}, ("small", False)),
        ({"request": {"spot_price": 0.001, "on_demand": True}}, ("small", False)),
    ],
)
def test_the_cheapest_that_fits_is_bought(cloud, how, bought):
    offer = cloud().buy(**how)
    assert (offer.machine_type, offer.spot) == bought


@pytest.mark.parametrize(
    ("asked", "wanted", "why"),
    [
        ({}, {"cpus": 200}, "sells no such machine"),
        ({"machine_type": "smal"}, {}, "did you mean `small`"),
        ({"machine_type": "small"}, {"gpus": 1}, "gives a small only 2 CPUs"),
        ({"zone": "west1-a"}, {}, "has no zone 'west1-a'"),
        ({"region": "west1"}, {}, "not in west1"),
        ({"region": "east"}, {}, "not in east"),
        ({"spot_price": 0.001}, {}, "asks $0.01 an hour for small, which is over `spot_price`"),
    ],
)
def test_what_is_not_sold_is_explained(cloud, asked, wanted, why):
    assert why in cloud().state.market().lack(MachineRequest(**asked), Resources(**wanted))
    assert cloud().state.market().lack(MachineRequest(region="east1"), Resources()) is None


def test_refusals_go_through_zones_then_types_then_markets_and_never_to_a_far_dearer_type(cloud):
    sky, tried = cloud(), []
    while isinstance(offer := sky.buy(request={"on_demand": True}), Offer):
        tried.append((offer.machine_type, offer.zone[-1], offer.spot))
        sky.state.note_refusal([offer], "sold out")
        sky.store.entries.clear()
    assert tried == [(name, zone, spot) for spot in (True, False) for name in ("small", "medium") for zone in "ab"]
    assert "sold out" in offer
    assert not sky.state.forgive()
    assert sky.state.forgive(now=True)
    assert sky.buy().machine_type == "small"


def test_a_shared_core_is_picked_for_no_more_than_it_sustains_unless_it_is_named(cloud):
    prices = cloud().catalog.prices
    prices.offers.insert(0, Offer("bursty", "east1-a", True, 0.009, 2, 4 * GIB, steady_cpus=1))
    asked = [(MachineRequest(), 1), (MachineRequest(), 2), (MachineRequest(machine_type="bursty"), 2)]
    picked = [prices.matching(request, Resources(cpus))[0].machine_type for request, cpus in asked]
    assert picked == ["bursty", "small", "bursty"]


def test_the_price_shown_is_that_of_the_zone_tried_first(cloud):
    sky = cloud(zone="east1-b")
    assert sky.notes() == ["sky has small (spot) at $0.03 an hour."]
    assert sky.buy().zone == "east1-b"
    assert [entry.price for entry in sky.store.alive()] == [pytest.approx(0.03)]


def test_a_zone_that_took_a_machine_back_comes_last(cloud):
    sky = cloud(zone="east1-a")
    sky.state.note_preemption("east1-a")
    assert sky.buy().zone == "east1-b"
    assert sky.buy(request={"zone": "east1-a"}).zone == "east1-a"


def test_jobs_share_a_machine_until_it_is_full_and_max_instances_holds(cloud):
    sky = cloud(max_instances=2)
    *started, last = sky.place(*(job(serial) for serial in range(5)))
    assert [offer.machine_type for offer in started] == ["small"] * 4
    assert len(sky.store.alive()) == 2
    assert "max_instances of 2" in last


def test_a_job_with_a_type_and_no_resources_shares_with_none(cloud):
    sky = cloud()
    sky.place(*(job(serial, request={"machine_type": "large", "whole": True}) for serial in range(2)))
    assert [sky.usage.of("sky", entry.name).cpus for entry in sky.store.alive()] == [32, 32]


@pytest.mark.parametrize(
    ("asked", "suits"),
    [
        ({}, True),
        ({"install": ()}, True),
        ({"disk_size": 50}, True),
        ({"disk_size": 200}, False),
        ({"install": ("conda",)}, False),
        ({"base_image": "other"}, False),
        ({"spot": False}, False),
        ({"machine_type": "medium"}, False),
    ],
)
def test_a_warm_machine_is_used_only_if_it_is_what_was_asked_for(cloud, asked, suits):
    sky, first = cloud(), {"install": ("docker",), "disk_size": 100}
    sky.buy(request=first), sky.buy(serial=2, request=first | asked)
    assert len(sky.store.alive()) == (1 if suits else 2)


def test_one_idle_machine_makes_way_but_not_one_made_by_hand(cloud):
    sky = cloud(max_instances=3)
    for _ in range(3):
        sky.add(sky.state.market().plan(MachineRequest(), Resources()))
    by_hand, *others = sky.store.alive()
    by_hand.request_id = "typed"
    for _ in range(2):
        assert "max_instances" in sky.buy(gpus=1)
    assert [bool(entry.ending) for entry in (by_hand, *others)] == [False, True, False]


def test_nothing_is_bought_or_reused_past_a_budget(cloud):
    sky = cloud(budget=1)
    assert "its own is spent" in sky.buy(spent="its own is spent")
    sky.buy()
    (entry,) = sky.store.alive()
    entry.instance, entry.created_at = Instance(entry.name, "1", "east1-a", Phase.RUNNING), time.time() - 49 * 3600
    entry.ran_until = time.time()
    assert sky.state.out_of_budget() is None
    entry.created_at -= 2 * 3600
    assert "has spent its budget of $1.00" in sky.buy(serial=2)


def test_a_job_spills_only_when_the_free_machines_are_full_and_it_may(cloud):
    sky = cloud()
    first, unagreed, agreed = sky.place(job(1, SPILL, may_spill=True), job(2, SPILL), job(3, SPILL, may_spill=True))
    assert (first, agreed.machine_type) == ("lab", "small")
    assert "$0.02 an hour, which `monkey resume --yes j2` allows" in unagreed
    assert len(sky.store.alive()) == 1


def test_a_submit_tells_the_price_and_refuses_what_only_an_unagreed_spill_could_run(cloud):
    sky = cloud()
    assert sky.notes(places=SPILL)[0].startswith("It stays on lab. With --yes")
    assert sky.notes(places=SPILL, may_spill=True)[0].startswith("If lab has no room, it spills")
    assert sky.notes(places=SPILL[::-1]) == ["sky has small (spot) at $0.02 an hour."]
    with pytest.raises(UsageError, match=r"t4 \(spot\) at \$0.11 an hour; add --yes"):
        sky.notes(places=SPILL, gpus=1)


def test_a_new_budget_must_exceed_what_has_been_spent():
    running = samples.running(job(spent="used up"))
    paid = replace(running, launches=(replace(running.live, allocation=Allocation("sky", "m"), bill=Bill(5, 0, 0)),))
    store = SimpleNamespace(active={"j1": paid}, job=lambda _: paid, sweeps={})
    costs = SimpleNamespace(cost=lambda _: 5)
    with pytest.raises(MonkeyError, match=r"already cost \$5.00"):
        spending.amend(store, costs, ["j1"], 5, False)
    terms = spending.amended(paid, spending.amend(store, costs, ["j1"], 6, True)).needs.terms
    assert (terms.budget, terms.spent, terms.may_spill) == (6, None, True)


def test_prices_outlive_a_core_but_not_a_change_of_region_and_a_failure_is_told(tmp_path):
    assert [Cloud(tmp_path, region=region).load().asked for region in ("east1", "east1", "west1")] == [1, 0, 1]
    sky = Cloud(tmp_path, region="north1")
    sky.error = Unsure("no answer")
    with pytest.raises(Exception, match="no answer"):
        sky.load()
    assert "sky: no answer" in sky.buy()


def test_a_cheap_job_does_not_keep_a_far_dearer_machine_alive(cloud):
    sky = cloud()
    bought = [sky.buy(gpus=1), sky.buy(serial=2, cpus=3), sky.buy(serial=3), sky.buy(serial=4)]
    assert [offer.machine_type for offer in bought] == ["t4", "medium", "medium", "small"]


def gang(serial, nodes):
    return job(serial, cpus=2, nodes=nodes)


def test_deciding_orders_machines_and_makes_none(cloud):
    sky = cloud()
    decision = sky.decide(job(1), job(2), job(3))
    ordered = [each.name for each in decision.machines["sky"].make]
    assert [given.instance for _, given in decision.starts] == [ordered[0], *ordered]
    assert (sky.store.entries, sky.usage.of("sky").jobs) == ({}, 0)


def test_a_gang_that_does_not_fit_gets_no_machine_but_keeps_its_place(cloud):
    sky = cloud(max_instances=2)
    sky.buy(cpus=2)
    waiting, behind = sky.place(gang(2, nodes=2), job(3, cpus=2))
    assert "sky has room for 1" in waiting
    assert "max_instances" in behind
    assert len(sky.store.alive()) == 1


def test_an_idle_machine_that_is_kept_for_a_gang_does_not_make_way_for_a_job_behind_it(cloud):
    sky = cloud(max_instances=2)
    sky.buy(cpus=2)
    sky.add(sky.state.market().plan(MachineRequest(), Resources(2)))
    sky.place(gang(2, nodes=2), job(3, cpus=2))
    assert [entry.ending for entry in sky.store.alive()] == [None, None]


def test_a_cluster_of_a_jobs_own_is_ordered_whole_and_only_if_the_job_starts(cloud):
    sky, roles = cloud(), (Role("head"), Role("worker", 2, resources=Resources(gpus=1)))

    def ordered(nodes):
        asked = gang(1, nodes)
        asked = replace(asked, needs=replace(asked.needs, terms=Terms(cluster=Cluster(roles=roles))))
        return [each.member.role for each in sky.decide(asked).machines["sky"].make]

    assert ordered(2) == ["head", "worker", "worker"]
    sky.state.note_refusal([each for each in OFFERS if each.gpus], "sold out")
    assert ordered(2) == []
    assert sky.store.clusters == {}


def test_a_gang_that_waits_tops_up_no_cluster_when_another_job_starts_there(cloud):
    sky, named = cloud(), Cluster("lab", "sky", (Role("head"), Role("worker", 2, resources=Resources(4))))
    sky.store.clusters["lab"] = named
    sky.add(sky.state.market().plan_cluster(named)[1])
    sky.state.note_refusal([each for each in OFFERS if each.cpus > 2], "sold out")
    jobs = [
        replace(each, needs=replace(each.needs, terms=Terms(cluster=Cluster("lab")))) for each in (gang(1, 3), job(2))
    ]
    decision = sky.decide(*jobs)
    assert ([each.id for each, _ in decision.starts], decision.machines["sky"].make) == (["j2"], ())
