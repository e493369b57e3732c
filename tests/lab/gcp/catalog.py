"""What the lab's Google has for sale. Names and shapes follow the real ones. The prices are made up."""

from tests.lab.gcp.web import not_found, page

ZONES = {
    "us-east1": ["us-east1-b", "us-east1-c", "us-east1-d"],
    "us-central1": ["us-central1-a", "us-central1-b"],
    "europe-west4": ["europe-west4-a"],
}
# name: (CPUs, memory in GiB, the GPUs that it comes with)
MACHINE_TYPES = {
    "e2-micro": (2, 1, {}),
    "e2-medium": (2, 4, {}),
    "f1-micro": (1, 0.6, {}),
    **{f"e2-standard-{cpus}": (cpus, 4 * cpus, {}) for cpus in (2, 4, 8, 16)},
    **{f"n1-standard-{cpus}": (cpus, 3.75 * cpus, {}) for cpus in (1, 2, 4, 8, 16, 64)},
    "n1-highmem-8": (8, 52, {}),
    "n2d-standard-4": (4, 16, {}),
    "n4-standard-4": (4, 16, {}),
    "c2-standard-4": (4, 16, {}),
    "t2a-standard-1": (1, 4, {}),
    "g2-standard-4": (4, 16, {"nvidia-l4": 1}),
    "g2-standard-24": (24, 96, {"nvidia-l4": 2}),
    "a2-highgpu-1g": (12, 85, {"nvidia-tesla-a100": 1}),
    "a2-ultragpu-1g": (12, 170, {"nvidia-a100-80gb": 1}),
    "a3-highgpu-8g": (208, 1872, {"nvidia-h100-80gb": 8}),
}
ATTACHABLE = {"nvidia-tesla-t4": {1: 48, 2: 48, 4: 96}, "nvidia-tesla-v100": {1: 12, 2: 24, 4: 48, 8: 96}}  # most CPUs
WITHOUT_GPUS = {"us-east1-d"}
HYPERDISK_ONLY = {"n4"}
DISK_TYPES = {"pd-standard", "pd-balanced", "pd-ssd", "hyperdisk-balanced"}
# (project, family): (name, the least disk in GiB, architecture)
IMAGES = {
    ("ubuntu-os-cloud", "ubuntu-2404-lts-amd64"): ("ubuntu-2404-noble-amd64-v20260101", 10, "X86_64"),
    ("ubuntu-os-cloud", "ubuntu-2404-lts-arm64"): ("ubuntu-2404-noble-arm64-v20260101", 10, "ARM64"),
    ("debian-cloud", "debian-12"): ("debian-12-bookworm-v20260101", 10, "X86_64"),
    ("deeplearning-platform-release", "common-cu129-ubuntu-2404-nvidia-580"): ("common-cu129-v20260101", 100, "X86_64"),
}

# Dollars an hour in America. Europe pays twice that, and spot machines a quarter.
_SERIES = {
    "E2 Instance": (0.02, 0.0025),
    "N1 Predefined Instance": (0.03, 0.004),
    "N2D AMD Instance": (0.028, 0.0036),
    "N4 Instance": (0.032, 0.004),
    "Compute optimized": (0.034, 0.0045),
    "T2A Arm Instance": (0.001, 0.0001),
    "G2 Instance": (0.025, 0.003),
    "A2 Instance": (0.03, 0.004),
    "A3 Instance": (0.025, 0.002),
}
_GPUS = {"Tesla T4": 0.4, "L4": 0.6, "Tesla V100": 2.4, "Tesla A100": 3, "Tesla A100 80GB": 4, "H100 80GB": 10}
_DISKS = {"Storage PD": 0.0365, "Balanced PD": 0.073, "SSD backed PD": 0.146, "Hyperdisk Balanced": 0.073}  # GiB-month
_PLACES = {"Americas": (["us-central1", "us-east1"], 1), "Netherlands": (["europe-west4"], 2)}
# Rows that a careless reader would take for those above.
_DECOYS = [
    ("E2 Custom Instance Core running in Americas", "OnDemand"),
    ("Sole Tenancy Instance Core running in Americas", "OnDemand"),
    ("N4 Sole Tenancy Instance Core running in Americas", "OnDemand"),
    ("Commitment v1: E2 Cpu in Americas for 1 Year", "Commit1Yr"),
    ("Reserved Nvidia L4 GPU running in Americas", "OnDemand"),
    ("Nvidia L4 GPU attached to DWS Defined Duration VMs running in Americas", "OnDemand"),
    ("Regional Balanced PD Capacity", "OnDemand"),
]


