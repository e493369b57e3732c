"""What the core asks of a site that has an engine. Each request is about many launches, and may be repeated."""

from __future__ import annotations

import contextlib
import functools
import os
import time
from typing import Any, Callable

from .. import files
from ..filesystems import netfs
from ..messages import EngineReport, Lacking, Script, SlurmJobs, Ticket, Unsent
from ..server import launches
from ..shells import guests
from ..site.facts import Ending
from ..site.layout import Launch, Site
from ..site.order import Cause, Order, Private
from . import attempts, prebuild, refusals, slurm, submitter, verdicts
from .batch import Batch, Batches, cancel, queue_folder


def stage(site: Site, orders: list[list[dict[str, Any]]], script: Script | None = None) -> dict[str, Lacking | None]:
    """Write the orders down, and with a `script` queue them for Slurm. Answers with what each lacks, if anything."""
    netfs.make_folders(site.news)
    lacking, accepted, batches = {}, [], Batches(site)
    shells = {value["launch"]: value.get("within") for value, _ in orders}
    with site.lock(f"{site.path}/launches/.staging"):  # an agent from before a cut link may be at it too
        for value, private in orders:
            order, launch = Order.from_json(value), site.launch(value["launch"])
            if not (launch.is_stopped() or launch.records() or batches.of(launch)[0]):
                order.batch = script["name"] if script else None
                lacking[launch.name] = launches.accept(launch, order, Private(**private))
                accepted += [] if lacking[launch.name] else [launch]
        for launch in accepted:  # or this node would find it absent, and go on believing that for a minute
            netfs.make_folders(launch.logs)
        if accepted:
            written = [f"{each.folder}/{name}" for each in accepted for name in ("order.json", ".")]
            files.sync_paths([*written, f"{site.path}/launches"])
        for launch in accepted:
            if shell := shells[launch.name]:
                note_ticket(site, launch.name, {"within": shell})
                guests.announce(launch, shell)
        if accepted and script:
            _queue(site, accepted, script)
    if script:
        submitter.ensure_running(site)
    return lacking


def _queue(site: Site, accepted: list[Launch], script: Script) -> None:
    batch = Batch(site, script["name"])
    batch.options, batch.script, batch.pause = script["options"], script["text"], script["pause"]
    batch.waiting = [launch.name for launch in accepted]
    os.makedirs(batch.folder)
    batch.save()
    _enqueue(batch)


def _enqueue(batch: Batch) -> None:
    folder = queue_folder(batch.site)
    netfs.make_folders(folder)
    if not any(entry.partition("-")[2] == batch.name for entry in files.names_in(folder)):
        files.write_atomically(f"{folder}/{time.time_ns()}-{batch.name}", b"", durable=False)


def note_ticket(site: Site, name: str, ticket: Ticket) -> None:
    """The core has given the launch to the engine itself."""
    with contextlib.suppress(FileNotFoundError):
        files.write_json(f"{site.launch(name).folder}/ticket.json", ticket, durable=False)


