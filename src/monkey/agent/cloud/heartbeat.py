"""The lease: what the core last told a machine, so that it can do without the core.

It holds the right to write to the bucket, and the times at which the watchdog must stop jobs.
"""

from __future__ import annotations

import os
import time
from typing import TYPE_CHECKING, Any

from .. import files
from ..site.facts import Ending
from ..site.layout import Launch, Site
from ..site.member import Member
from ..site.order import Cause

if TYPE_CHECKING:
    from .bucket_uploader import BucketUploader

_WATCHDOG = "/var/lib/monkey"


def renew(site: Site, prefix: str, upload: dict[str, Any], stops: list[dict[str, Any]]) -> dict[str, Any]:
    """Each stop comes `after` so many seconds, as the two clocks may differ. Returns what the watchdog knows."""
    now = time.time()
    timed = [{**stop, "at": now + stop["after"]} for stop in stops]
    lease = {"v": 1, "at": now, "prefix": prefix, "upload": upload, "stops": timed}
    files.write_json(f"{site.path}/lease.json", lease)
    folder = f"{site.path}/watchdog" if os.path.isdir(f"{site.path}/watchdog") else _WATCHDOG  # a container has no root
    state = files.read_json(f"{folder}/state.json") or {}
    return {**state, "unused_for": now - state.get("used_at", 0)}


def read(site: Site) -> dict[str, Any] | None:
    """None except on a cloud's machine."""
    lease: dict[str, Any] | None = files.read_json(f"{site.path}/lease.json")
    return lease


def courier_for(member: Member) -> BucketUploader | None:
    """One that is at work, if this is a cloud's machine."""
    if not read(member.site):
        return None
    from .bucket_uploader import BucketUploader

    uploader = BucketUploader(member)
    uploader.start()
    return uploader


def explained(launch: Launch, ending: Ending) -> Ending:
    """The watchdog stops a runner with a plain SIGTERM, and leaves its reason beside the order."""
    warning = ending["cause"] == Cause.SIGNALLED and files.read_json(f"{launch.folder}/warning.json")
    return {**ending, **(warning or {})}
