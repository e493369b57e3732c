"""Snapshots of a test's folder."""

from monkey.agent.storage.listing import list_folder
from monkey.agent.storage.snapshot import take_snapshot


def take(store, root, cache=None, siblings=(), **how):
    with store.writer(siblings) as writer:
        return take_snapshot(writer, str(root), list_folder(str(root)), {} if cache is None else cache, **how).ref
