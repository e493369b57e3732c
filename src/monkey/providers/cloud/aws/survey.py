"""A provider's network as it is now."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from monkey.providers.cloud.aws.api import Json

ANYWHERE = "0.0.0.0/0"


@dataclass(frozen=True)
class Survey:
    vpc: Json | None = None
    gateways: list[Json] = field(default_factory=list)  # those attached to it
    tables: list[Json] = field(default_factory=list)
    subnets: list[Json] = field(default_factory=list)
    group: Json | None = None

    def public_subnets(self) -> dict[str, str]:
        """For each zone, a subnet in which a machine can be reached."""
        subnets = sorted(self.subnets, key=lambda subnet: subnet["SubnetId"])
        public = (each for each in subnets if each.get("CidrBlock") and self.leads_out(self.table_of(each)))
        return {subnet["AvailabilityZone"]: subnet["SubnetId"] for subnet in public}

    def table_of(self, subnet: Json) -> Json:
        links = [(link, table) for table in self.tables for link in table.get("Associations", ())]
        own = [table for link, table in links if link.get("SubnetId") == subnet["SubnetId"]]
        return next(iter(own or [table for link, table in links if link.get("Main")]), {})

    def leads_out(self, table: Json) -> bool:
        gateways = [gateway["InternetGatewayId"] for gateway in self.gateways]
        return default_route(table).get("GatewayId") in gateways

    def problem(self, zones: Iterable[str]) -> str | None:
        if not self.vpc:
            return "its VPC is missing"
        if not self.public_subnets():
            return f"no subnet of {self.vpc['VpcId']} has a route to the internet"
        if lacking := sorted(set(zones) - set(self.public_subnets())):
            return f"it has no subnet in {lacking[0]} with a route to the internet"
        if not self.group:
            return "its security group is missing"
        if missing_rules(self.group) or extra_rules(self.group) or not self.group["IpPermissionsEgress"]:
            return f"the rules of its security group {self.group['GroupId']} have been changed"
        return None


def default_route(table: Json) -> Json:
    return next((route for route in table.get("Routes", ()) if route.get("DestinationCidrBlock") == ANYWHERE), {})


def missing_rules(group: Json) -> list[Json]:
    """Any rule for ssh will do, so that one narrowed to a campus's addresses stays so."""
    rules, missing = group["IpPermissions"], []
    if not any(map(_is_for_ssh, rules)):
        missing.append({"IpProtocol": "tcp", "FromPort": 22, "ToPort": 22, "IpRanges": [{"CidrIp": ANYWHERE}]})
    members = [pair["GroupId"] for rule in rules if rule["IpProtocol"] == "-1" for pair in rule["UserIdGroupPairs"]]
    if group["GroupId"] not in members:
        missing.append({"IpProtocol": "-1", "UserIdGroupPairs": [{"GroupId": group["GroupId"]}]})
    return missing


def extra_rules(group: Json) -> list[Json]:
    """What lets in more than ssh and the group's own members."""
    extra = []
    for rule in (rule for rule in group["IpPermissions"] if not _is_for_ssh(rule)):
        others = [pair for pair in rule["UserIdGroupPairs"] if pair["GroupId"] != group["GroupId"]]
        sources = {kind: rule.get(kind) for kind in ("IpRanges", "Ipv6Ranges", "PrefixListIds")}
        if sources := {kind: found for kind, found in (sources | {"UserIdGroupPairs": others}).items() if found}:
            extra.append({key: rule[key] for key in ("IpProtocol", "FromPort", "ToPort") if key in rule} | sources)
    return extra


def _is_for_ssh(rule: Json) -> bool:
    return (rule["IpProtocol"], rule.get("FromPort"), rule.get("ToPort")) == ("tcp", 22, 22)
