import json
import time
from dataclasses import replace

import pytest

from monkey.providers.cloud.aws import price_table
from monkey.providers.cloud.backend import Denied, NoCapacity, OverQuota, Phase, Rejected, Unsure
from tests.harness import until
from tests.lab.aws.protocol import Refusal
from tests.lab.aws.users import FULL_ACCESS

pytestmark = pytest.mark.xdist_group("aws-backend")


def listed(backend, phase):
    return until(lambda: [each for each in backend.instances() if each.phase is phase], f"a machine that is {phase}")[0]


def launches(lab):
    return [call.params for call in lab.ec2.calls if call.action == "RunInstances"]


def test_a_machine_runs_its_script_hears_its_notice_and_ends_by_powering_off(lab, backend, blueprint):
    lab.ec2.vms.boots = True
    script = f"""#!/bin/sh
        ask() {{ path=$1; shift; curl -sf "$@" {backend.notice[1]}/latest/$path; }}
        token=$(ask api/token -X PUT -H 'X-aws-ec2-metadata-token-ttl-seconds: 60')
        echo 'wäiting'
        until ask meta-data/spot/instance-action -H "X-aws-ec2-metadata-token: $token"; do sleep 0.05; done
        poweroff"""
    made = backend.create(blueprint(boot_script=script))
    assert (made.phase, made.address) == (Phase.STARTING, None)
    assert listed(backend, Phase.RUNNING).address == lab.host("monkey-1").address
    until(lambda: lab.host("monkey-1").boot_log == "wäiting\n")
    lab.preempt("monkey-1")
    assert "InstanceInitiatedShutdown" in listed(backend, Phase.GONE).reason
    assert json.loads(lab.host("monkey-1").boot_log.splitlines()[1])["action"] == "terminate"


def test_the_request_has_what_was_asked_for_and_leaves_nothing_behind(lab, backend, blueprint):
    plan = blueprint(image="ami-0123", disk_size=10 << 30, disk_type="gp2", spot_price=0.04)
    backend.create(plan)
    (sent,) = launches(lab)
    assert (sent["ImageId"], sent["ClientToken"]) == ("ami-0123", plan.token)
    volume = {"VolumeSize": 10, "VolumeType": "gp2", "DeleteOnTermination": True, "Encrypted": True}
    assert sent["BlockDeviceMappings"] == [{"DeviceName": "/dev/xvda", "Ebs": volume}]
    terms = {"SpotInstanceType": "one-time", "InstanceInterruptionBehavior": "terminate", "MaxPrice": "0.040000"}
    assert sent["InstanceMarketOptions"]["SpotOptions"] == terms
    assert "IamInstanceProfile" not in sent


@pytest.mark.parametrize("lag", [0, 99], ids=["listed", "not listed yet"])
def test_a_launch_whose_reply_is_lost_makes_one_machine(lab, backend, blueprint, lag):
    lab.ec2.lag, plan = lag, blueprint()
    lab.fail("create", "lost_reply")
    with pytest.raises(Unsure):
        backend.create(plan)
    assert backend.create(plan).id == lab.vm("monkey-1").id
    assert lab.made() == ["monkey-1"]


def test_a_repeat_that_differs_waits_for_the_first_to_be_listed(lab, backend, blueprint):
    first = backend.create(plan := blueprint())
    with pytest.raises(Unsure, match="IdempotentParameterMismatch"):
        backend.create(replace(plan, disk_type="gp2"))
    backend.delete(first)
    listed(backend, Phase.GONE)
    again = backend.create(replace(plan, image="ami-withdrawn"))
    assert (again.id, again.phase, lab.made()) == (first.id, Phase.GONE, ["monkey-1"])


def test_the_lab_holds_a_token_to_one_zone(lab, backend, blueprint, offer):
    backend.create(plan := blueprint())
    backend.create(replace(plan, offer=offer(zone="b")))
    assert lab.made() == ["monkey-1", "monkey-1"]


@pytest.mark.parametrize(
    ("fault", "kind", "words"),
    [
        ("capacity", NoCapacity, "InsufficientInstanceCapacity"),
        ("quota", OverQuota, "Service Quotas"),
        ("throttle", Unsure, "RequestLimitExceeded"),
        ("error", Unsure, "InternalError"),
        ("denied", Denied, "docs/guides/machines/aws.md has the policy"),
        (Refusal("AuthFailure.ServiceLinkedRoleCreationNotPermitted"), OverQuota, "create-service-linked-role"),
        (Refusal("PendingVerification"), Denied, "PendingVerification"),
        (Refusal("InvalidParameterCombination", "Not eligible for Free Tier"), Rejected, "Free Tier"),
    ],
)
def test_a_refusal_is_classified_and_not_tried_again(lab, backend, blueprint, fault, kind, words):
    lab.fail("create", fault, times=None)
    with pytest.raises(kind, match=words):
        backend.create(blueprint())
    assert (len(launches(lab)), lab.made()) == (1, [])


