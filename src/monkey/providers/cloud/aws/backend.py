"""What the cloud provider needs of AWS."""

import re
from collections.abc import Callable, Mapping

from monkey.common.errors import UsageError
from monkey.providers.cloud.aws import disks, images, price_table
from monkey.providers.cloud.aws.api import Api
from monkey.providers.cloud.aws.bucket import S3Bucket
from monkey.providers.cloud.aws.key_pair import KeyPair
from monkey.providers.cloud.aws.machines import Machines, is_burstable
from monkey.providers.cloud.aws.marks import Marks, filters
from monkey.providers.cloud.aws.network import Network
from monkey.providers.cloud.aws.offers import offers
from monkey.providers.cloud.backend import Account, Blueprint, Bucket, Instance, Offer
from monkey.spec.yaml.value import suggest

_METADATA = "http://169.254.169.254"


class AwsBackend:
    def __init__(self, account: Account) -> None:
        self._options = options = account.options
        self._api, marks = Api(options, account.environ), Marks(account)
        self._bucket = S3Bucket(self._api, marks, options.get("bucket"))
        self._key_pair = KeyPair(self._api, marks, options.get("key_name", f"monkey-{marks.suffix}"))
        self._network = Network(self._api, marks, options.get("network"))
        self._machines = Machines(self._api, marks, self._network, self._key_pair.name)
        self.bucket: Bucket = self._bucket
        self.notice = "ec2", options.get("metadata_url", _METADATA)
        region = self._api.region
        if not re.fullmatch(r"[a-z]+(-[a-z]+)+-\d+", region):
            raise UsageError(f"{region!r} is not an AWS region ({suggest(region, self._api.regions())}).")
        if not options.get("zone", region).startswith(region):
            raise UsageError(f"The zone {options['zone']} is not in the region {region}. Change one of them.")
        if not re.fullmatch(r"[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]", self._bucket.name):
            raise UsageError(f"{self._bucket.name!r} is no name for a bucket. Use 3 to 63 of a-z, 0-9, '.' and '-'.")

    def defaults(self) -> dict[str, str]:
        return {
            "region": self._api.region,
            "zone": self._options.get("zone") or self._network.zones()[0],
            "key_name": self._key_pair.name,
            "bucket": self._bucket.name,
        }

    def set_up(self, public_key: str, say: Callable[[str], None]) -> None:
        zones = self._network.zones()
        if (zone := self._options.get("zone")) and zone not in zones:
            raise UsageError(f"{self._api.region} has no zone {zone!r}. It has {', '.join(zones)}.")
        self._bucket.set_up(say)  # its name is the likeliest thing to be refused
        self._network.set_up(say)
        self._key_pair.set_up(public_key, say)

    def check(self) -> None:
        preferred = self._options.get("zone")
        self._network.check(*([preferred] if preferred and "network" not in self._options else []))
        self._key_pair.check()
        self._bucket.check()

    def take_down(self, say: Callable[[str], None], *, bucket: bool) -> None:
        self._key_pair.take_down(say)
        self._network.take_down(say)
        if bucket:
            self._bucket.take_down(say)

    def offers(self) -> list[Offer]:
        return offers(self._api, self._network.survey().public_subnets() or self._network.zones())

    def disk_price(self, size: int | None, disk_type: str | None, offer: Offer) -> float:
        """A burstable type is billed for busy CPUs besides, and a job is taken to keep them all busy."""
        bursting = offer.cpus * price_table.BURST_CPU_HOUR if is_burstable(offer) else 0
        return disks.hourly_price(size, disk_type, offer) + price_table.ADDRESS_HOUR + bursting

    def image(self, base_image: str | None, offer: Offer) -> str:
        return str(images.choose(self._api, base_image, offer)["ImageId"])

    def create(self, blueprint: Blueprint) -> Instance:
        return self._machines.create(blueprint)

    def instances(self) -> list[Instance]:
        return self._machines.listed([])

    def tagged(self, tags: Mapping[str, str]) -> list[Instance]:
        found = self._machines.anyones(filters({f"tag:{key}": value for key, value in tags.items()}))
        return [each for each in found if each.phase.is_alive]

    def delete(self, instance: Instance) -> None:
        self._machines.delete(instance)
