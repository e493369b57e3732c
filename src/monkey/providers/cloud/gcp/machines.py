"""Making, listing and deleting this provider's instances."""

import contextlib
import itertools
import threading
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime

from monkey.providers.cloud.backend import Blueprint, CloudError, Instance, Phase, Unsure
from monkey.providers.cloud.gcp.api import Json
from monkey.providers.cloud.gcp.compute import Compute, last
from monkey.providers.cloud.gcp.errors import Exists, Missing
from monkey.providers.cloud.gcp.marks import OWNER, Marks

_PHASES = {
    "PENDING": Phase.STARTING,
    "PROVISIONING": Phase.STARTING,
    "STAGING": Phase.STARTING,
    "PENDING_STOP": Phase.STOPPED,
    "STOPPING": Phase.STOPPED,
    "STOPPED": Phase.STOPPED,
    "TERMINATED": Phase.STOPPED,  # not deleted
    "SUSPENDING": Phase.STOPPED,
    "SUSPENDED": Phase.STOPPED,
    "DEPROVISIONING": Phase.ENDING,
}
_PREEMPTED, _EXPIRED = "compute.instances.preempted", "compute.instances.deferredDelete"
_REASONS = {
    _PREEMPTED: "Google preempted it",
    "compute.instances.hostError": "its host failed",
    "compute.instances.terminateOnHostMaintenance": "Google stopped it to maintain its host",
    _EXPIRED: "it reached its `max_lifetime`",
    "compute.instances.guestTerminate": "it shut itself down",
}
_REMEMBERED = 3600  # seconds for which one that has gone is still reported


class Machines:
    def __init__(self, compute: Compute, marks: Marks, region: str) -> None:
        self._compute, self._marks, self._region = compute, marks, region
        self._seen: dict[str, tuple[Instance, float]] = {}  # by id; Google forgets a machine as it deletes it
        self._has_looked_back = False
        self._lock = threading.Lock()

    def create(self, blueprint: Blueprint, request: Json) -> Instance:
        zone = blueprint.offer.zone
        path = f"zones/{zone}/instances/{request['name']}"
        # Google remembers a token only for a while. After that, the name is the guard.
        if (found := self._compute.get(path)) is None or _PHASES.get(found["status"]) is Phase.STARTING:
            with contextlib.suppress(Exists):
                self._compute.change("POST", f"zones/{zone}/instances", request, blueprint.token)
            try:
                found = self._compute.get(path)
            except CloudError as error:  # it has been made, whatever this says
                raise Unsure(str(error)) from None
        if found is None:
            return Instance(blueprint.name, "", zone, Phase.GONE, reason="it was deleted soon after it was made")
        instance = self._instance(found)
        with self._lock:
            self._seen.setdefault(instance.id, (instance, time.time()))
        return instance

    def all(self) -> list[Instance]:
        """In every region, so that none is left behind by a change of `region`."""
        with self._lock:
            before = dict(self._seen)
        now = time.time()
        listed = {instance.id: (instance, now) for instance in self._list()}
        for id, (instance, at) in before.items():
            # One that never ran was a try that failed, and its name may pass to the next try.
            if id not in listed and instance.phase is not Phase.STARTING and now - at < _REMEMBERED:
                listed[id] = self._unlisted(instance), at
        for id, (instance, at) in listed.items():
            if not instance.phase.is_alive:
                listed[id] = self._explained(instance, before[id][0] if id in before else None), at
        if not self._has_looked_back:
            with contextlib.suppress(CloudError):  # it only makes their costs exact
                listed = {each.id: (each, now) for each in self._taken_earlier()} | listed
            self._has_looked_back = True
        with self._lock:
            self._seen = {id: each for id, each in self._seen.items() if id not in before} | listed
        return [instance for instance, _ in listed.values()]

    def delete(self, instance: Instance) -> None:
        if instance.id:
            with contextlib.suppress(Missing):
                self._compute.begin("DELETE", _path(instance))

    def labelled(self, labels: Mapping[str, str]) -> list[Instance]:
        """Anyone's that are starting or running."""
        found = (each for each in self._with(*next(iter(labels.items()))) if labels.items() <= each["labels"].items())
        return [each for each in map(self._instance, found) if each.phase.is_alive]

    def _list(self) -> list[Instance]:
        # "Create similar" in the console copies labels to a machine that is its maker's own.
        found = self._with(OWNER, self._marks.owner)
        return [self._instance(each) for each in found if each["name"].startswith(f"{self._marks.stem}-")]

    def _with(self, label: str, value: str) -> list[Json]:
        found: list[Json] = []
        for page in self._compute.pages("aggregated/instances", filter=f'labels.{label} = "{value}"'):
            if silent := [place for place in page.get("unreachables", []) if self._region in place]:
                raise Unsure(f"Google can't reach {last(silent[0])} just now")
            found += [each for zone in page.get("items", {}).values() for each in zone.get("instances", [])]
        return found

    def _taken_earlier(self) -> Iterator[Instance]:
        """Those that Google deleted while no core was looking. Only their operations are left of them."""
        zones = map(last, (self._compute.get(f"regions/{self._region}") or {}).get("zones", []))
        for zone, kind in itertools.product(zones, (_PREEMPTED, _EXPIRED)):
            for operation in self._compute.items(f"zones/{zone}/operations", filter=f'operationType = "{kind}"'):
                _, is_ours, name = operation["targetLink"].partition(f"/instances/{self._marks.stem}-")
                if is_ours:
                    yield _ended_by(Instance(name, operation["targetId"], zone, Phase.GONE), operation)

    def _unlisted(self, instance: Instance) -> Instance:
        """A list can lag, so only asking for it shows that it has gone."""
        if instance.phase is not Phase.GONE and (found := self._compute.get(_path(instance))):
            return self._instance(found)
        return replace(instance, phase=Phase.GONE, address=None)

    def _explained(self, instance: Instance, before: Instance | None) -> Instance:
        if before and (before.reason or before.phase is instance.phase):
            stopped_at = instance.stopped_at or before.stopped_at
            return replace(instance, preempted=before.preempted, reason=before.reason, stopped_at=stopped_at)
        with contextlib.suppress(CloudError):  # that it has ended matters more than why
            history = self._compute.items(f"zones/{instance.zone}/operations", filter=f"targetId = {instance.id}")
            by_kind = {operation["operationType"]: operation for operation in history}
            return next((_ended_by(instance, by_kind[kind]) for kind in _REASONS if kind in by_kind), instance)
        return instance

    def _instance(self, found: Json) -> Instance:
        access = [each for interface in found["networkInterfaces"] for each in interface.get("accessConfigs", [])]
        return Instance(
            name=found["name"].removeprefix(f"{self._marks.stem}-"),
            id=found["id"],
            zone=last(found["zone"]),
            phase=_PHASES.get(found["status"], Phase.RUNNING),
            address=access[0].get("natIP") if access else None,
            launched_at=_seconds(found.get("creationTimestamp")),
            stopped_at=_seconds(found.get("lastStopTimestamp")) if found["status"] == "TERMINATED" else None,
        )


def _ended_by(instance: Instance, operation: Json) -> Instance:
    kind, at = operation["operationType"], _seconds(operation.get("endTime") or operation.get("insertTime"))
    return replace(instance, preempted=kind == _PREEMPTED, reason=_REASONS[kind], stopped_at=instance.stopped_at or at)


def _seconds(timestamp: str | None) -> float | None:
    return datetime.fromisoformat(timestamp).timestamp() if timestamp else None


def _path(instance: Instance) -> str:
    return f"zones/{instance.zone}/instances/{instance.id}"
