"""Finds the image that a machine boots from."""

from monkey.providers.cloud.aws.api import Api, Json
from monkey.providers.cloud.aws.errors import code_of
from monkey.providers.cloud.aws.marks import filters
from monkey.providers.cloud.backend import NoCapacity, Offer, Rejected

_CANONICAL = "099720109477"
_UBUNTU = "ubuntu/images/hvm-ssd-gp3/ubuntu-noble-24.04-*-server-*"
_WITH_DRIVER = "Deep Learning *Base OSS Nvidia Driver GPU AMI (Ubuntu 24.04) *"
_TOO_OLD = ("K520", "K80", "M60", "V100")  # for NVIDIA's open-source driver


def choose(api: Api, base_image: str | None, offer: Offer) -> Json:
    """`base_image` is an id, or a name with wildcards. Owners are always given: anyone may publish under any name."""
    processor = "arm64" if offer.arm else "x86_64"
    if base_image and base_image.startswith("ami-"):
        if (image := describe(api, base_image))["Architecture"] != processor:
            why = f"{base_image} is for {image['Architecture']}, and {offer.machine_type} is {processor}"
            raise Rejected(f"{why}; change `base_image` or `machine_type`")
        return image
    if not base_image and offer.gpu_name.endswith(_TOO_OLD):
        raise NoCapacity(f"the default image has no driver for the {offer.gpu_name}; name a `base_image` that does")
    name, owners = (_WITH_DRIVER, ["amazon"]) if offer.gpus else (_UBUNTU, [_CANONICAL])
    if base_image:
        name, owners = base_image, ["self", "amazon", _CANONICAL]
    wanted = filters({"name": name, "architecture": processor, "state": "available"})
    if not (found := list(api.every("ec2", "describe_images", "Images", Owners=owners, Filters=wanted))):
        raise Rejected(f"{api.region} has no {processor} image called {name!r}; give `base_image` an AMI's id")
    newest: Json = max(found, key=lambda image: image["CreationDate"])
    return newest


def describe(api: Api, image_id: str) -> Json:
    try:
        found: list[Json] = api.call("ec2", "describe_images", ImageIds=[image_id])["Images"]
    except Rejected as error:
        if not code_of(error).startswith("InvalidAMIID"):
            raise
        found = []
    if not found:
        raise Rejected(f"{api.region} has no image {image_id}; an AMI's id holds in one region: check `base_image`")
    return found[0]
