"""What the lab sells. The shapes are moto's, from the real service. The prices and the images' ids are made up."""

import json
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase

from tests.lab.aws.protocol import Refusal

PRICES = {  # on demand; spot is 30% of it in zone a, and a little more in each later zone
    "c6a.large": 0.08,
    "c6g.large": 0.07,
    "t3.medium": 0.09,
    "m5.xlarge": 0.2,
    "m5.4xlarge": 0.8,
    "g4dn.xlarge": 0.5,
    "g4dn.12xlarge": 4.0,
    "p3dn.24xlarge": 30.0,
    "mac1.metal": 1.0,
}
ZONES = "abc"
_UNSOLD = {("g4dn.12xlarge", "a")}
_UBUNTU, _DRIVER = "ubuntu/images/hvm-ssd-gp3/ubuntu-noble-24.04", "Base OSS Nvidia Driver GPU AMI (Ubuntu 24.04)"
_CANONICAL, _AMAZON = "099720109477", "898082745236"


def _image(name: str, owner: str, processor: str = "x86_64", size: int = 8, device: str = "/dev/sda1") -> dict:
    return {
        "Name": name,
        "OwnerId": owner,
        "Architecture": processor,
        "State": "available",
        "CreationDate": datetime.strptime(name[-8:], "%Y%m%d"),
        "RootDeviceName": device,
        "BlockDeviceMappings": [{"DeviceName": device, "Ebs": {"VolumeSize": size}}],
    }


IMAGES = {
    "ami-0a000001": _image(f"{_UBUNTU}-amd64-server-20250101", _CANONICAL),
    "ami-0a000002": _image(f"{_UBUNTU}-amd64-server-20260101", _CANONICAL),
    "ami-0a000003": _image(f"{_UBUNTU}-arm64-server-20260101", _CANONICAL, "arm64"),
    "ami-0a000004": _image(f"{_UBUNTU}-amd64-server-20270101", "666666666666"),  # a stranger's
    "ami-0a000005": _image(f"Deep Learning {_DRIVER} 20260101", _AMAZON, size=75),
    "ami-0123": _image("al2023-ami-20260101", _AMAZON, device="/dev/xvda"),
}


class Catalog:
    def is_sold(self, name: str, zone: str) -> bool:
        return name in PRICES and (name, zone[-1]) not in _UNSOLD

    def spot_price(self, name: str, zone: str) -> float:
        return round(PRICES[name] * (0.3 + 0.01 * ZONES.index(zone[-1])), 6)

    def DescribeAvailabilityZones(self, region: str, params: dict) -> dict:
        return {"AvailabilityZones": [{"ZoneName": region + letter, "State": "available"} for letter in ZONES]}

    def DescribeInstanceTypes(self, region: str, params: dict) -> dict:
        from moto.ec2.models.instance_types import INSTANCE_TYPES

        return page("InstanceTypes", [INSTANCE_TYPES[name] for name in PRICES], params)

    def DescribeInstanceTypeOfferings(self, region: str, params: dict) -> dict:
        found = [{"InstanceType": name, "Location": zone} for name, zone in self._sold(region)]
        return page("InstanceTypeOfferings", found, params, 20)

    def DescribeSpotPriceHistory(self, region: str, params: dict) -> dict:
        now, systems = datetime.now(UTC), wanted(params).get("product-description", ["Linux/UNIX", "Windows"])
        found = [
            {"InstanceType": name, "AvailabilityZone": zone, "ProductDescription": system}
            | {"SpotPrice": f"{self.spot_price(name, zone) * (age + (system == 'Windows')):f}"}
            | {"Timestamp": now - timedelta(hours=age)}
            for name, zone in self._sold(region)
            for system in systems
            for age in (1, 2)  # the newest first, as EC2 has it
        ]
        return page("SpotPriceHistory", found, params, 40)

    def DescribeImages(self, region: str, params: dict) -> dict:
        for unknown in set(params.get("ImageIds", ())) - set(IMAGES):
            raise Refusal("InvalidAMIID.NotFound", f"The image id '[{unknown}]' does not exist")
        owners = [_AMAZON if owner == "amazon" else owner for owner in params.get("Owners", ())]
        found = [
            {"ImageId": name, **image}
            for name, image in IMAGES.items()
            if name in params.get("ImageIds", IMAGES)
            and (not owners or image["OwnerId"] in owners)
            and all(fnmatchcase(image[key.title()], values[0]) for key, values in wanted(params).items())
        ]
        return {"Images": found}

    def get_products(self, params: dict) -> dict:
        """The Price List API. Each type is several products, of which the filters must leave one."""
        plain = {"operatingSystem": "Linux", "tenancy": "Shared", "preInstalledSw": "NA", "capacitystatus": "Used"}
        plain |= {"marketoption": "OnDemand"}
        terms = {each["Field"]: each["Value"] for each in params["Filters"]}
        found = []
        for name, price in PRICES.items():
            for other in (None, *plain):
                attributes = plain | {"instanceType": name, "regionCode": terms.get("regionCode"), other or "": "Other"}
                rate = {"unit": "Hrs", "pricePerUnit": {"USD": f"{price * (9 if other else 1):f}"}}
                if terms.items() <= attributes.items():
                    on_demand = {"SKU.TERM": {"priceDimensions": {"SKU.TERM.RATE": rate}}}
                    found.append(json.dumps({"product": {"attributes": attributes}, "terms": {"OnDemand": on_demand}}))
        return page("PriceList", found, params)

    def _sold(self, region: str) -> list[tuple[str, str]]:
        return [(name, region + letter) for name in PRICES for letter in ZONES if self.is_sold(name, letter)]


def wanted(params: dict) -> dict[str, list[str]]:
    return {each["Name"]: each["Values"] for each in params.get("Filters", ())}


def page(key: str, items: list, params: dict, size: int = 6) -> dict:
    """Pages are short, so that a client that reads only the first is found out."""
    start = int(params.get("NextToken") or 0)
    return {key: items[start : start + size], **({"NextToken": str(start + size)} if start + size < len(items) else {})}