def observe(site: Site, names: list[str]) -> dict[str, EngineReport]:
    batches, reports = Batches(site), {}
    unsent: dict[str, Unsent] = {}  # by batch
    attempts_of = functools.lru_cache(None)(lambda name: [record.facts for record in site.launch(name).records()])
    for launch in map(site.launch, names):
        if (order := launch.order()) and order.within and guests.is_stranded(launch, order.within):
            verdicts.conclude(launch, {"cause": Cause.VANISHED})
        report, beat = launches.report(launch), None
        members, stopped = report["members"], report["stopped"]
        for member in members[:-1]:  # whatever a runner that was cut off has written since
            member["done"] = True
            member.setdefault("ending", {"cause": Cause.VANISHED, "at": report["now"]})
        if members:
            with contextlib.suppress(FileNotFoundError):
                beat = os.stat(launch.record_path(members[-1]["attempt"], members[-1]["rank"])).st_mtime
        batch, ticket = batches.of(launch)
        waits_in = batch if not (ticket or stopped) else None
        if waits_in and waits_in.name not in unsent:
            _enqueue(waits_in)
            unsent[waits_in.name] = {"obstacle": waits_in.obstacle, "stage": prebuild.facts_of(waits_in).get("stage")}
        if order and order.rank and order.engine == "slurm":
            # If its node fails after its command has ended, nothing but Slurm's word on rank 0's job says so.
            lead = site.launch(order.gang["launches"][0])
            if members:
                members[-1] = attempts.with_lost_ending(members[-1], attempts_of(lead.name))
            ticket = (batches.of(lead)[1] if attempts.is_winding_up(members) else None) or {"shares_allocation": True}
        elif not batch:
            ticket = files.read_json(f"{launch.folder}/ticket.json")
        reports[launch.name] = EngineReport(
            **report,
            beat=beat,
            grace=order.grace if order and not (stopped and launch.is_stopped_hard()) else 0,
            restartable=bool(order and not stopped and not attempts.is_spent(order, members)),
            ticket=ticket,
            unsent=unsent[waits_in.name] if waits_in else None,
        )
    if unsent:
        submitter.ensure_running(site)
    return reports


def conclude(site: Site, endings: dict[str, Ending | None]) -> None:
    batches = Batches(site)
    for name, ending in endings.items():
        batch, ticket = batches.of(site.launch(name))
        if ending and ending["cause"] == Cause.BROKEN and batch and ticket:
            if netfs.exists(Batch.purge_marker(site.path, batch.name)):
                ending = {
                    "cause": Cause.PURGED,
                    "detail": "Monkey's files were purged as it waited, and are sent again",
                }
            else:
                ending["detail"] = (ending["detail"] or "") + _last_words(batch, ticket)
        verdicts.conclude(site.launch(name), ending)


def _last_words(batch: Batch, ticket: Ticket) -> str:
    """Of the batch script, or of Slurm about it."""
    index = "" if ticket["index"] is None else f"_{ticket['index']}"
    path = f"{batch.folder}/{ticket['name'].rpartition('.')[2]}{index}.out"
    netfs.refresh(path)
    said = " ".join(files.last_text(path, 300).split())
    return said and f" It said: {said}"


def release(site: Site, keep_logs: dict[str, bool]) -> None:
    """One that Slurm may still hold is cancelled. One that ran to its end is left to end as such."""
    batches, held = Batches(site), []
    for launch in map(site.launch, keep_logs):
        launch.mark_stopped()
        ticket, records = batches.of(launch)[1], launch.records()
        if ticket and not (records and records[-1].facts["host"] and attempts.is_verdict(records[-1].facts)):
            held.append(ticket)
    cancel(held)
    for name, keep in keep_logs.items():
        launches.release(site.launch(name), keep)
    for batch, _ in batches.read.values():
        if batch.is_abandoned():
            with contextlib.suppress(OSError):  # NFS keeps a file that a job still has open
                files.remove(batch.folder)


def revoke(site: Site, name: str) -> None:
    cancel(list(filter(None, [Batches(site).of(site.launch(name))[1]])))


def list_slurm(site: Site, ids: list[str], cluster: str | None = None) -> SlurmJobs:
    """With the fate of those `ids` that the controller has forgotten, where accounting knows it."""
    rows = slurm.queue(cluster)
    listed = {row[0] if not row[1].isdigit() else f"{row[0]}_{row[1]}" for row in rows}
    forgotten = [each for each in ids if each not in listed]
    return {"rows": rows, "history": slurm.history(forgotten, cluster) if forgotten else {}}


def try_slurm(site: Site, options: list[str], text: str) -> str:
    """Have Slurm judge a script without running it."""
    try:
        slurm.run(["sbatch", "--test-only", *options], text)
    except slurm.Failed as error:
        raise slurm.Failed(refusals.explained(str(error), options)) from None
    return slurm.run(["sbatch", "--version"]).strip().splitlines()[-1]


REQUESTS: dict[str, Callable[..., object]] = {
    each.__name__: each for each in (stage, note_ticket, observe, conclude, revoke, release, list_slurm, try_slurm)
}
