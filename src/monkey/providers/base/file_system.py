"""The line of `monkey provider check` about a site's file system. A plain local disk gets none."""

import asyncio
import contextlib
from collections.abc import Iterable

from monkey.agent import files
from monkey.providers.contract import Finding, Trouble
from monkey.providers.transport.link import Link

_CHECK = "file system"
_LOCKS = {
    "all": "flock holds across nodes",
    "node": "flock is local to each node, so Monkey locks with files of its own",
    "unknown": "flock may be local to each node, so Monkey locks with files of its own",
    "none": "it has no flock, so Monkey locks with files of its own",
}


def findings(link: Link, locks: str | None = None) -> list[Finding]:
    facts = link.facts.get("file_system")
    if not facts or not (
        facts["is_networked"] or facts["locks"] == "none" or not facts["hard_links"] or locks == "node"
    ):
        return []
    detail = (
        f"{facts['type'] or 'of unknown type'}{', shared' * facts['is_networked']}; {_LOCKS[locks or facts['locks']]}"
    )
    if facts["hard_links"]:
        return [Finding(_CHECK, True, detail)]
    return [Finding(_CHECK, False, f"{detail}; it has no hard links", "set `path` to a file system that has them")]


async def with_trial(found: list[Finding], link: Link, others: Iterable[Link]) -> list[Finding]:
    """The findings, with what a lock is seen to do if another host shares the site."""
    site = link.facts.get("site_id")
    for other in others if site and not link.trouble else ():
        is_peer = other.facts.get("site_id") == site and other.facts["host"] != link.facts["host"]
        if is_peer and not other.trouble and link.facts["file_system"]["locks"] != "none":
            name = files.unique_name()
            with contextlib.suppress(Trouble):
                _, locks = await asyncio.gather(link.hold_lock(name), other.try_lock(name))
                return [*(each for each in found if each.check != _CHECK), *findings(link, locks)]
    return found
