"""Data from a URL, fetched once a site."""

from __future__ import annotations

import os
import string
from typing import Callable

from . import files, manifest
from .manifest import FILE, Entry
from .order import Unprepared
from .site import Site


def fetch(site: Site, url: str, name: str, announce: Callable[[str], None]) -> str:
    """A snapshot whose one entry is the download. The caller holds the store's lock."""
    os.makedirs(f"{site.path}/downloads", exist_ok=True)
    note = f"{site.path}/downloads/{manifest.digest_of(f'{name} {url}'.encode())}"
    with files.locked(f"{note}.lock"):
        known = files.read_json(f"{note}.json")
        if known and site.store.has_tree(known["snapshot"]):
            os.utime(f"{note}.json")
            return str(known["snapshot"])
        shown = url.partition("?")[0]  # a signed URL's query is a credential
        announce(f"downloading {shown}")
        digest = _download(site, url, shown, name)
        files.write_json(f"{note}.json", {"v": 1, "snapshot": digest})
        return digest


def _download(site: Site, url: str, shown: str, name: str) -> str:
    import http.client
    import urllib.parse
    import urllib.request

    url = urllib.parse.quote(url, safe=string.punctuation)  # as a browser takes spaces and accents
    try:
        with site.store.writer() as writer, urllib.request.urlopen(url, timeout=60) as response:
            expected = response.length
            blob, size = writer.add_stream(response.read)
            if expected is not None and size != expected:
                raise OSError(f"it broke off after {size} of {expected} bytes")
            return writer.add_tree({name: Entry(FILE, blob, size, 0o644)}).ref
    except (OSError, ValueError, http.client.HTTPException) as error:
        if files.is_out_of_space(error):
            raise
        raise Unprepared(f"could not download {shown}: {error}. Check that {site.host} can reach it") from None


def snapshots(site: Site, used_after: float) -> list[str]:
    notes = [f"{site.path}/downloads/{name}" for name in files.names_in(f"{site.path}/downloads")]
    recent = [note for note in notes if note.endswith(".json") and os.stat(note).st_mtime > used_after]
    return [files.read_json(note)["snapshot"] for note in recent]
