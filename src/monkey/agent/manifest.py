"""A snapshot's manifest: one tree for each folder, named by its digest, so that unchanged folders are shared."""

from __future__ import annotations

import hashlib
import json
import re
from typing import Any, Dict, NamedTuple

VERSION = 1
FILE, FOLDER, LINK = "file", "folder", "link"

_DIGEST = re.compile(r"[0-9a-f]{64}")


class BadManifest(Exception):
    pass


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


def encode(tree: Tree) -> bytes:
    return json.dumps({"v": VERSION, "entries": tree}, sort_keys=True, separators=(",", ":")).encode()


def decode(data: bytes) -> Tree:
    """Read a tree that may come from anywhere. No name in the result leads out of its folder."""
    try:
        document = json.loads(data)
        if document["v"] != VERSION:
            raise BadManifest(f"a manifest has version {document['v']!r:.20}; upgrade Monkey to read it")
        tree = {name: Entry(*fields) for name, fields in document["entries"].items()}
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise BadManifest(f"a manifest is damaged: {error}") from None
    for name, entry in tree.items():
        _check(name, entry)
    return tree


def _check(name: str, entry: Entry) -> None:
    if name in ("", ".", "..") or "/" in name or "\0" in name:
        raise BadManifest(f"a manifest names {name!r:.80}, which is not a file name")
    kind, ref, size, mode, mtime_ns = entry
    if not (type(size) is type(mode) is type(mtime_ns) is int and size >= 0 and 0 <= mode <= 0o777):
        raise BadManifest(f"a manifest gives {name!r:.80} an impossible size, mode or time")
    if kind in (FILE, FOLDER):
        checked_digest(ref)
    elif kind != LINK or not isinstance(ref, str) or not ref or "\0" in ref:
        raise BadManifest(f"a manifest gives {name!r:.80} an impossible kind or target")


EMPTY = digest_of(encode({}))
