"""Google Kubernetes Engine. Every cluster that it makes leads to the lab's one real Kubernetes, if it has one."""

import itertools
import json
import re

from tests.lab.gcp import catalog
from tests.lab.gcp.project import PROJECT
from tests.lab.gcp.web import Refusal, invalid, not_found

_METHOD = "container.projects.locations."
PERMISSIONS = {
    f"{_METHOD}clusters.create": ["container.clusters.create", "iam.serviceAccounts.actAs"],
    f"{_METHOD}clusters.nodePools.create": ["container.clusters.update", "iam.serviceAccounts.actAs"],
    f"{_METHOD}clusters.nodePools.delete": ["container.clusters.update"],
    **{_METHOD + name: [f"container.{name}"] for name in ("clusters.get", "clusters.list", "clusters.delete")},
    f"{_METHOD}operations.get": ["container.operations.get"],
}


class Clusters:
    """An operation ends only once it, or its cluster, has been asked about twice."""

    def __init__(self) -> None:
        self.clusters: dict[str, dict] = {}  # by their full names
        self.failures: list[str] = []  # for the next operations that make something
        self.access = {"endpoint": "10.79.0.254", "masterAuth": {"clusterCaCertificate": ""}}
        self._operations: dict[str, dict] = {}
        self._running: dict[str, list] = {}  # by cluster: the operation, the looks that are left, and its work
        self._numbers = itertools.count(1)
        self.methods = {
            f"{_METHOD}clusters.create": self._create,
            f"{_METHOD}clusters.get": lambda params, _: self._looked_at(params["name"]),
            f"{_METHOD}clusters.list": lambda *_: {"clusters": list(self.clusters.values())} if self.clusters else {},
            f"{_METHOD}clusters.delete": self._delete,
            f"{_METHOD}clusters.nodePools.create": self._add_pool,
            f"{_METHOD}clusters.nodePools.delete": self._delete_pool,
            f"{_METHOD}operations.get": self._operation,
        }

    def lead_to(self, kube, accounts) -> None:
        """Google's tokens become ones that this Kubernetes issued, so that it accepts them as GKE would."""
        cluster = json.loads(kube.kubeconfig.read_text())["clusters"][0]["cluster"]
        authority = {"clusterCaCertificate": cluster["certificate-authority-data"]}
        self.access = {"endpoint": cluster["server"].removeprefix("https://"), "masterAuth": authority}
        kube.kubectl("create serviceaccount google")
        kube.kubectl("create clusterrolebinding google --clusterrole=cluster-admin --serviceaccount=default:google")
        accounts.mint = lambda: kube.kubectl("create token google").stdout.strip()

    def add(self, location: str, cluster: dict) -> dict:
        """One that is running."""
        path = f"projects/{PROJECT}/locations/{location}/clusters/{cluster['name']}"
        self.clusters[path] = {**cluster, **self.access, "location": location, "status": "RUNNING", "selfLink": path}
        return self.clusters[path]

    def occupy(self, cluster: dict) -> None:
        """Start an upgrade, during which it takes no other change."""
        self._begin(cluster["selfLink"], "UPGRADE_MASTER", lambda _: None)

    def _create(self, params: dict, body: dict) -> dict:
        cluster, zone = body["cluster"], params["parent"].rpartition("/")[2]
        path = f"{params['parent']}/clusters/{cluster['name']}"
        if path in self.clusters:
            raise Refusal(409, "alreadyExists", f"Already exists: {path}.")
        if "initialNodeCount" in cluster or not any(pool.get("initialNodeCount") for pool in cluster["nodePools"]):
            raise invalid("cluster.nodePools", "Give node pools alone, and at least one node")
        _check_name(cluster["name"])
        for pool in cluster["nodePools"]:
            _check_pool(zone, pool)
        made = self.add(zone, cluster)
        made |= {"status": "PROVISIONING", "currentNodeCount": sum(p["initialNodeCount"] for p in made["nodePools"])}

        def finish(failure: str | None) -> None:
            made.update({"status": "ERROR", "conditions": [{"message": failure}]} if failure else {"status": "RUNNING"})

        return self._begin(path, "CREATE_CLUSTER", finish)

    def _delete(self, params: dict, _: None) -> dict:
        cluster = self._free(params["name"])
        cluster["status"] = "STOPPING"
        return self._begin(params["name"], "DELETE_CLUSTER", lambda _: self.clusters.pop(params["name"]))

    def _add_pool(self, params: dict, body: dict) -> dict:
        cluster, pool = self._free(params["parent"]), body["nodePool"]
        _check_pool(cluster["location"], pool)
        if any(each["name"] == pool["name"] for each in cluster["nodePools"]):
            raise Refusal(409, "alreadyExists", f"Already exists: {pool['name']}.")
        cluster["nodePools"].append(pool)
        return self._begin(params["parent"], "CREATE_NODE_POOL", lambda _: None)

    def _delete_pool(self, params: dict, _: None) -> dict:
        path, _, name = params["name"].partition("/nodePools/")
        cluster = self._free(path)
        cluster["nodePools"] = [pool for pool in cluster["nodePools"] if pool["name"] != name]
        return self._begin(path, "DELETE_NODE_POOL", lambda _: None)

    def _begin(self, path: str, kind: str, work) -> dict:
        operation = {"name": f"operation-{next(self._numbers)}", "operationType": kind, "status": "RUNNING"}
        self._operations[operation["name"]] = operation
        self._running[path] = [operation, 2, work]
        operation["targetLink"] = path
        return operation

    def _operation(self, params: dict, _: None) -> dict:
        operation = self._operations[params["name"].rpartition("/")[2]]
        if operation["status"] != "DONE":
            self._advance(operation["targetLink"])
        return operation

    def _looked_at(self, path: str) -> dict:
        self._advance(path)
        if path not in self.clusters:
            raise not_found(path)
        return self.clusters[path]

    def _free(self, path: str) -> dict:
        cluster = self._looked_at(path)
        if path in self._running:
            raise Refusal(400, "failedPrecondition", "Cluster is running incompatible operation.")
        return cluster

    def _advance(self, path: str) -> None:
        if running := self._running.get(path):
            running[1] -= 1
            if running[1] < 0:
                operation, _, work = self._running.pop(path)
                failure = self.failures.pop(0) if self.failures and "CREATE" in operation["operationType"] else None
                work(failure)
                operation |= {"status": "DONE"} | ({"error": {"code": 8, "message": failure}} if failure else {})


def _check_name(name: str) -> None:
    if not re.fullmatch(r"[a-z]([-a-z0-9]{0,38}[a-z0-9])?", name):
        raise invalid("name", f"{name!r} must be up to 40 lower-case letters, digits and hyphens")


def _check_pool(zone: str, pool: dict) -> None:
    _check_name(pool["name"])
    config, scaling = pool["config"], set(pool.get("autoscaling", {}))
    if not (shape := catalog.machine_types(zone).get(config["machineType"])):
        raise invalid("machineType", f"{config['machineType']} is not in {zone}")
    if scaling & {"minNodeCount", "maxNodeCount"} and scaling & {"totalMinNodeCount", "totalMaxNodeCount"}:
        raise invalid("autoscaling", "Limits are either for each zone or in total")
    built_in = {each["guestAcceleratorType"]: each["guestAcceleratorCount"] for each in shape.get("accelerators", [])}
    for gpu in config.get("accelerators", []):
        kind, count = gpu["acceleratorType"], int(gpu["acceleratorCount"])
        if built_in != {kind: count} and shape["guestCpus"] > catalog.ATTACHABLE.get(kind, {}).get(count, 0):
            raise invalid("accelerators", f"{config['machineType']} can't have {count} of {kind}")
