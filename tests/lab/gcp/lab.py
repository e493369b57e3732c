"""The stand-in's servers, which are threads of the test inside the box's network, and what a test can do to them."""

import contextlib
import ctypes
import importlib.util
import itertools
import json
import logging
import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import SimpleNamespace

from monkey.providers.cloud.backend import Account as Provider
from monkey.providers.cloud.gcp.marks import Marks
from tests.lab import mirror
from tests.lab.base import Lab
from tests.lab.gcp import web
from tests.lab.gcp.accounts import COMPUTE_AND_STORAGE, Account, Accounts
from tests.lab.gcp.hosts import Hosts, NoHosts
from tests.lab.gcp.instances import Shortage, Vm
from tests.lab.gcp.project import PROJECT, Failure
from tests.lab.gcp.service import Service
from tests.lab.gcp.storage import Storage
from tests.lab.instances import Fleet, Guest
from tests.lab.process import LabError, wait_for

BUCKET = "monkeyfs-lab"
_METHODS = {
    "create": "compute.instances.insert",
    "delete": "compute.instances.delete",
    "list": "compute.instances.aggregatedList",
}
_REFUSALS = {"throttle": (403, "rateLimitExceeded"), "denied": (403, "forbidden"), "error": (503, "backendError")}
_SHORTAGES = {
    "capacity": (503, "ZONE_RESOURCE_POOL_EXHAUSTED", "The zone does not have enough resources available."),
    "quota": (403, "QUOTA_EXCEEDED", "Quota 'CPUS' exceeded. Limit: 0.0 in region us-east1."),
}


