"""One provider's machines and what they have cost, in a file that is synced before anything is asked of the cloud."""

import contextlib
import functools
import logging
import os
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from monkey.agent import files
from monkey.providers.cloud.backend import Blueprint, Instance, Offer
from monkey.providers.provisioning.market import Membership, Rental
from monkey.spec.job.cloud import Cluster, MachineRequest

log = logging.getLogger(__name__)

_LEAST_BILLED = 60
_SAVE_EVERY = 20


@dataclass
class Entry:
    """The record of one machine. The aliases are the keys in the file."""

    name: str
    request: Annotated[MachineRequest, Field(alias="wish")]
    offer: Offer
    price: float  # an hour, with its disk
    idle_timeout: float
    member: Annotated[Membership | None, Field(alias="seat")] = None
    request_id: Annotated[str | None, Field(alias="request")] = None  # of the `monkey create` that made it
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

    def rental(self) -> Rental:
        aged = self.expires_at and self.created_at and time.time() > (self.created_at + self.expires_at) / 2
        return Rental(
            *(self.name, self.request, self.offer, self.price, self.idle_timeout, self.member, self.cost),
            by_hand=bool(self.request_id),
            made=bool(self.instance),
            ready=self.ready,
            ending=bool(self.ending),
            aged=bool(aged),
        )


@dataclass
class _Records:
    closed: float  # the cost of the machines that are no longer listed; a file without it is damaged
    entries: dict[str, Entry] = field(default_factory=dict)
    clusters: dict[str, Cluster] = field(default_factory=dict)
    v: Literal[1] = 1


_FORMAT = TypeAdapter(_Records)


class InstanceStore:
    """The machines that a provider has asked for, its clusters, and what it has spent.

    A request is saved here before it is sent, so that a restarted core repeats it and makes no second machine. Every
    save is made twice, in two folders, and either file will do. With neither, the store is not `is_known`: it may be
    new, or it may have been lost. It then saves nothing, and its users must make and delete no machine.
    """

    def __init__(self, folder: str) -> None:
        parent, name = os.path.split(folder)
        self._paths = f"{folder}/machines.json", f"{parent}/.copies/{name}.json"
        self._saved_at = time.monotonic()
        self.entries: dict[str, Entry] = {}
        self.clusters: dict[str, Cluster] = {}
        self._closed = 0.0
        self.is_known = False
        self.trouble: str | None = None  # it has been lost, and what to do
        self.load()

    def load(self) -> None:
        """Until it is known, call this again: the user may have put a file back."""
        for path in () if self.is_known else self._paths:
            try:
                with open(path, "rb") as file:
                    records = _FORMAT.validate_json(file.read())
            except FileNotFoundError:
                continue
            except (OSError, ValueError):
                self._note_loss("cannot be read")
                continue
            if path != self._paths[0] and records != _Records(0):
                log.warning("%s was missing or damaged, and is restored from %s", *self._paths)
            self.entries |= records.entries
            self.clusters |= records.clusters
            self._closed = records.closed
            return self._accept()

    def compare(self, listed: Iterable[Instance], billed: float) -> None:
        """With no file, the cloud's list of this provider's machines tells whether any would be taken for a stray.

        If none would, the spending goes on from `billed`, which is what the jobs in the history have cost there.
        """
        if not (self.is_known or self.trouble):
            if names := [each.name for each in listed if each.phase.is_alive]:
                self._note_loss(f"is missing, though the cloud has {', '.join(names)}")
            else:
                if billed:
                    log.warning("%s is missing; its spending goes on from its jobs' $%.2f", self._paths[0], billed)
                self._closed = billed
                self._accept()

    def _accept(self) -> None:
        self.is_known, self.trouble = True, None
        with contextlib.suppress(OSError):
            self.save()

    def _note_loss(self, how: str) -> None:
        self.trouble = (
            f"{self._paths[0]} {how}, and has no sound copy, so no machine is made or deleted. Put it back from a "
            'backup. Or write {"closed": DOLLARS} into it, with what has been spent so far; any machines are then '
            "deleted, and their jobs resume on new ones"
        )

    def save(self) -> None:
        for path in self._paths if self.is_known else ():
            os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
            records = _Records(self._closed, self.entries, self.clusters)
            files.write_atomically(path, _FORMAT.dump_json(records, by_alias=True))
        self._saved_at = time.monotonic()

    def save_costs(self, *, now: bool = False) -> None:
        """They grow with no other change, and a machine may be gone when the core next looks."""
        if self.alive() and (now or time.monotonic() - self._saved_at > _SAVE_EVERY):
            with contextlib.suppress(OSError):
                self.save()

    def close(self, entry: Entry) -> None:
        """A job's own cluster is forgotten with its last machine."""
        if self.entries.pop(entry.name, None):
            self._closed += entry.cost
            if entry.member and entry.member.job and not self.members(entry.member.cluster):
                self.clusters.pop(entry.member.cluster, None)
            self.save()

    def erase(self) -> None:
        """Its provider has been taken down. The empty copy tells a later one of that name that it has spent nothing."""
        self._closed, self.entries, self.clusters = 0, {}, {}
        self.save()
        files.remove(self._paths[0])

    def alive(self) -> list[Entry]:
        return [entry for entry in self.entries.values() if not entry.ended_at]

    def members(self, cluster: str) -> list[Entry]:
        """Those that are ending, too."""
        return [each for each in self.alive() if each.member and each.member.cluster == cluster]

    def spent(self) -> float:
        return self._closed + sum(entry.cost for entry in self.entries.values())

    def rate(self) -> float:
        """Dollars an hour, of all its machines now."""
        return sum(entry.price for entry in self.alive())


@functools.cache
def store_at(folder: str) -> InstanceStore:
    """A change of settings makes a new provider before the old one has closed, and the two must agree."""
    return InstanceStore(folder)
