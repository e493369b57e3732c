"""Data in a bucket, such as at an s3:// address. The core lists it, and signs links for the sites that need it.

A site thus needs no credentials and no cloud library, and the data does not pass through the core.
"""

import functools
import json
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice

from monkey.agent.messages import Lacking
from monkey.agent.storage import manifest
from monkey.common.errors import UsageError
from monkey.providers.cloud.backend import BucketReader, Denied, NoLogin, Rejected, Stored
from monkey.providers.errors import Trouble
from monkey.providers.provisioning.login import Login
from monkey.providers.transport.batching import Shared
from monkey.providers.transport.connection import in_thread
from monkey.providers.transport.requests import Requests
from monkey.spec.providers.clouds import cloud_of, working_clouds

MOST_OBJECTS = 20_000
_FRESH = 30  # seconds for which one listing serves, such as for all of a sweep's first trials
_KEPT = 8


@dataclass(frozen=True)
class Listing:
    reader: BucketReader
    url: str
    prefix: str
    objects: dict[str, Stored]  # by path within the data; "" if that is one file
    at: float

    @functools.cached_property
    def version(self) -> str:
        return manifest.digest_of(json.dumps([self.url, self.objects], sort_keys=True).encode())

    def links(self) -> dict[str, Mapping[str, object]]:
        signed = self.reader.downloads(self.prefix, [each.key for each in self.objects.values()])
        return dict(zip(self.objects, map(vars, signed), strict=True))


_listings: dict[tuple[str, str], Listing] = {}  # by address and logins, the newest last
_listing: Shared[Listing] = Shared()
_supplying: Shared[None] = Shared()


def schemes() -> dict[str, str]:
    """The type of cloud that reads each scheme."""
    return {cloud.scheme: kind for kind, cloud in working_clouds().items() if cloud.scheme and cloud.reader}


def cloud_at(url: str) -> str | None:
    """The type of the cloud, if it is in a bucket."""
    return schemes().get(url.partition("://")[0])


async def look_up(url: str, logins: list[Login], *, anew: bool = False) -> Listing:
    """With the first login that can. Raises UsageError if none can, and Trouble if no answer comes."""
    key = url, json.dumps(logins, sort_keys=True, default=repr)
    if anew or key not in _listings or time.monotonic() - _listings[key].at > _FRESH:
        found = await _listing.run(key, lambda: in_thread(lambda: _look_up(url, logins)))
        _listings.pop(key, None)
        _listings[key] = found
    listing = _listings[key]
    for old in [each for each in list(_listings)[:-_KEPT] if time.monotonic() - _listings[each].at > 3600]:
        del _listings[old]
    return listing


async def supply(link: Requests, lacking: Lacking) -> None:
    """Give a site the links that its answer to an order asks for."""
    for version in lacking.get("unlinked", ()):
        await _supplying.run((id(link), version), functools.partial(_supply, link, version))


async def _supply(link: Requests, version: str) -> None:
    if not (listing := next((each for each in _listings.values() if each.version == version), None)):
        raise Trouble("its data has changed in the bucket, and is being listed again")
    await link.keep_links(version, await in_thread(listing.links))


def _look_up(url: str, logins: list[Login]) -> Listing:
    scheme, _, rest = url.partition("://")
    bucket, _, key = rest.partition("/")
    if not re.fullmatch(r"\w[-\w.]+\w", bucket, re.ASCII):
        raise UsageError(f"{url} names no bucket. Write it like {scheme}://my-bucket/folder.")
    cloud = cloud_of(schemes()[scheme])
    reader = cloud.load(str(cloud.reader))
    reasons: list[Exception] = []
    for login in logins:
        try:
            return _list(reader(bucket, login), url, key)
        except (Denied, Rejected) as error:
            reasons.append(error)
    telling = next((each for each in reasons if not isinstance(each, NoLogin)), reasons[0])
    raise UsageError(
        f"Cannot read {url}: {telling}. Check the address, and submit from a shell whose credentials can read it."
    )


def _list(reader: BucketReader, url: str, key: str) -> Listing:
    if key and not key.endswith("/") and (single := reader.find(key)):
        return Listing(reader, url, key, {"": single}, time.monotonic())
    prefix = key and key.removesuffix("/") + "/"
    files = (each for each in reader.list(prefix) if not each.key.endswith("/"))  # the rest stand for folders
    objects = {each.key.removeprefix(prefix): each for each in islice(files, MOST_OBJECTS + 1)}
    if not objects:
        raise UsageError(f"There is nothing at {url}. Give the key of an object, or a folder of them.")
    if len(objects) > MOST_OBJECTS:
        raise UsageError(f"{url} has over {MOST_OBJECTS:,} objects. Pack them into a few archives, or name a part.")
    for path in objects:
        names = path.split("/")
        clashes = any("/".join(names[:depth]) in objects for depth in range(1, len(names)))
        if clashes or "\0" in path or any(name in ("", ".", "..") or len(name.encode()) > 255 for name in names):
            raise UsageError(f"{url} has {prefix + path!r}, which cannot be a file's path. Rename it, or name a part.")
    return Listing(reader, url, prefix, objects, time.monotonic())
