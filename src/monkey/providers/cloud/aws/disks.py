"""A machine's root volume."""

from monkey.providers.cloud.aws import price_table
from monkey.providers.cloud.aws.api import Json
from monkey.providers.cloud.backend import HOURS_A_MONTH, Blueprint, Offer, Rejected

_TYPE = "gp3"


def mapping(blueprint: Blueprint, image: Json) -> Json:
    """It must bear the image's own name for the root device, or EC2 adds a second disk."""
    kind, device = blueprint.disk_type or _TYPE, image["RootDeviceName"]
    if kind not in price_table.GIB_MONTH:
        raise Rejected(f"EC2 cannot boot from `disk_type: {kind}`; choose from {', '.join(price_table.GIB_MONTH)}")
    volumes = (each.get("Ebs", {}) for each in image["BlockDeviceMappings"] if each["DeviceName"] == device)
    least = max((volume.get("VolumeSize", 1) for volume in volumes), default=1)
    size = blueprint.offer.disk_gib(blueprint.disk_size)
    if blueprint.disk_size and size < least:
        raise Rejected(f"the image {image['ImageId']} takes {least}G, and `disk_size` is {size}G; raise it")
    volume = {"VolumeSize": max(size, least), "VolumeType": kind, "DeleteOnTermination": True, "Encrypted": True}
    return {"DeviceName": device, "Ebs": volume | ({"Iops": iops} if (iops := _iops(kind, size)) else {})}


def hourly_price(size: int | None, disk_type: str | None, offer: Offer) -> float:
    kind, gibibytes = disk_type or _TYPE, offer.disk_gib(size)
    monthly = gibibytes * price_table.GIB_MONTH.get(kind, 0) + _iops(kind, gibibytes) * price_table.IOPS_MONTH
    return monthly / HOURS_A_MONTH


def _iops(kind: str, gibibytes: int) -> int:
    """For the types that must be told: as many as gp3 has, where the size allows."""
    return min(3000, 50 * gibibytes) if kind in ("io1", "io2") else 0
