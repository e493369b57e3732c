"""Puts back into a new attempt's folder what the job had written."""

from __future__ import annotations

import contextlib
import os
import re
import stat
from dataclasses import dataclass, field, replace
from typing import Callable

from .. import files
from ..filesystems import written
from ..folder import parents
from ..site.member import Member
from ..storage import trees
from ..storage.layout import lay_out_entries, make_parents
from ..storage.manifest import FILE, FOLDER, Entry
from ..storage.snapshot import StatCache
from ..storage.store import Store
from . import contents, formats, models, relocation
from .contents import Entries, Info

_RECORDS = re.compile(r".*\.(jsonl|ndjson|csv|tsv)")
_LONGEST_LINE = 16 << 20
_FILE_SUFFIX = re.compile(
    r".*\.(pt|pth|ckpt|safetensors|keras|h5|hdf5|pkl|pickle|joblib|np[yz]|bin|msgpack|tar|zip|gz|onnx|dat"
    r"|jsonl?|ya?ml|toml|[ct]sv|txt|log|db|sqlite3?|parquet)",
    re.IGNORECASE,
)


@dataclass
class Restored:
    """What a member starts with, beside the submitted files."""

    own: Entries = field(default_factory=dict)
    borrowed: Entries = field(default_factory=dict)  # from the other members of its gang
    info: Info = field(default_factory=Info)
    parts: dict[int, Entry] = field(default_factory=dict)
    folders: list[str] = field(default_factory=list)  # all that these files may name

    @classmethod
    def of(cls, store: Store, digest: str, rank: int) -> Restored:
        parts = contents.parts_of(store, digest)
        members = {0: digest, **{each: parts[each].ref for each in sorted(parts)}}
        infos = {each: contents.info_of(store, part) for each, part in members.items()}
        own = parents.as_real(contents.files_of(store, members.pop(rank))) if rank in members else {}
        everything = dict(own)
        for part in members.values():  # its own wins, and then rank 0's
            for path, entry in parents.as_real(contents.files_of(store, part)).items():
                if everything.get(os.path.dirname(path), Entry(FOLDER, "")).kind == FOLDER:
                    everything.setdefault(path, entry)
        borrowed = {path: entry for path, entry in everything.items() if path not in own}
        folders = [folder for info in infos.values() for folder in info.folders]
        return cls(own, borrowed, infos.get(rank, Info()), parts, folders)

    @property
    def entries(self) -> Entries:
        return {**self.own, **self.borrowed}

    def without(self, is_left_out: Callable[[str], bool]) -> Restored:
        """Folders stay, since they must be made before what they hold."""
        own, borrowed = (
            {path: entry for path, entry in each.items() if entry.kind == FOLDER or not is_left_out(path)}
            for each in (self.own, self.borrowed)
        )
        return replace(self, own=own, borrowed=borrowed)

    def newest_model(self, pattern: str | None) -> str | None:
        return models.newest({path: each.mtime_ns for path, each in self.entries.items() if each.kind == FILE}, pattern)


def latest_checkpoint(member: Member) -> str | None:
    order, checkpoints = member.order, member.site.checkpoints(member.order.job)
    for name in {order.launch, *order.gang.get("launches", ())[:1]} if order.engine else ():
        written.catch_up_with_checkpoints(member.site.launch(name))
    held = checkpoints.held_by(order.launch)
    if order.engine and member.rank:  # the gang may have saved and restarted since this order was given
        held = checkpoints.held_by(order.gang["launches"][0]) or held
    return held[-1]["digest"] if held and not order.no_persist else None


def restore(member: Member, cache: StatCache, held: contextlib.ExitStack) -> Restored:
    """Lay out the last checkpoint, or else the files that the job was given to start with."""
    order, site, root = member.order, member.site, member.project
    checkpoint = latest_checkpoint(member)
    layers = [] if checkpoint and not order.persist_only else [(site.store, order.start)]
    layers += [(site.checkpoints(order.job).store, checkpoint) if checkpoint else (site.store, order.seed)]
    whole = Restored()
    for store, digest in layers:
        if digest:
            layer = Restored.of(store, digest, member.rank)
            if checkpoint and digest == order.start:  # what the job has deleted since stays deleted
                layer = layer.without(order.persists)
            elif digest == order.seed:
                layer = layer.without(whole.entries.__contains__)
            for path in layer.info.deleted:
                if trees.find(site.store, order.code, path):
                    files.remove(make_parents(root, path))
            cache.update(lay_out_entries(store, layer.entries.items(), root))
            info = whole.info if digest == order.seed else layer.info
            own, borrowed = {**whole.own, **layer.own}, {**whole.borrowed, **layer.borrowed}
            whole = Restored(own, borrowed, info, layer.parts or whole.parts, [*whole.folders, *layer.folders])
    for path in order.persist:
        if not os.path.lexists(make_parents(root, path)) and not _FILE_SUFFIX.fullmatch(path):
            os.mkdir(f"{root}/{path}")
    if whole.entries:
        _drop_half_lines(root, [path for path in whole.info.habits.logs if path in whole.own], cache)
        _follow_the_move(member, whole, cache, held)
        _date_folders(root, whole.entries)
    if checkpoint or order.start_is_own:
        newest = max((entry.mtime_ns for entry in whole.entries.values()), default=0)
        member.record.add(resumed=True, restored_until=newest)
    return whole


def _drop_half_lines(root: str, logs: list[str], cache: StatCache) -> None:
    """A script that reads its own records back, or appends to them, would trip over one that was cut."""
    for path in filter(_RECORDS.fullmatch, logs):
        with contextlib.suppress(OSError):
            found = os.lstat(full := f"{root}/{path}")
            start = max(0, found.st_size - _LONGEST_LINE)
            whole = formats.read_at(full, start, _LONGEST_LINE).rfind(b"\n") + 1
            if stat.S_ISREG(found.st_mode) and (whole or not start) and start + whole < found.st_size:
                os.truncate(full, start + whole)
                os.utime(full, ns=(found.st_atime_ns, found.st_mtime_ns))
                cache.pop(path, None)


def _follow_the_move(member: Member, restored: Restored, cache: StatCache, held: contextlib.ExitStack) -> None:
    root = member.project
    if not (earlier := sorted(set(restored.folders) - {root})):
        return
    paths = [path for path, entry in restored.entries.items() if entry.kind == FILE]
    if changed := relocation.relocate(root, paths, earlier):
        more = f" and {len(changed) - 1} more" * (len(changed) > 1)
        member.note(f"the job's folder is now {root}, so paths to the old one were updated in `{changed[0]}`{more}")
    for path in changed:
        cache.pop(path, None)
    for folder in map(parents.scratch_of, set(restored.info.folders) - {root}):
        if os.path.basename(folder).partition(".")[0] == member.order.job:  # another job's is not ours to take
            relocation.forward(folder, member.scratch, held)


def _date_folders(root: str, entries: Entries) -> None:
    """Give each folder the time of its newest file: scripts resume from "the newest folder" too."""
    times: dict[str, int] = {}
    for path, entry in entries.items():
        while entry.mtime_ns and (path := os.path.dirname(path)):
            times[path] = max(times.get(path, 0), entry.mtime_ns)
    for folder, newest in times.items():
        os.utime(f"{root}/{folder}", ns=(newest, newest))
