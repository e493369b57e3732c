"""What a full path into the project means in a job, on a machine that has that folder too.

A path to something that was submitted is *frozen*: it means the job's copy, and what the job writes there is delivered
to the user's folder at the end. A path to write to is *live*: it means the user's folder, and what changes there is
collected as output. Either way an input is as submitted, and a result is where the terminal would put it.
"""

from __future__ import annotations

import contextlib
import os
import re
import stat
from typing import TYPE_CHECKING, Callable, Iterable, Iterator, NamedTuple

from .. import files
from ..storage import trees
from ..storage.listing import Listing, Stamp, insert, is_environment, list_folder, pruned, stamp_of, stamps
from ..storage.manifest import FILE, Entry
from .libraries import is_program, is_within, not_sent
from .output_names import is_for_outputs, is_for_writing, is_table_of_results

if TYPE_CHECKING:
    from ..site.member import Member

_PATH = r"""(?<![\w./~:}})-])(?:{origin}|/(?=\w))(?:\\ |[^\s"'`:;,|&<>()$\\])*"""
_OPEN_QUOTE = r"""["'](?:[\w.+-]+=)?$"""
_MORE_IN_QUOTES = r"""(?:[^\s"'`;|&<>$\\/:,]|[:,](?![/ ])|/| (?![-/>]))+(?=["'$])"""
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
    live = [
        path for path in is_written if is_written[path] or _is_for_results(member, path) or _is_handed_on(member, path)
    ]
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


def paths_in(origin: str, text: str) -> Iterator[tuple[int, int, str]]:
    """Where each full path starts and ends, and the path. A quoted one may have spaces and commas in it."""
    end = 0
    for match in re.finditer(_PATH.format(origin=re.escape(origin)), text):
        if (start := match.start()) >= end:
            end, path = match.end(), match[0].replace("\\ ", " ")
            is_quoted = re.search(_OPEN_QUOTE, text[max(0, start - 100) : start])
            more = re.compile(_MORE_IN_QUOTES).match(text, end) if is_quoted else None
            if more and (not os.path.isfile(path) or os.path.exists(path + more[0])):  # Otherwise it is a command.
                end, path = more.end(), path + more[0]
            yield start, end, path


def _mentions(origin: str, texts: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each path, and what precedes it on its line."""
    for line in (line for text in texts if "/" in text for line in text.replace("\\\n", " ").splitlines()):
        for start, end, full in paths_in(origin, line if line.lstrip()[:1] != "#" else ""):
            # A name with a glob or a variable in it stands for its folder.
            known = re.sub(r"/[^/]*[*?{$].*", "", full + "$" * line.startswith("$", end))
            if path := from_root(origin, known):
                yield path, line[:start][-300:]


def submitted_entry(member: Member, path: str) -> Entry | None:
    """What the job's snapshots have at this path. Unlike the folders, they are the same for every attempt and trial."""
    order, store = member.order, member.site.store
    places = [
        (digest, os.path.basename(top) + path[len(top) :]) for top, digest in order.data.items() if is_within(path, top)
    ]
    for digest, place in [*places, (order.seed, path), (order.code, path)]:
        if digest and store.has_tree(digest) and (entry := trees.find(store, digest, place)):
            return entry
    return None


def _is_submitted(member: Member, path: str) -> bool:
    linked = from_root(os.path.realpath(member.project), os.path.realpath(f"{member.project}/{path}"))
    is_above = any(is_within(each, path) for each in (*member.order.private_files, *member.order.data))
    return is_above or any(submitted_entry(member, each) for each in (path, linked) if each)


def _is_for_results(member: Member, path: str) -> bool:
    """Going by the path alone: it is new, an empty file, or named like results. Data that was not sent is not."""
    if any(is_within(f"/{path}", each) for each in not_sent(member.order)) or _is_linked(member, path):
        return False
    full, name = f"{member.order.origin}/{path}", os.path.basename(path)
    if os.path.isdir(full):
        is_meant = is_for_outputs(name)
    else:
        entry = submitted_entry(member, path)
        is_empty = entry is not None and entry.kind == FILE and not (entry.size or is_program(full))
        is_meant = is_empty or name.endswith(_SHARED) or is_table_of_results(name)
    return (is_meant and path not in member.order.data) or not _is_submitted(member, path)


def _is_linked(member: Member, path: str) -> bool:
    """Whether the job's folder has something there that is no copy of the project's."""
    order = member.order
    return any(is_within(path, each) for each in (*order.mounts, *order.downloads, *order.local_environments))


def _can_be_frozen(member: Member, path: str) -> bool:
    order = member.order
    lacking = [each for each, kind in order.left_out.items() if kind in ("data", "output", "key")]
    is_whole = not any(is_within(each, path) for each in lacking)
    return is_whole and _is_submitted(member, path) and not _is_linked(member, path)


def _is_handed_on(member: Member, path: str) -> bool:
    """As in `a && b`, a job must read what the one before it wrote."""
    order = member.order
    if not order.follows or is_program(f"{member.project}/{path}") or not _can_be_frozen(member, path):
        return False
    if has_changed := any(stamp[3] / 1e9 > order.submitted_at for _, stamp in stamps(_list(order.origin, [path]))):
        member.note(f"`{path}` has changed, perhaps by the job before this one, so its full path means your own folder")
    return has_changed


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
