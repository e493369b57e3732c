import json
import re
from pathlib import Path

import pytest

from monkey.agent.cloud import signed
from monkey.common.errors import UsageError
from monkey.providers.cloud.aws import network
from monkey.providers.cloud.backend import CloudError, Denied, Unsure
from tests.lab.aws.protocol import Refusal

pytestmark = pytest.mark.xdist_group("aws-backend")

KINDS = ("Vpcs", "Subnets", "InternetGateways", "RouteTables", "SecurityGroups", "KeyPairs")
ANYWHERE = {"IpRanges": [{"CidrIp": "0.0.0.0/0"}]}
SSH = {"IpProtocol": "tcp", "FromPort": 22, "ToPort": 22}
OTHER_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f other"


def everything(lab):
    """The id of each thing in the account, and each bucket."""
    found = (each for kind in KINDS for each in lab.call(f"Describe{kind}")[kind])
    ids = {value for each in found for key, value in each.items() if key.endswith("Id") and "-" in value}
    return {each for each in ids if each.startswith(("vpc", "subnet", "igw", "rtb", "sg", "key"))} | {*lab.buckets()}


def set_up(backend, key):
    backend.set_up(key, (said := []).append)
    return said


def take_down(backend, bucket=True):
    backend.take_down((said := []).append, bucket=bucket)
    return said


def named(said, prefix):
    return re.search(rf"\b{prefix}-\w+", "\n".join(said))[0]


def changes(said):
    return [re.sub(r" \w+-\w+.*", "", line) for line in said if not line.startswith("found")]


def test_the_documented_policy_is_enough_from_set_up_to_removal(lab, connect, public_key, blueprint, backend):
    policy = json.loads(
        re.search("```json(.*?)```", (Path(__file__).parents[5] / "docs/guides/machines/aws.md").read_text(), re.S)[1]
    )
    as_user = {"environ": lab.add_user(policy).environ, "credentials": None}
    limited, before = connect(**as_user), everything(lab)
    assert {line.split()[0] for line in set_up(limited, public_key)} == {"made"}
    assert changes(set_up(limited, public_key)) == []
    limited.check()
    offer = limited.offers()[0]
    assert offer.priced_on == ""
    made = limited.create(blueprint(offer, image=limited.image(None, offer)))
    signed.post(vars(limited.bucket.upload("a/")), "a/b", b"result")
    assert signed.get(vars(limited.bucket.download("a/b"))) == b"result"
    limited.bucket.delete(key for key, _ in limited.bucket.list(""))

    lab.add_foreign("a colleague's")
    with pytest.raises(Denied, match="ec2:TerminateInstances; docs"):
        limited.delete(type(made)("", lab.vm("a colleague's").id, made.zone, made.phase))
    lab.ec2.vms.ending = 1
    limited.delete(made)
    take_down(limited)
    assert [call.action for call in lab.ec2.calls].count("DeleteSecurityGroup") > 1  # it was held, and waited
    assert (everything(lab), lab.alive(), take_down(limited)) == (before, ["a colleague's"], [])


def test_what_is_changed_is_noticed_and_mended(lab, connect, public_key):
    said = set_up(backend := connect(), public_key)
    vpc, table, gateway, group, subnet = (named(said, kind) for kind in ("vpc", "rtb", "igw", "sg", "subnet"))
    names = backend.defaults()

    def rule(action, **rule):
        return lambda: lab.call(action, GroupId=group, IpPermissions=[rule | ANYWHERE])

    harms = [
        (
            "mended the route table",
            lambda: lab.call("DeleteRoute", RouteTableId=table, DestinationCidrBlock="0.0.0.0/0"),
        ),
        (
            "mended the internet gateway",
            lambda: lab.call("DetachInternetGateway", InternetGatewayId=gateway, VpcId=vpc),
        ),
        ("mended the security group", rule("RevokeSecurityGroupIngress", **SSH)),
        ("mended the security group", rule("AuthorizeSecurityGroupIngress", IpProtocol="-1")),
        ("mended the security group", rule("RevokeSecurityGroupEgress", IpProtocol="-1")),
        ("made the key pair", lambda: lab.call("DeleteKeyPair", KeyName=names["key_name"])),
        ("made the bucket", lambda: lab.s3("delete_bucket", Bucket=names["bucket"])),
    ]
    for repair, harm in harms:
        harm()
        with pytest.raises(Denied, match="repair it with `monkey provider add aws --name aws`"):
            backend.check()
        assert changes(set_up(backend, public_key)) == [repair]

    rule("RevokeSecurityGroupIngress", **SSH)()
    lab.call(
        "AuthorizeSecurityGroupIngress", GroupId=group, IpPermissions=[SSH | {"IpRanges": [{"CidrIp": "10.1.0.0/16"}]}]
    )
    lab.call("DeleteSubnet", SubnetId=subnet)
    with pytest.raises(Denied, match="no subnet in us-east-1a"):
        connect(zone="us-east-1a").check()
    assert changes(set_up(backend, OTHER_KEY)) == ["made the subnet", "mended the key pair"]
    (rules,) = [
        each["IpPermissions"] for each in lab.call("DescribeSecurityGroups", GroupIds=[group])["SecurityGroups"]
    ]
    assert "0.0.0.0/0" not in str(rules)


