"""A GKE cluster, through Google's API alone: finding, making, deleting and logging in to it. All of it blocks."""

import base64
import contextlib
import os
import time
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from monkey.common.errors import MonkeyError, UsageError
from monkey.providers.cloud.backend import Account, CloudError, Offer, Rejected, Unsure
from monkey.providers.cloud.gcp import credentials, pools
from monkey.providers.cloud.gcp.api import Api, Endpoints, Json
from monkey.providers.cloud.gcp.backend import GcpBackend
from monkey.providers.cloud.gcp.errors import Exists, Missing
from monkey.spec.providers.gke import Layout

_CORE = "monkey-core"
_FEE = 0.10  # dollars an hour for a cluster, before Google's free allowance
_FIRST_PAUSE, _TIMEOUT = 0.05, 3600


class Gke:
    """`gke`, in the settings, is PROJECT/LOCATION/NAME. Until `settle` has filled it in, it may be only the name."""

    def __init__(self, settings: Mapping[str, Any], environ: Mapping[str, str] = {}) -> None:
        self._settings, self._environ = settings, environ
        self._endpoints = Endpoints.of(settings, environ)
        self._identity = credentials.find(settings.get("credentials"), environ, self._endpoints.token)
        self._api = Api(self._identity, self._endpoints)
        self._project, self._location, self.name = ["", "", *str(settings["gke"]).split("/")][-3:]
        self._offers: list[Offer] | None = None

    def settle(self, project: str | None = None, zone: str | None = None, *, to_make: bool = False) -> dict[str, str]:
        """Find the cluster by its name, or else a place for it. Returns settings that need no variable to work."""
        if not self._project:
            if not (project := project or credentials.default_project(self._identity, self._environ)):
                raise UsageError(f"{self._identity.source} names no project. Write the cluster as PROJECT/ZONE/NAME.")
            self._project, self._location = project, self._locate(project, zone, to_make)
        if (project or self._project, zone or self._location) != (self._project, self._location):
            raise UsageError(f"{self.name} is in {self._project}, {self._location}. Choose another name for a new one.")
        settled = {"gke": f"{self._project}/{self._location}/{self.name}"}
        return settled | ({"credentials": self._identity.source} if os.path.isfile(self._identity.source) else {})

    def find(self) -> Json | None:
        try:
            return self._api.call("GET", self._url)
        except Missing:
            return None

    def address(self) -> tuple[str, str]:
        """Of its Kubernetes API, and the certificate that vouches for that."""
        if not (cluster := self.find()):
            raise Rejected(f"there is no GKE cluster {self._settings['gke']}; `monkey create cluster` makes one")
        if cluster["status"] in ("PROVISIONING", "STOPPING", "ERROR") or not cluster.get("endpoint"):
            raise Unsure(f"the GKE cluster {self.name} is {_condition(cluster)}")
        return f"https://{cluster['endpoint']}", base64.b64decode(
            cluster["masterAuth"]["clusterCaCertificate"]
        ).decode()

    def token(self) -> str:
        return self._api.token(lasting=300)[0]

    def describe(self, core_id: str) -> Json:
        if not (cluster := self.find()):
            return {"state": "gone", "up": 0, "size": 0, "is_own": False}
        return {
            "state": _condition(cluster),
            "up": cluster.get("currentNodeCount", 0),
            "size": sum(map(_most_nodes, cluster.get("nodePools", []))),
            "is_own": _is_own(cluster, core_id),
        }

    def quote(self, layout: Layout, core_id: str) -> list[Json]:
        """The pools that `create` would add, each with the dollars an hour of one of its nodes."""
        cluster = self.find()
        if cluster and not _is_own(cluster, core_id):
            return []
        return [
            {
                **vars(pool.offer),
                "pool": pool.name,
                "most": pool.most,
                "is_fixed": pool.is_fixed,
                "price": pool.offer.price
                + self._provisioner.disk_price(pool.disk_size << 30, None, pool.offer)
                + _FEE * pool.is_fixed,
            }
            for pool in self._lacking(cluster, layout)
        ]

    def create(self, layout: Layout, core_id: str) -> None:
        """Make it, or if this core made it before, the pools that it lacks. Anyone else's is left as it is."""
        if not self._at_rest():
            self._create(layout, core_id)
        cluster = self._at_rest()
        if not cluster or cluster["status"] == "ERROR":
            state = _condition(cluster) if cluster else "gone"
            raise MonkeyError(f"The GKE cluster {self.name} is {state}. Try `monkey delete cluster {self.name}`.")
        if _is_own(cluster, core_id):
            for pool in self._lacking(cluster, layout):
                self._add(pool)

    def delete(self, core_id: str) -> bool:
        """Whether it was there."""
        if not (cluster := self.find()):
            return False
        if not _is_own(cluster, core_id):
            raise UsageError(
                f"Monkey did not make the GKE cluster {self.name}, so it does not delete it. "
                "`monkey provider remove` stops using it."
            )
        with contextlib.suppress(Missing):
            self._change("DELETE", self._url)
        return True

    @property
    def _url(self) -> str:
        return f"{self._within(self._project, self._location)}/clusters/{self.name}"

    def _within(self, project: str, location: str) -> str:
        return f"{self._endpoints.container}/projects/{project}/locations/{location}"

    def _locate(self, project: str, zone: str | None, to_make: bool) -> str:
        listed = self._api.call("GET", f"{self._within(project, '-')}/clusters")
        clusters = listed.get("clusters", [])
        places = [each["location"] for each in clusters if each["name"] == self.name]
        if zone and (zone in places or (to_make and not places)):
            return zone
        if len(places) == 1 and not zone:
            return str(places[0])
        if places:
            raise UsageError(f"{project} has a cluster {self.name} in {' and in '.join(places)}. Say which, or rename.")
        if listed.get("missingZones"):
            raise Unsure(f"Google can't reach {listed['missingZones'][0]} just now, where {self.name} may be")
        if to_make:
            return self._backend(project, None).defaults()["zone"]
        known = ", ".join(each["name"] for each in clusters) or "none"
        raise UsageError(f"{project} has no GKE cluster {self.name}. It has: {known}.")

    def _backend(self, project: str, zone: str | None) -> GcpBackend:
        options = {key: self._settings[key] for key in ("credentials", "endpoint") if key in self._settings}
        return GcpBackend(Account("", self.name, {**options, "project": project, "zone": zone}, self._environ))

    @cached_property
    def _provisioner(self) -> GcpBackend:
        return self._backend(self._project, self._location)

    def _lacking(self, cluster: Json | None, layout: Layout) -> list[pools.Pool]:
        if self._offers is None:
            self._offers = [offer for offer in self._provisioner.offers() if offer.zone == self._location]
        present = {pool["name"] for pool in (cluster or {}).get("nodePools", [])}
        return [pool for pool in pools.choose(layout, self._offers, self._location) if pool.name not in present]

    def _create(self, layout: Layout, core_id: str) -> None:
        cluster = {
            "name": self.name,
            "resourceLabels": {_CORE: core_id},
            "network": layout.network,
            "ipAllocationPolicy": {"useIpAliases": True},  # or pods could not reach Filestore
            "autoscaling": {"autoscalingProfile": "OPTIMIZE_UTILIZATION"},  # idle nodes go sooner
            "nodePools": [pool.request() for pool in self._lacking(None, layout)],
        }
        try:
            self._change("POST", self._url.rpartition("/")[0], {"cluster": cluster})
        except Exists:  # a create takes no request id, and the answer to an earlier one was lost
            pass
        except _Failed:
            self.delete(core_id)  # what there is of it is billed
            raise

    def _add(self, pool: pools.Pool) -> None:
        try:
            self._change("POST", f"{self._url}/nodePools", {"nodePool": pool.request()})
        except Exists:
            pass
        except _Failed:  # it would stay, broken, and count as made
            with contextlib.suppress(Missing):
                self._change("DELETE", f"{self._url}/nodePools/{pool.name}")
            raise

    def _at_rest(self) -> Json | None:
        for _ in self._polls():
            if not (cluster := self.find()) or cluster["status"] not in ("PROVISIONING", "STOPPING"):
                break
        return cluster

    def _change(self, verb: str, url: str, body: Json | None = None) -> None:
        operation = None
        for _ in self._polls():
            if operation:
                with contextlib.suppress(Unsure):
                    name = operation["name"]
                    operation = self._api.call(
                        "GET", f"{self._within(self._project, self._location)}/operations/{name}"
                    )
            else:
                try:
                    operation = self._api.call(verb, url, body)
                except Rejected as error:  # a cluster takes one change at a time
                    if "incompatible operation" not in str(error):
                        raise
            if operation and operation["status"] == "DONE":
                break
        if operation and "error" in operation:
            raise _Failed(f"GKE failed: {operation['error'].get('message', '').rstrip('.')}")

    def _polls(self) -> Iterator[None]:
        deadline, pause = time.monotonic() + _TIMEOUT, _FIRST_PAUSE
        while time.monotonic() < deadline:
            yield
            time.sleep(pause)
            pause = min(pause * 2, 5)
        raise Unsure(f"GKE is still working on {self.name}; run the command again later")


class _Failed(CloudError):
    """An operation began, and ended in an error."""


def _is_own(cluster: Json, core_id: str) -> bool:
    return bool(cluster.get("resourceLabels", {}).get(_CORE) == core_id)


def _most_nodes(pool: Json) -> int:
    scaling = pool.get("autoscaling", {})
    each_zone = scaling.get("maxNodeCount") or pool.get("initialNodeCount", 0)
    return int(scaling.get("totalMaxNodeCount") or each_zone * len(pool.get("locations") or [1]))


def _condition(cluster: Json) -> str:
    state = {"PROVISIONING": "being made", "STOPPING": "being deleted", "ERROR": "broken", "RECONCILING": "running"}
    said = "; ".join(each["message"] for each in cluster.get("conditions", []) if each.get("message"))
    return state.get(cluster["status"], str(cluster["status"]).lower()) + (f" ({said})" if said else "")
