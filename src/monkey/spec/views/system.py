"""The core itself, and the disk that it uses."""

from typing import NotRequired, TypedDict


class CoreView(TypedDict):
    """What a running core says of itself."""

    pid: int
    version: str
    build: NotRequired[str]  # An older core does not say.
    id: str
    home: str
    socket: str
    database: str
    jobs: dict[str, int]  # This many are in each state.
    providers: dict[str, str]  # Each that takes jobs has its type here.
    extras: list[str]
    user: str
    admin: bool
    url: str | None  # It serves a team there.
    local: bool
    trouble: str | None


class FreedView(TypedDict):
    """What `monkey gc` did at one site."""

    site: str
    freed: int
    reason: str | None  # It was skipped for this reason.
