"""Sends the project's edits to a shell. The other end, with the protocol, is `agent/shells/following.py`."""

from __future__ import annotations

import contextlib
import os
import select
import threading
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

import watchfiles

from monkey.agent.storage import trees
from monkey.agent.storage.listing import listed_size
from monkey.agent.storage.manifest import FILE, FOLDER, Entry
from monkey.agent.storage.store import Store
from monkey.agent.wire import Channel, Refused
from monkey.client.connection import streams
from monkey.client.connection.client import Client
from monkey.client.connection.stores import kept
from monkey.client.project.project_code import LARGE_CODE, ProjectCode
from monkey.client.project.root import Project
from monkey.client.project.snapshots import snapshot
from monkey.client.reporter import Reporter, some
from monkey.common.errors import MonkeyError, UsageError
from monkey.common.units import format_size
from monkey.spec.job.submission import Environment

if TYPE_CHECKING:
    from monkey.spec.views.jobs import FullJobView

_TICK_MS = 100
_LOOK_ANYWAY = 2.0  # A network file system tells of no edit that another host makes.
Code = dict[str, Entry]


@contextlib.contextmanager
def following(job: FullJobView) -> Iterator[None]:
    """Keep the shell's folder in step with the project for as long as the block lasts."""
    if not job["mine"]:
        raise UsageError(f"{job['id']} belongs to {job['owner']}, and only its owner can give it new code.")
    if not os.path.isdir(job["folder"]):
        raise UsageError(f"{job['id']} came from {job['folder']}, which is not here, so it cannot follow that.")
    with contextlib.ExitStack() as held:
        for rank in range(job["resources"]["nodes"]):
            held.callback((follower := Follower(job, rank)).stop)
            threading.Thread(target=follower.run, daemon=True).start()
        yield


class Follower:
    """Takes the snapshot that a submit would, whenever a folder of the code changes, and sends what differs.

    The shell's runner says what it has at each connection, so edits that were made without one are sent then. Trouble
    with the project is told on the shell's terminal, and following goes on once that is mended.
    """

    def __init__(self, job: FullJobView, rank: int) -> None:
        self._job = job
        self._rank = rank
        self._root = job["folder"]
        self._client = Client()
        self._store = Store(self._client.home.store)
        self._is_stopped = threading.Event()
        self._in_the_watcher = threading.Lock()
        self._folders = {self._root}
        self._ignored: set[str] = set()
        self._told = ""
        self._took = 0.0

    def stop(self) -> None:
        """The watcher is native code, which must not be running as Python exits."""
        self._is_stopped.set()
        self._in_the_watcher.acquire(timeout=5)

    def run(self) -> None:
        while not self._is_stopped.is_set():
            try:
                job, rank = self._job["id"], self._rank
                stream = streams.open_stream(self._client, job, "follow", {}, rank=rank, bulk=True, wait=True)
                with stream, stream.socket.makefile("rb") as reader, stream.socket.makefile("wb") as writer:
                    self._follow(Channel(reader, writer))
            except (OSError, MonkeyError, Refused):
                self._is_stopped.wait(0.2)  # The terminal has lost its stream too, and says why.

    def _follow(self, channel: Channel) -> None:
        theirs = {path: Entry(*fields) for path, fields in channel.receive()["given"].items()}
        while not self._is_stopped.is_set():
            watched, due = self._folders, 0.0
            for has_changed in self._ticks(watched):
                if select.select([channel.reader], [], [], 0)[0]:
                    return  # The runner speaks only when it is spoken to, so this is the stream's end.
                if has_changed or time.monotonic() >= due:
                    self._round(channel, theirs)
                    due = time.monotonic() + max(_LOOK_ANYWAY, 20 * self._took)
                if self._folders != watched:
                    break

    def _ticks(self, folders: set[str]) -> Iterator[bool]:
        """Says a few times a second whether anything has changed. Ignored folders are not watched: they may be vast."""
        batches = watchfiles.watch(
            *filter(os.path.isdir, folders),
            watch_filter=lambda _, path: path not in self._ignored,
            debounce=_TICK_MS,
            step=15,
            rust_timeout=_TICK_MS,
            yield_on_timeout=True,
            recursive=False,
            ignore_permission_denied=True,
        )
        is_watching = True
        while not self._is_stopped.is_set():
            if is_watching:
                try:
                    with self._in_the_watcher:
                        has_changed = bool(next(batches))
                except (OSError, RuntimeError):  # The system has no watches left, or a folder has just gone.
                    is_watching = False
                    continue
            else:
                has_changed = not self._is_stopped.wait(max(0.2, 2 * self._took))
            yield has_changed

    def _round(self, channel: Channel, theirs: Code) -> None:
        with kept(self._store):
            began = time.monotonic()
            try:
                ours, note = self._code(theirs)
            except (OSError, MonkeyError) as error:
                ours, note = theirs, f"the project's edits are not followed for now: {error}"
            self._took = time.monotonic() - began
            changes: dict[str, Entry | None] = {path: new for path, new in ours.items() if theirs.get(path) != new}
            # One that has become a key, or is ignored now, stays as it was.
            changes |= {
                path: None for path in theirs.keys() - ours.keys() if not os.path.lexists(f"{self._root}/{path}")
            }
            changes = {path: new for path, new in changes.items() if not _are_folders(new, theirs.get(path))}
            if not changes and note == self._told:
                return
            channel.send(changes=changes, note=note if note != self._told else "")
            self._told = note
            for path in channel.receive()["wanted"]:
                with open(self._store.blob_path(ours[path].ref), "rb") as file:
                    channel.send_file(file, ours[path].size)
            channel.writer.flush()
        for path in changes.keys() - set(channel.receive()["held_back"]):
            theirs.update({path: ours[path]}) if path in ours else theirs.pop(path)

    def _code(self, theirs: Code) -> tuple[Code, str]:
        """The project's code as it is now, and what the user is to know of it."""
        job, root, home = self._job, self._root, self._client.home
        project = Project(root, job["job_file"], ".")
        included, taken = (
            [path for path in paths if os.path.exists(f"{root}/{path}")] for paths in (job["included"], job["taken"])
        )
        environment = Environment(file=job["environment"]["file"])
        code = ProjectCode(home, project, project.settings(), environment, job["not_code"], included, far=True)
        code.contents.sort(dict.fromkeys(taken, False), Reporter(), large_as_data=False)
        size = listed_size(code.found.listing)
        if size > LARGE_CODE >= sum(each.size for each in theirs.values() if each.kind == FILE):
            raise UsageError(f"its code has grown to {format_size(size)}; `ignore` what is not code in job.yml")
        with self._store.writer() as writer:
            top = snapshot(home, writer, root, code.found.listing, "code")
        ours = dict(trees.walk(self._store, top.ref))
        self._folders = {root, *(f"{root}/{path}" for path, each in ours.items() if each.kind == FOLDER)}
        self._ignored = {f"{root}/{path}" for path in (*code.found.ignored, ".git") if path not in ours}
        stuck = sorted(path for path in (*code.contents.keys, *code.contents.private.topics) if path in theirs)
        return ours, f"not followed, since it holds a key now: {some(stuck)}" if stuck else ""


def _are_folders(*entries: Entry | None) -> bool:
    """A folder's entry changes with what it holds, which is compared by itself."""
    return all(each and each.kind == FOLDER for each in entries)
