"""Launches that go to Slurm together, under one script, and which of them have gone as which job."""

from __future__ import annotations

import os
from typing import TypedDict

from .. import files
from ..messages import Ticket
from ..site.layout import Launch, Site, checked_name
from . import slurm


def queue_folder(site: Site) -> str:
    return f"{site.path}/slurm/.queue"


class Part(TypedDict, total=False):
    """One call of sbatch."""

    name: str
    id: str | None  # once Slurm has given one
    launches: list[str]
    indices: list[int]  # theirs, if it is an array


class Batch:
    """Each `part` is one sbatch call, written down before it is made, so no launch is ever submitted twice."""

    def __init__(self, site: Site, name: str) -> None:
        self.site = site
        self.name = name
        self.folder = f"{site.path}/slurm/{checked_name(name)}"
        self.prebuild_record = f"{self.folder}/rehearsal.record"
        stored = files.read_json(f"{self.folder}/batch.json") or {}
        self.exists = bool(stored)
        self.options: list[str] = stored.get("options", [])
        self.script: str = stored.get("script", "")
        self.pause: float = stored.get("pause", 30)  # between tries, when Slurm will take no more
        self.waiting: list[str] = stored.get("waiting", [])
        self.obstacle: str | None = stored.get("obstacle")
        self.parts: list[Part] = stored.get("parts", [])

    @property
    def cluster(self) -> str | None:
        return slurm.option(self.options, "clusters")

    @staticmethod
    def purge_marker(site: str, name: str) -> str:
        """The batch script leaves this file if it finds that some of the agent's files are gone."""
        return f"{site}/slurm/{name}/purged"

    def save(self) -> None:
        keys = ("options", "script", "pause", "waiting", "obstacle", "parts")
        files.write_json(f"{self.folder}/batch.json", {"v": 1, **{key: getattr(self, key) for key in keys}})

    def launch_at(self, job: str, part_name: str, index: int | None) -> str | None:
        """By name too, as the job may start before its id is written down."""
        parts = [part for part in self.parts if part["id"] == job or part["name"] == part_name]
        return parts[0]["launches"][_indices(parts[0]).index(index)] if parts else None

    def tickets(self) -> dict[str, Ticket]:
        """For each launch that was submitted, what Slurm knows it by."""
        cluster = self.cluster
        return {
            launch: {"name": part["name"], "id": part["id"], "index": index, "cluster": cluster}
            for part in self.parts
            for index, launch in zip(_indices(part), part["launches"])
        }

    def is_abandoned(self) -> bool:
        names = [*(name for part in self.parts for name in part["launches"]), *self.waiting]
        return not any(os.path.isdir(self.site.launch(name).folder) for name in reversed(names))


def _indices(part: Part) -> list[int | None]:
    count = len(part["launches"])
    return [*(part.get("indices") or range(count))] if count > 1 or part.get("indices") else [None]


class Batches:
    """Reads each batch once, however many of its launches are asked about."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self.read: dict[str, tuple[Batch, dict[str, Ticket]]] = {}

    def of(self, launch: Launch) -> tuple[Batch | None, Ticket | None]:
        """Its batch, and its ticket if it has been submitted."""
        order = launch.order()
        if not (order and order.batch):
            return None, None
        if order.batch not in self.read:
            batch = Batch(self.site, order.batch)
            self.read[order.batch] = batch, batch.tickets()
        batch, tickets = self.read[order.batch]
        return batch if batch.exists else None, tickets.get(launch.name)


def slurm_id(ticket: Ticket, found: str | None = None) -> str | None:
    job = ticket["id"] or found
    return job and (job if ticket["index"] is None else f"{job}_{ticket['index']}")


def cancel(tickets: list[Ticket]) -> None:
    for cluster in {ticket["cluster"] for ticket in tickets}:
        its = [ticket for ticket in tickets if ticket["cluster"] == cluster]
        found = {name: slurm.find(name, cluster) for name in {ticket["name"] for ticket in its if not ticket["id"]}}
        if ids := list(filter(None, (slurm_id(ticket, found.get(ticket["name"])) for ticket in its))):
            slurm.cancel(ids, cluster)
