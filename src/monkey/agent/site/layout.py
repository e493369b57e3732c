"""The folder that jobs can see, and where each thing lives in it."""

from __future__ import annotations

import contextlib
import os
import re
import socket
import time
from typing import TYPE_CHECKING, ContextManager, Iterable

from .. import files
from ..filesystems import locks, netfs
from ..storage.store import Store
from .order import Order, Private
from .record import Record

if TYPE_CHECKING:
    from .facts import HeldCheckpoint

STREAMS = ("notes", "log", "metrics", "runtime", "usage")


def checked_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise ValueError(f"{name!r} is not the name of a job or launch")
    return name


class Site:
    """A site is the folder on a machine that holds its store, its caches, and the files of each launch.

    The agent, runners and the core all open one. It keeps nothing in memory, so any of them may die at any time.
    """

    def __init__(self, path: str, *, is_off_host: bool = False, is_remote: bool = False) -> None:
        """`is_off_host`: the agent is on another host, where this one's FIFO is not heard.

        `is_remote`: it is not the home's own site, so hosts may share it and what it stores is a cache.
        """
        self.is_remote = is_remote or is_off_host
        self.path = path
        self.is_off_host = is_off_host
        self.id_link = f"{path}/id"  # tells the site from one at the same path elsewhere
        self.news = f"{path}/news"
        self.store = Store(f"{path}/store", is_remote=self.is_remote)
        self.resumable = f"{path}/resumable"  # for each job that may go on, the environments and downloads that it had
        self.used = f"{path}/used"  # an empty file for each snapshot that was an input, dated by its last use
        self.trash = f"{path}/trash"
        self.host = socket.gethostname()
        # FIFOs and GPUs belong to one host, and many hosts may share a site.
        self.host_folder = f"{path}/hosts/{self.host}"
        self.news_fifo = f"{self.host_folder}/doorbell"  # Runners of earlier versions write to this name.

    def create(self) -> None:
        netfs.make_folders(self.path, 0o700)
        netfs.make_folders(self.host_folder)
        with contextlib.suppress(FileExistsError):
            os.symlink(files.unique_name()[:8], self.id_link)
        netfs.exists(self.id_link)  # another host may have made it just as this one found it absent
        for name in ("launches", "logs", "stopped", "trash", "work"):
            netfs.make_folders(f"{self.path}/{name}")

    def lock(self, path: str, *, timeout: float | None = None) -> ContextManager[int]:
        """Keep out all others who use this site, on whichever host."""
        return locks.held(path, across_hosts=self.is_remote, timeout=timeout)

    def throw_away(self, path: str) -> None:
        """Move a folder into the trash, which is emptied later, since removing it may take long."""
        locks.confirm()
        try:
            netfs.make_folders(self.trash)
            os.chmod(path, 0o700)  # a folder must be writable to get another parent
            os.rename(path, f"{self.trash}/{files.unique_name()}")
        except OSError:  # as on a full disk
            files.remove(path)

    def launch(self, name: str) -> Launch:
        return Launch(self, checked_name(name))

    def launches(self) -> list[Launch]:
        return [Launch(self, name) for name in files.names_in(f"{self.path}/launches")]

    def checkpoints(self, job: str) -> Checkpoints:
        return Checkpoints(f"{self.path}/checkpoints/{checked_name(job)}", is_remote=self.is_remote)

    def store_for(self, job: str | None) -> Store:
        """A job's checkpoint store, or with no job the main one."""
        return self.checkpoints(job).store if job else self.store

    def notify(self, launch: str) -> None:
        """Tell the agent, if there is one, that a launch has news."""
        with contextlib.suppress(OSError):
            if (
                self.is_off_host
            ):  # exclusively, or this node could open the one that it remembers and the agent has taken
                return os.close(os.open(f"{self.news}/{launch}", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
            descriptor = os.open(self.news_fifo, os.O_WRONLY | os.O_NONBLOCK)
            try:
                os.write(descriptor, launch.encode() + b"\n")
            finally:
                os.close(descriptor)

    def take_news(self) -> list[str]:
        """The launches with news from other hosts since this was last asked."""
        names = files.names_in(self.news)
        for name in names:
            files.remove(f"{self.news}/{name}")
        return names

    def result_path(self, job: str) -> str:
        """Names the output of a job that succeeded, or of a launch that failed, for the jobs queued behind it."""
        return f"{self.path}/results/{checked_name(job)}"


class Launch:
    """A launch's files at a site are its order, its secrets, a record for each member, its logs and its stop marker.

    The agent writes the order and the marker, and runners the rest. They stay until the core has the results.
    """

    def __init__(self, site: Site, name: str) -> None:
        self.site = site
        self.name = name
        self.job = name.rpartition(".")[0]
        self.folder = f"{site.path}/launches/{name}"
        self.logs = f"{site.path}/logs/{name}"
        self.private_file = f"{self.folder}/private.json"
        self.meeting_file = f"{self.folder}/meeting.json"
        self.part_holder = f"{name}.part"  # of a member's own part of its gang's checkpoint
        self._marker = f"{site.path}/stopped/{name}"

    def write(self, order: Order, private: Private) -> None:
        os.makedirs(self.folder, 0o700, exist_ok=True)
        if private.file:
            files.remove(self.private_file)
            os.symlink(private.file, self.private_file)
        else:
            files.write_json(self.private_file, vars(private), durable=False)
        files.write_json(f"{self.folder}/order.json", vars(order), durable=False)

    def sync_order(self) -> None:
        with contextlib.suppress(OSError):
            files.sync_paths([f"{self.folder}/order.json", self.folder])

    def order(self) -> Order | None:
        value = files.read_json(f"{self.folder}/order.json")
        return Order.from_json(value) if value else None

    def ordered_at(self) -> float:
        try:
            return os.stat(f"{self.folder}/order.json").st_mtime
        except FileNotFoundError:  # It has been released, and a prebuild goes on for the rest of its batch.
            return time.time()

    def private(self) -> Private:
        return Private(**files.read_json(self.private_file) or {})

    def record_path(self, attempt: int, rank: int) -> str:
        return f"{self.folder}/{attempt}.{rank}.record"

    def records(self) -> list[Record]:
        records = []
        for name in files.names_in(self.folder):
            if name.endswith(".record"):
                with contextlib.suppress(FileNotFoundError):
                    records.append(Record(f"{self.folder}/{name}"))
        return sorted(records, key=lambda record: (record.facts.get("attempt", 0), record.facts.get("rank", 0)))

    def stream_path(self, attempt: int, rank: int, stream: str) -> str:
        if stream not in STREAMS:
            raise ValueError(f"{stream!r} is not one of {STREAMS}")
        return f"{self.logs}/{attempt:d}.{rank:d}.{stream}"

    def stream_sizes(self, attempt: int, rank: int) -> dict[str, int]:
        there = files.names_in(self.logs)  # a look-up of one that is absent would be remembered
        paths = {stream: self.stream_path(attempt, rank, stream) for stream in STREAMS}
        return {stream: netfs.size_of(path) if os.path.basename(path) in there else 0 for stream, path in paths.items()}

    def scratch(self, attempt: int, rank: int) -> str:
        """A member's folder, or a link to it while that has the job's `usual_folder`."""
        return f"{self.site.path}/work/{self.name}.{attempt}.{rank}"

    def usual_folder(self, rank: int) -> str:
        return f"{self.site.path}/work/{self.job}{f'.rank-{rank}' * bool(rank)}"

    def mark_stopped(self, *, hard: bool = False) -> None:
        """The marker outlives the launch's folder, so that a late start cannot undo a cancel.

        It is an empty file, since stopping a job is how one gets room back on a full disk.
        """
        for path in [self._marker + ".hard"] * hard + [self._marker]:
            os.close(netfs.open_or_create(path, os.O_WRONLY))
            with contextlib.suppress(FileNotFoundError, FileExistsError):
                os.link(path, f"{self.folder}/stop.{os.path.basename(path)}")

    def look_for_stop(self) -> list[str]:
        """From another node: list the launch's folder, and have `is_stopped` agree with the markers' names in it."""
        names = files.names_in(self.folder)
        for path in (self._marker + ".hard", self._marker):
            if f"stop.{os.path.basename(path)}" in names or not names:
                netfs.exists(path)
        return names

    def may_be_stopped(self, names: list[str]) -> bool:
        """Given what `look_for_stop` found. One that was released has no folder."""
        return f"stop.{self.name}" in names or not names

    def is_stopped(self) -> bool:
        return os.access(self._marker, os.F_OK)

    def is_stopped_hard(self) -> bool:
        return os.access(self._marker + ".hard", os.F_OK)


class Checkpoints:
    """One job's checkpoints, in a store of their own so that old ones can be dropped cheaply while it runs.

    A launch holds its last two, and the core those that the job lists.
    """

    def __init__(self, path: str, *, is_remote: bool = False) -> None:
        self.path = path
        self.store = Store(path, is_remote=is_remote)

    def exists(self) -> bool:
        return os.path.isdir(self.path)

    def held_by(self, holder: str) -> list[HeldCheckpoint]:
        held: list[HeldCheckpoint] = (files.read_json(f"{self.path}/holders/{holder}") or {}).get("checkpoints", [])
        return held

    def made_by(self, launch: str) -> HeldCheckpoint | None:
        """Its newest, unless that is the one that it was given to resume from."""
        held = self.held_by(launch)
        return held[-1] if held and held[-1]["attempt"] else None

    def made_before(self, launch: str) -> str | None:
        held = self.held_by(launch)
        return held[0]["digest"] if len(held) > 1 and held[0]["attempt"] else None

    def commit(self, holder: str, digest: str, attempt: int = 0, *, saves: str = "", bulky: bool = False) -> None:
        """Name a snapshot that is already in the store. The caller holds the store's lock.

        One with the same `saves` as the last takes its place, so that the one before is an older model.
        """
        held = [each for each in self.held_by(holder) if each["digest"] != digest]
        held = [each for each in held if not (saves and each.get("saves") == saves)][-1:]
        newest: HeldCheckpoint = {
            "digest": digest,
            "attempt": attempt,
            "at": time.time(),
            "saves": saves,
            "bulky": bulky,
        }
        self._write(holder, [*held, newest])

    def hold(self, holder: str, digests: Iterable[str]) -> None:
        """These and no others."""
        self._write(holder, [{"digest": digest, "attempt": 0} for digest in digests])

    def _write(self, holder: str, held: list[HeldCheckpoint]) -> None:
        netfs.make_folders(f"{self.path}/holders")
        files.write_json(f"{self.path}/holders/{holder}", {"v": 1, "checkpoints": held})

    def prune(self) -> None:
        with contextlib.suppress(files.Busy), self.store.lock(shared=False, timeout=0):
            holders = files.names_in(f"{self.path}/holders") if netfs.exists(f"{self.path}/holders") else []
            for holder in holders if self.store.is_remote else ():
                netfs.refresh(f"{self.path}/holders/{holder}")
            self.store.sweep(each["digest"] for holder in holders for each in self.held_by(holder))

    def release(self, *holders: str) -> None:
        if self.exists():
            for holder in holders:
                files.remove(f"{self.path}/holders/{holder}")
            self.prune()
