"""Data from a URL or a bucket, fetched once a site for as long as it stays the same."""

from __future__ import annotations

import os
import string
import time
from typing import TYPE_CHECKING, Any, Callable, Dict

from .. import files
from ..filesystems import netfs
from ..site.layout import Site
from ..site.order import Order, Unprepared
from ..storage import manifest, trees
from ..storage.manifest import FILE, Entry, Tree
from ..storage.store import Writer
from .datasets import Datasets

if TYPE_CHECKING:
    from email.message import Message

    from ..site.member import Member

Links = Dict[str, Dict[str, Any]]  # by path within the data, or "" if that is one file: its `url` and `headers`

_LINKS_FRESH = 300  # seconds; older ones are asked for again, since the weakest last under an hour
_LINKS_LIFE = 7 * 86400  # of the strongest
_THREADS, _TRIES = 8, 3
_CHECK_TIME = 0.25
_ASKING_TIME = 10  # seconds for a server to say whether its file has changed


class _Abandoned(Exception):
    """Another of the downloads has failed."""


def unlinked(site: Site, order: Order) -> list[str]:
    """The versions of its data in buckets that the site neither has nor has links to. The caller holds the store."""

    def has_links(version: str) -> bool:
        path = _links_path(site, version)
        return os.path.exists(path) and abs(time.time() - os.stat(path).st_mtime) < _LINKS_FRESH

    def is_there(path: str) -> bool:
        known = _fetched(site, _note(site, order, path))
        return bool(known and Datasets(site).can_provide(known, time.monotonic() + _CHECK_TIME))

    absent = {version for path, version in order.versions.items() if not is_there(path)}
    return sorted(version for version in absent if not has_links(version))


def keep_links(site: Site, version: str, links: Links) -> None:
    netfs.make_folders(f"{site.path}/downloads")
    files.write_json(_links_path(site, version), links)
    os.utime(_links_path(site, version), (time.time(),) * 2)  # by this host's clock, which on NFS is not the disk's


def fetch(member: Member, path: str) -> str:
    """A snapshot whose one entry is the download. The caller holds the store's lock."""
    site, order = member.site, member.order
    netfs.make_folders(f"{site.path}/downloads")
    note, url, version = _note(site, order, path), order.downloads[path], order.versions.get(path)
    with site.lock(f"{note}.lock"):
        netfs.refresh(f"{note}.json")
        known = _fetched(site, note)
        shown = url if version else url.partition("?")[0]  # a signed URL's query is a credential
        if known and Datasets(site).can_provide(known) and (version or _is_current(member, f"{note}.json", url, shown)):
            os.utime(f"{note}.json")  # the cache goes by the last use
            return known
        member.stage(f"downloading {shown}")
        links = files.read_json(_links_path(site, version)) if version else {"": {"url": url, "headers": {}}}
        if links is None:
            site.store.forget_damaged(known or manifest.EMPTY)
            raise Unprepared(f"the links to {shown} are gone from {site.host}. `monkey retry` makes new ones")
        if version:  # should this fail, the next launch gets new ones
            os.utime(_links_path(site, version), (time.time() - _LINKS_FRESH,) * 2)
        with site.store.writer() as writer:
            found, marks = _download_all(site, writer, links, shown)
            top = found[""] if "" in found else trees.build(writer, found)
            digest = writer.add_tree({os.path.basename(path): top}).ref
        files.write_json(f"{note}.json", {"v": 1, "snapshot": digest, "mark": marks.get(""), "for": order.submitted_at})
        return digest


def _is_current(member: Member, note: str, url: str, shown: str) -> bool:
    """Whether the URL still has the cached file. It is asked once for each submit, so a sweep's trials ask once."""
    import http.client
    import urllib.request

    known = files.read_json(note)
    if known.get("for", -1) >= member.order.submitted_at:
        return True
    try:  # This reads only the headers. A signed URL would refuse HEAD.
        with urllib.request.build_opener().open(_quoted(url), timeout=_ASKING_TIME) as response:
            if not known.get("mark") or _mark_of(response.headers) != known["mark"]:
                return False
    except (OSError, ValueError, http.client.HTTPException) as error:  # A signed URL lapses, and a node may be offline.
        member.note(f"could not ask {shown} whether it has changed ({error}), so this is the last download of it")
        return True
    files.write_json(note, {**known, "for": member.order.submitted_at})
    return True


