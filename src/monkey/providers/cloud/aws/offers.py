"""The types of machine that a region sells, and their prices."""

import json
import logging
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

from monkey.providers.cloud.aws import price_table
from monkey.providers.cloud.aws.api import Api, Json
from monkey.providers.cloud.aws.marks import filters
from monkey.providers.cloud.backend import CloudError, Denied, Offer

log = logging.getLogger(__name__)

_PLAIN_LINUX = {
    "operatingSystem": "Linux",
    "tenancy": "Shared",
    "preInstalledSw": "NA",
    "capacitystatus": "Used",
    "marketoption": "OnDemand",
}


def offers(api: Api, zones: Collection[str]) -> list[Offer]:
    """Each list runs to several slow pages, so all four are read at once."""
    with ThreadPoolExecutor() as pool:
        shapes, sold = pool.submit(_shapes, api), pool.submit(_sold, api)
        asked_spot, asked_on_demand = pool.submit(_spot, api), pool.submit(_on_demand, api)
    spot, on_demand, dated = asked_spot.result(), asked_on_demand.result(), ""
    if not on_demand:
        on_demand = price_table.ON_DEMAND
        dated = price_table.PRICED_ON + ("" if api.region == price_table.REGION else f" for {price_table.REGION}")
    found = []
    for name, zone in sorted(sold.result()):
        if zone not in zones or not (shape := shapes.result().get(name)):
            continue
        if name in on_demand:
            found.append(Offer(name, zone, False, on_demand[name], priced_on=dated, **shape))
        if spot and (name, zone) in spot:
            found.append(Offer(name, zone, True, spot[name, zone], **shape))
        elif spot is None and name in on_demand:  # which is the most that spot can cost
            found.append(Offer(name, zone, True, on_demand[name], priced_on=dated, **shape))
    return found


def _shapes(api: Api) -> dict[str, Json]:
    shapes = {}
    for kind in api.every("ec2", "describe_instance_types", "InstanceTypes", PaginationConfig={"PageSize": 100}):
        processors = set(kind["ProcessorInfo"]["SupportedArchitectures"])
        if processors & {"x86_64", "arm64"} and kind["SupportedVirtualizationTypes"] == ["hvm"]:  # no Mac or antique
            gpus = [gpu for gpu in kind.get("GpuInfo", {}).get("Gpus", ()) if gpu["Manufacturer"] == "NVIDIA"]
            count = sum(gpu.get("Count", 0) for gpu in gpus)
            shapes[kind["InstanceType"]] = {
                "cpus": kind["VCpuInfo"]["DefaultVCpus"],
                "memory": kind["MemoryInfo"]["SizeInMiB"] << 20,
                "gpus": count,
                "gpu_name": f"NVIDIA {gpus[0]['Name']}" if count else "",
                "arm": "arm64" in processors,
            }
    return shapes


def _sold(api: Api) -> set[tuple[str, str]]:
    found = api.every(
        "ec2", "describe_instance_type_offerings", "InstanceTypeOfferings", LocationType="availability-zone"
    )
    return {(each["InstanceType"], each["Location"]) for each in found}


def _spot(api: Api) -> dict[tuple[str, str], float] | None:
    """The price in force for each type and zone. None if this user may not ask."""
    now: Json = {"StartTime": datetime.now(UTC), "Filters": filters({"product-description": "Linux/UNIX"})}
    try:
        history = list(api.every("ec2", "describe_spot_price_history", "SpotPriceHistory", **now))
    except Denied as error:
        log.info("Spot machines are priced as if on demand: %s", error)
        return None
    history.sort(key=lambda each: each["Timestamp"])
    return {(each["InstanceType"], each["AvailabilityZone"]): float(each["SpotPrice"]) for each in history}


def _on_demand(api: Api) -> dict[str, float]:
    """Empty if the Price List API gives no answer. The EC2 full-access policy does not cover it."""
    terms = _PLAIN_LINUX | {"regionCode": api.region}
    wanted = [{"Type": "TERM_MATCH", "Field": field, "Value": value} for field, value in terms.items()]
    products = api.every(
        "pricing", "get_products", "PriceList", region="us-east-1", ServiceCode="AmazonEC2", Filters=wanted
    )
    try:
        return {name: price for text in products for name, price in _hourly(json.loads(text)) if price}
    except CloudError as error:
        log.info("On-demand prices are from the table of %s: %s", price_table.PRICED_ON, error)
        return {}


def _hourly(product: Json) -> Iterator[tuple[str, float]]:
    for term in product["terms"].get("OnDemand", {}).values():
        for rate in term["priceDimensions"].values():
            yield product["product"]["attributes"].get("instanceType"), float(rate["pricePerUnit"].get("USD", 0))
