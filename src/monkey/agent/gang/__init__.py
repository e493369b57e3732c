"""The members of one attempt, on several machines. Their runners keep in touch by themselves, with no need of the core.

Rank 0 leads: the others connect to it, all start when all are ready, and its record carries the verdict on them all.
"""

from __future__ import annotations

from typing import Callable

from ..site.member import Member
from .connection import GangConnection
from .leader import Leader
from .peer import Peer


def connection_for(member: Member, wake: Callable[[], None]) -> GangConnection:
    return (Peer if member.rank else Leader)(member, wake)
