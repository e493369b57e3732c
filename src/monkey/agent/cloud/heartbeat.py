"""The core's last heartbeat, which a machine keeps so that it can do without the core.

It holds the right to write to the bucket, and the times at which the watchdog must stop jobs.
"""

from __future__ import annotations

import os
import time
from typing import TypedDict

from .. import files
from ..messages import Deadline, SignedUpload, WatchdogState
from ..site.facts import Ending
from ..site.layout import Launch, Site
from ..site.order import Cause

_WATCHDOG = "/var/lib/monkey"


class Heartbeat(TypedDict):
    """As stored, less the `stops`, which only the watchdog reads."""

    at: float
    prefix: str
    upload: SignedUpload


def renew(site: Site, prefix: str, upload: SignedUpload, stops: list[Deadline]) -> WatchdogState:
    """Each stop comes `after` so many seconds, as the two clocks may differ. Returns what the watchdog knows."""
    now = time.time()
    timed = [{**stop, "at": now + stop["after"]} for stop in stops]
    last = {"v": 1, "at": now, "prefix": prefix, "upload": upload, "stops": timed}
    files.write_json(f"{site.path}/lease.json", last)
    folder = f"{site.path}/watchdog" if os.path.isdir(f"{site.path}/watchdog") else _WATCHDOG  # a container has no root
    state: WatchdogState = files.read_json(f"{folder}/state.json") or WatchdogState()
    return {**state, "unused_for": now - state.get("used_at", 0)}


def read(site: Site) -> Heartbeat | None:
    """None except on a cloud's machine."""
    last: Heartbeat | None = files.read_json(f"{site.path}/lease.json")
    return last


def explained(launch: Launch, ending: Ending) -> Ending:
    """The watchdog stops a runner with a plain SIGTERM, and leaves its reason beside the order."""
    warning = ending["cause"] == Cause.SIGNALLED and files.read_json(f"{launch.folder}/warning.json")
    return {**ending, **(warning or {})}
