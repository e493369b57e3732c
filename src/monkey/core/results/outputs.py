"""A job's outputs as a snapshot in the home site's store, wherever they are now.

They are its newest folder, with what only earlier attempts left. The caller of each function keeps `gc` out for as long
as it uses the answer.
"""

import asyncio
import contextlib
import functools
import glob
import re
from collections.abc import Sequence
from dataclasses import dataclass

from monkey.agent.checkpoints import contents
from monkey.agent.site.layout import Site
from monkey.agent.site.order import is_persisted
from monkey.agent.storage import outline, trees
from monkey.agent.storage.manifest import EMPTY, FOLDER, Entry
from monkey.agent.storage.transfer import Chooser
from monkey.common.errors import MonkeyError, UsageError
from monkey.common.frozen import frozen
from monkey.common.tables import printable
from monkey.common.units import format_size
from monkey.core.jobs import lifecycle
from monkey.core.jobs.lifecycle.checkpoints import numbered
from monkey.core.jobs.model import Attempt, Checkpoint, Job, Output, State
from monkey.core.launches import checkpoints
from monkey.core.launches.registry import Registry
from monkey.core.store.job_store import JobStore
from monkey.providers.contract import Trouble
from monkey.providers.transport.link import Link

Stored = Output | Checkpoint
Left = dict[str, tuple[Entry, int]]  # by path: a file, and the earlier attempt that left it


@frozen()
class Choice:
    """Which of a job's files. With nothing chosen, the newest version of each path."""

    attempt: int | None = None
    checkpoint: int | None = None
    last_only: bool = False  # the newest folder alone

    @property
    def is_of_all(self) -> bool:
        return not (self.attempt or self.checkpoint or self.last_only)

    def takes_the_running(self, job: Job) -> bool:
        running = (each.number for each in job.attempts if job.live and each.launch == job.live.name)
        return bool(job.live and not self.checkpoint) and self.attempt in (None, max(running, default=None))


class Lost(MonkeyError):
    """Some of a job's outputs are gone from the one place that had them. `rest` is a snapshot of the others."""

    def __init__(self, job: Job, place: str, rest: str, absent: dict[str, Entry]) -> None:
        story = f"Outputs of {job.id} are lost: {_named(absent)}. The only copy was on {place}, and is gone"
        kept = ""
        if saved := last_saved(job):
            kept = (
                f" Its checkpoint {saved.number} is kept: `monkey output {job.id} --checkpoint {saved.number}` gets it"
            )
            goes_on = f", and `monkey retry {job.id} --checkpoint {saved.number}` goes on from it"
            kept += "." if job.state is State.SUCCEEDED else f"{goes_on}."
        super().__init__(f"{story}, as after a purge. `monkey rerun {job.id}` makes them again.{kept}")
        self.rest = rest


NEWEST, LAST = Choice(), Choice(last_only=True)


def last_saved(job: Job) -> Checkpoint | None:
    """Of its checkpoints, which are all at home, the best to stand in for lost outputs."""
    return max(job.checkpoints, key=lambda each: (not each.rejected, bool(each.model), each.number), default=None)


def stored(job: Job, choice: Choice) -> tuple[Stored | None, int]:
    """What is kept of the choice, and the attempt that it is of."""
    if choice.attempt and choice.checkpoint:
        raise UsageError("Give one of --attempt and --checkpoint.")
    if choice.attempt:
        if not (attempt := job.attempt(choice.attempt)):
            raise UsageError(f"{job.id} has no attempt {choice.attempt}. `monkey info {job.id}` lists them.")
        return _of_attempt(job, attempt), attempt.number
    if job.output and not choice.checkpoint:
        makers = [each for each in job.attempts if each.output == job.output]
        return job.output, max(
            makers, key=lambda each: (each.outcome == "succeeded", each.number)
        ).number if makers else 0
    found = numbered(job, choice.checkpoint) if choice.checkpoint else job.current_checkpoint
    return found, found.attempt if found else 0


def _of_attempt(job: Job, attempt: Attempt) -> Stored | None:
    """One that was lost with its machine has only its last checkpoint."""
    return attempt.output or next((each for each in reversed(job.checkpoints) if each.attempt == attempt.number), None)


