"""The life of an instance. moto keeps its tags and its place, and a lab machine does its work."""

import base64
import math
import time
from dataclasses import dataclass, field

from tests.lab.aws.catalog import IMAGES, Catalog, page, wanted
from tests.lab.aws.faults import Faults
from tests.lab.aws.protocol import Moto, Refusal
from tests.lab.instances import Fleet, Instance

ENDING = 0.2  # seconds from shutting-down to terminated
_CODES = {"pending": 0, "running": 16, "shutting-down": 32, "terminated": 48, "stopped": 80}
# No address, since those that moto makes up look real.
_KEPT = ("InstanceId", "InstanceType", "ImageId", "Placement", "SubnetId", "VpcId", "Tags", "KeyName", "LaunchTime")


@dataclass
class Vm:
    region: str
    request: dict
    described: dict
    host: Instance | None = None
    state: str = "pending"
    reason: str | None = None
    ended_at: float | None = None
    gone_at: float = math.inf
    preempted_at: float = math.inf
    tokens: set[str] = field(default_factory=set)  # of its metadata server

    @property
    def id(self) -> str:
        return self.described["InstanceId"]

    @property
    def tags(self) -> dict[str, str]:
        return {tag["Key"]: tag["Value"] for tag in self.described.get("Tags", ())}

    @property
    def name(self) -> str:
        return self.tags.get("Name", self.id)

    @property
    def zone(self) -> str:
        return self.described["Placement"]["AvailabilityZone"]

    @property
    def interface(self) -> dict:
        return self.request.get("NetworkInterfaces", [{}])[0]


class Vms:
    def __init__(self, moto: Moto, catalog: Catalog, faults: Faults, fleet: Fleet) -> None:
        self.all: list[Vm] = []
        self.boots = True  # without it, instances have no machine behind them
        self.ending = ENDING
        self._moto, self._catalog, self._faults, self._fleet = moto, catalog, faults, fleet

    def facts(self, region: str, params: dict) -> dict:
        """What a fault can be narrowed by."""
        subnet = params.get("NetworkInterfaces", [params])[0].get("SubnetId")
        found = self._moto.call(region, "DescribeSubnets", SubnetIds=[subnet])["Subnets"] if subnet else [{}]
        spot = "InstanceMarketOptions" in params
        return {"zone": found[0].get("AvailabilityZone"), "machine_type": params.get("InstanceType"), "spot": spot}

    def RunInstances(self, region: str, params: dict) -> dict:
        facts = self.facts(region, params)
        for vm in self.all:  # a token holds in one zone, if the request implies one
            if vm.request.get("ClientToken") == params["ClientToken"] and facts["zone"] in (None, vm.zone):
                if vm.request != params:
                    raise Refusal(
                        "IdempotentParameterMismatch", "Arguments on this idempotent request are inconsistent"
                    )
                return {"Instances": [self._describe(vm)]}
        self._faults.fire("RunInstances", "launch", facts)
        self._validate(region, params, facts["zone"])
        vm = self.add(region, params)
        if self.boots:
            script = base64.b64decode(params.get("UserData", "")).decode()
            vm.host = self._fleet.launch(vm.name, script, on_off=lambda: self._powered_off(vm))
        return {"Instances": [self._describe(vm)]}

    def add(self, region: str, params: dict) -> Vm:
        plain = {key: value for key, value in params.items() if key not in ("UserData", "BlockDeviceMappings")}
        made = self._moto.call(region, "RunInstances", **plain)["Instances"][0]
        self.all.append(Vm(region, params, {key: made[key] for key in _KEPT if key in made}))
        return self.all[-1]

    def DescribeInstances(self, region: str, params: dict) -> dict:
        vms = [self._find(name) for name in params.get("InstanceIds", ())] or self.all
        for vm in vms:
            vm.state = "running" if vm.state == "pending" else vm.state
        for name, values in wanted(params).items():
            vms = [vm for vm in vms if self._value(vm, name) in values]
        found = [{"Instances": [self._describe(vm)]} for vm in reversed(vms) if vm.region == region]
        return page("Reservations", found, params)

    def TerminateInstances(self, region: str, params: dict) -> dict:
        for vm in [self._find(name) for name in params["InstanceIds"]]:  # one unknown id spares them all
            self.end(vm, "Client.UserInitiatedShutdown")
        return {}

    def end(self, vm: Vm, reason: str) -> None:
        if vm.state not in ("shutting-down", "terminated"):
            vm.state, vm.reason, vm.ended_at = "shutting-down", reason, time.time()
            if vm.host:
                vm.host.end()
            vm.gone_at = time.monotonic() + self.ending

    def tick(self) -> None:
        for vm in self.all:
            if vm.preempted_at <= time.time():
                self.end(vm, "Server.SpotInstanceTermination")
            if vm.state == "shutting-down" and vm.gone_at <= time.monotonic():
                vm.state = "terminated"

    def _powered_off(self, vm: Vm) -> None:
        if vm.request.get("InstanceInitiatedShutdownBehavior") == "terminate":
            self.end(vm, "Client.InstanceInitiatedShutdown")
        else:
            vm.state, vm.reason = "stopped", "Client.InstanceInitiatedShutdown"

    def _validate(self, region: str, params: dict, zone: str) -> None:
        name = params["InstanceType"]
        if len(base64.b64decode(params.get("UserData", ""))) > 16384:
            raise Refusal("InvalidParameterValue", "User data is limited to 16384 bytes")
        if not (image := IMAGES.get(params["ImageId"])):
            raise Refusal("InvalidAMIID.NotFound", f"The image id '[{params['ImageId']}]' does not exist")
        if "KeyName" in params:
            self._moto.call(region, "DescribeKeyPairs", KeyNames=[params["KeyName"]])
        if not self._catalog.is_sold(name, zone or "a"):
            raise Refusal("Unsupported", f"Your requested instance type ({name}) is not supported in {zone}")
        for disk in params.get("BlockDeviceMappings", ()):
            if disk["Ebs"]["VolumeSize"] < image["BlockDeviceMappings"][0]["Ebs"]["VolumeSize"]:
                raise Refusal("InvalidBlockDeviceMapping", "The volume is smaller than its snapshot")
        cap = params.get("InstanceMarketOptions", {}).get("SpotOptions", {}).get("MaxPrice")
        if cap and float(cap) < self._catalog.spot_price(name, zone):
            raise Refusal("SpotMaxPriceTooLow", f"Your Spot request price of {cap} is lower than the minimum")

    def _find(self, name: str) -> Vm:
        for vm in self.all:
            if vm.id == name:
                return vm
        raise Refusal("InvalidInstanceID.NotFound", f"The instance ID '{name}' does not exist")

    def _value(self, vm: Vm, name: str) -> str | None:
        if name.startswith("tag:"):
            return vm.tags.get(name[4:])
        return {"instance-state-name": vm.state, "client-token": vm.request.get("ClientToken")}[name]

    def _describe(self, vm: Vm) -> dict:
        described = vm.described | {"State": {"Name": vm.state, "Code": _CODES[vm.state]}}
        if vm.state == "running" and vm.host and vm.interface.get("AssociatePublicIpAddress"):
            described |= {"PublicIpAddress": vm.host.address, "PrivateIpAddress": vm.host.address}
        if vm.reason:
            described["StateReason"] = {"Code": vm.reason, "Message": f"{vm.reason}: the lab ended it"}
        if vm.ended_at:
            described["StateTransitionReason"] = time.strftime(
                "Service initiated (%F %T GMT)", time.gmtime(vm.ended_at)
            )
        return described
