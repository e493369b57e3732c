import time
from dataclasses import replace

import pytest

from monkey.providers.cloud.backend import Denied, NoCapacity, OverQuota, Phase, Rejected, Unsure
from monkey.providers.cloud.gcp import prices
from tests.lab import wait_for
from tests.lab.gcp.instances import Shortage
from tests.lab.gcp.project import Failure

pytestmark = pytest.mark.xdist_group("gcp-api")

GIB = 2**30


def by_type(backend, zone="us-east1-b", spot=False):
    return {offer.machine_type: offer for offer in backend.offers() if (offer.zone, offer.spot) == (zone, spot)}


def test_a_price_is_the_sum_of_its_parts(connect):
    offers = by_type(connect())
    assert {name: offers[name].price for name in ("e2-standard-2", "e2-micro", "c2-standard-4", "g2-standard-24")} == {
        "e2-standard-2": pytest.approx(2 * 0.02 + 8 * 0.0025),
        "e2-micro": pytest.approx(0.25 * 0.02 + 0.0025),
        "c2-standard-4": pytest.approx(4 * 0.034 + 16 * 0.0045),
        "g2-standard-24": pytest.approx(24 * 0.025 + 96 * 0.003 + 2 * 0.6),
    }
    attached = by_type(connect(), spot=True)["n1-standard-8+2xt4"]
    assert attached.price == pytest.approx((8 * 0.03 + 30 * 0.004 + 2 * 0.4) / 4)
    assert (attached.cpus, attached.memory, attached.gpus, attached.gpu_name) == (8, 30 * GIB, 2, "NVIDIA T4")
    assert not attached.priced_on
    abroad = by_type(connect(region="europe-west4", zone=None), "europe-west4-a")
    assert abroad["a2-ultragpu-1g"].price == pytest.approx(2 * (12 * 0.03 + 170 * 0.004 + 4))


def test_only_what_a_zone_can_make_is_offered(connect):
    offers = by_type(connect())
    assert [name for name, offer in offers.items() if offer.arm] == ["t2a-standard-1"]
    assert [offers[name].steady_cpus for name in ("e2-medium", "e2-standard-2")] == [1, None]
    assert {"n1-standard-16+v100", "n1-standard-64+t4", "f1-micro"}.isdisjoint(offers)
    assert {"n1-standard-16+2xv100", "n1-standard-64+4xt4"} <= set(offers)
    assert not any(offer.gpus for offer in by_type(connect(), "us-east1-d").values())


def test_every_offer_can_be_made(gcp, lab, blueprint):
    kinds = {}
    for offer in gcp.offers():
        kinds[offer.machine_type.partition("-")[0], offer.gpu_name, offer.spot] = offer
    for number, offer in enumerate(kinds.values()):
        machine = gcp.create(blueprint(f"{number}", offer.machine_type, offer.zone, offer.spot))
        assert (machine.phase, lab.type_of(machine.name)) == (Phase.RUNNING, offer.machine_type)
    assert len(gcp.instances()) == len(kinds) > 20  # more than a page


def test_without_the_price_list_the_shipped_prices_are_dated_and_err_high(connect, lab):
    lab.google.billing_enabled = False
    spot = by_type(connect(), spot=True)
    assert spot["a2-highgpu-1g"].price == pytest.approx(3.673385)  # Google's own figures for the whole types
    assert spot["g2-standard-4"].price == pytest.approx(0.706832)
    assert {offer.priced_on for offer in spot.values()} == {prices.SHIPPED_ON}
    abroad = by_type(connect(region="europe-west4", zone=None), "europe-west4-a")
    assert abroad["g2-standard-4"].price > spot["g2-standard-4"].price


def test_the_disk_and_address_are_priced(connect):
    gcp = connect()
    offer = by_type(gcp, spot=True)["e2-medium"]
    assert gcp.disk_price(100 * GIB, "pd-standard", offer) == pytest.approx(0.005 + 0.005)
    assert gcp.disk_price(None, None, offer) == pytest.approx(0.005 + 0.005)
    assert gcp.disk_price(None, "pd-unheard-of", offer) > gcp.disk_price(None, "pd-ssd", offer)


@pytest.mark.parametrize(
    "name",
    [
        "debian-12",
        "debian-cloud/debian-12",
        "debian-cloud/debian-12-bookworm-v20260101",
        "projects/debian-cloud/global/images/family/debian-12",
        "https://www.googleapis.com/compute/v1/projects/debian-cloud/global/images/debian-12-bookworm-v20260101",
    ],
)
def test_an_image_is_found_by_any_of_its_names(connect, name):
    gcp = connect()
    exact = "projects/debian-cloud/global/images/debian-12-bookworm-v20260101"
    assert gcp.image(name, by_type(gcp)["e2-medium"]) == exact


