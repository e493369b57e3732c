"""The node pools of a GKE cluster: one small node that is always there, and the rest from zero as jobs need them."""

from dataclasses import dataclass

from monkey.common.errors import UsageError
from monkey.providers.cloud.backend import Offer
from monkey.providers.cloud.gcp import offers
from monkey.providers.cloud.gcp.api import Json
from monkey.spec.job.config import is_gpu_of_type
from monkey.spec.providers.gke import Layout
from monkey.spec.yaml.value import suggest

_SYSTEM, _USUAL = "e2-standard-2", "e2-standard-4"
_SYSTEM_DISK = 30
_CPUS_A_GPU = 4  # fewer would starve it
# What nodes need in order to log, and to pull images from Artifact Registry.
_SCOPES = [
    f"https://www.googleapis.com/auth/{each}" for each in ("devstorage.read_only", "logging.write", "monitoring")
]


@dataclass(frozen=True)
class Pool:
    name: str
    offer: Offer
    most: int
    disk_size: int
    is_fixed: bool = False

    def request(self) -> Json:
        machine_type = offers.split(self.offer.machine_type)[0]
        config = {
            "machineType": machine_type,
            "spot": self.offer.spot,
            "diskSizeGb": self.disk_size,
            "diskType": offers.default_disk_type(machine_type),
            "oauthScopes": _SCOPES,
        }
        if self.offer.gpus:
            gpu = {"acceleratorType": offers.accelerator(self.offer), "acceleratorCount": str(self.offer.gpus)}
            config["accelerators"] = [{**gpu, "gpuDriverInstallationConfig": {"gpuDriverVersion": "LATEST"}}]
        pool = {"name": self.name, "config": config, "initialNodeCount": self.most if self.is_fixed else 0}
        scaling = {"enabled": True, "totalMinNodeCount": 0, "totalMaxNodeCount": self.most}
        return pool if self.is_fixed else {**pool, "autoscaling": scaling}


def choose(layout: Layout, on_sale: list[Offer], zone: str) -> list[Pool]:
    """The first is the one that is always there."""

    def named(machine_type: str, spot: bool) -> Offer:
        sold = {offer.machine_type: offer for offer in on_sale if offer.spot is spot}
        if machine_type not in sold:
            close = suggest(machine_type, sold)
            raise UsageError(f"{zone} has no {machine_type!r}; {close if len(close) < 200 else 'try another --zone'}")
        return sold[machine_type]

    def with_gpus(count: int, kind: str | None) -> Offer:
        fitting = [
            offer
            for offer in on_sale
            if offer.spot is layout.spot and offer.gpus >= count and offer.cpus >= _CPUS_A_GPU * offer.gpus
            if not kind or is_gpu_of_type(offer.gpu_name, kind)
        ]
        if not fitting:
            models = ", ".join(sorted({offer.gpu_name for offer in on_sale if offer.gpus})) or "no GPUs"
            raise UsageError(f"{zone} has no machine with {count} of {kind or 'any GPU'}. It has {models}.")
        return min(fitting, key=lambda offer: offer.price)

    chosen = [named(each, layout.spot) for each in layout.machine_types or [_USUAL]]
    chosen += [with_gpus(count, kind) for count, kind in layout.gpus if count]
    return [
        Pool("system", named(_SYSTEM, spot=False), 1, _SYSTEM_DISK, is_fixed=True),
        *(Pool(_name(offer), offer, layout.max_nodes, layout.disk_size) for offer in dict.fromkeys(chosen)),
    ]


def _name(offer: Offer) -> str:
    return offer.machine_type.replace("+", "-") + "-spot" * offer.spot
