"""What a CPU, a GiB of memory, a GPU and a GiB of disk cost for an hour. A machine's price is their sum."""

import re
from dataclasses import dataclass

from monkey.providers.cloud.backend import HOURS_A_MONTH
from monkey.providers.cloud.gcp.api import Api, Json

_COMPUTE_ENGINE = "services/6F81-5844-456A"
_FIELDS = "skus(description,category/usageType,serviceRegions,pricingInfo/pricingExpression),nextPageToken"

_PART = re.compile(
    r"(?:Spot Preemptible )?(?:(?P<series>[A-Z]\d[A-Z]?) (?:Predefined |AMD |Arm )?Instance|Compute optimized"
    r"(?: Instance)?) (?P<part>Core|Ram) running in "
)
_GPU = re.compile(r"Nvidia (?:Tesla )?(?P<model>.+?) GPU (?:attached to Spot Preemptible VMs )?running in ")
_DISK = re.compile(r"(?P<kind>.+?)(?: Capacity)?(?: attached to Spot Preemptible VMs)?(?: in .+)?")
_DISK_TYPES = {
    "Storage PD": "pd-standard",
    "Balanced PD": "pd-balanced",
    "SSD backed PD": "pd-ssd",
    "Extreme PD": "pd-extreme",
    "Hyperdisk Balanced": "hyperdisk-balanced",
    "SSD backed Local Storage": "local-ssd",
}

# On-demand list prices in us-central1, us-east1 and us-west1. They are Cloud Billing Catalog figures, taken from public
# copies of it and not from Google: docs/guides/machines/gcp.md gives the date of each.
SHIPPED_ON = "2026-09-23"
_SHIPPED = {
    "e2 core": 0.02181159,
    "e2 ram": 0.00292353,
    "n1 core": 0.031611,
    "n1 ram": 0.004237,
    "n2 core": 0.031611,
    "n2 ram": 0.004237,
    "n2d core": 0.027502,
    "n2d ram": 0.003686,
    "c3 core": 0.03465,
    "c3 ram": 0.003938,
    "g2 core": 0.024988212,
    "g2 ram": 0.002927448,
    "a2 core": 0.031611,
    "a2 ram": 0.004237,
    "a3 core": 0.025498003,
    "a3 ram": 0.00222034,
    "T4": 0.35,
    "P4": 0.60,
    "P100": 1.46,
    "V100": 2.48,
    "L4": 0.560040239,
    "A100": 2.933908,
    "A100 80GB": 3.92808,
    "H100 80GB": 9.796550569,
    "pd-standard": 0.04 / HOURS_A_MONTH,
    "pd-balanced": 0.10 / HOURS_A_MONTH,
    "pd-ssd": 0.17 / HOURS_A_MONTH,
    "hyperdisk-balanced": 0.08 / HOURS_A_MONTH,
    "local-ssd": 0.08 / HOURS_A_MONTH,
}
_SHIPPED_REGIONS = ("us-central1", "us-east1", "us-west1")
_DEAREST_REGION = 1.6  # times those prices
ADDRESS = 0.005


@dataclass(frozen=True)
class Rates:
    dollars: dict[tuple[str, bool], float]  # by part, and whether it is for a spot machine
    priced_on: str = ""

    def total(self, parts: dict[str, float], spot: bool) -> float | None:
        """None if any part has no price."""
        if any((part, spot) not in self.dollars for part in parts):
            return None
        return sum(self.dollars[part, spot] * amount for part, amount in parts.items())


def shipped(region: str) -> Rates:
    """Errs high, so that a budget holds. Spot prices change daily, so they are counted at their ceiling."""
    factor = 1 if region in _SHIPPED_REGIONS else _DEAREST_REGION
    dollars = {(part, spot): price * factor for part, price in _SHIPPED.items() for spot in (False, True)}
    return Rates(dollars, SHIPPED_ON)


def catalog_url(api: Api) -> str:
    return f"{api.endpoints.billing}/{_COMPUTE_ENGINE}/skus"


def current(api: Api, region: str) -> Rates:
    dollars: dict[tuple[str, bool], float] = {}
    for page in api.pages(catalog_url(api), fields=_FIELDS):
        for sku in page.get("skus", []):
            usage = sku.get("category", {}).get("usageType")
            if usage not in ("OnDemand", "Preemptible") or region not in sku.get("serviceRegions", []):
                continue
            if (part := _part(sku["description"])) and (price := _hourly(sku)):
                dollars[part, usage == "Preemptible"] = price
    disks = {(kind, True): dollars[kind, False] for kind in _DISK_TYPES.values() if (kind, False) in dollars}
    return Rates(disks | dollars)  # a spot machine pays in full for a disk that has no spot price


def _part(description: str) -> str | None:
    if match := _PART.match(description):
        return f"{match['series'] or 'c2'} {match['part']}".lower()
    if match := _GPU.match(description):
        return match["model"]
    match = _DISK.fullmatch(description)
    return _DISK_TYPES.get(match["kind"]) if match else None


def _hourly(sku: Json) -> float | None:
    terms = (sku.get("pricingInfo") or [{}])[-1].get("pricingExpression", {})
    if not terms.get("tieredRates"):
        return None
    money = terms["tieredRates"][-1]["unitPrice"]  # an earlier tier is a free allowance
    price: float = int(money.get("units", 0)) + money.get("nanos", 0) / 1e9
    return price / HOURS_A_MONTH if terms.get("usageUnit", "").endswith(".mo") else price
