"""Publishes a member's checkpoints, logs and result to the bucket, so that they outlast the machine.

`status.json` is written last, and names only what is there. A machine cannot delete, so it overwrites the packs that
no status names any longer.
"""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import threading
import time

from .. import files
from ..site.facts import Facts, HeldCheckpoint, Results
from ..site.member import Member
from ..storage import parallel
from ..storage.manifest import BadManifest
from ..storage.store import Store
from . import heartbeat, packs, signed
from .packs import Index

SEGMENT = 2 << 20  # of a log; the last one is written again as it grows
_LOOK, _RETRY = 0.25, 5.0
_PULSE = 30.0  # each write is billed, and the core reads a running job's log over ssh
_TIMEOUT = 600.0  # with a bucket that refuses the result; the machine is billed meanwhile
_CORE_IS_THERE = 60.0


def segment_name(stream: tuple[int, int, str], number: int) -> str:
    return "logs/{}.{}.{}.{}".format(*stream, number)


class BucketUploader(threading.Thread):
    """Runs beside the command. If the bucket refuses the result for long, the core is left to fetch it over ssh."""

    def __init__(self, member: Member) -> None:
        super().__init__(daemon=True)
        self.member = member
        self._checkpoints = member.site.checkpoints(member.order.job)
        self._ended = threading.Event()
        self._own = files.unique_name()[:8]  # a runner that takes over must not overwrite what the last status names
        self._indexes: dict[str, Index] = {}  # all that a status in the bucket may name
        self._sent: dict[str, int] = {}
        self._told: tuple[bool, object] = (False, None)
        self._told_at = self._complained_at = float("-inf")

    def run(self) -> None:
        while True:
            pause = _LOOK
            try:
                if self._has_news():
                    self._publish({})
            except (OSError, BadManifest) as error:
                pause = _RETRY
                if time.monotonic() - self._complained_at > _TIMEOUT:
                    self._complained_at = time.monotonic()
                    self.member.note(f"could not publish to the bucket, and will try again: {error}")
            if self._ended.wait(pause):
                return

    def finish(self, results: Results) -> Results:
        """Publish the member as done. Returns its results, marked if the core must fetch them from the machine."""
        self._ended.set()
        self.join()
        began = time.monotonic()
        while True:
            try:
                if self._state()[1] != self._told[1]:  # after a notice there may be no time for the outputs
                    self._publish({})
                self._publish(results, is_done=True)
                return results
            except (OSError, BadManifest) as error:
                self.member.stage(f"its result could not be published: {error}")
            heard_at = last["at"] if (last := heartbeat.read(self.member.site)) else 0
            waited = time.monotonic() - began
            if waited > _TIMEOUT or time.time() - heard_at < min(waited, _CORE_IS_THERE):
                return {**results, "unpublished": True}
            time.sleep(2)

    def _state(self) -> tuple[Facts, HeldCheckpoint | None]:
        checkpoint = self._checkpoints.made_by(self.member.launch.name)
        return self.member.record.facts.copy(), checkpoint

    def _sizes(self) -> dict[str, int]:
        return self.member.launch.stream_sizes(self.member.attempt, self.member.rank)

    def _has_news(self) -> bool:
        return self._gist(*self._state()) != self._told or time.monotonic() - self._told_at > _PULSE

    def _gist(self, facts: Facts, checkpoint: HeldCheckpoint | None) -> tuple[bool, object]:
        return "started_at" in facts, checkpoint

    def _publish(self, results: Results, *, is_done: bool = False) -> None:
        named: dict[str, str] = {}
        with contextlib.ExitStack() as locks:
            if not self.member.order.no_persist:
                locks.enter_context(self._checkpoints.store.lock())
            facts, checkpoint = self._state()
            if checkpoint:
                named["checkpoint"] = self._put_snapshot(self._checkpoints.store, checkpoint["digest"])
        if "output" in results:
            named["output"] = self._put_snapshot(self.member.site.store, results["output"])
        sizes = self._sizes()
        for stream, size in sizes.items():
            self._put_stream(stream, size)
        member = {**facts, **results, "sizes": sizes, **({"done": True, "stage": None} if is_done else {})}
        status = {"v": 1, "now": time.time(), "member": member, "checkpoint": checkpoint, "indexes": named}
        self._put("status.json", json.dumps(status).encode())
        self._indexes = {name: self._indexes[name] for name in named.values()}
        self._told, self._told_at = self._gist(facts, checkpoint), time.monotonic()

    def _put_snapshot(self, store: Store, root: str) -> str:
        """Returns the name of its index."""
        for name, index in self._indexes.items():
            if index.root == root:
                return name
        taken = {*self._indexes, *(pack for index in self._indexes.values() for pack in index.packs())}
        names = (name for name in (f"{self._own}-{number}" for number in itertools.count()) if name not in taken)
        known = {digest: pieces for index in self._indexes.values() for digest, pieces in index.blobs.items()}
        index = packs.pack(store, root, known, names, lambda name, data: self._put(f"packs/{name}", data))
        name = next(names)
        self._put(f"packs/{name}", index.encode())
        self._indexes[name] = index
        return name

    def _put_stream(self, stream: str, size: int) -> None:
        def put(number: int) -> None:
            with open(self.member.stream(stream), "rb") as file:
                data = os.pread(file.fileno(), min(SEGMENT, size - number * SEGMENT), number * SEGMENT)
            self._put(segment_name((self.member.attempt, self.member.rank, stream), number), data)

        sent = self._sent.get(stream, 0)
        if size > sent:
            parallel.for_each(put, range(sent // SEGMENT, (size - 1) // SEGMENT + 1), size - sent)
        self._sent[stream] = size

    def _put(self, name: str, data: bytes) -> None:
        if not (current := heartbeat.read(self.member.site)):
            raise OSError("this machine has had no word from the core")
        signed.post(current["upload"], f"{current['prefix']}{self.member.launch.name}/{name}", data)
