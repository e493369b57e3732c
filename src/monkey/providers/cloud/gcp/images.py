"""From the ways that people name an image, to the exact one."""

import contextlib
import re

from monkey.providers.cloud.backend import Offer, Rejected
from monkey.providers.cloud.gcp.api import Json
from monkey.providers.cloud.gcp.compute import Compute
from monkey.providers.cloud.gcp.errors import Forbidden

_UBUNTU = "ubuntu-os-cloud/ubuntu-2404-lts-{architecture}"
_WITH_DRIVER = "deeplearning-platform-release/common-cu129-ubuntu-2404-nvidia-580"
_PUBLISHERS = {
    "ubuntu": "ubuntu-os-cloud",
    "debian": "debian-cloud",
    "rocky": "rocky-linux-cloud",
    "common": "deeplearning-platform-release",
    "pytorch": "deeplearning-platform-release",
}
_NAME = re.compile(
    r"(?:https://[^/]+/compute/v1/)?(?:projects/)?(?:(?!global/|family/)(?P<project>[a-z][-a-z0-9.:]*)/)?"
    r"(?:global/images/)?(?P<family>family/)?(?P<name>[a-z](?:[-a-z0-9]{0,61}[a-z0-9])?)"
)


def find(compute: Compute, base_image: str | None, offer: Offer) -> Json:
    architecture = "arm64" if offer.arm else "amd64"
    wanted = base_image or (_WITH_DRIVER if offer.gpus else _UBUNTU.format(architecture=architecture))
    forms = "set `base_image` to PROJECT/FAMILY or PROJECT/IMAGE, such as debian-cloud/debian-12"
    if not (parts := _NAME.fullmatch(wanted)):
        raise Rejected(f"{wanted!r} is not the name of an image; {forms}")
    name = parts["name"]
    projects = [parts["project"]] if parts["project"] else [compute.project, _PUBLISHERS.get(name.partition("-")[0])]
    for project in filter(None, projects):
        for path in [f"family/{name}"] if parts["family"] else [f"family/{name}", name]:
            with contextlib.suppress(Forbidden):  # which is also the answer for a misspelt project
                if image := compute.get(f"projects/{project}/global/images/{path}"):
                    if (image.get("architecture") == "ARM64") != offer.arm:
                        raise Rejected(f"the image {wanted} is not for {offer.machine_type}, which is {architecture}")
                    return image
    raise Rejected(f"there is no image {wanted} that this account can read; {forms}")


def path_of(image: Json) -> str:
    return "projects/" + str(image["selfLink"]).partition("/projects/")[2]
