"""What a member wrote, as it records that when it is done, and whether this node can see it all yet.

On a network file system the record may be seen a minute before the end of the log is. Only the writer knows how
much is to come.
"""

from __future__ import annotations

import contextlib
import time

from .. import files
from ..site.facts import Facts, Written
from ..site.layout import STREAMS, Launch
from . import netfs


def describe(launch: Launch, attempt: int, rank: int) -> Written:
    """For the record of a member that will write no more."""
    sizes = {stream: size for stream, size in launch.stream_sizes(attempt, rank).items() if size}
    if launch.site.is_off_host:  # what is still in this node's memory, no other can read
        with contextlib.suppress(OSError):
            files.sync_paths([launch.stream_path(attempt, rank, stream) for stream in sizes])
    return {"at": time.time(), "sizes": sizes, "checkpoint": _newest_checkpoint(launch)}


def sizes(launch: Launch, member: Facts) -> dict[str, int]:
    """Of a member's streams, as far as they can be read here."""
    final, attempt, rank = member.get("written", {}).get("sizes", {}), member["attempt"], member["rank"]
    found = launch.stream_sizes(attempt, rank)
    for stream in STREAMS:
        if found[stream] < final.get(stream, 0):
            found[stream] = netfs.size_of(launch.stream_path(attempt, rank, stream), final[stream])
    return found


def short_streams(member: Facts) -> list[str]:
    final = member.get("written", {}).get("sizes", {})
    return [stream for stream, size in final.items() if member["sizes"].get(stream, 0) < size]


def is_on_its_way(launch: Launch, members: list[Facts]) -> bool:
    """Whether some of what they wrote is not to be seen here yet. What no cache can still be hiding is lost."""
    if not (members and "written" in members[-1]):
        return False
    lagging = [member for member in members if short_streams(member)]
    if (last := members[-1]["written"]["checkpoint"]) and last != _newest_checkpoint(launch):
        lagging.append(members[-1])
    elsewhere = [member["written"]["at"] for member in lagging if member["host"] != launch.site.host]
    return any(abs(time.time() - at) < netfs.LONGEST_LAG for at in elsewhere)


def catch_up(launch: Launch, member: Facts) -> None:
    """Have this node see what a member left on another, before a runner here takes over from it."""
    attempt, rank = member["attempt"], member["rank"]
    streams = [launch.stream_path(attempt, rank, stream) for stream in STREAMS]
    for path in (launch.scratch(attempt, rank), launch.usual_folder(rank), *streams):
        netfs.refresh(path)
    catch_up_with_checkpoints(launch)


def catch_up_with_checkpoints(launch: Launch) -> None:
    """Have this node see those that another has committed for the launch."""
    netfs.refresh(f"{launch.site.checkpoints(launch.job).path}/holders/{launch.name}")


def _newest_checkpoint(launch: Launch) -> str | None:
    newest = launch.site.checkpoints(launch.job).made_by(launch.name)
    return newest["digest"] if newest else None
