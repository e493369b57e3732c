"""Looking into a job's outputs where they lie, without storing or sending them whole.

A *source* is `{"launch": name}` for a running launch's folder, `{"snapshot": digest}` for a stored result.
"""

from __future__ import annotations

import itertools
import os
import re
import stat
from typing import Any, Dict, Iterator, NamedTuple, Sequence, TypedDict

from ..checkpoints.names import naturally
from ..folder import parents
from ..folder.workspace import Workspace
from ..metrics.logs.tensorboard import is_event_file
from ..site.layout import Site
from ..site.member import Member
from ..storage import trees
from ..storage.listing import stamps
from ..storage.manifest import FILE, FOLDER, LINK
from ..storage.store import Store
from ..wire import Refused

Source = Dict[str, str]
Earlier = Sequence[Sequence[Any]]  # the files that earlier attempts left, each as the fields of a `File`

_MOST_LISTED = 2000
_MODEL = re.compile(r".*\.(pt|pth|ckpt|safetensors|bin|h5|keras|npz|onnx|pb|pkl|joblib|gguf|msgpack|distcp|data-\d.*)")
_LARGE_MODEL, _LARGE_FILE = 1 << 20, 100 << 20


class File(NamedTuple):
    path: str
    kind: str
    size: int
    modified: float
    attempt: int | None = None  # an earlier one, that left it


class Listing(TypedDict, total=False):
    """What is at a path: a `file`, or else a folder with all the other keys."""

    file: File
    entries: list[File]
    count: int  # of entries, including those that were too many to list
    size: int
    large: list[File]  # the large models at any depth


def is_large_model(file: File) -> bool:
    """By its suffix, or by a size that little else has."""
    return file.size > (_LARGE_MODEL if _MODEL.fullmatch(file.path.lower()) else _LARGE_FILE)


def survey(site: Site, source: Source, path: str, earlier: Earlier = ()) -> Listing | None:
    """What is at `path`: one file, or a folder's entries. None if the launch has no folder now."""
    found = _files(site, source)
    return None if found is None else listing(found, path, earlier)


def _with_earlier(found: Iterator[File], earlier: Earlier) -> Iterator[File]:
    left = {file.path: file for file in itertools.starmap(File, earlier)}
    for file in found:
        left.pop(file.path, None)
        yield file
    yield from left.values()


def listing(found: Iterator[File], path: str, earlier: Earlier = ()) -> Listing:
    prefix, large = path + "/" * bool(path), []
    entries: dict[str, File] = {}
    for file in _with_earlier(found, earlier):
        if file.path == path:
            return {"file": file}
        if file.path.startswith(prefix):
            name, deeper, _ = file.path[len(prefix) :].partition("/")
            known = entries.setdefault(name, File(name, FOLDER if deeper else file.kind, 0, 0, file.attempt))
            known = known if known.attempt == file.attempt else known._replace(attempt=None)
            entries[name] = known._replace(size=known.size + file.size, modified=max(known.modified, file.modified))
            large += [file] if is_large_model(file) else []
    listed = sorted(entries.values(), key=lambda each: (each.kind != FOLDER, naturally(each.path)))
    size = sum(each.size for each in listed)
    return {"entries": listed[:_MOST_LISTED], "count": len(listed), "size": size, "large": large}


def event_files(site: Site, source: Source, earlier: Earlier = ()) -> dict[str, int] | None:
    """TensorBoard's files, with their sizes."""
    found = _files(site, source)
    return None if found is None else events_among(found, earlier)


def events_among(found: Iterator[File], earlier: Earlier = ()) -> dict[str, int]:
    found = _with_earlier(found, earlier)
    return {file.path: file.size for file in found if file.kind == FILE and is_event_file(file.path)}


def locate(site: Site, source: Source, path: str) -> str:
    """Where a file's bytes are. A link is never followed, since it may lead anywhere on the machine."""
    place = _open(site, source)
    if isinstance(place, Workspace):
        full = os.path.normpath(f"{os.path.realpath(place.root)}/{parents.real_path(path)}")
        is_named_plainly = "\0" not in full and not {"", ".", ".."}.intersection(path.split("/"))
        is_plain_file = is_named_plainly and os.path.realpath(full) == full and os.path.isfile(full)
        if is_plain_file and not place.additions.hides(path):
            return full
    elif place:
        entry = trees.find(site.store, place["snapshot"], path)
        if entry and entry.kind == FILE:
            return site.store.blob_path(entry.ref)
    raise Refused(f"there is no file {path!r}")


def _open(site: Site, source: Source) -> Workspace | Source | None:
    if "launch" not in source:
        return source
    launch = site.launch(source["launch"])
    order, records = launch.order(), launch.records()
    if not order or not records or "started_at" not in records[-1].facts:
        return None
    final = records[-1].facts.get("output")
    return {"snapshot": final} if final else Workspace(Member(launch, order, records[-1]))


def _files(site: Site, source: Source) -> Iterator[File] | None:
    place = _open(site, source)
    if isinstance(place, Workspace):
        return _written(place)
    if not place:
        return None
    return stored_files(site.store, place["snapshot"])


def stored_files(store: Store | trees.Forest, snapshot: str) -> Iterator[File]:
    walked = trees.walk(store, snapshot)
    return (File(path, each.kind, each.size, each.mtime_ns / 1e9) for path, each in walked if each.kind != FOLDER)


def _written(workspace: Workspace) -> Iterator[File]:
    for path, stamp in stamps(workspace.recall().list_results()):
        if not workspace.is_as_submitted(path, stamp):
            is_link = stat.S_ISLNK(stamp[0])
            yield File(parents.stored_path(path), LINK if is_link else FILE, 0 if is_link else stamp[1], stamp[2] / 1e9)
