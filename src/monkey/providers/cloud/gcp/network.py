"""The network that machines live in: a VPC with a way out, and a firewall open only to ssh and to its members."""

import contextlib
from collections.abc import Callable

from monkey.providers.cloud.backend import Denied
from monkey.providers.cloud.gcp.api import Json
from monkey.providers.cloud.gcp.compute import Compute, last
from monkey.providers.cloud.gcp.errors import Exists, InUse, Missing
from monkey.providers.cloud.gcp.marks import Marks
from monkey.providers.transport.timeouts import retrying

_ANYWHERE = "0.0.0.0/0"
_GATEWAY = "default-internet-gateway"
# A rule that has gained any of these no longer admits what it should.
_RULE_EXTRAS = ("denied", "disabled", "sourceRanges", "sourceTags", "sourceServiceAccounts", "destinationRanges")
_RELEASE = 300  # seconds that deleted machines may take to let go of the network


class Network:
    """Given the name of an existing network, it adds only firewall rules, which apply only to Monkey's machines."""

    def __init__(self, compute: Compute, marks: Marks, region: str, given: str | None) -> None:
        self._compute, self._marks, self._region, self._given = compute, marks, region, given
        self._name = given or marks.stem
        self._path = f"global/networks/{self._name}"

    def set_up(self, say: Callable[[str], None]) -> None:
        if self._given or self._compute.get(self._path):
            say(f"found the network {self._name}")
        else:  # Google adds a subnet in every region, and a route to the internet
            self._insert("networks", {"name": self._name, "autoCreateSubnetworks": True})
            say(f"made the network {self._name}")
        if self._lacks_route():
            route = {"network": self._path, "destRange": _ANYWHERE, "priority": 1000}
            self._insert("routes", {"name": self._route, "nextHopGateway": f"global/gateways/{_GATEWAY}", **route})
            say(f"made the route {self._route}")
        for rule in self._rules():
            path = f"global/firewalls/{rule['name']}"
            found = self._compute.get(path)
            if found and _matches(found, rule):
                say(f"found the firewall rule {rule['name']}")
                continue
            if found and not self._remove(path):  # made anew, since a rule can't move to another network
                raise Denied(f"the firewall rule {rule['name']} is not Monkey's, and is in the way; delete it")
            self._insert("firewalls", rule)
            say(f"{'mended' if found else 'made'} the firewall rule {rule['name']}")

    def fault(self) -> str | None:
        if not self._compute.get(self._path):
            return f"the network {self._name} is missing"
        if self._lacks_route():
            return f"the network {self._name} has no route to the internet"
        for rule in self._rules():
            found = self._compute.get(f"global/firewalls/{rule['name']}")
            if not found or not _matches(found, rule):
                return f"the firewall rule {rule['name']} {'has been changed' if found else 'is missing'}"
        return None

    def take_down(self, say: Callable[[str], None]) -> None:
        parts = [("firewall rule", "firewalls", rule["name"]) for rule in self._rules()]
        for what, kind, name in [*parts, ("route", "routes", self._route), ("network", "networks", self._marks.stem)]:
            try:
                if self._remove(f"global/{kind}/{name}"):
                    say(f"removed the {what} {name}")
            except InUse as error:
                say(f"kept the {what} {name}, which costs nothing: {error}")

    def interface(self) -> Json:
        """A machine's place in the network, with an address that the internet can reach."""
        interface: Json = {"network": self._path, "accessConfigs": [{"type": "ONE_TO_ONE_NAT"}]}
        if self._given:
            if not (network := self._compute.get(self._path)):
                raise Denied(f"project {self._compute.project} has no network {self._name}; correct `network`")
            here = f"regions/{self._region}/subnetworks/"
            if not (subnets := sorted(last(link) for link in network.get("subnetworks", []) if here in link)):
                raise Denied(f"the network {self._name} has no subnet in {self._region}; add one, or drop `network`")
            if not network.get("autoCreateSubnetworks"):
                interface["subnetwork"] = here + subnets[0]
        return interface

    @property
    def _route(self) -> str:
        return f"{self._marks.stem}-internet"

    def _lacks_route(self) -> bool:
        return not self._given and not any(
            last(route["network"]) == self._name and last(route.get("nextHopGateway", "")) == _GATEWAY
            for route in self._compute.items("global/routes", filter=f'destRange = "{_ANYWHERE}"')
        )

    def _rules(self) -> list[Json]:
        stem = self._marks.stem
        common = {"network": self._path, "direction": "INGRESS", "targetTags": [stem]}
        ssh = {"allowed": [{"IPProtocol": "tcp", "ports": ["22"]}], "sourceRanges": [_ANYWHERE]}
        members = {"allowed": [{"IPProtocol": "all"}], "sourceTags": [stem]}
        return [{"name": f"{stem}-ssh", **common, **ssh}, {"name": f"{stem}-members", **common, **members}]

    def _insert(self, kind: str, resource: Json) -> None:
        with contextlib.suppress(Exists):
            self._change("POST", f"global/{kind}", {**resource, "description": self._marks.description})

    def _remove(self, path: str) -> bool:
        """Whether it was there, and Monkey's."""
        found = self._compute.get(path)
        if not found or found.get("description") != self._marks.description:
            return False
        with contextlib.suppress(Missing):
            self._change("DELETE", path)
        return True

    def _change(self, verb: str, path: str, body: Json | None = None) -> None:
        """Wait for a network that is still being made, or that Monkey's own machines have yet to leave."""

        def will_pass(error: InUse) -> bool:
            return "not ready" in str(error) or f"/instances/{self._marks.stem}-" in str(error)

        retrying(lambda: self._compute.change(verb, path, body), InUse, will_pass, _RELEASE)


def _matches(found: Json, rule: Json) -> bool:
    same = all((found.get(key) or None) == rule.get(key) for key in {*rule, *_RULE_EXTRAS} - {"network"})
    return same and last(found["network"]) == last(rule["network"])
