"""Jobs' code and data in the bucket. A blob goes there once, whichever snapshots hold it."""

import asyncio
import os
import weakref
from collections.abc import Iterable

from monkey.agent import files
from monkey.agent.cloud import packs
from monkey.agent.cloud.packs import Index
from monkey.agent.messages import SignedDownload
from monkey.agent.storage.manifest import checked_digest
from monkey.agent.storage.snapshot import Progress
from monkey.agent.storage.store import Store
from monkey.providers.cloud.access import Access
from monkey.providers.cloud.backend import Backend, Bucket


class InputCache:
    """Puts snapshots in the bucket for machines to fetch. An upload that fails is done anew on the next call."""

    def __init__(self, access: Access, store: Store) -> None:
        self._access = access
        self._store = store
        self._prefix = f"{access.prefix}inputs/"
        self._packs: dict[str, set[str]] = {}  # of the snapshots that are known to be there
        self._uploading: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()

    async def upload(self, root: str, progress: Progress | None = None) -> None:
        async with self._uploading.setdefault(root, asyncio.Lock()):  # ten jobs that want one dataset send it once
            if root not in self._packs:
                self._packs[root] = await self._access.call(lambda backend: self._put(backend.bucket, root, progress))

    def doubt(self, root: str) -> None:
        """A machine could not fetch it, and someone may have emptied the bucket."""
        self._packs.pop(root, None)

    async def links(self, root: str) -> tuple[SignedDownload, dict[str, SignedDownload]]:
        """What a machine needs to fetch a snapshot that has been uploaded: its index, and its packs by name."""
        names = self._packs[root]

        def sign(bucket: Bucket, key: str) -> SignedDownload:
            download = bucket.download(key)
            return {"url": download.url, "headers": download.headers}

        def sign_all(backend: Backend) -> tuple[SignedDownload, dict[str, SignedDownload]]:
            return sign(backend.bucket, self._index(root)), {
                name: sign(backend.bucket, self._pack(name)) for name in names
            }

        return await self._access.call(sign_all)

    async def keep_only(self, roots: Iterable[str]) -> int:
        """Returns the bytes freed. The caller keeps uploads out."""
        self._packs = {}

        def sweep(backend: Backend) -> int:
            sizes = dict(backend.bucket.list(self._prefix))
            kept = {self._index(root) for root in roots} & sizes.keys()
            kept |= {self._pack(name) for key in kept for name in self._read(backend.bucket, key).packs()}
            doomed = sorted(sizes.keys() - kept)  # indexes before packs
            backend.bucket.delete(doomed)
            return sum(sizes[key] for key in doomed)

        freed = await self._access.call(sweep)
        files.remove(f"{self._access.folder}/indexes")
        return freed

    def _put(self, bucket: Bucket, root: str, progress: Progress | None) -> set[str]:
        there = dict(bucket.list(self._prefix))

        def is_there(pieces: list[packs.Piece]) -> bool:
            return all(self._pack(piece.pack) in there for piece in pieces)

        if self._index(root) in there and all(
            map(is_there, (index := self._read(bucket, self._index(root))).blobs.values())
        ):
            return index.packs()
        known = {
            digest: pieces
            for key in there
            if key.startswith(self._index(""))
            for digest, pieces in self._read(bucket, key).blobs.items()
            if is_there(pieces)
        }
        names = iter(files.unique_name, None)
        with self._store.lock():
            index = packs.pack(
                self._store, root, known, names, lambda name, data: bucket.put(self._pack(name), data), progress
            )
        files.remove(self._copy_of(self._index(root)))
        bucket.put(self._index(root), index.encode())
        return index.packs()

    def _read(self, bucket: Bucket, key: str) -> Index:
        """From a copy at home if there is one, as every upload looks at every index."""
        path = self._copy_of(key)
        if not files.size_of(path):
            files.write_atomically(path, bucket.get(key) or b"")
        with open(path, "rb") as file:
            return Index.decode(file.read())

    def _copy_of(self, key: str) -> str:
        folder = f"{self._access.folder}/indexes"
        os.makedirs(folder, 0o700, exist_ok=True)
        return f"{folder}/{checked_digest(key.rpartition('/')[2])}"

    def _index(self, root: str) -> str:
        return f"{self._prefix}indexes/{root}"

    def _pack(self, name: str) -> str:
        return f"{self._prefix}packs/{name}"
