"""Which of a cluster's machines exist, and ordering those that do not. It never waits."""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

from monkey.providers.cloud.backend import Offer
from monkey.providers.cloud.instances.store import Entry, InstanceStore, Seat
from monkey.providers.contract import Machine
from monkey.spec.job.cloud import HEAD, Cluster, Role

if TYPE_CHECKING:
    from monkey.providers.cloud.instances.provisioner import Provisioner

CLUSTER_TAG, ROLE_TAG, CREATOR_TAG = "monkey-cluster", "monkey-role", "monkey-creator"


def members(book: InstanceStore, name: str, *, ending_too: bool = False) -> list[Entry]:
    """The head first."""
    seated = [(each.seat, each) for each in book.alive() if each.seat and (ending_too or not each.ending)]
    seated.sort(key=lambda pair: (pair[0].role != HEAD, pair[0].role, pair[0].index))
    return [entry for seat, entry in seated if seat.cluster == name]


def vacancies(book: InstanceStore, cluster: Cluster) -> list[tuple[Role, int]]:
    taken = {(each.seat.role, each.seat.index) for each in members(book, cluster.name) if each.seat}
    return [(role, index) for role in cluster.roles for index in range(role.count) if (role.name, index) not in taken]


def surplus(book: InstanceStore, cluster: Cluster) -> list[Entry]:
    counts = {role.name: role.count for role in cluster.roles}
    return [
        each for each in members(book, cluster.name) if each.seat and each.seat.index >= counts.get(each.seat.role, 0)
    ]


def fill(provisioner: "Provisioner", cluster: Cluster) -> Iterator[Machine | str]:
    """For each vacancy, a new machine or why there is none."""
    provisioner.book.clusters[cluster.name] = cluster
    for role, index in vacancies(provisioner.book, cluster):
        tags = {**dict(cluster.tags), CLUSTER_TAG: cluster.name, ROLE_TAG: role.name, CREATOR_TAG: cluster.creator}
        seat = Seat(cluster.name, role.name, index, role.setup, tags, cluster.job)
        ordered = provisioner.lack(role.wish, role.resources) or provisioner.order(role.wish, role.resources, (), seat)
        if isinstance(ordered, Machine):
            provisioner.book.entries[ordered.name].idle_timeout = idle_timeout(provisioner, cluster)
        yield ordered


def idle_timeout(provisioner: "Provisioner", cluster: Cluster) -> float:
    usual: float = provisioner.options.get("idle_timeout", 300) if cluster.job else 3600
    return usual if cluster.idle_timeout is None else cluster.idle_timeout


def offer_for(provisioner: "Provisioner", role: Role) -> Offer | None:
    """What would be ordered first."""
    return next(iter(provisioner.catalog.matching(role.wish.over(provisioner.options), role.resources)), None)


def whole(provisioner: "Provisioner", cluster: Cluster) -> list[tuple[Offer, float]]:
    """Each machine with its hourly price, as they are or would be made."""
    made = [(entry.offer, entry.price) for entry in members(provisioner.book, cluster.name)]
    offers = [(role, offer_for(provisioner, role)) for role, _ in vacancies(provisioner.book, cluster)]
    return made + [
        (offer, provisioner.catalog.price(role.wish.over(provisioner.options), offer))
        for role, offer in offers
        if offer
    ]


def name_for(seat: Seat | None) -> str:
    return f"{seat.cluster}-{seat.role}-{os.urandom(3).hex()}" if seat else f"monkey-{os.urandom(4).hex()}"


def is_full(provisioner: "Provisioner", seat: Seat | None) -> bool:
    """Of `max_instances`, a named cluster takes none, and a job's own takes one, so that a sweep cannot run away."""
    owners = {each.seat.job if each.seat else each.name for each in provisioner.book.alive()} - {None}
    return len(owners) >= provisioner.max_instances and not (seat and seat.job in (None, *owners))
