"""What one machine's runners have published to the bucket. All of it is untrusted, and all of this blocks."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from typing import TypedDict

from monkey.agent.cloud import packs
from monkey.agent.cloud.bucket_uploader import SEGMENT, segment_name
from monkey.agent.cloud.packs import Index
from monkey.agent.site.facts import Facts, HeldCheckpoint
from monkey.agent.storage import manifest, outline, trees
from monkey.agent.storage.manifest import FILE, FOLDER
from monkey.agent.storage.store import Store
from monkey.agent.storage.transfer import Chooser
from monkey.providers.cloud.backend import Bucket
from monkey.providers.contract import Trouble


class Status(TypedDict):
    """The parts of a launch's status.json that the core reads."""

    now: float
    member: Facts
    checkpoint: HeldCheckpoint | None
    indexes: dict[str, str]  # the keys of those of its checkpoint and its output


class Archive:
    """Reads one machine's part of the bucket in place of the machine. It raises Trouble for what is not there."""

    def __init__(self, bucket: Bucket, prefix: str) -> None:
        self._bucket = bucket
        self._prefix = prefix

    def status(self, launch: str) -> Status | None:
        data = self._bucket.get(f"{self._prefix}{launch}/status.json")
        return json.loads(data) if data else None

    def statuses(self) -> dict[str, Status]:
        keys = [key for key, _ in self._bucket.list(self._prefix) if key.endswith("/status.json")]
        return {launch: status for key in keys if (status := self.status(launch := key.split("/")[-2]))}

    def fetch(self, launch: str, what: str, store: Store, siblings: Sequence[Store]) -> str:
        """Bring a launch's `checkpoint` or `output` into a store, and name it."""
        index = self._index(launch, what)
        packs.unpack(store, index, self._ranges(launch), siblings)
        return index.root

    def output(self, root: str) -> tuple[str, Index]:
        """The launch that made this output, and its index."""
        launch = next((name for name, each in self.statuses().items() if each["member"].get("output") == root), None)
        if not launch:
            raise Trouble(f"the outputs are no longer in the bucket, under {self._prefix}")
        return launch, self._index(launch, "output")

    def read_output(self, root: str, path: str, start: int, end: int) -> bytes:
        launch, index = self.output(root)
        entry = trees.find(index, root, path)
        if not entry or entry.kind != FILE:
            raise Trouble(f"there is no file {path!r}")
        data, get = b"", self._ranges(launch)
        for piece in index.blobs[entry.ref]:
            if max(0, start) < min(end, piece.size):
                data += get(piece.pack, piece.start + max(0, start), piece.start + min(end, piece.size))
            start, end = start - piece.size, end - piece.size
        return data

    def fetch_output(self, root: str, store: Store, wanted: Callable[[str], bool] | None = None) -> str:
        """Bring the wanted part of an output into a store, and name that."""
        launch, index = self.output(root)
        if wanted:
            index.root = trees.select(index, index.root, wanted).ref
        packs.unpack(store, index, self._ranges(launch))
        return index.root

    def fetch_part(self, root: str, store: Store, siblings: Sequence[Store], choose: Chooser) -> outline.Part:
        """Bring the manifests of an output into a store, and the chosen files."""
        launch, index = self.output(root)
        entries = dict(trees.walk(index, root))
        folders = {root, *(each.ref for each in entries.values() if each.kind == FOLDER)}
        manifests = {digest: manifest.encode(index.tree(digest)) for digest in folders}
        with store.writer(siblings) as writer:
            found = (each for each in entries.values() if each.kind == FILE)
            missing = {each.ref: each.size for each in found if not writer.has_blob(each.ref)}
            writer.flush()
            left = missing.keys() - set(choose(missing))
            index.root = trees.select(index, root, lambda path: entries[path].ref not in left).ref if left else root
            packs.unpack(store, index, self._ranges(launch))
            return outline.Part(outline.add(writer, root, manifests) if left else root)

    def read(self, launch: str, stream: tuple[int, int, str], start: int, end: int) -> Iterator[bytes]:
        while start < end:
            number, offset = divmod(start, SEGMENT)
            data = self._get(f"{launch}/{segment_name(stream, number)}")[offset : offset + end - start]
            if not data:
                return
            start += len(data)
            yield data

    def mirror(self, launch: str, stream: tuple[int, int, str], end: int, path: str) -> None:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.writelines(self.read(launch, stream, file.seek(0, os.SEEK_END), end))

    def keep_only(self, is_kept: Callable[[str], bool]) -> int:
        """Delete what the other launches published. Returns the bytes freed."""
        doomed = {
            key: size for key, size in self._bucket.list(self._prefix) if not is_kept(key.removeprefix(self._prefix))
        }
        self._bucket.delete(doomed)
        return sum(doomed.values())

    def _index(self, launch: str, what: str) -> Index:
        name = (status := self.status(launch)) and status.get("indexes", {}).get(what)
        if not name:
            raise Trouble(f"the bucket has no {what} of {launch}")
        return Index.decode(self._get(f"{launch}/packs/{packs.checked_name(name)}"))

    def _ranges(self, launch: str) -> Callable[[str, int, int], bytes]:
        return lambda pack, start, end: self._get(f"{launch}/packs/{pack}", (start, end))

    def _get(self, name: str, span: tuple[int, int] | None = None) -> bytes:
        data = self._bucket.get(self._prefix + name, span)
        if data is None:
            raise Trouble(f"{self._prefix}{name} is missing from the bucket")
        return data
