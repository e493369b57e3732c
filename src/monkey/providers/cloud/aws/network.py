"""Makes, mends and removes a provider's VPC and security group."""

import ipaddress
from collections.abc import Callable, Iterator
from typing import Any

from monkey.providers.cloud.aws.api import Api, Json
from monkey.providers.cloud.aws.errors import code_of, retry_while
from monkey.providers.cloud.aws.marks import Marks, filters
from monkey.providers.cloud.aws.survey import ANYWHERE, Survey, default_route, extra_rules, missing_rules
from monkey.providers.cloud.backend import CloudError, Denied, Rejected, Unsure

Say = Callable[[str], None]

_ADDRESSES = "10.77.0.0/16"
_SETTLING = 20
_ENDING = 300  # a machine that is shutting down holds its subnet, group and gateway, for minutes if it has GPUs


class Network:
    def __init__(self, api: Api, marks: Marks, shared: str | None) -> None:
        """`shared` names a VPC of the user's own, to which only a security group is added."""
        self._api, self._marks, self._shared = api, marks, shared

    def zones(self) -> list[str]:
        wanted = filters({"zone-type": "availability-zone", "state": "available"})
        found = self._api.call("ec2", "describe_availability_zones", Filters=wanted)["AvailabilityZones"]
        return sorted(zone["ZoneName"] for zone in found)

    def survey(self) -> Survey:
        if not (vpc := self._vpc()):
            return Survey()
        inside = filters({"vpc-id": vpc["VpcId"]})
        return Survey(
            vpc,
            self._list("InternetGateways", filters({"attachment.vpc-id": vpc["VpcId"]})),
            self._list("RouteTables", inside),
            self._list("Subnets", inside),
            next(iter(self._list("SecurityGroups", inside + self._marks.filters)), None),
        )

    def check(self, *zones: str) -> Survey:
        """Each of `zones` must have a subnet, and at least one zone."""
        if problem := (found := self.survey()).problem(zones):
            raise Denied(f"{problem}; {self._marks.repair}")
        return found

    def set_up(self, say: Say) -> None:
        found, zones = self.survey(), []
        vpc = found.vpc or self._make("vpc", CidrBlock=_ADDRESSES)["Vpc"]
        say(f"{_verb(found.vpc)} the VPC {vpc['VpcId']} in {self._api.region}")
        if not self._shared:
            table = self._route_table(vpc["VpcId"], self._gateway(vpc["VpcId"], found, say), found, say)
            zones = list(self._subnets(vpc["VpcId"], table, found, say))
        elif not found.public_subnets():
            raise Denied(
                f"no subnet of {vpc['VpcId']} has a route to an internet gateway, and Monkey changes no routes "
                "in a VPC of yours; add one, or leave out `network`"
            )
        self._security_group(vpc["VpcId"], found.group, say)
        retry_while(lambda: self.check(*zones), lambda error: not code_of(error))

    def take_down(self, say: Say) -> None:
        """In the order in which they depend on each other."""
        for group in self._own("SecurityGroups"):
            self._remove("security_group", say, GroupId=group["GroupId"])
        for subnet in self._own("Subnets"):
            self._remove("subnet", say, SubnetId=subnet["SubnetId"])
        for table in self._own("RouteTables"):
            self._remove("route_table", say, RouteTableId=table["RouteTableId"])
        for gateway in self._own("InternetGateways"):
            name = {"InternetGatewayId": gateway["InternetGatewayId"]}
            for attachment in gateway["Attachments"]:
                self._undo("detach_internet_gateway", VpcId=attachment["VpcId"], **name)
            self._remove("internet_gateway", say, **name)
        for vpc in self._own("Vpcs"):
            self._remove("vpc", say, VpcId=vpc["VpcId"])

    def _vpc(self) -> Json | None:
        if not self._shared:
            return min(self._own("Vpcs"), key=lambda vpc: vpc["VpcId"], default=None)
        wanted = {"vpc-id" if self._shared.startswith("vpc-") else "tag:Name": self._shared}
        found = self._list("Vpcs", filters({"is-default": "true"} if self._shared == "default" else wanted))
        if len(found) != 1:
            raise Denied(
                f"{self._api.region} has {len(found) or 'no'} VPCs called {self._shared!r}; "
                "give `network` a VPC's id, or leave it out to have one made"
            )
        return found[0]

    def _gateway(self, vpc: str, found: Survey, say: Say) -> str:
        known = found.gateways or [each for each in self._own("InternetGateways") if not each["Attachments"]]
        gateway: str = (known or [self._make("internet-gateway")["InternetGateway"]])[0]["InternetGatewayId"]
        if not found.gateways:
            self._change("attach_internet_gateway", InternetGatewayId=gateway, VpcId=vpc)
        say(f"{_verb(known, not found.gateways)} the internet gateway {gateway}")
        return gateway

    def _route_table(self, vpc: str, gateway: str, found: Survey, say: Say) -> str:
        known = list(filter(self._marks.are_on, found.tables))
        table = known[0] if known else self._make("route-table", VpcId=vpc)["RouteTable"]
        route = default_route(table)
        if is_astray := route.get("GatewayId") != gateway:
            method = "replace_route" if route else "create_route"
            self._change(method, RouteTableId=table["RouteTableId"], DestinationCidrBlock=ANYWHERE, GatewayId=gateway)
        say(f"{_verb(known, is_astray)} the route table {table['RouteTableId']}")
        return str(table["RouteTableId"])

    def _subnets(self, vpc: str, table: str, found: Survey, say: Say) -> Iterator[str]:
        """The zones that now have one."""
        known = {subnet["AvailabilityZone"]: subnet for subnet in found.subnets if self._marks.are_on(subnet)}
        taken = [ipaddress.IPv4Network(subnet["CidrBlock"]) for subnet in found.subnets if subnet.get("CidrBlock")]
        blocks = ipaddress.IPv4Network(_ADDRESSES).subnets(new_prefix=20)
        free = (str(block) for block in blocks if not any(map(block.overlaps, taken)))
        links = {link.get("SubnetId"): link for each in found.tables for link in each.get("Associations", ())}
        for zone in self.zones():
            try:
                subnet = known.get(zone) or self._make("subnet", VpcId=vpc, AvailabilityZone=zone, CidrBlock=next(free))
            except Rejected as error:
                if "Subnets can currently only be created in" not in str(error):
                    raise
                say(f"left out {zone}, which takes no new subnets")
                continue
            name = subnet.get("Subnet", subnet)["SubnetId"]
            link = links.get(name, {})
            if not link:
                self._change("associate_route_table", RouteTableId=table, SubnetId=name)
            elif link["RouteTableId"] != table:
                old = link["RouteTableAssociationId"]
                self._change("replace_route_table_association", RouteTableId=table, AssociationId=old)
            say(f"{_verb(zone in known, link.get('RouteTableId') != table)} the subnet {name} in {zone}")
            yield zone

    def _security_group(self, vpc: str, known: Json | None, say: Say) -> None:
        about = {"GroupName": f"monkey-{self._marks.suffix}", "Description": "Monkey: ssh, and its own members"}
        group = known or self._make("security-group", VpcId=vpc, **about) | {"IpPermissions": []}
        way_out = [{"IpProtocol": "-1", "IpRanges": [{"CidrIp": ANYWHERE}]}]
        changes = {
            "revoke_security_group_ingress": extra_rules(group),
            "authorize_security_group_ingress": missing_rules(group),
            "authorize_security_group_egress": way_out if known and not known["IpPermissionsEgress"] else [],
        }
        for method, rules in changes.items():
            if rules:
                self._change(method, GroupId=group["GroupId"], IpPermissions=rules)
        say(f"{_verb(known, any(changes.values()))} the security group {group['GroupId']}")

    def _list(self, kind: str, wanted: list[Json]) -> list[Json]:
        method = "describe" + "".join(f"_{letter.lower()}" if letter.isupper() else letter for letter in kind)
        return list(self._api.every("ec2", method, kind, Filters=wanted))

    def _own(self, kind: str) -> list[Json]:
        return self._list(kind, self._marks.filters)

    def _make(self, kind: str, **params: Any) -> Json:
        method = f"create_{kind.replace('-', '_')}"
        try:
            return self._change(method, TagSpecifications=self._marks.at_creation(kind), **params)
        except Unsure as error:
            raise Unsure(f"{error}; run the command again: it goes on from here") from error

    def _change(self, method: str, **params: Any) -> Json:
        def is_passing(error: CloudError) -> bool:
            return code_of(error).endswith(".NotFound") or code_of(error) == "RequestLimitExceeded"

        return retry_while(lambda: self._api.call("ec2", method, once=True, **params), is_passing)

    def _remove(self, kind: str, say: Say, **name: str) -> None:
        self._undo(f"delete_{kind}", **name)
        say(f"removed the {kind.replace('_', ' ').replace('vpc', 'VPC')} {next(iter(name.values()))}")

    def _undo(self, method: str, **names: Any) -> None:
        def is_held(error: CloudError) -> bool:
            return code_of(error) == "DependencyViolation"

        try:
            retry_while(
                lambda: self._api.call("ec2", method, **names), is_held, _ENDING if self._is_ending() else _SETTLING
            )
        except CloudError as error:
            if is_held(error):
                raise CloudError(f"{error}; remove what else has been put in it, and run this again") from error
            if not code_of(error).endswith((".NotFound", ".NotAttached")):
                raise

    def _is_ending(self) -> bool:
        wanted = self._marks.filters + filters({"instance-state-name": "shutting-down"})
        return any(self._api.every("ec2", "describe_instances", "Reservations", Filters=wanted))


def _verb(known: object, changed: object = False) -> str:
    return "made" if not known else "mended" if changed else "found"
