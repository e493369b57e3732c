"""Google, as one project sees it. Each request is checked, authorised, and only then carried out."""

import copy
import json
from collections.abc import Callable

from tests.lab.gcp import catalog, gke
from tests.lab.gcp.accounts import Accounts
from tests.lab.gcp.discovery import Discovery, Violation, document
from tests.lab.gcp.faults import Call, Faults
from tests.lab.gcp.instances import Instances
from tests.lab.gcp.networks import Networks
from tests.lab.gcp.project import LINK, PROJECT, Project, listing
from tests.lab.gcp.storage import Storage
from tests.lab.gcp.web import Refusal, Reply, Request, not_found

# The permissions of the methods that don't need just the one of their own name.
_PERMISSIONS = {
    **gke.PERMISSIONS,
    "compute.instances.aggregatedList": ["compute.instances.list"],
    "compute.instances.insert": [
        *(f"compute.instances.{verb}" for verb in ("create", "setLabels", "setMetadata", "setTags")),
        *("compute.disks.create", "compute.disks.setLabels"),
        *("compute.subnetworks.use", "compute.subnetworks.useExternalIp"),
    ],
    "compute.networks.insert": ["compute.networks.create"],
    "compute.firewalls.insert": ["compute.firewalls.create", "compute.networks.updatePolicy"],
    "compute.firewalls.delete": ["compute.firewalls.delete", "compute.networks.updatePolicy"],
    "compute.routes.insert": ["compute.routes.create", "compute.networks.updatePolicy"],
    "compute.routes.delete": ["compute.routes.delete", "compute.networks.updatePolicy"],
    "compute.images.get": [],  # the lab's are public
    "compute.images.getFromFamily": [],
    "cloudbilling.services.skus.list": [],
    "storage.buckets.insert": ["storage.buckets.create"],
    "storage.buckets.patch": ["storage.buckets.update", "storage.buckets.setIamPolicy"],
    "storage.objects.insert": ["storage.objects.create"],
}


class Service:
    def __init__(self, hosts, storage: Storage, accounts: Accounts, spawn: Callable[[Callable], None]) -> None:
        self.accounts, self.storage, self.faults = accounts, storage, Faults()
        self.project = Project(spawn)
        self.networks, self.instances = Networks(self.project), Instances(self.project, hosts)
        self.networks.add("default")
        self.gke = gke.Clusters()
        self.violations: list[str] = []  # what was sent that the discovery documents forbid
        self.billing_enabled = True
        self._methods = {
            **self.networks.methods,
            **self.instances.methods,
            **self.gke.methods,
            "compute.zoneOperations.get": self.project.operation,
            "compute.globalOperations.get": self.project.operation,
            "compute.zoneOperations.list": self.project.zone_operations,
            "compute.regions.get": _region,
            "compute.machineTypes.list": lambda p, _: listing(list(catalog.machine_types(p["zone"]).values()), p),
            "compute.acceleratorTypes.list": lambda p, _: listing(
                [{"name": name} for name in catalog.accelerator_types(p["zone"])], p
            ),
            "compute.images.get": lambda p, _: catalog.image(f"projects/{p['project']}/global/images/{p['image']}"),
            "compute.images.getFromFamily": lambda p, _: catalog.image(
                f"projects/{p['project']}/global/images/family/{p['family']}"
            ),
            "cloudbilling.services.skus.list": self._skus,
        }

    def answer(self, request: Request) -> Reply:
        """All but storage."""
        if (request.verb, request.path) == ("POST", "/token"):
            return self.faults.around(Call("token", {}, None), lambda: self.accounts.answer(request))
        if (request.verb, request.path) == ("POST", "/v1/token"):
            return self.faults.around(Call("sts.token", {}, None), lambda: self.accounts.exchange(request))
        apis = {"/compute/": "compute.v1", "/v1/projects/": "container.v1", "/": "cloudbilling.v1"}
        api = next(api for start, api in apis.items() if request.path.startswith(start))
        return self._checked(document(api), request, self._carry_out)

    def answer_storage(self, request: Request) -> Reply:
        if request.path.startswith(("/storage/v1/", "/upload/storage/v1/")):
            return self._checked(document("storage.v1"), request, self._carry_out_storage)
        call = Call(f"storage.xml.{request.verb}", {"path": request.path, "peer": request.peer}, None)
        return self.faults.around(call, lambda: self.storage.answer_xml(request))

    def _checked(self, discovery: Discovery, request: Request, carry_out: Callable[[Call, Request], object]) -> Reply:
        try:
            call = Call(*discovery.check_request(request))
            if call.method not in self._methods | self.storage.methods:
                raise Violation(f"The lab does not have {call.method}")
            result = self.faults.around(call, lambda: carry_out(call, request))
            if isinstance(result, Reply):
                return result
            discovery.check_response(call.method, result)
            return Reply.of(result)
        except (Violation, json.JSONDecodeError) as violation:
            self.violations.append(str(violation))
            raise Refusal(400, "invalid", str(violation)) from None

    def _carry_out(self, call: Call, request: Request) -> dict:
        caller = self.accounts.caller(request)
        if call.params.get("project", PROJECT) != PROJECT and ".images." not in call.method:
            raise not_found(f"projects/{call.params['project']}")
        for permission in _PERMISSIONS.get(call.method, [call.method]):
            caller.require(permission)
        if (call.body or {}).get("serviceAccounts"):
            caller.require("iam.serviceAccounts.actAs")
        with self.project.lock:
            return copy.deepcopy(self._methods[call.method](call.params, copy.deepcopy(call.body)))

    def _carry_out_storage(self, call: Call, request: Request) -> dict | Reply:
        caller = self.accounts.caller(request) if "Authorization" in request.headers else None
        key = call.params.get("object") or call.params.get("name", "")
        for permission in _PERMISSIONS.get(call.method, [call.method]):
            self.storage.require(caller, permission, call.params.get("bucket", ""), key)
        return self.storage.methods[call.method](call.params, request)

    def _skus(self, params: dict, _: None) -> dict:
        if not self.billing_enabled:
            raise Refusal(403, "accessNotConfigured", f"Cloud Billing API has not been used in project {PROJECT}")
        return catalog.skus(params)


def _region(params: dict, _: None) -> dict:
    if params["region"] not in catalog.ZONES:
        raise not_found(f"projects/{PROJECT}/regions/{params['region']}")
    return {"name": params["region"], "zones": [f"{LINK}zones/{zone}" for zone in catalog.ZONES[params["region"]]]}
