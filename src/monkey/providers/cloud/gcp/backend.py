"""Compute Engine and Cloud Storage, as the common cloud provider wants them."""

import re
from collections.abc import Callable, Mapping
from functools import cached_property

from monkey.common.errors import UsageError
from monkey.providers.cloud.backend import (
    Account,
    Blueprint,
    Bucket,
    CloudError,
    Denied,
    Instance,
    NoCapacity,
    Offer,
    Rejected,
)
from monkey.providers.cloud.gcp import credentials, images, offers, prices
from monkey.providers.cloud.gcp.api import Api, Endpoints, Json
from monkey.providers.cloud.gcp.bucket import BucketSetUp, GcsBucket
from monkey.providers.cloud.gcp.compute import Compute, last
from monkey.providers.cloud.gcp.machines import Machines
from monkey.providers.cloud.gcp.marks import Marks
from monkey.providers.cloud.gcp.network import Network

# Each goes into the paths of requests.
_FORMS = {
    "project": (r"([-a-z0-9.]+:)?[a-z0-9][-a-z0-9]*", "the project's id and not its name, such as my-lab-123456"),
    "region": (r"[a-z]+-[a-z]+\d+", "one like us-east1"),
    "zone": (r"[a-z]+-[a-z]+\d+-[a-z0-9]+", "one like us-east1-b"),
    "bucket": (r"[a-z0-9][-a-z0-9_.]{1,220}[a-z0-9]", "only its name, in a-z, 0-9, dots, dashes and underscores"),
    "network": (r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?", "the name of a network in the project, such as default"),
}
_LIFETIMES = 30, 120 * 86400  # the least and the most seconds that Google takes
_NOTICE = 120  # seconds; the only other choice is none


class GcpBackend:
    def __init__(self, account: Account) -> None:
        self._account, self._marks = account, Marks(account)
        options, environ = account.options, account.environ
        for key, (form, advice) in _FORMS.items():
            if options.get(key) and not re.fullmatch(form, options[key]):
                raise UsageError(f"{options[key]!r} is not a Google Cloud {key}; give {advice}")
        endpoints = Endpoints.of(options, environ)
        self._identity = credentials.find(options.get("credentials"), environ, endpoints.token)
        self._api = Api(self._identity, endpoints)
        self._project = options.get("project") or credentials.default_project(self._identity, environ)
        self._region, self._zone = _place(account)
        self._rates = prices.shipped(self._region)
        self._least_disk: dict[str, int] = {}  # GiB, by image
        gcs = GcsBucket(self._api, options.get("bucket") or f"monkeyfs-{self._marks.owner}")
        self.bucket: Bucket = gcs
        self._bucket_name, self._bucket_set_up = gcs.name, BucketSetUp(self._api, gcs, self._marks)
        self.notice = "gce", options.get("metadata_url") or "http://metadata.google.internal"

    def defaults(self) -> dict[str, str]:
        return {
            "project": self._project or "",
            "region": self._region,
            "zone": self._zone or self._default_zone(),
            "key_name": self._account.options.get("key_name") or self._marks.stem,
            "bucket": self._bucket_name,
        }

    def set_up(self, public_key: str, say: Callable[[str], None]) -> None:
        """The key needs no place at Google: the boot script carries it."""
        self._zones()
        self._network.interface()  # like the line above, to refuse a wrong setting before anything is made
        self._bucket_set_up.set_up(self._compute.project, self._region, say)
        self._network.set_up(say)
        try:
            self._api.call("GET", prices.catalog_url(self._api), pageSize="1")
        except CloudError:
            say(
                f"costs will be overestimated, from on-demand prices of {prices.SHIPPED_ON}; "
                "for today's, run `gcloud services enable cloudbilling.googleapis.com`"
            )
        if not self._identity.can_sign:
            say("without a service account's key, jobs stop within an hour of losing touch with this computer")

    def check(self) -> None:
        if fault := self._network.fault() or self._bucket_set_up.fault():
            raise Denied(f"{fault}; repair it with `monkey provider add gcp --name {self._account.provider}`")

    def take_down(self, say: Callable[[str], None], *, bucket: bool) -> None:
        self._network.take_down(say)
        if bucket:
            self._bucket_set_up.take_down(say)

    def offers(self) -> list[Offer]:
        zones = self._zones()
        try:
            current = prices.current(self._api, self._region)
        except CloudError:  # most often, the project has not enabled that API
            pass
        else:
            self._rates = current if current.dollars else self._rates
        return [offer for zone in zones for offer in offers.in_zone(self._compute, zone, self._rates)]

    def disk_price(self, size: int | None, disk_type: str | None, offer: Offer) -> float:
        gib, kind = offer.disk_gib(size), disk_type or offers.default_disk_type(offer.machine_type)
        dearest = prices.shipped(self._region).total({"pd-ssd": gib}, spot=False) or 0
        return (self._rates.total({kind: gib}, spot=False) or dearest) + prices.ADDRESS

    def image(self, base_image: str | None, offer: Offer) -> str:
        image = images.find(self._compute, base_image, offer)
        self._least_disk[images.path_of(image)] = int(image["diskSizeGb"])
        return images.path_of(image)

    def request(self, blueprint: Blueprint) -> Json:
        offer, marks = blueprint.offer, self._marks
        zone = f"zones/{offer.zone}"
        machine_type, gpu, count = offers.split(offer.machine_type)
        gib = offer.disk_gib(blueprint.disk_size)
        if blueprint.disk_size is None:
            if blueprint.image not in self._least_disk:
                self.image(blueprint.image, offer)
            gib = max(gib, self._least_disk[blueprint.image])
        disk = {
            "sourceImage": blueprint.image,
            "diskSizeGb": str(gib),
            "diskType": f"{zone}/diskTypes/{blueprint.disk_type or offers.default_disk_type(machine_type)}",
            "labels": marks.labels_with(blueprint.tags),
        }
        # Without the last two, anyone with a key in the project could log in, and OS Login could keep Monkey out.
        metadata = {
            "startup-script": blueprint.boot_script,
            "block-project-ssh-keys": "TRUE",
            "enable-oslogin": "FALSE",
        }
        return {
            "name": f"{marks.stem}-{blueprint.name}",
            "labels": marks.labels_with(blueprint.tags),
            "tags": {"items": [marks.stem]},
            "machineType": f"{zone}/machineTypes/{machine_type}",
            "guestAccelerators": [{"acceleratorType": f"{zone}/acceleratorTypes/{gpu}", "acceleratorCount": count}]
            if gpu
            else [],
            "disks": [{"boot": True, "autoDelete": True, "initializeParams": disk}],
            "networkInterfaces": [self._network.interface()],
            "serviceAccounts": [],
            "scheduling": _scheduling(blueprint),
            "metadata": {"items": [{"key": key, "value": value} for key, value in metadata.items()]},
        }

    def create(self, blueprint: Blueprint) -> Instance:
        offer, limit = blueprint.offer, blueprint.spot_price
        if offer.spot and limit is not None and offer.price > limit:  # Google takes no bids
            raise NoCapacity(f"{offer.machine_type} costs ${offer.price:.3f} an hour, above `spot_price`")
        try:
            return self._machines.create(blueprint, self.request(blueprint))
        except Rejected:
            self.check()  # Google blames the request for a network that has been deleted
            raise

    def instances(self) -> list[Instance]:
        return self._machines.all()

    def tagged(self, tags: Mapping[str, str]) -> list[Instance]:
        return self._machines.labelled(tags)

    def delete(self, instance: Instance) -> None:
        self._machines.delete(instance)

    @cached_property
    def _compute(self) -> Compute:
        if not self._project:
            raise Denied(f"{self._identity.source} names no Google Cloud project; give one with `--project ID`")
        return Compute(self._api, self._project)

    @cached_property
    def _network(self) -> Network:
        return Network(self._compute, self._marks, self._region, self._account.options.get("network"))

    @cached_property
    def _machines(self) -> Machines:
        return Machines(self._compute, self._marks, self._region)

    def _zones(self) -> list[str]:
        if not (region := self._compute.get(f"regions/{self._region}")):
            raise Denied(f"Google knows no project {self._project} or no region {self._region}; check both names")
        zones = sorted(map(last, region["zones"]))
        if self._zone and self._zone not in zones:
            raise Denied(f"there is no zone {self._zone}; set `zone` to one of {', '.join(zones)}")
        return zones

    def _default_zone(self) -> str:
        """The project and the region may be about to be corrected, so a failure here is left for `set_up` to report."""
        try:
            return self._zones()[0]
        except CloudError:
            return f"{self._region}-b"


def _place(account: Account) -> tuple[str, str | None]:
    """The region, and the zone if one is preferred."""
    region, zone = account.options.get("region"), account.options.get("zone")
    if region and zone and not zone.startswith(f"{region}-"):
        raise UsageError(f"the zone {zone} is not in the region {region}; change one of them")
    if not zone and (usual := credentials.gcloud_setting("compute", "zone", account.environ)):
        zone = usual if usual.startswith(f"{region}-" if region else "") else None
    if zone:
        return zone.rpartition("-")[0], zone
    return region or credentials.gcloud_setting("compute", "region", account.environ) or "us-east1", None


def _scheduling(blueprint: Blueprint) -> Json:
    offer, (least, most) = blueprint.offer, _LIFETIMES
    scheduling: Json = {
        "provisioningModel": "SPOT" if offer.spot else "STANDARD",
        "automaticRestart": False,
        "maxRunDuration": {"seconds": str(max(least, min(blueprint.lifetime, most)))},
        "instanceTerminationAction": "DELETE",
    }
    if offer.spot or offer.gpus:
        scheduling["onHostMaintenance"] = "TERMINATE"
    if offer.spot:
        scheduling["preemptionNoticeDuration"] = {"seconds": str(_NOTICE)}
    return scheduling