def test_the_default_image_suits_the_machine_and_a_wrong_one_is_refused(connect):
    gcp = connect()
    offers = by_type(gcp)
    assert "amd64" in gcp.image(None, offers["e2-medium"])
    assert "arm64" in gcp.image(None, offers["t2a-standard-1"])
    assert "deeplearning" in gcp.image(None, offers["g2-standard-4"])
    for name, complaint in {"ami-0123": "no image", "../zones": "not the name", "debian-12": "is arm64"}.items():
        with pytest.raises(Rejected, match=complaint):
            gcp.image(name, offers["t2a-standard-1"])


def test_a_machine_is_what_the_dry_run_showed_and_has_no_account(gcp, lab, blueprint):
    plan = blueprint(disk_size=20 * GIB + 1, disk_type="pd-ssd")
    shown = gcp.request(plan)
    assert lab.made() == []
    machine = gcp.create(plan)
    assert [call.body for call in lab.google.faults.made("compute.instances.insert")] == [shown]
    assert (machine.name, machine.zone, machine.phase) == ("m1", "us-east1-b", Phase.RUNNING)
    assert machine.address == lab.vm("m1").address
    assert shown["serviceAccounts"] == []
    assert shown["disks"][0]["initializeParams"]["diskSizeGb"] == "21"


@pytest.mark.parametrize("spot", [True, False])
def test_google_deletes_a_machine_and_its_disk_when_its_time_is_up(gcp, lab, blueprint, spot):
    gcp.create(blueprint(spot=spot, lifetime=600))
    lab.let_time_pass(590)
    assert lab.alive() == ["m1"]
    lab.let_time_pass(610)
    assert lab.alive() == lab.google.project.within("zones/*/disks") == []
    assert [(each.phase, each.preempted, each.reason) for each in gcp.instances()] == [
        (Phase.GONE, False, "it reached its `max_lifetime`")
    ]


@pytest.mark.parametrize("lifetime", [1, 365 * 86400])
def test_a_lifetime_is_brought_within_googles_limits(gcp, blueprint, lifetime):
    assert gcp.create(blueprint(lifetime=lifetime)).phase is Phase.RUNNING


def test_a_machine_that_stopped_itself_stays_until_it_is_deleted(gcp, lab, blueprint):
    gcp.create(blueprint())
    lab.google.instances.powered_off(lab.vm("m1"))
    lab.let_time_pass(86400)
    (stopped,) = gcp.instances()
    assert (stopped.phase, stopped.address, stopped.reason) == (Phase.STOPPED, None, "it shut itself down")
    gcp.delete(stopped)
    wait_for(lambda: not lab.alive(), "the deletion")
    gcp.delete(stopped)


def test_a_preempted_machine_is_reported_after_google_has_forgotten_it(gcp, lab, blueprint):
    gcp.create(blueprint())
    lab.preempt("m1", notice=0)
    for _ in range(2):
        assert [(each.name, each.phase, each.preempted) for each in gcp.instances()] == [("m1", Phase.GONE, True)]
    asked = [call.params["filter"] for call in lab.google.faults.made("compute.zoneOperations.list")]
    assert len([each for each in asked if "targetId" in each]) == 1


def test_a_later_core_learns_when_each_machine_began_and_ended(gcp, connect, lab, blueprint):
    began = time.time() - 0.001
    made = [gcp.create(blueprint(name)) for name in ("taken", "stopped", "running")]
    lab.add_foreign("theirs", core_id="decade")
    lab.preempt("theirs", notice=0), lab.preempt("taken", notice=0)
    lab.google.instances.powered_off(lab.vm("stopped"))
    ended = time.time()
    found = {each.name: each for each in connect().instances()}
    assert [(found[each.name].id, found[each.name].phase) for each in made] == [
        (each.id, phase) for each, phase in zip(made, (Phase.GONE, Phase.STOPPED, Phase.RUNNING), strict=True)
    ]
    assert began <= made[0].launched_at <= found["taken"].stopped_at <= found["stopped"].stopped_at <= ended
    assert (found["running"].stopped_at, found["taken"].preempted, len(found)) == (None, True, 3)


def test_a_lagging_list_or_a_silent_zone_is_not_a_death(gcp, lab, blueprint):
    machine = gcp.create(blueprint())
    lab.google.instances.unlisted.add(lab.vm("m1").resource["name"])
    lab.google.instances.unreachable.append("europe-west4-a")
    assert gcp.instances() == [machine]
    lab.google.instances.unreachable.append("us-east1-b")
    with pytest.raises(Unsure, match="us-east1-b"):
        gcp.instances()


