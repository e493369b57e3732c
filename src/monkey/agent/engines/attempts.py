"""What a launch's records say of whether it should have another attempt. The runner and the agent must agree."""

from __future__ import annotations

from itertools import takewhile

from ..site.facts import Facts
from ..site.order import Cause, Order, has_succeeded

_VERDICTS = (
    Cause.EXITED,
    Cause.TIMEOUT,
    Cause.BROKEN,
    Cause.OUT_OF_MEMORY,
    Cause.UNFIT,
    Cause.STOPPED,
    Cause.CANCELLED,
    Cause.PURGED,  # only the core can send its files again
    Cause.NO_ROOM,  # or say what may be freed
)


def is_verdict(member: Facts) -> bool:
    """Whether it ended in a way that another attempt would not mend."""
    cause = member.get("ending", {}).get("cause")
    return cause in _VERDICTS or (cause == Cause.TIME_LIMIT and not member.get("checkpointed"))


def is_spent(order: Order, members: list[Facts]) -> bool:
    """Given the launch's members so far, all of them done."""
    if order.rank:  # rank 0 decides, if it heard
        return bool(members) and is_verdict(members[-1]) and not members[-1]["ending"].get("told")
    if order.within:  # the core says where it goes on
        return bool(members)
    if order.runs_once and any("started_at" in member for member in members):
        return True
    members = [member for member in members if member.get("ending", {}).get("cause") != Cause.DECLINED]
    fruitless = len(list(takewhile(lambda member: not member.get("checkpointed"), reversed(members))))
    if fruitless == len(members):
        fruitless += order.interruptions
    return bool(members) and (is_verdict(members[-1]) or fruitless > order.max_interruptions)


def is_winding_up(members: list[Facts]) -> bool:
    """Whether the last attempt has ended, and its outputs are still to be collected."""
    return bool(members) and "ending" in members[-1] and not members[-1].get("done")


def with_lost_ending(peer: Facts, lead: list[Facts]) -> Facts:
    """Rank 0 succeeds only once each peer has told it of an ending, even if the peer's node took that with it."""
    has_won = lead and lead[-1].get("attempt") == peer["attempt"] and has_succeeded(lead[-1])
    if not has_won or peer.get("ending", {}).get("told"):
        return peer
    return {**peer, "ending": {"cause": Cause.PEER, "told": True, "at": lead[-1]["ending"]["at"]}}


def time_used(members: list[Facts]) -> float:
    ran = [member for member in members if "started_at" in member and "ending" in member]
    return float(
        sum(each["ending"].get("ran_for") or max(0, each["ending"]["at"] - each["started_at"]) for each in ran)
    )
