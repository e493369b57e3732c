"""The small `.git` of a job's folder, which answers for the project as it was submitted. The client makes it."""

from __future__ import annotations

import os

from ..site.order import Order
from ..storage import layout
from ..storage.store import Store


def paths(order: Order) -> list[str]:
    return [os.path.normpath(f"{folder}/.git") for folder in order.repositories]


def lay_out(store: Store, order: Order, root: str) -> None:
    for path, digest in zip(paths(order), order.repositories.values()):
        layout.lay_out(store, digest, layout.make_parents(root, path))


def variables(order: Order, site_path: str, inherited: dict[str, str]) -> dict[str, str]:
    """The ceiling keeps git from answering for a repository that happens to hold the site."""
    ceilings = os.pathsep.join(filter(None, [site_path, inherited.get("GIT_CEILING_DIRECTORIES")]))
    known = {"MONKEY_GIT_COMMIT": order.commit, "MONKEY_GIT_DIRTY": str(int(order.dirty))} if order.commit else {}
    return {**known, "GIT_CEILING_DIRECTORIES": ceilings}