@pytest.mark.parametrize("forgotten", [False, True])
def test_a_lost_reply_makes_one_machine(gcp, connect, lab, blueprint, forgotten):
    plan = blueprint()
    lab.fail("create", "lost_reply", times=3)
    with pytest.raises(Unsure):
        gcp.create(plan)
    if forgotten:
        lab.google.project.request_ids.clear()
    wait_for(lambda: lab.is_on("m1"), "the machine")
    assert connect().create(plan).phase is Phase.RUNNING
    assert lab.made() == ["m1"]


def test_a_blueprint_whose_machine_has_gone_makes_no_other(gcp, connect, lab, blueprint):
    gcp.create(plan := blueprint())
    lab.preempt("m1", notice=0)
    assert connect().create(plan).phase is Phase.GONE
    assert lab.made() == ["m1"]


@pytest.mark.parametrize("method", ["compute.zoneOperations.get", "compute.instances.get"])
def test_a_refusal_after_google_accepted_never_claims_that_nothing_was_made(gcp, lab, blueprint, method):
    plan = blueprint()
    lab.google.faults.after("compute.instances.insert", lambda: lab.fail(method, "denied"))
    with pytest.raises(Unsure):
        gcp.create(plan)
    assert lab.made() == ["m1"]


@pytest.mark.parametrize(
    ("status", "code", "expected"),
    [
        (503, "ZONE_RESOURCE_POOL_EXHAUSTED", NoCapacity),
        (503, "ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS", NoCapacity),
        (400, "UNSUPPORTED_OPERATION", NoCapacity),
        (403, "RESOURCE_OPERATION_RATE_EXCEEDED", NoCapacity),
        (503, "INTERNAL_ERROR", NoCapacity),
        (403, "QUOTA_EXCEEDED", OverQuota),
        (412, "CONDITION_NOT_MET", Rejected),
    ],
)
def test_an_operation_that_fails_is_classified(gcp, lab, blueprint, status, code, expected):
    lab.google.instances.shortages.append(Shortage(Failure(status, code, "Google's words."), times=1))
    with pytest.raises(expected, match="Google's words"):
        gcp.create(blueprint())
    assert lab.made() == gcp.instances() == []


@pytest.mark.parametrize(
    ("status", "reason", "expected"),
    [
        (403, "rateLimitExceeded", Unsure),
        (429, "tooManyRequests", Unsure),
        (503, "backendError", Unsure),
        (403, "quotaExceeded", OverQuota),
        (403, "forbidden", Denied),
        (403, "accessNotConfigured", Denied),
        (400, "invalid", Rejected),
    ],
)
def test_a_request_that_is_refused_is_classified(gcp, lab, blueprint, status, reason, expected):
    lab.google.faults.refuse("compute.instances.insert", status, reason, times=10)
    with pytest.raises(expected, match=reason):
        gcp.create(blueprint())
    assert lab.made() == []


def test_a_disk_that_cannot_be_is_rejected(gcp, blueprint):
    with pytest.raises(Rejected, match="smaller than the image"):
        gcp.create(blueprint(machine_type="g2-standard-4", disk_size=10 * GIB))
    with pytest.raises(Rejected, match="gp2"):
        gcp.create(blueprint(disk_type="gp2"))


def test_a_missing_network_asks_for_repair(gcp, lab, blueprint):
    plan = blueprint()
    gcp.take_down(lambda _: None, bucket=False)
    with pytest.raises(Denied, match="is missing; repair it"):
        gcp.create(plan)


def test_spot_price_is_a_ceiling(gcp, lab, blueprint):
    plan = blueprint(spot_price=0.001)
    with pytest.raises(NoCapacity, match="spot_price"):
        gcp.create(plan)
    assert gcp.create(replace(plan, spot_price=plan.offer.price)).phase is Phase.RUNNING


def test_it_lists_its_own_in_any_region_and_no_one_elses(connect, lab):
    lab.add_foreign("theirs")
    lab.add_foreign("another-cores", core_id="decade")
    lab.add_foreign("another-providers", core_id="c0ffee", provider="GCP")
    lab.add_foreign("stray", core_id="c0ffee")
    lab.google.instances.add("us-east1-b", {"name": "copy", "labels": lab.vm("stray").resource["labels"]})
    assert [each.name for each in connect(region="europe-west4", zone=None).instances()] == ["stray"]
