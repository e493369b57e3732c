"""Snapshots between the client's store and the core's. On the core's machine the two are one, and nothing moves."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

from monkey.agent import files
from monkey.agent.storage.store import Store
from monkey.client.connection.client import Client
from monkey.client.connection.watch import wait_for_lock
from monkey.client.reporter import Reporter

if TYPE_CHECKING:
    from monkey.spec.views.system import FreedView


def kept(store: Store) -> contextlib.AbstractContextManager[int]:
    """Keeps `gc` out of the store. A core that froze while collecting would hold this up."""
    return wait_for_lock(
        store.lock, "the core to finish cleaning its store; if it is frozen, `monkey core stop` ends it"
    )


def at_the_core(client: Client, roots: Sequence[str], reporter: Reporter) -> contextlib.AbstractContextManager[None]:
    """The core has them, and keeps them for the block. The caller keeps `gc` out of the client's store."""
    if not (client.far and roots):
        return contextlib.nullcontext()
    from monkey.client.connection.remote_core.files import uploaded

    return uploaded(client, roots, reporter)


def bring(client: Client, root: str) -> None:
    if client.far:
        from monkey.client.connection.remote_core.files import download

        download(client, root)


def empty_transit(client: Client) -> FreedView:
    """As `gc` reports a site."""
    assert client.far
    store = Store(client.home.store)
    try:
        with store.lock(shared=False, timeout=5):
            return {"site": store.path, "freed": store.sweep([]), "reason": None}
    except files.Busy:
        return {"site": store.path, "freed": 0, "reason": "another command is using it"}
