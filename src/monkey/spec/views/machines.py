"""Providers and their machines."""

from collections.abc import Mapping, Sequence
from typing import TypedDict


class GpuView(TypedDict):
    index: int
    uuid: str
    name: str
    memory: int
    busy: bool  # Someone else's process holds it.
    holder: str
    free: bool


class InstanceView(TypedDict):
    """A row of `monkey list instances`."""

    name: str
    provider: str
    state: str
    reason: str | None
    engine: str | None
    jobs: int
    cpus: float
    cpus_free: float
    memory: int
    memory_free: int
    gpus: list[GpuView]
    gpus_free: int
    # These are known once the machine has answered.
    load: float | None
    disk_free: int | None
    python: str | None
    system: str | None
    site: str | None
    agent_pid: int | None
    # Only a cloud's machine has these.
    address: str | None
    machine_type: str | None
    zone: str | None
    spot: bool | None
    price: float | None
    cost: float | None
    cluster: str | None
    role: str | None


class ProviderView(TypedDict):
    """A row of `monkey list providers`."""

    name: str
    type: str
    reason: str | None
    jobs: int
    max_jobs: int | None
    max_gpus: int | None
    max_instances: int | None
    budget: float | None
    spent: float | None
    price: float | None
    before: Sequence[str]
    settings: Mapping[str, object]
    instances: list[InstanceView]


class MachineTypeView(TypedDict):
    """What a cloud sells of one type, with its lowest hourly prices."""

    machine_type: str
    cpus: float
    memory: int
    gpus: int
    gpu_name: str
    arm: bool
    spot_price: float | None
    on_demand_price: float | None
    priced_on: str  # This is the date of the shipped table, if a price is from that.


class ClusterView(TypedDict):
    """A row of `monkey list clusters`, for a cluster of a cloud's machines."""

    name: str
    type: str
    provider: str
    state: str
    reason: str | None
    size: int
    up: int
    jobs: list[str]
    price: float
    cost: float
    idle_timeout: float
    creator: str
    tags: dict[str, str]
    instances: list[InstanceView]


class RouteView(TypedDict):
    """How the user's own ssh reaches a machine."""

    name: str
    provider: str
    trouble: str | None
    refused: bool
    python: str
    # These are command lines by purpose: `command`, `terminal`, `open`, `ping` and `close`. `socket` is a path.
    ssh: Mapping[str, Sequence[str]] | None


class PoolView(TypedDict):
    """A node pool that making a GKE cluster would add."""

    pool: str
    cpus: float
    memory: int
    gpus: int
    gpu_name: str | None
    is_fixed: bool
    most: int
    price: float
    priced_on: str | None
