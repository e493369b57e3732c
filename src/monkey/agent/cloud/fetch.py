"""A job's inputs, from the bucket into the site's store."""

from __future__ import annotations

from ..messages import SignedDownload
from ..site.layout import Site


def fetch_packs(site: Site, index: SignedDownload, packs: dict[str, SignedDownload]) -> None:
    from . import signed  # urllib is slow to import, and most sites have no bucket
    from .packs import Index, unpack

    unpack(site.store, Index.decode(signed.get(index)), lambda pack, start, end: signed.get(packs[pack], (start, end)))
