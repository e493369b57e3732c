"""What a GKE cluster is to have."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Layout:
    machine_types: tuple[str, ...] = ()  # a pool for each
    gpus: tuple[tuple[int, str | None], ...] = ()  # and one for each count and type of GPU, on the cheapest machine
    max_nodes: int = 4  # of each pool
    spot: bool = False
    disk_size: int = 100  # GiB
    network: str = "default"
