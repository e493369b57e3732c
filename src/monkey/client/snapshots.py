"""Snapshots of the user's files, with a stat cache on disk so that the next one costs only what changed."""

import contextlib
import marshal
import os
import stat
from collections.abc import Callable

from monkey._errors import UsageError
from monkey._home import Home
from monkey.agent import files, manifest
from monkey.agent.listing import Listing, insert, list_folder, stamp_of, stamps
from monkey.agent.snapshot import Progress, StatCache, take_snapshot
from monkey.agent.store import Writer
from monkey.client.keys import Keys


def snapshot(
    home: Home, writer: Writer, root: str, listing: Listing, purpose: str, progress: Progress | None = None
) -> manifest.Entry:
    path = home.join("cache", manifest.digest_of(os.fsencode(f"1 {purpose} {root}"))[:24])
    known = _load(path)
    cache = dict(known)
    top = take_snapshot(writer, root, listing, cache, keep_times=purpose == "persist", progress=progress)
    if cache != known:
        with contextlib.suppress(OSError):
            os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
            current = {name: cache[name] for name, _ in stamps(listing) if name in cache}
            files.write_atomically(path, marshal.dumps(current), durable=False)
    return top


def _load(path: str) -> StatCache:
    try:
        with open(path, "rb") as file:
            cache: StatCache = marshal.loads(file.read())
    except (OSError, ValueError, EOFError, TypeError):
        return {}
    return cache


def snapshot_data(
    home: Home, writer: Writer, source: str, name: str, progress: Progress | None, note: Callable[[str], None]
) -> str:
    """A snapshot whose one entry, `name`, is the file or folder at `source`."""
    source = os.path.realpath(source)
    parent, own_name = os.path.split(source)
    listing: Listing = {own_name: _list_data(source, ()) if os.path.isdir(source) else stamp_of(os.stat(source))}
    for left_out in Keys(home).take_out(listing):
        if not listing:
            raise UsageError(f"{source} is the key to a cloud account, which no job gets. Give it a key of its own.")
        note(left_out)
    top = snapshot(home, writer, parent, listing, f"data {own_name}", progress)
    return writer.add_tree({name: writer.tree(top.ref)[own_name]}).ref


def _list_data(folder: str, entered: tuple[str, ...]) -> Listing:
    """Links that would not resolve on another machine give way to what they lead to."""
    listing = list_folder(folder)
    for path in [path for path, stamp in stamps(listing) if stat.S_ISLNK(stamp[0])]:
        link = f"{folder}/{path}"
        target = os.path.normpath(os.path.join(os.path.dirname(path), os.readlink(link)))
        if target.split("/")[0] in ("", ".."):
            real = os.path.realpath(link)
            if any(f"{each}/".startswith(f"{real}/") for each in (*entered, folder)):
                raise UsageError(f"The link {link} leads back to a folder that holds it. Remove it from the data.")
            if os.path.isdir(real):
                insert(listing, path, _list_data(real, (*entered, folder)))
            elif os.path.isfile(real):
                insert(listing, path, stamp_of(os.stat(real)))
    return listing