@pytest.mark.parametrize(
    ("changes", "kind", "words"),
    [
        ({"disk_size": 4 << 30}, Rejected, "takes 8G, and `disk_size` is 4G"),
        ({"disk_type": "pd-ssd"}, Rejected, "choose from gp3"),
        ({"boot_script": "é" * 9000}, Rejected, "18000 bytes"),
        ({"image": "ami-0fff"}, Rejected, "has no image ami-0fff"),
        ({"spot_price": 0.001}, NoCapacity, "SpotMaxPriceTooLow"),
    ],
)
def test_a_bad_blueprint_is_explained(lab, backend, blueprint, changes, kind, words):
    with pytest.raises(kind, match=words):
        backend.create(blueprint(**changes))
    assert lab.made() == []


def test_only_its_own_machines_are_listed_on_every_page(lab, backend):
    lab.add_foreign("unmarked")
    lab.add_foreign("another core's", core_id="other")
    for number in range(8):
        lab.add_foreign(f"own-{number}", core_id="ready")
    assert sorted(each.name for each in backend.instances()) == [f"own-{number}" for number in range(8)]


def test_a_machine_is_deleted_before_ec2_has_heard_of_it_and_again(lab, backend, blueprint):
    lab.ec2.lag = 2
    backend.delete(made := backend.create(blueprint()))
    assert lab.alive() == []
    backend.delete(gone := listed(backend, Phase.GONE))
    assert (gone.id, gone.preempted) == (made.id, False)
    backend.delete(replace(gone, id="i-0123456789abcdef0"))


def test_a_machine_taken_back_says_so_and_when(lab, backend, blueprint):
    began, made = int(time.time()), backend.create(blueprint())
    lab.preempt("monkey-1", notice=0)
    gone = listed(backend, Phase.GONE)
    assert (gone.preempted, made.stopped_at) == (True, None)
    assert began <= int(made.launched_at) <= gone.stopped_at <= time.time()


def test_images(backend, offer):
    assert backend.image(None, offer()) == "ami-0a000002"  # the newest of Canonical's, and not a stranger's
    assert backend.image(None, offer("c6g.large")) == "ami-0a000003"
    assert backend.image(None, offer("g4dn.xlarge")) == "ami-0a000005"
    assert backend.image("al2023-*", offer()) == backend.image("ami-0123", offer("p3dn.24xlarge")) == "ami-0123"
    with pytest.raises(Rejected, match=r"is for x86_64, and c6g\.large is arm64"):
        backend.image("ami-0123", offer("c6g.large"))
    with pytest.raises(Rejected, match="no x86_64 image called 'nothing'"):
        backend.image("nothing", offer())
    with pytest.raises(NoCapacity, match="no driver for the NVIDIA V100"):
        backend.image(None, offer("p3dn.24xlarge"))


def test_offers_have_the_prices_in_force(backend, offer):
    four = offer("g4dn.12xlarge", "b")
    assert (four.cpus, four.memory, four.gpus, four.gpu_name) == (48, 192 << 30, 4, "NVIDIA T4")
    assert (four.price, four.priced_on, offer("g4dn.12xlarge", "b", spot=False).price) == (1.24, "", 4.0)
    sold = {(each.machine_type, each.zone) for each in backend.offers()}
    assert not sold & {("g4dn.12xlarge", "us-east-1a"), ("mac1.metal", "us-east-1a")}


def test_a_user_who_may_not_ask_for_prices_gets_the_dated_table(lab, backend, connect):
    def prices(backend):
        return {
            each.spot: (each.price, each.priced_on) for each in backend.offers() if each.machine_type == "c6a.large"
        }

    lab.user.policy = FULL_ACCESS
    assert prices(backend) == {True: (0.0256, ""), False: (0.0765, price_table.PRICED_ON)}
    lab.fail("DescribeSpotPriceHistory", "denied")
    assert prices(connect(region="eu-west-1"))[True] == (0.0765, f"{price_table.PRICED_ON} for us-east-1")


def test_the_price_covers_the_disk_the_address_and_bursting(backend, offer):
    assert backend.disk_price(73 << 30, None, offer()) == pytest.approx(0.008 + 0.005)
    assert backend.disk_price(73 << 30, "gp2", offer("t3.medium")) == pytest.approx(0.01 + 0.005 + 2 * 0.05)
