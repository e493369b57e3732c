"""Outputs and checkpoints in their real format, but so small that a name is all their content."""

import json
import os

from monkey.agent.checkpoints.contents import RESERVED
from monkey.agent.cloud.packs import Index, Piece
from monkey.agent.storage import manifest
from monkey.agent.storage.manifest import FILE, LINK, Entry


class Snapshot:
    def __init__(self, name, info=None):
        """With `info` it is a checkpoint."""
        self.index, self.blob = Index(""), json.dumps(info).encode()
        tree = {name: Entry(LINK, "made")}
        if info:
            digest = manifest.digest_of(self.blob)
            self.index.blobs[digest] = [Piece(digest, 0, len(self.blob))]
            tree[RESERVED] = self.index.add_tree({"info.json": Entry(FILE, digest, len(self.blob), 0o600)})
        self.digest = self.index.root = self.index.add_tree(tree).ref

    def put_into(self, store):
        for digest in self.index.blobs:
            write(store.blob_path(digest), self.blob)
        for digest, tree in self.index.trees.items():
            write(store.tree_path(digest), manifest.encode(tree))

    def packs(self):
        """As a bucket holds it. The index has the snapshot's own digest as its name."""
        return {**dict.fromkeys(self.index.blobs, self.blob), self.digest: self.index.encode()}


def write(path, data):
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "wb", buffering=0) as file:
        file.write(data)
