"""What Compute Engine asks of a new instance, beyond what the discovery document's types say."""

import re

from tests.lab.gcp import catalog
from tests.lab.gcp.project import LINK, Project, path_of
from tests.lab.gcp.web import invalid


def check_instance(project: Project, zone: str, body: dict) -> None:
    shape = catalog.machine_types(zone).get(_zonal(body.get("machineType", ""), zone, "machineTypes"))
    if not shape:
        raise invalid("resource.machineType", f"Machine type does not exist in zone '{zone}'")
    _check_gpus(zone, shape, body.get("guestAccelerators", []))
    _check_scheduling(shape, body.get("scheduling", {}), bool(body.get("guestAccelerators") or "accelerators" in shape))
    _check_disks(zone, shape, body.get("disks", []))
    _check_interfaces(project, zone, body.get("networkInterfaces", []))
    for key, value in body.get("labels", {}).items():
        if not re.fullmatch(r"[a-z][-_a-z0-9]{0,62}=[-_a-z0-9]{0,63}", f"{key}={value}"):
            raise invalid("resource.labels", f"Label '{key}' or its value violates format constraints")
    if any(len(item["value"].encode()) > 256 * 1024 for item in body.get("metadata", {}).get("items", [])):
        raise invalid("resource.metadata", "A value is too large")


def _zonal(link: str, zone: str, kind: str) -> str:
    folder, _, name = path_of(link).rpartition("/")
    if folder != f"zones/{zone}/{kind}":
        raise invalid(f"resource.{kind}", f"'{link}' is malformed, or is in another zone")
    return name


def _check_gpus(zone: str, shape: dict, attached: list[dict]) -> None:
    for each in attached:
        kind = _zonal(each["acceleratorType"], zone, "acceleratorTypes")
        most_cpus = catalog.ATTACHABLE.get(kind, {}).get(each["acceleratorCount"], 0)
        if kind not in catalog.accelerator_types(zone) or shape["name"][:3] != "n1-" or shape["guestCpus"] > most_cpus:
            raise invalid("resource.guestAccelerators", f"{shape['name']} can't take these in {zone}")


def _check_scheduling(shape: dict, scheduling: dict, has_gpus: bool) -> None:
    spot, limit = scheduling.get("provisioningModel") == "SPOT", scheduling.get("maxRunDuration")
    stays = scheduling.get("onHostMaintenance", "TERMINATE" if spot else "MIGRATE") == "TERMINATE"
    notice = scheduling.get("preemptionNoticeDuration")
    broken = {
        "Spot and GPU instances must terminate on host maintenance": (spot or has_gpus) and not stays,
        "e2 instances must migrate unless they are spot": shape["name"][:3] == "e2-" and stays and not spot,
        "Spot instances can't restart automatically": spot and scheduling.get("automaticRestart"),
        "maxRunDuration is 30 seconds to 120 days": limit and not 30 <= int(limit["seconds"]) <= 120 * 86400,
        "maxRunDuration needs instanceTerminationAction": limit and "instanceTerminationAction" not in scheduling,
        "A notice is 0 or 120 seconds, for spot": notice and not (spot and notice["seconds"] in ("0", "120")),
    }
    for rule, is_broken in broken.items():
        if is_broken:
            raise invalid("resource.scheduling", rule)


def _check_disks(zone: str, shape: dict, disks: list[dict]) -> None:
    if not disks or not disks[0].get("boot"):
        raise invalid("resource.disks", "The first disk must be a boot disk")
    params = disks[0]["initializeParams"]
    image = catalog.image(params["sourceImage"].removeprefix("https://www.googleapis.com/compute/v1/"))
    if int(params.get("diskSizeGb", image["diskSizeGb"])) < int(image["diskSizeGb"]):
        raise invalid(
            "diskSizeGb", f"Requested disk size cannot be smaller than the image size ({image['diskSizeGb']})"
        )
    if image["architecture"] != shape["architecture"]:
        raise invalid("sourceImage", "The image's architecture is not the machine type's")
    if "diskType" in params:
        kind = _zonal(params["diskType"], zone, "diskTypes")
        if kind not in catalog.DISK_TYPES:
            raise invalid("diskType", f"The disk type '{kind}' cannot be found")
        if kind.startswith("hyperdisk") != (shape["name"].partition("-")[0] in catalog.HYPERDISK_ONLY):
            raise invalid("diskType", f"{kind} disk type cannot be used by {shape['name']} machine type")


def _check_interfaces(project: Project, zone: str, interfaces: list[dict]) -> None:
    if not interfaces:
        raise invalid("resource.networkInterfaces", "At least one network interface is required")
    for interface in interfaces:
        link = interface.get("network", "global/networks/default")
        if not (network := project.resources.get(path_of(link))):
            raise invalid("resource.networkInterfaces[0].network", "The referenced network resource cannot be found")
        here = f"regions/{zone.rpartition('-')[0]}/subnetworks/"
        subnet = path_of(interface.get("subnetwork", here + network["name"] * network["autoCreateSubnetworks"]))
        if not subnet.startswith(here) or LINK + subnet not in network["subnetworks"]:
            raise invalid("resource.networkInterfaces[0].subnetwork", "Name a subnet of the network, in the region")
