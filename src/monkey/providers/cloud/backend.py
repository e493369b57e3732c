"""What is particular to one cloud. Every method blocks, may be called from several threads, and may be repeated."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple, Protocol

from monkey.providers.errors import Trouble
from monkey.providers.provisioning.login import Login
from monkey.providers.provisioning.offers import Offer as Offer

HOURS_A_MONTH = 730


class CloudError(Trouble):
    """The cloud said no, or nothing. The message names the cause and the next step, and holds no secret."""


class NoCapacity(CloudError):
    """Nothing was made: this zone has none of this type now, or none at this price."""


class OverQuota(CloudError):
    """Nothing was made, and no other zone of the region would make this type in this market."""


class Rejected(CloudError):
    """Nothing was made, and the request is at fault: there is no such image, say, or the disk is too small."""


class Denied(CloudError):
    """Nothing was done, and the account is at fault: its key, its rights, or a set-up that needs repair."""


class NoLogin(Denied):
    """There are no credentials to try, which says less than a refusal of some does."""


class Unsure(CloudError):
    """It was throttled, or no answer came. It may have happened, so the same request must be made again."""


@dataclass(frozen=True)
class Account:
    """One provider of providers.yml. All that is made for it is marked with `core_id` and `provider`."""

    core_id: str
    provider: str
    options: Mapping[str, Any]  # its keys; `credentials` is a full path
    environ: Mapping[str, str] = field(default_factory=dict, repr=False)  # the SDK's variables, in place of our own

    @property
    def digest(self) -> str:
        """For names that must be unique in all the world, and allow fewer characters than a provider's does."""
        return hashlib.sha256(f"{self.core_id}/{self.provider}".encode()).hexdigest()[:12]


@dataclass(frozen=True)
class Blueprint:
    """One try at making a machine. It is stored first, and after a crash it is given again unchanged."""

    name: str  # of the machine: up to 40 of a-z, 0-9 and -
    token: str  # a UUID, of this try
    offer: Offer
    image: str  # as `Backend.image` gave it
    # A machine runs this as root at each boot. A container runs it in its `site`, and is over when it ends.
    boot_script: str
    lifetime: int  # seconds after which the cloud itself deletes it, if it can do that
    disk_size: int | None = None  # bytes; None: a size that suits the image
    disk_type: str | None = None
    spot_price: float | None = None
    tags: dict[str, str] = field(default_factory=dict)  # besides the marks


class Phase(StrEnum):
    STARTING = "starting"
    RUNNING = "running"
    STOPPED = "stopped"  # or stopping; its disk is billed until it is deleted
    ENDING = "ending"
    GONE = "gone"

    @property
    def is_alive(self) -> bool:
        return self in (Phase.STARTING, Phase.RUNNING)


@dataclass(frozen=True)
class Instance:
    name: str
    id: str
    zone: str
    phase: Phase
    address: str | None = None  # for ssh
    preempted: bool = False
    reason: str | None = None  # why it ended, in the cloud's words
    launched_at: float | None = None  # these two by the cloud's clock, if it tells
    stopped_at: float | None = None
    shell: tuple[str, ...] = ()  # of a container, in place of ssh: a command that gives an `sh` there
    site: str | None = None  # and its folder for Monkey's files


@dataclass(frozen=True)
class Download:
    """Lets its holder GET one object, or a range of it."""

    url: str = field(repr=False)
    headers: dict[str, str] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class Upload:
    """Lets its holder write any key under one prefix, by a multipart POST of `key`, then `fields`, then `file`.

    With no fields, it is by a PUT to the key below `url`.
    """

    url: str
    fields: dict[str, str] = field(repr=False)  # without `key`
    expires_at: float  # truly: no later than the credentials that signed it
    headers: dict[str, str] = field(default_factory=dict, repr=False)


class Bucket(Protocol):
    """No object is larger than 64 MiB, unless it is the index of a snapshot of very many files."""

    def put(self, key: str, data: bytes) -> None: ...

    def get(self, key: str, span: tuple[int, int] | None = None) -> bytes | None:
        """None if there is no such object. A span is a start, and an end that is not included."""

    def list(self, prefix: str) -> Iterator[tuple[str, int]]:
        """Every key under it, with its size."""

    def delete(self, keys: Iterable[str]) -> None:
        """Any number of them. One that is missing is no error."""

    def download(self, key: str) -> Download:
        """Good for some hours, if the credentials last."""

    def upload(self, prefix: str) -> Upload:
        """Good for as long as the cloud allows."""


class Stored(NamedTuple):
    key: str
    version: str  # changes when its content does


class BucketReader(Protocol):
    """A bucket that holds jobs' data. It raises Denied for want of rights, and Rejected if there is none."""

    def __init__(self, bucket: str, login: Login) -> None: ...

    def find(self, key: str) -> Stored | None: ...

    def list(self, prefix: str) -> Iterator[Stored]: ...

    def downloads(self, prefix: str, keys: Sequence[str]) -> Sequence[Download]:
        """For keys that start with the prefix. Good for as long as can be, since a job may wait in a site's queue."""


class Backend(Protocol):
    """The calls to one account of a cloud. The core makes them in threads, and tells its user of each `CloudError`."""

    @property
    def bucket(self) -> Bucket: ...

    @property
    def notice(self) -> tuple[str, str] | None:
        """Where a machine asks whether it is being preempted, if anywhere: "ec2" or "gce", and an address."""

    def __init__(self, account: Account) -> None:
        """Reads the credentials and calls nothing. Raises UsageError for a bad file or setting, or a missing extra."""

    def defaults(self) -> dict[str, str]:
        """What `monkey provider add` asks for, in order, each with the value given or else a default.

        It makes nothing. It is asked again after each answer, since a zone's default follows from the region.
        """

    def set_up(self, public_key: str, say: Callable[[str], None]) -> None:
        """Make or mend the network, the key and the bucket, and say of each whether it was made or found."""

    def check(self) -> None:
        """Raise Denied if something that `set_up` makes is missing or has been changed. Changes nothing."""

    def take_down(self, say: Callable[[str], None], *, bucket: bool) -> None:
        """Remove what `set_up` made, and nothing that it found. Its machines have been deleted, if only just.

        With `bucket`, that goes too, if it was made here and is empty.
        """

    def offers(self) -> list[Offer]:
        """All that the region sells in the zones that machines can be made in, spot and on demand."""

    def disk_price(self, size: int | None, disk_type: str | None, offer: Offer) -> float:
        """Dollars an hour for what a machine has besides its type: its disk and its address. Calls nothing."""

    def image(self, base_image: str | None, offer: Offer) -> str:
        """The exact image. The default is Ubuntu, with NVIDIA's driver if the offer has GPUs."""

    def create(self, blueprint: Blueprint) -> Instance:
        """Make the machine, unless this blueprint has made one before: then return that, in whatever phase."""

    def instances(self) -> list[Instance]:
        """All that bear this core's and this provider's marks. One that is new may be missing for a while."""

    def tagged(self, tags: Mapping[str, str]) -> list[Instance]:
        """Those that have all these tags and are starting or running, whoever made them. They are not to be touched."""

    def delete(self, instance: Instance) -> None:
        """With its disk. It need not wait, and it succeeds if the machine is gone."""
