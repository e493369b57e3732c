"""What a job asks of a cloud, and what it may spend there."""

from collections.abc import Mapping, Sequence
from dataclasses import field, fields, replace
from typing import Any

from monkey.common.frozen import frozen
from monkey.spec.job.config import Resources

HEAD = "head"


@frozen()
class MachineRequest:
    """The kind of machine. None leaves it to the provider's settings, or else to Monkey."""

    machine_type: str | None = None
    region: str | None = None
    zone: str | None = None
    disk_size: int | None = None
    disk_type: str | None = None
    base_image: str | None = None
    spot: bool | None = None
    spot_price: float | None = None
    on_demand: bool | None = None  # when there is no spot machine to be had
    install: tuple[str, ...] = ()
    whole: bool = False  # the job names no resources, so a `machine_type` is all its own

    @classmethod
    def of(cls, options: Mapping[str, Any], install: Sequence[str] = (), *, whole: bool = False) -> "MachineRequest":
        given = {each.name: options[each.name] for each in fields(cls) if each.name in options}
        return replace(cls(**given), install=tuple(install), whole=whole)

    @classmethod
    def from_json(cls, value: dict[str, Any]) -> "MachineRequest":
        return cls.of(value, value["install"], whole=value["whole"])

    def over(self, settings: Mapping[str, Any]) -> "MachineRequest":
        """With a provider's settings where it is silent. Their `zone` is only preferred, so it is not taken."""
        own = {key: value for key, value in vars(self).items() if value is not None}
        return MachineRequest.of({**settings, "zone": None, **own}, self.install, whole=self.whole)


@frozen()
class Role:
    """Those of a cluster's machines that are alike."""

    name: str
    count: int = 1
    wish: MachineRequest = MachineRequest()
    resources: Resources = field(default_factory=Resources)  # the least that each has
    setup: tuple[str, ...] = ()


@frozen()
class Cluster:
    """A job that uses a named cluster holds only the name. One that has its own holds all but the name."""

    name: str = ""
    provider: str | None = None
    roles: tuple[Role, ...] = ()  # the head first
    idle_timeout: float | None = None
    tags: tuple[tuple[str, str], ...] = ()
    creator: str = ""
    job: str | None = None  # whose own it is

    @property
    def size(self) -> int:
        return sum(role.count for role in self.roles)

    @classmethod
    def from_json(cls, value: dict[str, Any]) -> "Cluster":
        def role(plain: dict[str, Any]) -> Role:
            wish, resources = MachineRequest.from_json(plain["wish"]), Resources(**plain["resources"])
            return Role(plain["name"], plain["count"], wish, resources, tuple(plain["setup"]))

        return replace(cls(**value), roles=tuple(map(role, value["roles"])), tags=tuple(map(tuple, value["tags"])))


@frozen()
class Terms:
    """On which a job may use machines that cost money. Amounts are dollars."""

    wish: MachineRequest = MachineRequest()
    wishes: tuple[tuple[str, MachineRequest], ...] = ()  # in place of `wish`, for the providers that job.yml names
    may_spill: bool = False  # from a free provider to a paid one
    budget: float | None = None
    sweep_budget: float | None = None
    spent: str | None = None  # which of the two is used up, in words
    cluster: Cluster | None = None

    def request_for(self, provider: str) -> MachineRequest:
        return dict(self.wishes).get(provider, self.wish)

    @classmethod
    def from_json(cls, value: dict[str, Any]) -> "Terms":
        wishes = tuple((name, MachineRequest.from_json(each)) for name, each in value["wishes"])
        cluster = Cluster.from_json(value["cluster"]) if value.get("cluster") else None
        return replace(cls(**value), wish=MachineRequest.from_json(value["wish"]), wishes=wishes, cluster=cluster)
