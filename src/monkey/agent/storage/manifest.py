"""A snapshot's manifest: one tree for each folder, named by its digest, so that unchanged folders are shared.

A huge folder may be split. Its tree then holds only parts, which are trees under names that no file can have.
"""

from __future__ import annotations

import hashlib
import json
import re
import zlib
from typing import Any, Dict, NamedTuple

VERSION = 1
FILE, FOLDER, LINK = "file", "folder", "link"
MOST_UNSPLIT = 10_000  # entries in a folder of a dataset
MOST_ENTRIES = 2_000_000  # in one manifest
LARGEST = 512 << 20  # bytes of one manifest
MOST_PATHS = 100_000_000  # in one snapshot
DEEPEST = 100  # folders within folders

_PARTS = [f"/{number:02x}" for number in range(256)]
_DIGEST = re.compile(r"[0-9a-f]{64}")


class BadManifest(Exception):
    pass


class PastLimit(BadManifest, OSError):
    """As an OSError, it is reported wherever a full disk would be."""


class Entry(NamedTuple):
    kind: str
    ref: str  # the digest of a blob or tree, or a link's target
    size: int = 0  # for a folder, of everything below it
    mode: int = 0
    mtime_ns: int = 0  # kept for checkpoints and outputs only: scripts resume from "the newest file"


Tree = Dict[str, Entry]


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def checked_digest(text: Any) -> str:
    if not (isinstance(text, str) and _DIGEST.fullmatch(text)):
        raise BadManifest(f"{text!r:.80} is not a digest")
    return text


def part_of(name: str) -> str:
    return _PARTS[zlib.crc32(name.encode("utf-8", "surrogatepass")) & 255]


def is_split(tree: Tree) -> bool:
    return next(iter(tree), "").startswith("/")


def check_part(share: str, tree: Tree) -> None:
    """No name may then be in two parts, where it could be a link in one and a folder in the other."""
    if is_split(tree) or not {share}.issuperset(map(part_of, tree)):
        raise BadManifest(f"a manifest has names that do not belong in its part {share}")


def check_depth(path: str) -> None:
    if path.count("/") > DEEPEST:
        raise PastLimit(f"folders nest over {DEEPEST} deep at {path:.80}...; pack them into an archive")


def check_size(size: int, entries: int = 0) -> None:
    if size > LARGEST or entries > MOST_ENTRIES:
        raise PastLimit(
            f"a folder has over {MOST_ENTRIES:,} entries, or {LARGEST >> 20} MiB of names; spread them over subfolders"
        )


def encode(tree: Tree) -> bytes:
    check_size(0, len(tree))
    return json.dumps({"v": VERSION, "entries": tree}, sort_keys=True, separators=(",", ":")).encode()


def decode(data: bytes) -> Tree:
    """Read a tree that may come from anywhere. No name in the result leads out of its folder."""
    check_size(len(data), data.count(b"],") + 1)  # before the parser makes gigabytes of it
    try:
        document = json.loads(data)
        if document["v"] != VERSION:
            raise BadManifest(f"a manifest has version {document['v']!r:.20}; upgrade Monkey to read it")
        tree = {name: Entry(*fields) for name, fields in document["entries"].items()}
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise BadManifest(f"a manifest is damaged: {error}") from None
    if is_split(tree):
        if not (set(_PARTS).issuperset(tree) and all(entry.kind == FOLDER for entry in tree.values())):
            raise BadManifest(f"a manifest names {next(iter(tree))!r:.80}, which is not a file name")
    elif bad := [name for name in tree if name in ("", ".", "..") or "/" in name or "\0" in name]:
        raise BadManifest(f"a manifest names {bad[0]!r:.80}, which is not a file name")
    for name, entry in tree.items():
        _check(name, entry)
    if b"\\u" in data or not data.isascii():
        _check_text("".join([*tree, *(entry.ref for entry in tree.values() if entry.kind == LINK)]))
    return tree


def _check_text(names: str) -> None:
    try:
        names.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        raise BadManifest("a manifest has a name that no file can have") from None


def _check(name: str, entry: Entry) -> None:
    kind, ref, size, mode, mtime_ns = entry
    are_whole = type(size) is type(mode) is type(mtime_ns) is int
    if not (are_whole and 0 <= size < 2**63 and 0 <= mode <= 0o777 and abs(mtime_ns) < 2**63):
        raise BadManifest(f"a manifest gives {name!r:.80} an impossible size, mode or time")
    if kind in (FILE, FOLDER):
        checked_digest(ref)
    elif kind != LINK or not isinstance(ref, str) or not ref or "\0" in ref:
        raise BadManifest(f"a manifest gives {name!r:.80} an impossible kind or target")


EMPTY = digest_of(encode({}))
