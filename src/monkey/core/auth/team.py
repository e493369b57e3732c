"""Who may use this core: the account that it runs as, and whoever has one of its tokens."""

import hashlib
import re
import secrets
import time
from dataclasses import dataclass
from typing import TypedDict, Unpack

from monkey.common.errors import UsageError
from monkey.common.home import user_name
from monkey.core.store.job_store import JobStore


@dataclass(frozen=True)
class Caller:
    name: str
    admin: bool
    token: str | None = None  # its hash; None on the private socket


class Listening(TypedDict):
    address: str
    cert: str | None  # With none, the core's own certificate is used.
    key: str | None


class Holder(TypedDict):
    user: str
    admin: bool
    created_at: float


class Token(Holder):
    id: str


class _Settings(TypedDict, total=False):
    v: int
    host: str
    listen: Listening | None
    local: bool
    tokens: dict[str, Holder]


class Team:
    """Where the core listens, and its tokens. One stored setting holds it all, so a backup or a move takes it along.

    A change returns once it is durable, and raises Unwritable if it cannot be.
    """

    def __init__(self, store: JobStore) -> None:
        self._store = store
        self._stored: _Settings = store.setting("team") or _Settings(v=1, listen=None, tokens={})
        # It is kept, so that jobs stay their owner's when the home is restored under another account.
        self.host = Caller(self._stored.setdefault("host", user_name()), admin=True)

    @property
    def listen(self) -> Listening | None:
        """None unless the core serves a team."""
        return self._stored["listen"]

    @property
    def allows_local(self) -> bool:
        return not self.listen or bool(self._stored.get("local"))

    async def change(self, **changes: Unpack[_Settings]) -> None:
        self._stored = {**self._stored, **changes}
        self._store.remember("team", self._stored)
        self._store.replan()
        await self._store.written()

    def recognize(self, token: str) -> Caller | None:
        found = self._stored["tokens"].get(hashed := _hash(token))
        return Caller(found["user"], found["admin"], hashed) if found else None

    def still_admits(self, caller: Caller) -> bool:
        return not caller.token or caller.token in self._stored["tokens"]

    def tokens(self) -> list[Token]:
        return [{"id": hashed[:8], **facts} for hashed, facts in self._stored["tokens"].items()]

    async def issue(self, user: str, *, admin: bool) -> tuple[str, str]:
        """The token, which is kept nowhere, and its id."""
        if not re.fullmatch(r"[a-z0-9_][a-z0-9_.@-]{0,63}", user):
            raise UsageError(f"{user!r} cannot name a user. Use up to 64 small letters, digits and _.@-, like alice.")
        if user == self.host.name and not admin:
            raise UsageError(f"{user} is the core's own account, and owns its jobs. Choose another, or add --admin.")
        token = f"monkey_{secrets.token_hex(24)}"
        facts: Holder = {"user": user, "admin": admin, "created_at": time.time()}
        await self.change(tokens={**self._stored["tokens"], _hash(token): facts})
        return token, _hash(token)[:8]

    async def revoke(self, user_or_id: str) -> list[Token]:
        revoked = [each for each in self.tokens() if user_or_id in (each["id"], each["user"])]
        if not revoked:
            raise UsageError(f"There is no token or user {user_or_id!r}. See `monkey core token list`.")
        ids = {each["id"] for each in revoked}
        await self.change(tokens={key: facts for key, facts in self._stored["tokens"].items() if key[:8] not in ids})
        return revoked


def _hash(token: str) -> str:
    """A token is 192 random bits, so a quick hash is as good as a slow one."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