class GcpLab(Lab):
    """`google` is the stand-in itself. Without `machines`, instances have no lab machine behind them."""

    def __init__(self, *, machines: bool = True, within: Lab | None = None) -> None:
        super().__init__(within)
        self.on_boot: Callable[[Guest], None] | None = None  # called before a new machine is switched on
        self._machines = machines
        self._numbers = itertools.count(1)

    @contextlib.contextmanager
    def inside(self) -> Iterator[None]:
        """Put this thread, and any that it starts, in the box's network."""
        with open("/proc/thread-self/ns/net") as own:
            self.box.enter_network()
            try:
                yield
            finally:
                if ctypes.CDLL(None).setns(own.fileno(), 0):
                    raise LabError("Cannot leave the box's network")

    def key_file(self, rights: Iterable[str]) -> Path:
        """A new service account's key, as the console downloads it."""
        account = self._account("robot", f"{PROJECT}.iam.gserviceaccount.com", rights)
        key = {"type": "service_account", "project_id": PROJECT, "private_key_id": "0" * 40}
        key |= {"private_key": account.private_key, "client_email": account.email}
        return self._save(account, key | {"token_uri": f"{self.endpoint}/token"})

    def login_file(self, rights: Iterable[str]) -> Path:
        """What `gcloud auth application-default login` leaves, for a new person."""
        account = self._account("person", "example.org", rights)
        login = {"type": "authorized_user", "client_id": "lab", "client_secret": "lab", "quota_project_id": PROJECT}
        return self._save(account, login | {"refresh_token": account.refresh_token})

    def alive(self) -> list[str]:
        return [vm.name for vm in self.google.instances.vms if self.google.instances.exists(vm)]

    def made(self) -> list[str]:
        return [vm.name for vm in self.google.instances.vms]

    def vm(self, name: str) -> Vm:
        return {vm.name: vm for vm in self.google.instances.vms}[name]

    def host(self, name: str) -> Guest:
        wait_for(lambda: self.vm(name).host and self.vm(name).host.machine, f"the disk of {name}")
        return self.vm(name).host.machine

    def zone_of(self, name: str) -> str:
        return self.vm(name).zone

    def type_of(self, name: str) -> str:
        return self.vm(name).machine_type

    def is_on(self, name: str) -> bool:
        return self.vm(name).resource["status"] == "RUNNING"

    def objects(self, bucket: str = BUCKET) -> dict[str, int]:
        with self.inside():
            return {each["name"]: int(each["size"]) for each in self.google.storage.objects(bucket)}

    def put(self, bucket: str, key: str, data: bytes, *, public: bool = False) -> None:
        """Store an object, in a bucket that is made if need be."""
        storage = self.google.storage
        with self.inside():
            if bucket not in storage.buckets:
                storage.add_bucket(bucket)
            storage.write(bucket, key, data)
        if public:
            storage.public.add(bucket)

    def preempt(self, name: str, notice: float = 120) -> None:
        self.google.instances.preempt(self.vm(name), notice)

    def let_time_pass(self, seconds: float) -> None:
        """For Google alone: it ends the machines whose time limits would by then have run out."""
        self.google.instances.end_those_due(time.time() + seconds)

    def reuse_addresses(self) -> None:
        self._fleet.reuses_addresses = True

    def fail(self, op: str, kind: str, times: int | None = 1, **which: object) -> None:
        """`which` limits "capacity" and "quota" to a `zone`, a `machine_type`, or `spot` or not."""
        if kind in _SHORTAGES:
            self.google.instances.shortages.append(Shortage(Failure(*_SHORTAGES[kind]), times or math.inf, **which))
        elif kind == "lost_reply":
            self.google.faults.lose_reply(_METHODS.get(op, op), times=times or 100_000)
        else:
            self.google.faults.refuse(_METHODS.get(op, op), *_REFUSALS[kind], times=times or 100_000)

    @contextlib.contextmanager
    def hold(self, op: str, when: str = "before") -> Iterator[SimpleNamespace]:
        """Park the next such call until the block ends. One that is parked "before" is then never carried out."""
        reached, released = threading.Event(), threading.Event()

        def park() -> None:
            if not released.is_set():
                reached.set()
                released.wait()
                raise web.Hangup

        {"before": self.google.faults.before, "after": self.google.faults.after}[when](_METHODS.get(op, op), park)
        try:
            yield SimpleNamespace(reached=reached.is_set)
        finally:
            released.set()

    def add_foreign(self, name: str, core_id: str | None = None, provider: str = "gcp") -> None:
        """A running instance with no machine behind it. With `core_id`, it bears that core's marks."""
        marks = Marks(Provider(core_id, provider, {})) if core_id else None
        body = {"name": f"{marks.stem}-{name}", "labels": marks.labels} if marks else {"name": name}
        body |= {"machineType": "zones/us-east1-b/machineTypes/e2-medium", "networkInterfaces": [{}]}
        vm = self.google.instances.add("us-east1-b", body)
        vm.resource["status"] = "RUNNING"
        self.google.instances.vms.append(vm)

    def reset(self, *, everything: bool = False) -> None:
        """End the machines and clear the faults. With `everything`, the networks and buckets go too."""
        google, self.on_boot = self.google, None
        google.faults.clear()
        for vm in google.instances.vms:
            google.instances.remove(vm)
        self._fleet.reset()
        self._fleet.on_boot = self._before_boot
        google.instances.clear()
        google.billing_enabled = True
        violations, google.violations = google.violations, []
        if everything:
            with self.inside():
                google.storage.clear()
            self.google = Service(self._hosts, google.storage, google.accounts, _spawn)
        assert not violations, f"Requests broke the rules of Google's discovery documents: {violations}"

    def _start(self) -> None:
        if not importlib.util.find_spec("googleapiclient"):
            raise LabError("The Google lab needs google-api-python-client: run `make install`")
        from gcp_storage_emulator.server import RequestHandler
        from gcp_storage_emulator.storage import Storage as Objects

        logging.getLogger("gcp_storage_emulator").setLevel(logging.ERROR)
        objects, accounts = Objects(use_memory_fs=True), Accounts()
        emulator = self._serve(lambda *request: RequestHandler(objects, *request), "127.0.0.1")
        self._fleet = Fleet(self.box)
        self._fleet.on_boot = self._before_boot
        self._hosts = (
            Hosts(self._fleet, lambda vm: self.google.instances.powered_off(vm)) if self._machines else NoHosts()
        )
        self.google = Service(self._hosts, Storage(accounts, emulator), accounts, _spawn)
        self.endpoint, storage, metadata = (
            f"http://{mirror.ADDRESS}:{self._serve(web.handler(answer), mirror.ADDRESS)}"
            for answer in (
                lambda request: self.google.answer(request),
                lambda request: self.google.answer_storage(request),
                lambda request: self.google.instances.answer_metadata(request),
            )
        )
        self.env = self.env | {"NO_GCE_CHECK": "true", "CLOUDSDK_CONFIG": str(self.box.folder / "gcloud")}
        self.settings = {
            "credentials": str(self.key_file(COMPUTE_AND_STORAGE)),
            "project": PROJECT,
            "region": "us-east1",
            "zone": "us-east1-b",
            "bucket": BUCKET,
            "endpoint": self.endpoint,
            "storage_endpoint": storage,
            "metadata_url": metadata,
        }
        ended = threading.Event()
        self.box.closing.callback(ended.set)
        _spawn(lambda: self._keep_time(ended))

    def _before_boot(self, machine: Guest) -> None:
        if self.on_boot:
            self.on_boot(machine)

    def _keep_time(self, ended: threading.Event) -> None:
        while not ended.wait(0.1):
            self.google.instances.end_those_due(time.time())

    def _serve(self, handler: Callable, address: str) -> int:
        with self.inside():
            server = web.Server((address, 0), handler)
            _spawn(lambda: server.serve_forever(0.05))
        self.box.closing.callback(server.server_close)
        self.box.closing.callback(server.shutdown)
        return server.server_address[1]

    def _account(self, name: str, domain: str, rights: Iterable[str]) -> Account:
        return self.google.accounts.add(Account(f"{name}{next(self._numbers)}@{domain}", list(rights)))

    def _save(self, account: Account, info: dict) -> Path:
        path = self.box.folder / f"{account.email.partition('@')[0]}.json"
        path.write_text(json.dumps(info, indent=2))
        return path


def _spawn(work: Callable[[], None]) -> None:
    threading.Thread(target=work, daemon=True).start()
