"""Networks, with their subnets, routes and firewall rules."""

from functools import partial

from tests.lab.gcp import catalog
from tests.lab.gcp.project import LINK, Project, listing, path_of
from tests.lab.gcp.web import Refusal, invalid

_KINDS = {"networks": "network", "firewalls": "firewall", "routes": "route"}


class Networks:
    def __init__(self, project: Project) -> None:
        self._project = project
        verbs = {"get": self._get, "list": self._list, "insert": self._insert, "delete": self._delete}
        self.methods = {
            f"compute.{kind}.{verb}": partial(method, kind) for kind in _KINDS for verb, method in verbs.items()
        }

    def add(self, name: str, subnets: dict[str, str] | None = None, **fields: str) -> dict:
        """With `subnets`, a name for each region, it is a custom network. Without, it has a subnet everywhere."""
        where = dict.fromkeys(catalog.ZONES, name) if subnets is None else subnets
        links = [f"{LINK}regions/{region}/subnetworks/{subnet}" for region, subnet in where.items()]
        network = {"name": name, "autoCreateSubnetworks": subnets is None, "subnetworks": links, **fields}
        network = self._project.add("global/networks", network)
        way_out = {"destRange": "0.0.0.0/0", "nextHopGateway": f"{LINK}global/gateways/default-internet-gateway"}
        self._project.add("global/routes", {"name": f"default-route-{name}", "network": network["selfLink"], **way_out})
        return network

    def _get(self, kind: str, params: dict, _: None) -> dict:
        return self._project.find(f"global/{kind}/{params[_KINDS[kind]]}")

    def _list(self, kind: str, params: dict, _: None) -> dict:
        return listing(self._project.within(f"global/{kind}"), params)

    def _insert(self, kind: str, params: dict, body: dict) -> dict:
        def begin() -> dict:
            if kind == "networks":
                if "autoCreateSubnetworks" not in body:
                    raise invalid("resource", "Creation of legacy mode networks is deprecated")
                subnets = None if body["autoCreateSubnetworks"] else {}
                made = self.add(body["name"], subnets, description=body.get("description", ""))
            else:
                network = self._project.find(path_of(body.get("network", "global/networks/default")))
                filled = {"disabled": False, "priority": 1000} if kind == "firewalls" else {}
                made = self._project.add(f"global/{kind}", filled | body | {"network": network["selfLink"]})
            return self._project.operate("insert", made)

        return self._project.once(params, begin)

    def _delete(self, kind: str, params: dict, _: None) -> dict:
        def begin() -> dict:
            doomed = self._get(kind, params, None)
            users = [each for each in list(self._project.resources.values()) if doomed["selfLink"] in _networks(each)]
            if user := next((each for each in users if not each["name"].startswith("default-route-")), None):
                message = f"The network resource '{doomed['selfLink']}' is already being used by '{user['selfLink']}'"
                raise Refusal(400, "resourceInUseByAnotherResource", message)
            for each in (*users, doomed):
                self._project.remove(each)
            return self._project.operate("delete", doomed)

        return self._project.once(params, begin)


def _networks(resource: dict) -> list[str | None]:
    return [each.get("network") for each in resource.get("networkInterfaces", [resource])]
