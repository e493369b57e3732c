"""What a full path into the project means in a job, on a machine that has that folder too.

A path to something that was submitted is *frozen*: it means the job's copy, and what the job writes there is delivered
to the user's folder at the end. A path to write to is *live*: it means the user's folder, and what changes there is
collected as output. Either way an input is as submitted, and a result is where the terminal would put it.
"""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import stat
from typing import TYPE_CHECKING, Callable, Iterable, Iterator, NamedTuple

from .. import files
from ..storage import trees
from ..storage.listing import Listing, Stamp, insert, is_environment, list_folder, pruned, stamp_of, stamps
from ..storage.manifest import FILE, Entry
from ..storage.snapshot import hash_file
from .libraries import is_program, is_within, not_sent
from .output_names import is_for_outputs, is_for_writing

if TYPE_CHECKING:
    from ..site.member import Member

PATTERN = r"""(?<![\w./~:}})-])(?:{origin}|/(?=\w))[^\s"'`:;,|&<>()$\\]*"""
_SHARED = (".db", ".sqlite", ".sqlite3", ".lock", ".log")  # Jobs that run together must see one file.
_LAST_WORD = r"""(>>?|[\w.+-]+)[\s="']*$"""
_IN_A_CHANGING_COMMAND = r"(?:^|[;&|(])\s*(?:rm|rmdir|mv|mkdir|touch|tee)\s[^;&|]*$"


class Plan(NamedTuple):
    """Paths from the project's root."""

    frozen: list[str]
    live: list[str]


def decide(member: Member, texts: Iterable[str]) -> None:
    """Judge the full paths in the command, its variables and its scripts. `plan_of` then has the result."""
    order = member.order
    is_written: dict[str, bool] = {}
    for path, before in _mentions(order.origin, texts):
        word = "".join(re.findall(_LAST_WORD, before))
        if word not in ("cd", "pushd"):
            is_written[path] = bool(
                is_written.get(path) or is_for_writing(word) or re.search(_IN_A_CHANGING_COMMAND, before)
            )
    if not is_written or order.needs_container or not os.path.isdir(order.origin):
        return
    live = [path for path in is_written if is_written[path] or _is_for_results(member, path)]
    frozen = [
        path
        for path in is_written
        if path not in live
        and _can_be_frozen(member, path)
        # The job may write a file under one of these paths, and read it under the other.
        and not any(is_within(path, each) or is_within(each, path) for each in live)
    ]
    files.write_json(_plan_file(member), Plan(frozen, live), durable=False)


def plan_of(member: Member) -> Plan:
    return Plan(*(files.read_json(_plan_file(member)) or ([], [])))


def _plan_file(member: Member) -> str:
    return f"{member.control}/full-paths.json"


def from_root(origin: str, full: str) -> str | None:
    """None for a path that is not below the project's folder. $PWD may lead there through a link."""
    for form in (os.path.normpath, os.path.realpath):
        if (path := form(full)).startswith(f"{origin}/"):
            return path[len(origin) + 1 :]
    return None


