import copy
import re
from pathlib import Path

import pytest

from monkey.providers.cloud.backend import Denied
from tests.lab.gcp import OWNER
from tests.lab.gcp.lab import BUCKET

pytestmark = pytest.mark.xdist_group("gcp-api")


def set_up(backend):
    backend.set_up("ssh-ed25519 AAAA", (said := []).append)
    return said


def take_down(backend, bucket=True):
    backend.take_down((said := []).append, bucket=bucket)
    return said


def everything(lab):
    return copy.deepcopy((lab.google.project.resources, lab.google.storage.buckets))


def one(lab, folder, ending=""):
    (found,) = (each for each in lab.google.project.within(folder) if re.search(f"monkey-.*{ending}$", each["name"]))
    return found


def test_it_makes_a_closed_network_and_a_private_bucket(connect, lab):
    with pytest.raises(Denied, match="is missing; repair it"):
        connect().check()
    assert all(line.startswith("made ") for line in set_up(connect()))
    connect().check()
    ssh, members = one(lab, "global/firewalls", "ssh"), one(lab, "global/firewalls", "members")
    assert len(lab.google.project.within("global/firewalls")) == 2
    assert (ssh["allowed"], ssh["sourceRanges"]) == ([{"IPProtocol": "tcp", "ports": ["22"]}], ["0.0.0.0/0"])
    assert members["sourceTags"] == members["targetTags"] == ssh["targetTags"]
    assert "sourceRanges" not in members
    bucket = lab.google.storage.buckets[BUCKET]
    assert (bucket["location"], bucket["iamConfiguration"]["publicAccessPrevention"]) == ("us-east1", "enforced")


def test_run_again_it_changes_nothing(gcp, connect, lab):
    before = everything(lab)
    assert all(line.startswith("found ") for line in set_up(connect()))
    assert everything(lab) == before


DAMAGE = {
    "ssh is missing": lambda lab: lab.google.project.remove(one(lab, "global/firewalls", "ssh")),
    "ssh has been changed": lambda lab: one(lab, "global/firewalls", "ssh").update(disabled=True),
    "members has been changed": lambda lab: one(lab, "global/firewalls", "members").update(sourceRanges=["0.0.0.0/0"]),
    "no route": lambda lab: lab.google.project.remove(one(lab, "global/routes")),
    "no longer kept private": lambda lab: lab.google.storage.buckets[BUCKET].update(iamConfiguration={}),
    f"{BUCKET} is missing": lambda lab: lab.google.storage.clear(),
}


@pytest.mark.parametrize("fault", DAMAGE)
def test_damage_is_found_and_repaired_and_leaves_nothing_behind(connect, lab, fault):
    before, gcp = everything(lab), connect()
    set_up(gcp)
    DAMAGE[fault](lab)
    with pytest.raises(Denied, match=fault):
        gcp.check()
    assert len([line for line in set_up(gcp) if not line.startswith("found ")]) == 1
    gcp.check()
    take_down(gcp)
    assert everything(lab) == before


@pytest.mark.parametrize("method", ["storage.buckets", "compute.networks", "compute.firewalls"])
def test_a_lost_reply_makes_nothing_twice(connect, lab, method):
    before = everything(lab)
    lab.fail(f"{method}.insert", "lost_reply", times=1)
    set_up(connect())
    assert lab.google.faults.pending == []
    connect().check()
    take_down(connect())
    assert everything(lab) == before


def test_what_it_found_is_used_and_kept(connect, lab, blueprint):
    take_down(connect())
    lab.google.networks.add("campus", {"us-central1": "west", "us-east1": "east"})
    lab.google.storage.add_bucket(BUCKET)
    before, gcp = everything(lab), connect(network="campus")
    assert set_up(gcp)[:2] == [f"found the bucket {BUCKET}", "found the network campus"]
    machine = gcp.create(blueprint())
    assert lab.vm("m1").resource["networkInterfaces"][0]["subnetwork"] == "regions/us-east1/subnetworks/east"
    lab.google.instances.remove(lab.vm(machine.name))
    assert f"kept the bucket {BUCKET}, which Monkey did not make" in take_down(gcp)
    assert everything(lab) == before