@pytest.mark.soak
def test_a_set_up_whose_every_step_is_cut_short_makes_one_of_each(lab, connect, public_key):
    backend, before, lab.ec2.lag = connect(), everything(lab), 0
    steps = "CreateVpc CreateInternetGateway AttachInternetGateway CreateRouteTable CreateRoute CreateSubnet"
    for step in [*steps.split(), "CreateSecurityGroup", "ImportKeyPair"]:
        lab.fail(step, "lost_reply")
        with pytest.raises(Unsure, match=step):
            set_up(backend, public_key)
    set_up(backend, public_key)
    kinds = sorted(name.partition("-")[0] for name in everything(lab) - before)
    assert kinds == [
        "igw",
        "key",
        "monkeyfs",
        "rtb",
        "rtb",
        "sg",
        "sg",
        *["subnet"] * 3,
        "vpc",
    ]  # a VPC has two of its own
    lab.fail("DeleteVpc", "lost_reply")
    take_down(backend)
    assert everything(lab) == before


def test_what_it_found_is_used_and_kept(lab, connect, public_key, blueprint):
    lab.s3("create_bucket", Bucket="the-labs-own")
    lab.call("ImportKeyPair", KeyName="mine", PublicKeyMaterial=OTHER_KEY)
    named_ours = [{"ResourceType": "vpc", "Tags": [{"Key": "Name", "Value": "ours"}]}]
    vpc = lab.call("CreateVpc", CidrBlock="10.9.0.0/16", TagSpecifications=named_ours)["Vpc"]["VpcId"]
    lab.call("CreateSubnet", VpcId=vpc, CidrBlock="10.9.0.0/24", AvailabilityZone="us-east-1a")
    backend = connect(network="ours", bucket="the-labs-own", key_name="mine")
    with pytest.raises(Denied, match=f"no subnet of {vpc} has a route"):
        set_up(backend, public_key)

    gateway = lab.call("CreateInternetGateway")["InternetGateway"]["InternetGatewayId"]
    lab.call("AttachInternetGateway", InternetGatewayId=gateway, VpcId=vpc)
    (main,) = lab.call("DescribeRouteTables", Filters=[{"Name": "vpc-id", "Values": [vpc]}])["RouteTables"]
    lab.call("CreateRoute", RouteTableId=main["RouteTableId"], DestinationCidrBlock="0.0.0.0/0", GatewayId=gateway)
    before = everything(lab)
    assert changes(set_up(backend, public_key)) == ["made the security group"]
    assert {offer.zone for offer in backend.offers()} == {"us-east-1a"}
    backend.delete(backend.create(blueprint()))
    assert take_down(backend)[-1] == "kept the bucket the-labs-own, which Monkey did not make"
    assert everything(lab) == before


def test_removal_spares_results_and_says_what_is_in_its_way(lab, connect, public_key, monkeypatch):
    monkeypatch.setattr(network, "_SETTLING", 0)
    vpc = named(set_up(backend := connect(bucket="made.for-us"), public_key), "vpc")
    backend.bucket.put("result", b"1")
    theirs = lab.call("CreateSecurityGroup", VpcId=vpc, GroupName="theirs", Description="theirs")["GroupId"]
    with pytest.raises(CloudError, match=f"{vpc}.*remove what else has been put in it"):
        take_down(backend)
    lab.call("DeleteSecurityGroup", GroupId=theirs)
    assert take_down(backend) == [f"removed the VPC {vpc}", "kept the bucket made.for-us, which holds other files"]
    backend.bucket.delete(["result"])
    assert take_down(backend, bucket=False) == []
    assert take_down(backend) == ["removed the bucket made.for-us"]


@pytest.mark.soak
def test_a_set_up_that_cannot_be_says_what_to_change(lab, connect, public_key):
    with pytest.raises(UsageError, match="It has us-east-1a, us-east-1b, us-east-1c"):
        set_up(connect(zone="us-east-1z"), public_key)
    with pytest.raises(Denied, match="has no VPCs called 'vpc-1'"):
        set_up(connect(network="vpc-1"), public_key)
    lab.fail("CreateVpc", Refusal("VpcLimitExceeded"))
    with pytest.raises(Denied, match="name one to share with `network`"):
        set_up(connect(), public_key)


@pytest.mark.soak
def test_a_zone_that_takes_no_subnets_is_left_out(lab, connect, public_key):
    why = "Value (us-east-1a) for parameter availabilityZone is invalid. Subnets can currently only be created in ..."
    lab.fail("CreateSubnet", Refusal("InvalidParameterValue", why))
    assert "left out us-east-1a, which takes no new subnets" in set_up(backend := connect(), public_key)
    assert {offer.zone for offer in backend.offers()} == {"us-east-1b", "us-east-1c"}


def test_the_bucket(backend):
    bucket, odd = backend.bucket, "t/ü +?#&.txt"
    bucket.put(odd, b"0123456789")
    assert [bucket.get(odd, span) for span in (None, (2, 5), (8, 99), (3, 3), (10, 20))] == [
        *(b"0123456789", b"234", b"89", b"", b"")
    ]
    assert (bucket.get("t/none"), list(bucket.list("t/"))) == (None, [(odd, 10)])
    assert signed.get(vars(bucket.download(odd)), (1, 3)) == b"12"
    bucket.delete([*(f"t/{number}" for number in range(1000)), odd])
    assert list(bucket.list("t/")) == []


def test_a_machines_pass_opens_its_own_prefix_alone(lab, backend):
    upload, link = backend.bucket.upload("core/aws/m1/"), backend.bucket.download("core/aws/m1/log")
    for data in (b"first", b""):
        signed.post(vars(upload), "core/aws/m1/log", data)
        assert signed.get(vars(link)) == data
    with pytest.raises(OSError, match="403"):
        signed.post(vars(upload), "core/aws/m2/log", b"")
    with pytest.raises(OSError, match="403"):
        signed.get({"url": link.url.replace("/m1/", "/m2/"), "headers": {}})
    assert lab.user.secret not in json.dumps([vars(upload), vars(link)])
    backend.bucket.delete(["core/aws/m1/log"])
