"""Launches, lists and terminates EC2 instances."""

import re
from datetime import datetime

from monkey.providers.cloud.aws import disks, images
from monkey.providers.cloud.aws.api import Api, Json
from monkey.providers.cloud.aws.errors import code_of, retry_while
from monkey.providers.cloud.aws.marks import Marks, filters, tags_of
from monkey.providers.cloud.aws.network import Network
from monkey.providers.cloud.aws.survey import Survey
from monkey.providers.cloud.backend import Blueprint, CloudError, Instance, NoCapacity, Offer, Phase, Rejected

_USER_DATA = 16 << 10
_UNLISTED = 10  # seconds for which an instance that EC2 does not know may be one that it has yet to hear of
_PHASES = {
    "pending": Phase.STARTING,
    "running": Phase.RUNNING,
    "stopping": Phase.STOPPED,
    "stopped": Phase.STOPPED,
    "shutting-down": Phase.ENDING,
    "terminated": Phase.GONE,
}
_RECLAIMED = ("Server.SpotInstanceTermination", "Server.SpotInstanceShutdown")


class Machines:
    def __init__(self, api: Api, marks: Marks, network: Network, key_name: str) -> None:
        self._api, self._marks, self._network, self._key_name = api, marks, network, key_name

    def _request(self, blueprint: Blueprint, network: Survey) -> Json:
        offer = blueprint.offer
        assert network.group
        if (size := len(blueprint.boot_script.encode())) > _USER_DATA:
            raise Rejected(f"the boot script has {size} bytes, and EC2 takes {_USER_DATA}; shorten `install`")
        interface = {
            "DeviceIndex": 0,
            "SubnetId": network.public_subnets()[offer.zone],
            "Groups": [network.group["GroupId"]],
            "AssociatePublicIpAddress": True,
            "DeleteOnTermination": True,
        }
        tags = blueprint.tags | {"Name": blueprint.name, "monkey:name": blueprint.name, "monkey:token": blueprint.token}
        request = {
            "ClientToken": blueprint.token,
            "ImageId": blueprint.image,
            "InstanceType": offer.machine_type,
            "MinCount": 1,
            "MaxCount": 1,
            "KeyName": self._key_name,
            "NetworkInterfaces": [interface],
            "BlockDeviceMappings": [disks.mapping(blueprint, images.describe(self._api, blueprint.image))],
            "InstanceInitiatedShutdownBehavior": "terminate",
            "MetadataOptions": {"HttpEndpoint": "enabled", "HttpTokens": "required"},
            "TagSpecifications": self._marks.at_creation("instance", "volume", more=tags),
            "UserData": blueprint.boot_script,  # the SDK encodes it
        }
        if offer.spot:
            terms = {"SpotInstanceType": "one-time", "InstanceInterruptionBehavior": "terminate"}
            cap = {"MaxPrice": f"{blueprint.spot_price:f}"} if blueprint.spot_price else {}
            request["InstanceMarketOptions"] = {"MarketType": "spot", "SpotOptions": terms | cap}
        if is_burstable(offer):  # otherwise a job would be held to a fraction of each CPU
            request["CreditSpecification"] = {"CpuCredits": "unlimited"}
        return request

    def create(self, blueprint: Blueprint) -> Instance:
        """The look-up comes first, so that no refusal, as of an image since withdrawn, hides an earlier success.

        The token covers the moments in which a new instance is not listed yet.
        """
        if made := self.listed(filters({"tag:monkey:token": blueprint.token})):
            return made[0]
        network = self._network.check()
        if blueprint.offer.zone not in network.public_subnets():
            raise NoCapacity(
                f"there is no subnet in {blueprint.offer.zone} with a route to the internet; {self._marks.repair}"
            )
        reply = self._api.call("ec2", "run_instances", once=True, **self._request(blueprint, network))
        return _instance(reply["Instances"][0], blueprint.name)

    def listed(self, wanted: list[Json]) -> list[Instance]:
        return self.anyones(self._marks.filters + wanted)

    def anyones(self, wanted: list[Json]) -> list[Instance]:
        found = self._api.every("ec2", "describe_instances", "Reservations", Filters=wanted)
        every = (each for reservation in found for each in reservation["Instances"])
        return [_instance(each, tags_of(each).get("monkey:name", each["InstanceId"])) for each in every]

    def delete(self, instance: Instance) -> None:
        """One at a time, since an unknown id would spare the rest of a batch."""

        def is_unknown(error: CloudError) -> bool:
            return code_of(error) == "InvalidInstanceID.NotFound"

        timeout = _UNLISTED if instance.phase is Phase.STARTING else 0
        try:
            retry_while(
                lambda: self._api.call("ec2", "terminate_instances", InstanceIds=[instance.id]), is_unknown, timeout
            )
        except CloudError as error:
            if not is_unknown(error):
                raise


def is_burstable(offer: Offer) -> bool:
    return bool(re.match(r"t\d", offer.machine_type))


def _instance(described: Json, name: str) -> Instance:
    phase = _PHASES.get(described["State"]["Name"], Phase.STARTING)
    why = {} if phase.is_alive else described.get("StateReason", {})
    # EC2 tells the time only in words, as "User initiated (2026-01-02 03:04:05 GMT)", and not for every ending.
    ended = why and re.search(r"\((\d{4}-\d\d-\d\d \d\d:\d\d:\d\d) GMT\)", described.get("StateTransitionReason", ""))
    return Instance(
        name,
        described["InstanceId"],
        described["Placement"]["AvailabilityZone"],
        phase,
        described.get("PublicIpAddress"),
        preempted=why.get("Code") in _RECLAIMED,
        reason=why.get("Message") or None,
        launched_at=described["LaunchTime"].timestamp(),
        stopped_at=datetime.fromisoformat(f"{ended[1]}Z").timestamp() if ended else None,
    )
