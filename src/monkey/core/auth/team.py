"""Who may use this core: the account that it runs as, and whoever has one of its tokens."""

import hashlib
import re
import secrets
import time
from dataclasses import dataclass
from typing import Any

from monkey.common.errors import UsageError
from monkey.common.home import user_name
from monkey.core.store.job_store import JobStore


@dataclass(frozen=True)
class Caller:
    name: str
    admin: bool
    token: str | None = None  # its hash; None on the private socket


class Team:
    """One setting in the database holds it all, so a backup or a move takes it along."""

    def __init__(self, engine: JobStore) -> None:
        self._engine = engine
        self._stored: dict[str, Any] = engine.db.setting("team") or {"v": 1, "listen": None, "tokens": {}}
        # It is kept, so that jobs stay their owner's when the home is restored under another account.
        self.host = Caller(self._stored.setdefault("host", user_name()), admin=True)

    @property
    def listen(self) -> dict[str, Any] | None:
        """The `address`, and the `cert` and `key` if they are not the core's own. None unless it serves a team."""
        settings: dict[str, Any] | None = self._stored["listen"]
        return settings

    @property
    def allows_local(self) -> bool:
        return not self.listen or bool(self._stored.get("local"))

    async def change(self, **changes: Any) -> None:
        self._stored = {**self._stored, **changes}
        self._engine.remember("team", self._stored)
        self._engine.replan()
        await self._engine.written()

    def recognize(self, token: str) -> Caller | None:
        found = self._stored["tokens"].get(hashed := _hash(token))
        return Caller(found["user"], found["admin"], hashed) if found else None

    def still_admits(self, caller: Caller) -> bool:
        return not caller.token or caller.token in self._stored["tokens"]

    def tokens(self) -> list[dict[str, Any]]:
        return [{"id": hashed[:8], **facts} for hashed, facts in self._stored["tokens"].items()]

    async def issue(self, user: str, *, admin: bool) -> tuple[str, str]:
        """The token, which is kept nowhere, and its id."""
        if not re.fullmatch(r"[a-z0-9_][a-z0-9_.@-]{0,63}", user):
            raise UsageError(f"{user!r} cannot name a user. Use up to 64 small letters, digits and _.@-, like alice.")
        if user == self.host.name and not admin:
            raise UsageError(f"{user} is the core's own account, and owns its jobs. Choose another, or add --admin.")
        token = f"monkey_{secrets.token_hex(24)}"
        facts = {"user": user, "admin": admin, "created_at": time.time()}
        await self.change(tokens={**self._stored["tokens"], _hash(token): facts})
        return token, _hash(token)[:8]

    async def revoke(self, user_or_id: str) -> list[dict[str, Any]]:
        revoked = [each for each in self.tokens() if user_or_id in (each["id"], each["user"])]
        if not revoked:
            raise UsageError(f"There is no token or user {user_or_id!r}. See `monkey core token list`.")
        ids = {each["id"] for each in revoked}
        await self.change(tokens={key: facts for key, facts in self._stored["tokens"].items() if key[:8] not in ids})
        return revoked


def _hash(token: str) -> str:
    """A token is 192 random bits, so a quick hash is as good as a slow one."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
