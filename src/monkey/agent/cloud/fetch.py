"""A job's inputs, from the bucket into the site's store."""

from __future__ import annotations

from typing import Any

from ..site.layout import Site


def fetch_packs(site: Site, index: dict[str, Any], packs: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """`index` and each of `packs` is a signed download."""
    from . import signed  # urllib is slow to import, and most sites have no bucket
    from .packs import Index, unpack

    unpack(site.store, Index.decode(signed.get(index)), lambda pack, start, end: signed.get(packs[pack], (start, end)))
    return {}
