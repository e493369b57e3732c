"""A site's built environments: one builder at a time on any host, verified before each use, and kept while in use."""

from __future__ import annotations

import contextlib
import itertools
import os
import time
from typing import Callable

from .. import files
from ..filesystems import locks, netfs
from ..site.layout import Site
from ..site.member import Member
from . import inventory, purges
from .needed import Needed

_DAY = 86400


def provide(member: Member, usual: str, kind: str, build: Callable[[str, int], None]) -> str:
    """The folder of a whole environment: `usual`, unless other jobs may still need an older one there.

    `build` is given a folder that does not exist yet, and the descriptor of the lock that keeps other builders out.
    """
    netfs.make_folders(os.path.dirname(usual))
    folder = _find(member, usual) or _build(member, usual, kind, build)
    member.inputs.append(purges.SharedInput(f"its {kind} environment", folder, f"{folder}/ready", is_writable=True))
    return folder


def _build(member: Member, usual: str, kind: str, build: Callable[[str, int], None]) -> str:
    site = member.site
    member.stage(f"building the {kind} environment")
    with site.lock(f"{usual}.build") as lock:
        if folder := _find(member, usual):
            return folder
        # One that is whole is merely old, and a job that was ordered earlier may be about to start in it.
        old = {each for each in _versions(usual) if inventory.is_whole(each, f"{each}/ready")}
        running_in = Needed(site).running_in
        names = itertools.chain([usual], (f"{usual}-{number}" for number in itertools.count(2)))
        folder = next(each for each in names if os.path.basename(each) not in running_in and each not in old)
        _note_use(member, folder)
        if old:
            member.note(f"the {kind} environment here is old enough to be purged soon, so it is built again")
        elif netfs.refresh(usual):
            member.note(f"the {kind} environment here is incomplete, as after a purge, so it is built again")
        files.remove(f"{folder}/ready")
        files.remove(folder)
        try:
            build(folder, lock)
            size = _settle(site, folder)
            locks.confirm()
            inventory.take(folder, f"{folder}/ready", size)
        except BaseException:
            locks.confirm()  # or else the folder is another builder's by now
            files.remove(folder)
            raise
    return folder


def _versions(usual: str) -> list[str]:
    parent, key = os.path.split(usual)
    names = (name for name in files.names_in(parent) if name.partition("-")[0] == key and "." not in name)
    return [f"{parent}/{name}" for name in sorted(names)]


def _find(member: Member, usual: str) -> str | None:
    for folder in _versions(usual):
        note = f"{folder}/ready"
        _note_use(member, folder)
        if not (netfs.refresh(folder) and netfs.refresh(note)):
            continue
        # A compute node may be unable to build, so it must accept what the login node did when the order came.
        if purges.is_due_for_renewal(member.site, note, member.launch.ordered_at()):
            continue
        if not files.size_of(note):  # from before there were inventories
            inventory.take(folder, note, files.disk_use(folder))
        if inventory.is_whole(folder, note):
            with contextlib.suppress(OSError):
                os.utime(note)  # the cache goes by the last use
            return folder
    return None


def _note_use(member: Member, folder: str) -> None:
    used, name = member.record.facts.get("environments", []), os.path.basename(folder)
    if name not in used:
        with member.site.store.lock():
            member.record.add(environments=[*used, name])


def _settle(site: Site, folder: str) -> int:
    """Make a new build durable, and return its size.

    Packages keep the dates of their archives, which would make them due for a purge at once.
    """
    long_ago = time.time() - _DAY
    for parent, _, names in os.walk(folder) if site.is_remote else ():
        for path in (f"{parent}/{name}" for name in names):
            if min((found := os.lstat(path)).st_mtime, found.st_atime) < long_ago:
                with contextlib.suppress(PermissionError):
                    os.utime(path, follow_symlinks=False)
    files.sync_folder(folder)
    return files.disk_use(folder)
