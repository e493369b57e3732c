"""The machines that a zone sells. A GPU that is attached to a type, and not part of it, is named after a plus."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from monkey.providers.cloud.backend import Offer
from monkey.providers.cloud.gcp.api import Json
from monkey.providers.cloud.gcp.compute import Compute
from monkey.providers.cloud.gcp.prices import Rates


class _Gpu(NamedTuple):
    model: str  # as the price list names it
    most_cpus: dict[int, int] = {}  # noqa: RUF012 - of an N1 machine, for each number that can be attached


_GPUS = {
    "nvidia-tesla-t4": _Gpu("T4", {1: 48, 2: 48, 4: 96}),
    "nvidia-tesla-p4": _Gpu("P4", {1: 24, 2: 48, 4: 96}),
    "nvidia-tesla-p100": _Gpu("P100", {1: 16, 2: 32, 4: 64}),
    "nvidia-tesla-v100": _Gpu("V100", {1: 12, 2: 24, 4: 48, 8: 96}),
    "nvidia-l4": _Gpu("L4"),
    "nvidia-tesla-a100": _Gpu("A100"),
    "nvidia-a100-80gb": _Gpu("A100 80GB"),
    "nvidia-h100-80gb": _Gpu("H100 80GB"),
}
_STEADY_CPUS = {"e2-micro": 0.25, "e2-small": 0.5, "e2-medium": 1}  # of the two that each shows; only these are billed
_LOCAL_SSD_GIB = 375
# These are not sold at their series' rates.
_UNSUITED = re.compile(r"^n1-(mega|ultra)mem|-metal$|lssd$")
_SERIES_WITH_PD = {"e2", "n1", "n2", "n2d", "t2a", "t2d", "c2", "c2d", "c3", "c3d", "g2", "a2", "a3"}


def in_zone(compute: Compute, zone: str, rates: Rates) -> Iterator[Offer]:
    on_sale = {each["name"] for each in compute.items(f"zones/{zone}/acceleratorTypes")}
    for shape in compute.items(f"zones/{zone}/machineTypes"):
        if "deprecated" in shape or _UNSUITED.search(shape["name"]):
            continue
        for name, gpu, count in _variants(shape, on_sale):
            series, memory = name.partition("-")[0], shape["memoryMb"] * 2**20
            parts = {f"{series} core": _STEADY_CPUS.get(name, shape["guestCpus"]), f"{series} ram": memory / 2**30}
            if count:
                parts[gpu] = count
            if partitions := shape.get("bundledLocalSsds", {}).get("partitionCount"):
                parts["local-ssd"] = partitions * _LOCAL_SSD_GIB
            for spot in (True, False):
                if (price := rates.total(parts, spot)) is not None:
                    yield Offer(
                        machine_type=name,
                        zone=zone,
                        spot=spot,
                        price=round(price, 6),
                        cpus=shape["guestCpus"],
                        memory=memory,
                        gpus=count,
                        gpu_name=f"NVIDIA {gpu}" if count else "",
                        arm=shape.get("architecture") == "ARM64",
                        priced_on=rates.priced_on,
                        steady_cpus=_STEADY_CPUS.get(name),
                    )


def split(machine_type: str) -> tuple[str, str | None, int]:
    """`n1-standard-8+2xt4` is Google's n1-standard-8 with two of nvidia-tesla-t4 attached."""
    name, _, attached = machine_type.partition("+")
    count, _, model = attached.rpartition("x")
    return (name, f"nvidia-tesla-{model}", int(count or 1)) if attached else (name, None, 0)


def accelerator(offer: Offer) -> str:
    """Google's name for its GPUs."""
    return next(kind for kind, gpu in _GPUS.items() if offer.gpu_name == f"NVIDIA {gpu.model}")


def default_disk_type(machine_type: str) -> str:
    return "pd-balanced" if machine_type.partition("-")[0] in _SERIES_WITH_PD else "hyperdisk-balanced"


def _variants(shape: Json, on_sale: set[str]) -> Iterator[tuple[str, str, int]]:
    """The name, GPU model and number of GPUs of each machine that can be made of this type."""
    name = shape["name"]
    if built_in := shape.get("accelerators"):
        if gpu := _GPUS.get(built_in[0]["guestAcceleratorType"]):
            yield name, gpu.model, built_in[0]["guestAcceleratorCount"]
        return
    yield name, "", 0
    if name.startswith("n1-"):
        for gpu in (gpu for kind, gpu in _GPUS.items() if kind in on_sale):
            for count, most_cpus in gpu.most_cpus.items():
                if shape["guestCpus"] <= most_cpus:
                    yield f"{name}+{f'{count}x' if count > 1 else ''}{gpu.model.lower()}", gpu.model, count
