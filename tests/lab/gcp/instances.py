"""Instances: how they are made, stopped, preempted and deleted."""

import math
import threading
import time
from dataclasses import dataclass, field

from tests.lab.gcp import rules
from tests.lab.gcp.project import LINK, Failure, Project, listing, path_of, timestamp
from tests.lab.gcp.web import Refusal, Reply, Request
from tests.lab.instances import Instance


@dataclass
class Shortage:
    """Makes the operations of matching inserts fail. None matches anything."""

    failure: Failure
    times: float
    zone: str | None = None
    machine_type: str | None = None
    spot: bool | None = None

    def strikes(self, vm: "Vm") -> bool:
        pairs = (self.zone, vm.zone), (self.machine_type, vm.machine_type), (self.spot, vm.spot)
        return self.times > 0 and all(wanted in (None, actual) for wanted, actual in pairs)


@dataclass
class Vm:
    resource: dict
    host: Instance | None = None
    address: str | None = None
    preempted: bool = False
    ends_at: float = math.inf
    ends_by: str = "deferredDelete"
    busy: threading.RLock = field(default_factory=threading.RLock)

    @property
    def name(self) -> str:
        """Monkey's name for it."""
        return self.resource["name"].removeprefix(f"monkey-{self.resource.get('labels', {}).get('monkey-owner')}-")

    @property
    def zone(self) -> str:
        return self.resource["zone"].rpartition("/")[2]

    @property
    def machine_type(self) -> str:
        """With any attached GPUs, as Monkey names them."""
        name = self.resource["machineType"].rpartition("/")[2]
        for each in self.resource.get("guestAccelerators", []):
            count = each["acceleratorCount"]
            name += f"+{f'{count}x' if count > 1 else ''}{each['acceleratorType'].rpartition('-')[2]}"
        return name

    @property
    def spot(self) -> bool:
        return self.resource.get("scheduling", {}).get("provisioningModel") == "SPOT"

    @property
    def startup_script(self) -> str:
        items = self.resource.get("metadata", {}).get("items", [])
        return next((item["value"] for item in items if item["key"] == "startup-script"), "")