def _mentions(origin: str, texts: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each path, and what precedes it on its line."""
    for line in (line for text in texts if "/" in text for line in text.replace("\\\n", " ").splitlines()):
        for match in re.finditer(PATTERN.format(origin=re.escape(origin)), line if line.lstrip()[:1] != "#" else ""):
            if path := from_root(origin, re.sub(r"/[^/]*[*?{].*", "", match[0])):  # A glob stands for its folder.
                yield path, line[: match.start()][-300:]


def _is_submitted(member: Member, path: str) -> bool:
    is_data = any(is_within(path, each) for each in member.order.data)
    is_copied = os.path.lexists(f"{member.project}/{path}")
    return is_copied or (is_data and os.path.exists(f"{member.order.origin}/{path}"))


def _is_for_results(member: Member, path: str) -> bool:
    """Going by the path alone: it is new, or is a folder such as `results`. Data that was not sent is neither."""
    if any(is_within(f"/{path}", each) for each in not_sent(member.order)) or _is_linked(member, path):
        return False
    is_folder = os.path.isdir(f"{member.order.origin}/{path}")
    is_named = is_for_outputs(os.path.basename(path)) if is_folder else path.endswith(_SHARED)
    return (is_named and path not in member.order.data) or not _is_submitted(member, path)


def _is_linked(member: Member, path: str) -> bool:
    """Whether the job's folder has something there that is no copy of the project's."""
    order = member.order
    return any(is_within(path, each) for each in (*order.mounts, *order.downloads, *order.local_environments))


def _can_be_frozen(member: Member, path: str) -> bool:
    order = member.order
    lacking = [each for each, kind in order.left_out.items() if kind in ("data", "output", "key")]
    if _is_linked(member, path) or not _is_submitted(member, path) or any(is_within(each, path) for each in lacking):
        return False
    if not order.follows or is_program(f"{member.project}/{path}"):
        return True
    # As in `a && b`, the job must read what the one before it wrote.
    if any(stamp[3] / 1e9 > order.submitted_at for _, stamp in stamps(_list(order.origin, [path]))):
        member.note(f"`{path}` has changed, perhaps by the job before this one, so its full path means your own folder")
        return False
    return True


def _list(root: str, paths: list[str], skip: Callable[[os.DirEntry[str]], bool] = lambda _: False) -> Listing:
    listing: Listing = {}
    for path in paths:
        with contextlib.suppress(OSError):  # It was never made, or is another user's.
            found = os.stat(full := f"{root}/{path}")
            if stat.S_ISDIR(found.st_mode):
                insert(listing, path, list_folder(full, lambda _, entry: skip(entry)))
            elif stat.S_ISREG(found.st_mode):
                insert(listing, path, stamp_of(found))
    return listing


def list_written(member: Member, caches: Iterable[str], is_unwanted: Callable[[str], bool]) -> Listing:
    """The files at live paths that have changed since the attempt began, from the user's own folder."""
    if not (live := plan_of(member).live):
        return {}
    origin, since_ns = member.order.origin, os.stat(_plan_file(member)).st_ctime_ns

    def skip(entry: os.DirEntry[str]) -> bool:
        is_tools = entry.name in (*caches, ".git") or entry.path == member.site.path
        return is_tools or (entry.is_dir(follow_symlinks=False) and is_environment(entry.path))

    def is_left_out(path: str, stamp: Stamp) -> bool:
        return stamp[3] < since_ns or not os.access(f"{origin}/{path}", os.R_OK) or is_unwanted(path)

    return pruned(_list(origin, live, skip), is_left_out)


def deliver(member: Member, output: str) -> None:
    """Put what the job wrote at frozen paths into the user's folder. If that fails, the files are still outputs."""
    frozen, store = plan_of(member).frozen, member.site.store
    adapted = member.record.facts.get("adapted", {})
    for path, entry in trees.walk(store, output) if frozen else ():
        if entry.kind == FILE and path not in adapted and any(is_within(path, each) for each in frozen):
            try:
                _deliver_file(member, path, entry)
            except OSError as error:
                member.note(f"could not write `{path}` into {member.order.origin} ({error}); `monkey output` has it")


def _deliver_file(member: Member, path: str, entry: Entry) -> None:
    store, order = member.site.store, member.order
    blob, target = store.blob_path(entry.ref), os.path.realpath(f"{order.origin}/{path}")
    if os.path.exists(target) and os.stat(target).st_ctime > order.submitted_at:
        if (present := hash_file(target)) == entry.ref or _append(member, path, blob, target):
            return
        if not os.path.exists(store.blob_path(present)):  # No job has these bytes, so this is their only copy.
            stem, ending = os.path.splitext(target)
            shutil.copy2(target, kept := f"{stem}.before-{order.job.rpartition('-')[2]}-{member.attempt}{ending}")
            member.note(f"`{path}` had changed since the submit; that version is now {kept}")
    os.makedirs(os.path.dirname(target), exist_ok=True)
    temporary = f"{os.path.dirname(target)}/.{files.unique_name()}.tmp"
    try:
        shutil.copyfile(blob, temporary)
        os.chmod(temporary, entry.mode)
        os.replace(temporary, target)
    finally:
        files.remove(temporary)


def _append(member: Member, path: str, blob: str, target: str) -> bool:
    """If the job and someone else have both added to a submitted file, as trials do to a table, keep both additions."""
    if (submitted := trees.read(member.site.store, member.order.code, path)) is None:
        return False
    with open(blob, "rb") as made, open(target, "rb") as present:
        ours, theirs = made.read(), present.read()
    if not (ours.startswith(submitted) and theirs.startswith(submitted) and submitted.endswith(b"\n")):
        return False
    with open(target, "ab") as file:
        file.write(ours[len(theirs if ours.startswith(theirs) else submitted) :])
    return True