@dataclass(eq=False)
class Outputs:
    """Brings a job's files home. It raises Trouble if their site is out of reach, and Lost if they are gone."""

    _store: JobStore
    _registry: Registry
    _site: Site

    def is_away(self, kept: Stored | None) -> bool:
        return isinstance(kept, Output) and bool(kept.provider) and not self._site.store.has_tree(kept.snapshot)

    async def at_home(
        self, job_id: str, kept: Stored | None, include: Sequence[str] = (), exclude: Sequence[str] = ()
    ) -> str:
        """Raises Trouble if it is at a site that cannot be reached, and Lost if some of it is gone."""
        if isinstance(kept, Output) and self.is_away(kept):
            return await self._from_its_site(job_id, kept, include, exclude)
        whole = kept.snapshot if kept else EMPTY
        if isinstance(kept, Checkpoint):
            whole = await asyncio.to_thread(self._as_output, job_id, whole)
        if not self._site.store.has_tree(whole):
            raise MonkeyError(f"The outputs of {job_id} are missing from {self._site.store.path}.")
        if not (include or exclude):
            return whole

        def select() -> str:
            with self._site.store.writer() as writer:
                return trees.select(writer, whole, trees.glob_filter(include, exclude)).ref

        return await asyncio.to_thread(select)

    async def _from_its_site(self, job_id: str, kept: Output, include: Sequence[str], exclude: Sequence[str]) -> str:
        """The site is asked only if some of the wanted files have yet to come."""
        assemble = functools.partial(
            outline.assemble, self._site.store, kept.snapshot, trees.glob_filter(include, exclude)
        )
        snapshot, absent = await asyncio.to_thread(assemble)
        if absent:
            link = self.site_of(kept)
            try:
                snapshot = await link.select(kept.snapshot, include, exclude)
                await link.bulk.pull(snapshot, job_id)
            except Trouble as error:
                if link.trouble:
                    advice = " --include gets those that are here." * (snapshot != EMPTY and "." not in absent)
                    raise Trouble(
                        f"{error}. Of the outputs of {job_id}, only it has {_named(absent)}.{advice}"
                    ) from None
                wanted = {entry.ref for entry in absent.values()}
                await self.fetch_more(job_id, kept, lambda sizes: [d for d in sizes if d in wanted or "." in absent])
                snapshot, absent = await asyncio.to_thread(assemble)
                if absent:
                    raise Lost(self._store.job(job_id), link.name, snapshot, absent) from None
        if self._site.store.has_tree(kept.snapshot):
            await self._record(job_id, kept, outline.Part(kept.snapshot))
        return snapshot

    def site_of(self, output: Output) -> Link:
        assert output.provider and output.instance
        return self._registry.get(output.provider).site(output.instance)

    async def fetch_more(self, job_id: str, output: Output, choose: Chooser) -> None:
        """Of one that was left at its site."""
        await self._record(job_id, output, await self.site_of(output).bulk.pull_part(output.snapshot, job_id, choose))

    async def _record(self, job_id: str, output: Output, part: outline.Part) -> None:
        self._store.change(job_id, lambda job: lifecycle.fetched(job, output.snapshot, *part))
        await checkpoints.drop_the_rest(self._store, self._site, job_id)

    def _as_output(self, job_id: str, checkpoint: str) -> str:
        source, target = self._site.checkpoints(job_id).store, self._site.store
        with source.lock():
            if not source.has_tree(checkpoint):
                raise MonkeyError(f"That checkpoint of {job_id} has just been replaced by a newer one. Try again.")
            if not target.has_tree(checkpoint):
                trees.copy(source, target, checkpoint)
        with target.writer() as writer:
            return contents.as_output(writer, checkpoint).ref

    async def left_by_others(
        self, job: Job, newest: int, include: Sequence[str] = (), exclude: Sequence[str] = (), *, far: bool
    ) -> Left:
        """The files of all attempts but the `newest`, less those that a later one got, and so has kept or deleted.

        `far`: also of those whose outputs are still at their sites.
        """
        left: Left = {}
        if len(job.attempts) < 2:
            return left
        spec, given_until = self._store.spec_of(job.id), 0
        for attempt in sorted(job.attempts, key=lambda each: (each.number == newest, each.number), reverse=True):
            kept = _of_attempt(job, attempt)
            if attempt.number == newest or (kept and attempt.number > newest):
                given_until = max(given_until, attempt.restored_until or 0)
            if kept and attempt.number != newest:
                skipped = [f"./{glob.escape(each)}" for each in spec.persist] or ["."]
                if not self.is_away(kept) or (far and not (given_until and skipped == ["."])):
                    without = [*exclude, *(skipped if given_until and self.is_away(kept) else ())]
                    with contextlib.suppress(Trouble, Lost):  # `--attempt` says why
                        snapshot = await self.at_home(job.id, kept, include, without)
                        found = await asyncio.to_thread(
                            self._not_given, job, attempt, snapshot, spec.persist, given_until
                        )
                        left = {**{path: (entry, attempt.number) for path, entry in found.items()}, **left}
                given_until = max(given_until, attempt.restored_until or 0)
        return left

    def _not_given(
        self, job: Job, attempt: Attempt, snapshot: str, persist: Sequence[str], until: int
    ) -> dict[str, Entry]:
        """Those of an attempt's outputs that a later one did not get back, with files no newer than `until`."""
        taken, taken_at = checkpoints.last_paths(self._site, job, attempt) or ((), 0.0)
        found = {}
        for path, entry in trees.walk(self._site.store, snapshot):
            own = re.sub(r"^rank-\d+/", "", path) if job.needs.is_gang else path
            was_left_out = taken_at and own == path and path not in taken and entry.mtime_ns / 1e9 < taken_at
            was_given = until and entry.mtime_ns <= until and is_persisted(own, persist) and not was_left_out
            if entry.kind != FOLDER and not was_given and not (until and _partial_of(path)):
                found[path] = entry
        return found

    async def fetch(
        self, job_id: str, include: Sequence[str], exclude: Sequence[str], choice: Choice = NEWEST
    ) -> tuple[str, dict[str, int]]:
        """The snapshot, and the attempt of each path that only an earlier one left. Raises Trouble if out of reach."""
        job, snapshot = self._store.job(job_id), None
        if job.live and choice.takes_the_running(job):
            try:
                link = self._registry.get(job.live.allocation.provider).site(job.live.allocation.instance)
                if snapshot := await link.peek(job.live.name, include, exclude):
                    await link.bulk.pull(snapshot, job_id)
            except Trouble:
                if not (job.output or job.checkpoint) and self._store.job(job_id).live:
                    raise
                snapshot = None
            job = self._store.job(job_id)  # it may have ended meanwhile
        kept, newest = stored(job, choice)
        if snapshot and job.attempts:
            newest = job.attempts[-1].number
        snapshot = snapshot or await self.at_home(job_id, kept, include, exclude)
        left = await self.left_by_others(job, newest, include, exclude, far=True) if choice.is_of_all else {}
        snapshot, origins = await asyncio.to_thread(self._beneath, snapshot, left) if left else (snapshot, {})
        if not await asyncio.to_thread(self._site.store.is_whole, snapshot):
            rest, absent = await asyncio.to_thread(outline.assemble, self._site.store, snapshot, lambda _: True)
            raise Lost(job, f"this machine, in {self._site.store.path}", rest, absent)
        return snapshot, origins

    def _beneath(self, snapshot: str, left: Left) -> tuple[str, dict[str, int]]:
        store = self._site.store
        entries, origins = dict(trees.walk(store, snapshot)), {}
        for path, (entry, attempt) in left.items():
            parents = [path[: slash.start()] for slash in re.finditer("/", path)]
            whole = _partial_of(path)
            if whole and (whole in entries or (whole in left and left[whole][1] > attempt)):
                continue  # A later attempt has written it to its end.
            if path not in entries and all(
                entries.setdefault(each, Entry(FOLDER, "")).kind == FOLDER for each in parents
            ):
                entries[path], origins[path] = entry, attempt
        with store.writer() as writer:
            return trees.build(writer, entries).ref, origins

    async def as_start(self, job_id: str) -> str:
        """Its last folder, in the form of a checkpoint for an attempt to start from."""
        job = self._store.job(job_id)
        snapshot = await self.at_home(job_id, stored(job, LAST)[0])
        if snapshot == EMPTY:
            raise UsageError(f"{job_id} has written no files, so there is nothing to start from.")
        info = contents.Info(folders=list(dict.fromkeys(each.folder for each in job.attempts if each.folder)))
        with self._site.store.writer() as writer:
            top = writer.tree(snapshot)
            parts = {
                rank: top.pop(name) for rank in range(1, len(job.needs.members)) if (name := f"rank-{rank}") in top
            }
            return contents.assemble(writer, writer.add_tree(top).ref, info, parts).ref


def _partial_of(path: str) -> str | None:
    """The file or folder whose half-written version this is, or is in."""
    from monkey.agent.checkpoints.mending import PARTIAL

    whole, mark, _ = f"{path}/".partition(f"{PARTIAL}/")
    return whole if mark else None


def _named(absent: dict[str, Entry]) -> str:
    if "." in absent:
        return "all of them"
    names = ", ".join(f"`{printable(path)}`" for path in list(absent)[:3])
    more = f" and {len(absent) - 3} more" * (len(absent) > 3)
    return f"{names}{more} ({format_size(sum(entry.size for entry in absent.values()))})"