def check_zone(zone: str) -> None:
    if zone not in ZONES.get(zone.rpartition("-")[0], []):
        raise not_found(f"zones/{zone}")


def machine_types(zone: str) -> dict[str, dict]:
    check_zone(zone)
    return {
        name: {
            "name": name,
            "guestCpus": cpus,
            "memoryMb": round(memory * 1024),
            "isSharedCpu": name in ("e2-micro", "e2-medium", "f1-micro"),
            "architecture": "ARM64" if name.startswith("t2a") else "X86_64",
            "zone": zone,
        }
        | ({"accelerators": [_accelerator(*each) for each in gpus.items()]} if gpus else {})
        for name, (cpus, memory, gpus) in MACHINE_TYPES.items()
        if not (gpus and zone in WITHOUT_GPUS)
    }


def accelerator_types(zone: str) -> list[str]:
    check_zone(zone)
    return [] if zone in WITHOUT_GPUS else [*ATTACHABLE, "nvidia-tesla-t4-vws", "nvidia-l4", "nvidia-tesla-a100"]


def image(path: str) -> dict:
    for (project, family), (name, size, architecture) in IMAGES.items():
        images = f"projects/{project}/global/images"
        if path in (f"{images}/{name}", f"{images}/family/{family}"):
            link = f"https://www.googleapis.com/compute/v1/{images}/{name}"
            return {"name": name, "diskSizeGb": str(size), "architecture": architecture, "selfLink": link}
    raise not_found(path)


def skus(params: dict) -> dict:
    if params["parent"] != "services/6F81-5844-456A":
        raise not_found(params["parent"])
    rows = []
    for place, (regions, factor) in _PLACES.items():
        for usage, share in (("OnDemand", factor), ("Preemptible", factor / 4)):
            spot = "Spot Preemptible " if usage == "Preemptible" else ""
            for series, (core, ram) in _SERIES.items():
                rows.append(_sku(f"{spot}{series} Core running in {place}", usage, regions, core * share))
                rows.append(_sku(f"{spot}{series} Ram running in {place}", usage, regions, ram * share, "GiBy.h"))
            for gpu, price in _GPUS.items():
                attached = f"attached to {spot}VMs " if spot else ""
                rows.append(_sku(f"Nvidia {gpu} GPU {attached}running in {place}", usage, regions, price * share))
        for disk, price in _DISKS.items():
            where = "" if place == "Americas" else f" in {place}"
            rows.append(_sku(f"{disk} Capacity{where}", "OnDemand", regions, price * factor, "GiBy.mo"))
    rows += [_sku(description, usage, _PLACES["Americas"][0], 99) for description, usage in _DECOYS]
    items, more = page(rows, params, 50)
    return {"skus": items, "nextPageToken": "", **more}


def _accelerator(name: str, count: int) -> dict:
    return {"guestAcceleratorType": name, "guestAcceleratorCount": count}


def _sku(description: str, usage: str, regions: list[str], price: float, unit: str = "h") -> dict:
    money = {"currencyCode": "USD", "units": str(int(price)), "nanos": round(price % 1 * 1e9)}
    tiers = [{"startUsageAmount": 0, "unitPrice": money}]
    if description == "Storage PD Capacity":  # the first 30 GiB are free
        tiers = [{"startUsageAmount": 0, "unitPrice": {"currencyCode": "USD"}}, {**tiers[0], "startUsageAmount": 30}]
    return {
        "description": description,
        "category": {"resourceFamily": "Storage" if unit == "GiBy.mo" else "Compute", "usageType": usage},
        "serviceRegions": regions,
        "pricingInfo": [{"pricingExpression": {"usageUnit": unit, "tieredRates": tiers}}],
    }
