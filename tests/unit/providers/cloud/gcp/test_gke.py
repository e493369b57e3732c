import pytest

from monkey.common.errors import MonkeyError, UsageError
from monkey.providers.cloud.backend import CloudError, Denied
from monkey.providers.cloud.gcp.gke import Gke
from monkey.spec.providers.gke import Layout
from tests.lab.gcp import OWNER, PROJECT

pytestmark = pytest.mark.xdist_group("gcp-api")
CREATE = "container.projects.locations.clusters.create"


@pytest.fixture(scope="module")
def key(_google):
    return str(_google.key_file(OWNER))


@pytest.fixture
def gke(lab, key, monkeypatch):
    monkeypatch.setattr("monkey.providers.cloud.gcp.gke._FIRST_PAUSE", 0)

    def settled(name="team", zone=None, to_make=True, credentials=key):
        found = Gke({"gke": name, "credentials": credentials, "endpoint": lab.endpoint}, lab.env)
        found.settings = found.settle(zone=zone, to_make=to_make)
        return found

    return settled


def pools(lab):
    (cluster,) = lab.google.gke.clusters.values()
    return {pool["name"]: pool for pool in cluster["nodePools"]}


def test_a_cluster_has_one_fixed_node_and_pools_that_scale_from_zero(gke, lab):
    team, layout = gke(), Layout(gpus=((2, "t4"), (1, "l4")), spot=True, max_nodes=3)
    quoted = team.quote(layout, "core")
    assert lab.google.gke.clusters == {}
    team.create(layout, "core")
    assert team.settings["gke"] == f"{PROJECT}/us-east1-b/team"
    assert team.describe("core") == {"state": "running", "up": 1, "size": 10, "is_own": True}
    system, *scaling = pools(lab).values()
    names = ["system", "e2-standard-4-spot", "n1-standard-8-2xt4-spot", "g2-standard-4-spot"]
    assert list(pools(lab)) == [pool["pool"] for pool in quoted] == names
    assert (system["initialNodeCount"], system["config"]["spot"]) == (1, False)
    assert quoted[0]["price"] == pytest.approx(0.06 + 30 * 0.0001 + 0.005 + 0.10)
    for pool in scaling:
        assert (pool["initialNodeCount"], pool["autoscaling"]["totalMaxNodeCount"], pool["config"]["spot"]) == (
            0,
            3,
            True,
        )
    assert [list(pool["config"]["accelerators"][0].values()) for pool in scaling[1:]] == [
        ["nvidia-tesla-t4", "2", {"gpuDriverVersion": "LATEST"}],
        ["nvidia-l4", "1", {"gpuDriverVersion": "LATEST"}],
    ]


def test_run_again_it_adds_only_what_is_missing_and_waits_its_turn(gke, lab):
    gke().create(Layout(), "core")
    assert gke().quote(Layout(), "core") == []
    lab.google.faults.before(
        "container.projects.locations.clusters.nodePools.create",
        lambda: lab.google.gke.occupy(*lab.google.gke.clusters.values()),
    )
    gke().create(Layout(gpus=((1, "a100"),)), "core")
    assert list(pools(lab)) == ["system", "e2-standard-4", "a2-highgpu-1g"]
    assert len(lab.google.faults.made(CREATE)) == 1


def test_a_lost_reply_makes_one_cluster_and_is_waited_out(gke, lab):
    lab.fail(CREATE, "lost_reply")
    gke().create(Layout(), "core")
    assert [each["status"] for each in lab.google.gke.clusters.values()] == ["RUNNING"]


def test_a_cluster_or_a_pool_that_fails_is_rolled_back(gke, lab):
    lab.google.gke.failures.append("Insufficient quota.")
    with pytest.raises(CloudError, match="Insufficient quota"):
        gke().create(Layout(), "core")
    assert lab.google.gke.clusters == {}
    gke().create(Layout(), "core")
    lab.google.gke.failures.append("No GPUs.")
    with pytest.raises(CloudError, match="No GPUs"):
        gke().create(Layout(gpus=((1, None),)), "core")
    assert list(pools(lab)) == ["system", "e2-standard-4"]


def test_a_cluster_that_broke_later_is_reported_and_left(gke, lab):
    gke().create(Layout(), "core")
    next(iter(lab.google.gke.clusters.values())).update(status="ERROR", conditions=[{"message": "lost its key"}])
    with pytest.raises(MonkeyError, match=r"broken \(lost its key\)"):
        gke().create(Layout(), "core")
    assert gke().delete("core")
    assert not gke().delete("core")


def test_someone_elses_is_found_by_name_and_never_changed_or_deleted(gke, lab):
    lab.google.gke.add("us-central1", {"name": "team", "nodePools": [{"name": "theirs"}]})
    team = gke()
    assert team.settings["gke"] == f"{PROJECT}/us-central1/team"
    assert team.quote(Layout(), "core") == []
    team.create(Layout(), "core")
    with pytest.raises(UsageError, match="did not make"):
        team.delete("core")
    assert list(pools(lab)) == ["theirs"]


def test_a_name_that_is_absent_or_ambiguous_is_explained(gke, lab):
    for place in ("us-east1-b", "us-east1-c"):
        lab.google.gke.add(place, {"name": "team"})
    with pytest.raises(UsageError, match=r"no GKE cluster taem\. It has: team"):
        gke("taem", to_make=False)
    with pytest.raises(UsageError, match="us-east1-b and in us-east1-c"):
        gke()
    with pytest.raises(UsageError, match="is in lab-project, us-east1-b"):
        gke(f"{PROJECT}/us-east1-b/team", zone="us-east1-c")
    assert gke(zone="us-east1-c").settings["gke"].endswith("us-east1-c/team")


@pytest.mark.parametrize(
    ("layout", "zone", "complaint"),
    [
        (Layout(machine_types=("e2-standart-4",)), None, "did you mean `e2-standard-4`"),
        (Layout(gpus=((1, "b200"),)), None, "It has NVIDIA A100, "),
        (Layout(gpus=((1, None),)), "us-east1-d", "It has no GPUs"),
    ],
)
def test_what_the_zone_does_not_sell_is_refused(gke, layout, zone, complaint):
    with pytest.raises(UsageError, match=complaint):
        gke(zone=zone).quote(layout, "core")


def test_a_missing_right_is_named(gke, lab):
    with pytest.raises(Denied, match=r"container\.clusters\.list"):
        gke(credentials=lab.settings["credentials"])