def _mark_of(headers: Message) -> str | None:
    """What changes when the file does, if its server tells."""
    return headers["ETag"] or (headers["Last-Modified"] and f"{headers['Last-Modified']} {headers['Content-Length']}")


def _quoted(url: str) -> str:
    """As a browser takes spaces."""
    import urllib.parse

    return urllib.parse.quote(url, safe=string.punctuation)


def notes(site: Site) -> dict[str, str]:
    """The snapshot that each download's note names."""
    paths = [f"{site.path}/downloads/{name}" for name in files.names_in(f"{site.path}/downloads")]
    known = {path: files.read_json(path) for path in paths if path.endswith(".json")}
    return {path: note["snapshot"] for path, note in known.items() if note}


def snapshots_for(site: Site, order: Order) -> list[str]:
    """What a launch that waits counts on, having been given no links to it."""
    return [found for path in order.versions for found in [_fetched(site, _note(site, order, path))] if found]


def remove_lapsed_links(site: Site) -> None:
    for path in (f"{site.path}/downloads/{name}" for name in files.names_in(f"{site.path}/downloads")):
        if path.endswith(".links") and os.stat(path).st_mtime < time.time() - _LINKS_LIFE:
            files.remove(path)


def _note(site: Site, order: Order, path: str) -> str:
    what = f"{os.path.basename(path)} {order.versions.get(path) or order.downloads[path]}"
    return f"{site.path}/downloads/{manifest.digest_of(what.encode())}"


def _links_path(site: Site, version: str) -> str:
    return f"{site.path}/downloads/{manifest.checked_digest(version)}.links"


def _fetched(site: Site, note: str) -> str | None:
    known = files.read_json(f"{note}.json")
    if not known or not site.store.has_tree(known["snapshot"]):
        return None
    return str(known["snapshot"])


def _download_all(site: Site, writer: Writer, links: Links, shown: str) -> tuple[Tree, dict[str, str | None]]:
    """Each file, and its mark."""
    import http.client
    import urllib.error
    import urllib.request
    from concurrent.futures import ThreadPoolExecutor

    found: Tree = {}
    marks: dict[str, str | None] = {}
    failures: list[Exception] = []
    opener = urllib.request.build_opener()

    def go_on() -> None:
        if failures:
            raise _Abandoned

    def download(path: str) -> None:
        for tries in range(1, _TRIES + 1):
            try:
                go_on()
                found[path], marks[path] = _download(opener, writer, go_on, **links[path])
                return
            except _Abandoned:
                return
            except (OSError, ValueError, http.client.HTTPException) as error:
                status = error.code if isinstance(error, urllib.error.HTTPError) else None
                may_pass = status >= 500 or status == 429 if status else not isinstance(error, ValueError)
                if files.is_out_of_space(error):
                    failures.append(error)
                elif tries == _TRIES or not may_pass:
                    lapsed = status in (400, 401, 403) and not shown.startswith("http")
                    advice = "`monkey retry` makes new links" if lapsed else f"Check that {site.host} can reach it"
                    name = f"{shown.rstrip('/')}/{path}" if path else shown
                    failures.append(Unprepared(f"could not download {name}: {error}. {advice}"))
                else:
                    time.sleep(tries / 2)

    with ThreadPoolExecutor(_THREADS) as pool:
        try:
            list((pool.map if len(links) > 1 else map)(download, links))
        except BaseException:  # the job was stopped
            failures.append(_Abandoned())
            raise
    if failures:
        raise failures[0]
    return found, marks


def _download(
    opener: Any, writer: Writer, go_on: Callable[[], None], url: str, headers: dict[str, str]
) -> tuple[Entry, str | None]:
    import urllib.request

    request = urllib.request.Request(_quoted(url))
    for name, value in headers.items():
        request.add_unredirected_header(name, value)
    with opener.open(request, timeout=60) as response:
        expected = response.length

        def read(most: int) -> bytes:
            go_on()
            return bytes(response.read(most))

        blob, size = writer.add_stream(read)
    if expected is not None and size != expected:
        raise OSError(f"it broke off after {size} of {expected} bytes")
    return Entry(FILE, blob, size, 0o644), _mark_of(response.headers)