class Instances:
    """`hosts` switches the real machines on and off."""

    def __init__(self, project: Project, hosts) -> None:
        self.vms: list[Vm] = []  # all that were ever made
        self.shortages: list[Shortage] = []
        self.unlisted: set[str] = set()  # names that lists have yet to learn of
        self.unreachable: list[str] = []  # zones
        self._project, self._hosts = project, hosts
        self.methods = {
            "compute.instances.insert": lambda params, body: project.once(params, lambda: self._insert(params, body)),
            "compute.instances.delete": lambda params, _: project.once(params, lambda: self._delete(params)),
            "compute.instances.get": lambda params, _: self._find(params),
            "compute.instances.aggregatedList": self._aggregated,
        }

    def add(self, zone: str, body: dict) -> Vm:
        interfaces = [
            {**each, "network": LINK + path_of(each.get("network", "global/networks/default"))}
            for each in body.get("networkInterfaces", [])
        ]
        filled = {"zone": f"{LINK}zones/{zone}", "status": "PROVISIONING", "networkInterfaces": interfaces}
        return Vm(self._project.add(f"zones/{zone}/instances", body | filled | {"creationTimestamp": timestamp()}))

    def clear(self) -> None:
        for each in (self.vms, self.shortages, self.unlisted, self.unreachable):
            each.clear()

    def exists(self, vm: Vm) -> bool:
        return self._project.resources.get(path_of(vm.resource["selfLink"])) is vm.resource

    def preempt(self, vm: Vm, notice: float) -> None:
        vm.preempted, vm.ends_by, vm.ends_at = True, "preempted", time.time() + notice
        if not notice:
            self.terminate(vm, gently=False)

    def terminate(self, vm: Vm, *, gently: bool = True) -> None:
        """Take the instance's termination action, as Google does at a preemption or a time limit."""
        with vm.busy:
            if vm.resource["status"] == "RUNNING":
                self._project.operate(f"compute.instances.{vm.ends_by}", vm.resource)
                self._stop(vm, gently=gently)
                if vm.resource.get("scheduling", {}).get("instanceTerminationAction") == "DELETE":
                    self.remove(vm)

    def powered_off(self, vm: Vm) -> None:
        """From inside. That only stops it, and a stopped instance no longer has a time limit."""
        with vm.busy:
            if vm.preempted:
                self.terminate(vm)
            elif vm.resource["status"] == "RUNNING":
                self._project.operate("compute.instances.guestTerminate", vm.resource)
                self._stop(vm)

    def remove(self, vm: Vm) -> None:
        with vm.busy:
            if self.exists(vm):
                self._stop(vm)
                self._project.remove(vm.resource)
                if not all(disk.get("autoDelete") for disk in vm.resource.get("disks", [])):
                    self._project.add(f"zones/{vm.zone}/disks", {"name": vm.resource["name"]})

    def end_those_due(self, now: float) -> None:
        for vm in list(self.vms):
            if vm.ends_at <= now:
                self.terminate(vm)

    def answer_metadata(self, request: Request) -> Reply:
        vm = next((vm for vm in self.vms if vm.address == request.peer), None)
        if request.headers["Metadata-Flavor"] != "Google":
            raise Refusal(403, "forbidden", "Missing Metadata-Flavor:Google header.")
        if not vm or request.path != "/computeMetadata/v1/instance/preempted":
            raise Refusal(404, "notFound", request.path)
        first = vm.preempted
        while request.query.get("wait_for_change") == "true" and vm.preempted == first and vm.address:
            time.sleep(0.05)
        return Reply(b"TRUE" if vm.preempted else b"FALSE", headers={"Metadata-Flavor": "Google"})

    def _find(self, params: dict) -> dict:
        return self._project.find(f"zones/{params['zone']}/instances/{params['instance']}")

    def _insert(self, params: dict, body: dict) -> dict:
        rules.check_instance(self._project, params["zone"], body)
        vm = self.add(params["zone"], body)
        if shortage := next((each for each in self.shortages if each.strikes(vm)), None):
            shortage.times -= 1
        else:
            self.vms.append(vm)

        def work() -> None:
            if shortage:
                self._project.remove(vm.resource)
                raise shortage.failure
            self._start(vm)

        return self._project.operate("insert", vm.resource, work)

    def _start(self, vm: Vm) -> None:
        with vm.busy:
            if not self.exists(vm):
                return
            self._hosts.start(vm)
            for interface in vm.resource["networkInterfaces"]:
                interface["accessConfigs"] = [
                    {**each, "natIP": vm.address} for each in interface.get("accessConfigs", [])
                ]
            if limit := vm.resource.get("scheduling", {}).get("maxRunDuration"):
                vm.ends_at = time.time() + int(limit["seconds"])
            vm.resource["status"] = "RUNNING"

    def _stop(self, vm: Vm, *, gently: bool = False) -> None:
        vm.resource["status"], vm.ends_at = "STOPPING", math.inf
        self._hosts.stop(vm, gently=gently)
        for interface in vm.resource["networkInterfaces"]:
            interface["accessConfigs"] = [{"type": "ONE_TO_ONE_NAT"} for _ in interface.get("accessConfigs", [])]
        vm.resource.setdefault("lastStopTimestamp", timestamp())
        vm.resource["status"], vm.address = "TERMINATED", None

    def _delete(self, params: dict) -> dict:
        resource = self._find(params)
        vm = next((vm for vm in self.vms if vm.resource is resource), None) or Vm(resource)
        return self._project.operate("delete", resource, lambda: self.remove(vm))

    def _aggregated(self, params: dict, _: None) -> dict:
        visible = [
            each
            for each in self._project.within("zones/*/instances")
            if each["name"] not in self.unlisted and each["zone"].rpartition("/")[2] not in self.unreachable
        ]
        listed = listing(visible, params)
        zones = {"zones/us-west9-a": {"warning": {"code": "NO_RESULTS_ON_PAGE"}}}
        for each in listed.get("items", []):
            zones.setdefault(path_of(each["zone"]), {"instances": []})["instances"].append(each)
        return listed | {"items": zones, "unreachables": [f"zones/{zone}" for zone in self.unreachable]}
