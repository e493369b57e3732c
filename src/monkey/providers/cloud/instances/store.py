"""One provider's machines and what they have cost, in a file that is synced before anything is asked of the cloud."""

import contextlib
import functools
import os
import time
from dataclasses import dataclass, field

from pydantic import TypeAdapter

from monkey.agent import files
from monkey.providers.cloud.backend import Blueprint, Instance, Offer
from monkey.spec.job.cloud import Cluster, MachineRequest

_LEAST_BILLED = 60
_SAVE_EVERY = 20


@dataclass(frozen=True)
class Seat:
    """A machine's place in a cluster."""

    cluster: str
    role: str
    index: int
    setup: tuple[str, ...] = ()
    tags: dict[str, str] = field(default_factory=dict)
    job: str | None = None  # whose own the cluster is


@dataclass
class Entry:
    name: str
    wish: MachineRequest
    offer: Offer
    price: float  # an hour, with its disk
    idle_timeout: float
    request: str | None = None  # of the `monkey create instance` that made it
    seat: Seat | None = None
    blueprint: Blueprint | None = None  # a try whose outcome is not yet known
    instance: Instance | None = None
    created_at: float | None = None
    expires_at: float | None = None
    ran_until: float = 0
    ready: bool = False  # it has booted and answered
    ending: str | None = None  # why it takes no more jobs
    ended_at: float | None = None

    @property
    def cost(self) -> float:
        """Up to when it was last known to run: it may have ended long before a core that was away finds out."""
        if not (self.instance and self.created_at):
            return 0
        return self.price * max(_LEAST_BILLED if self.ended_at else 0, self.ran_until - self.created_at) / 3600


@dataclass
class _Pages:
    entries: dict[str, Entry] = field(default_factory=dict)
    clusters: dict[str, Cluster] = field(default_factory=dict)
    closed: float = 0  # the cost of the machines that are no longer listed
    v: int = 1


class InstanceStore:
    def __init__(self, path: str) -> None:
        self._path = path
        self._saved_at = time.monotonic()
        self._reader = TypeAdapter(_Pages)
        self._pages = self._reader.validate_python(files.read_json(path) or {})
        self.entries = self._pages.entries
        self.clusters = self._pages.clusters

    def save(self) -> None:
        os.makedirs(os.path.dirname(self._path), 0o700, exist_ok=True)
        files.write_atomically(self._path, self._reader.dump_json(self._pages))
        self._saved_at = time.monotonic()

    def save_costs(self, *, now: bool = False) -> None:
        """They grow with no other change, and a machine may be gone when the core next looks."""
        if self.alive() and (now or time.monotonic() - self._saved_at > _SAVE_EVERY):
            with contextlib.suppress(OSError):
                self.save()

    def close(self, entry: Entry) -> None:
        if self.entries.pop(entry.name, None):
            self._pages.closed += entry.cost
            self.save()

    def forget_costs(self) -> None:
        self._pages.closed = 0

    def alive(self) -> list[Entry]:
        return [entry for entry in self.entries.values() if not entry.ended_at]

    def spent(self) -> float:
        return self._pages.closed + sum(entry.cost for entry in self.entries.values())

    def rate(self) -> float:
        """Dollars an hour, of all its machines now."""
        return sum(entry.price for entry in self.alive())


@functools.cache
def book_at(path: str) -> InstanceStore:
    """A change of settings makes a new provider before the old one has closed, and the two must agree."""
    return InstanceStore(path)
