"""The layer in front of moto: rights, faults, eventual consistency, and what depends on what."""

import re
import threading
from typing import NamedTuple

from tests.lab.aws.catalog import Catalog
from tests.lab.aws.faults import Faults
from tests.lab.aws.protocol import Moto, Refusal
from tests.lab.aws.users import User
from tests.lab.aws.vms import Vms
from tests.lab.instances import Fleet

_UNKNOWN = {
    "i": "InvalidInstanceID",
    "vpc": "InvalidVpcID",
    "subnet": "InvalidSubnetID",
    "igw": "InvalidInternetGatewayID",
    "rtb": "InvalidRouteTableID",
    "sg": "InvalidGroup",
    "key": "InvalidKeyPair",
}
_ID = re.compile(rf"'((?:{'|'.join(_UNKNOWN)})-[0-9a-f]{{8,}})'")
_MAKERS = {  # and the field that names what each makes
    "RunInstances": "InstanceId",
    "CreateVpc": "VpcId",
    "CreateSubnet": "SubnetId",
    "CreateInternetGateway": "InternetGatewayId",
    "CreateRouteTable": "RouteTableId",
    "CreateSecurityGroup": "GroupId",
    "ImportKeyPair": "KeyPairId",
}


class Call(NamedTuple):
    action: str
    params: dict


class Ec2:
    def __init__(self, account: str, fleet: Fleet) -> None:
        self.moto, self.catalog, self.faults = Moto(account), Catalog(), Faults()
        self.vms = Vms(self.moto, self.catalog, self.faults, fleet)
        self.calls: list[Call] = []
        self.lag = 1  # how many calls that concern a new thing are answered as if it did not exist
        self.lock = threading.RLock()
        self._unheard_of: dict[str, int] = {}
        self._made: set[str] = set()

    def answer(self, user: User, region: str, action: str, params: dict) -> dict:
        self.calls.append(Call(action, params))
        with self.lock:
            self._authorize(user, region, action, params)
            facts = self.vms.facts(region, params) if action == "RunInstances" else {}
        self.faults.fire(action, "before", facts)
        with self.lock:
            self.vms.tick()
            reply = self._carry_out(region, action, params)
        self.faults.fire(action, "after", facts)
        return reply

    def _authorize(self, user: User, region: str, action: str, params: dict) -> None:
        def context(key: str) -> str | None:
            if key == "ec2:CreateAction":
                return action
            names = _ID.findall(repr({name: value for name, value in params.items() if name.endswith(("Id", "Ids"))}))
            if action == "DeleteKeyPair":
                names = [
                    self.moto.call(region, "DescribeKeyPairs", KeyNames=[params["KeyName"]])["KeyPairs"][0]["KeyPairId"]
                ]
            wanted = [{"Name": "key", "Values": [key.removeprefix("aws:ResourceTag/")]}]
            tags = {
                tag["ResourceId"]: tag["Value"]
                for tag in self.moto.call(region, "DescribeTags", Filters=wanted)["Tags"]
            }
            return tags[names[0]] if names and all(name in tags for name in names) else None

        user.authorize(f"ec2:{action}", context)
        if "TagSpecifications" in params:
            user.authorize("ec2:CreateTags", context)

    def _carry_out(self, region: str, action: str, params: dict) -> dict:
        if not action.startswith("Describe"):
            for name in filter(self._is_unheard_of, _ID.findall(repr(params))):
                raise Refusal(f"{_UNKNOWN[name.partition('-')[0]]}.NotFound", f"The ID '{name}' does not exist")
        if action.startswith(("Delete", "Detach")):
            self._refuse_if_held(region, action, params)
        own = getattr(self.vms, action, None) or getattr(self.catalog, action, None)
        reply = own(region, params) if own else self.moto.call(region, action, **params)
        if action in _MAKERS and (name := _field(reply, _MAKERS[action])) not in self._made:
            self._made.add(name)
            self._unheard_of[name] = self.lag
        if action.startswith("Describe"):
            for key, items in reply.items():
                field = "InstanceId" if key == "Reservations" else "GroupId" if "Group" in key else f"{key[:-1]}Id"
                if isinstance(items, list):
                    reply[key] = [item for item in items if not self._is_unheard_of(_field(item, field))]
        return reply

    def _is_unheard_of(self, name: str | None) -> bool:
        if left := self._unheard_of.get(name, 0):
            self._unheard_of[name] -= 1
        return left > 0

    def _refuse_if_held(self, region: str, action: str, params: dict) -> None:
        vms = [vm for vm in self.vms.all if vm.state != "terminated"]
        held = {name for vm in vms for name in _ID.findall(repr([vm.described, vm.interface]))}
        if action == "DeleteVpc":
            inside = [{"Name": "vpc-id", "Values": [params["VpcId"]]}]
            groups = self.moto.call(region, "DescribeSecurityGroups", Filters=inside)["SecurityGroups"]
            if len(groups) > 1 or self.moto.call(region, "DescribeSubnets", Filters=inside)["Subnets"]:
                held.add(params["VpcId"])
        for name in held.intersection(_ID.findall(repr(params))):
            raise Refusal("DependencyViolation", f"The resource '{name}' has dependencies and cannot be deleted.")
        if action == "DeleteSubnet":  # its link to a route table goes with it
            for table in self.moto.call(region, "DescribeRouteTables")["RouteTables"]:
                for link in (link for link in table["Associations"] if link.get("SubnetId") == params["SubnetId"]):
                    self.moto.call(region, "DisassociateRouteTable", AssociationId=link["RouteTableAssociationId"])


def _field(reply, name: str) -> str | None:
    """The outermost value by this name."""
    if isinstance(reply, dict) and name in reply:
        return reply[name]
    inner = reply.values() if isinstance(reply, dict) else reply if isinstance(reply, list) else ()
    return next(filter(None, (_field(each, name) for each in inner)), None)