def test_a_change_of_network_moves_the_firewall_rules(gcp, connect, lab):
    moved = connect(network="default")
    set_up(moved)
    moved.check()
    assert one(lab, "global/firewalls", "ssh")["network"].endswith("/default")


def test_another_providers_things_are_left_alone(gcp, connect, lab):
    before = everything(lab)
    for other in (connect(core="decade"), connect(provider="GCP")):
        set_up(other)
        take_down(other)
    assert everything(lab) == before


def test_a_bucket_stays_unless_it_is_asked_for_and_empty(gcp, lab):
    take_down(gcp, bucket=False)
    gcp.bucket.put("result", b"1")
    assert take_down(gcp) == [f"kept the bucket {BUCKET}, which is not empty"]
    assert lab.objects() == {"result": 1}


def test_take_down_waits_for_its_machines_to_leave_the_network(gcp, lab, blueprint):
    machine = gcp.create(blueprint())
    lab.google.faults.before("compute.networks.delete", lambda: None)
    lab.google.faults.before("compute.networks.delete", lambda: lab.google.instances.remove(lab.vm(machine.name)))
    assert any(line.startswith("removed the network") for line in take_down(gcp))
    assert lab.google.faults.pending == []


def test_a_network_that_someone_else_has_joined_is_kept(gcp, lab):
    network = one(lab, "global/networks")
    lab.google.instances.add("us-east1-b", {"name": "theirs", "networkInterfaces": [{"network": network["selfLink"]}]})
    assert any(re.match("kept the network .*theirs", line) for line in take_down(gcp))
    assert one(lab, "global/networks") is network


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ({"project": "other-project"}, "no project other-project"),
        ({"region": "mars-north1", "zone": None}, "no region mars-north1"),
        ({"zone": "us-east1-a"}, "one of us-east1-b, us-east1-c, us-east1-d"),
        ({"bucket": "taken"}, "someone else's"),
        ({"network": "nowhere"}, "has no network nowhere"),
        ({"network": "far"}, "no subnet in us-east1"),
    ],
)
def test_a_wrong_setting_is_explained_before_anything_is_made(connect, lab, setting, complaint):
    lab.google.storage.foreign.add("taken")
    lab.google.networks.add("far", {"europe-west4": "far"})
    before = everything(lab)
    with pytest.raises(Denied, match=complaint):
        set_up(connect(**setting))
    assert everything(lab) == before


def test_it_says_what_a_login_and_a_closed_price_list_mean(connect, lab):
    lab.google.billing_enabled = False
    said = "\n".join(set_up(connect(credentials=str(lab.login_file(OWNER)))))
    assert "gcloud services enable cloudbilling.googleapis.com" in said
    assert "within an hour" in said


def test_a_login_needs_a_bucket_with_uniform_access(connect, lab):
    lab.google.storage.add_bucket(BUCKET)
    with pytest.raises(Denied, match="uniform bucket-level access"):
        set_up(connect(credentials=str(lab.login_file(OWNER))))


def test_a_missing_right_is_named(connect, lab):
    with pytest.raises(Denied, match=r"compute\.regions\.get.*docs/guides/machines/gcp\.md"):
        set_up(connect(credentials=str(lab.key_file(["storage.*"]))))


def test_the_documented_role_is_enough(connect, lab, blueprint):
    page = (Path(__file__).parents[5] / "docs/guides/machines/gcp.md").read_text()
    role = re.findall(r"^  - (\w+\.\w+\.\w+)$", page, re.MULTILINE)
    gcp = connect(core="decade", bucket="least", credentials=str(lab.key_file(role)))
    set_up(gcp)
    lab.google.storage.buckets["least"].update(iamConfiguration={})
    for route in lab.google.project.within("global/routes"):
        lab.google.project.remove(route)
    set_up(gcp)
    assert not gcp.offers()[0].priced_on
    first, second = gcp.create(blueprint("m1")), gcp.create(blueprint("m2"))
    lab.preempt(first.name, notice=0)
    assert [each.name for each in gcp.instances() if each.preempted] == ["m1"]
    gcp.delete(second)
    gcp.bucket.put("a", b"1"), gcp.bucket.put("a", b"2")
    assert gcp.bucket.get("a") == b"2"
    gcp.bucket.delete(key for key, _ in gcp.bucket.list(""))
    assert len([line for line in take_down(gcp) if line.startswith("removed")]) == 5
