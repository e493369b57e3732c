"""Who may use a listener on loopback. Other users of the machine can reach one, and so can any page in a browser."""

import hmac
import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import parse_qs

_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
_A_YEAR = 365 * 86400


@dataclass(frozen=True)
class Verdict:
    status: int = 200  # any other is the whole answer
    message: str = ""
    headers: dict[str, str] = field(default_factory=dict)


@dataclass
class Access:
    token: str = field(repr=False)
    cookie: str  # its name; browsers keep no cookies apart by port
    command: str  # that prints the link
    hosts: tuple[str, ...] = ()  # the names of proxies in front of it
    _tickets: list[str] = field(default_factory=list, repr=False)

    def ticket(self) -> str:
        """Signs in once. It is for starting a browser, whose command line other users can read."""
        self._tickets = [*self._tickets[-4:], secrets.token_urlsafe(24)]
        return self._tickets[-1]

    def judge(self, method: str, path: str, query: str, headers: Mapping[str, str]) -> Verdict:
        """`path` is as it was sent, and the names of `headers` are in lower case."""
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        if re.sub(r":\d+$", "", host) not in (*_LOOPBACK, *self.hosts):  # a name that was pointed here by someone else
            return Verdict(403, f"This answers only to {', '.join((*_LOOPBACK, *self.hosts))}.")
        is_foreign = origin and origin.lower() not in (f"http://{host}", f"https://{host}", *self._proxies())
        # An image or a frame names no origin. A link from elsewhere is fine.
        is_embedded = (
            headers.get("sec-fetch-site", "").endswith("-site") and headers.get("sec-fetch-dest") != "document"
        )
        if is_foreign or is_embedded:
            return Verdict(403, "A page from elsewhere may not use this.")
        kind, _, credentials = headers.get("authorization", "").partition(" ")
        if kind.lower() == "bearer" and _same(credentials.strip(), self.token):
            return Verdict()
        cookie = f"{self.cookie}={self.token}"
        has_cookie = any(_same(each.strip(), cookie) for each in headers.get("cookie", "").split(";"))
        if method not in ("GET", "HEAD"):
            if has_cookie:
                return Verdict() if origin else Verdict(403, "A change must name its Origin, or bring a Bearer token.")
        elif (offered := parse_qs(query).get("token")) and (self._redeem(offered[-1]) or has_cookie):
            signed_in = {"set-cookie": f"{cookie}; Path=/; Max-Age={_A_YEAR}; HttpOnly; SameSite=Lax"}
            if "text/html" not in headers.get("accept", ""):
                return Verdict(headers=signed_in)
            rest = "&".join(each for each in query.split("&") if not each.startswith("token="))
            return Verdict(303, headers={**signed_in, "location": "/" + path.lstrip("/\\") + "?" * bool(rest) + rest})
        elif has_cookie:
            return Verdict()
        advice = f"To sign in, run `{self.command}` and open the link that it prints."
        return Verdict(401, advice, {"www-authenticate": "Bearer"})

    def _proxies(self) -> list[str]:
        """Some put their own target in the Host header."""
        return [f"https://{name}" for name in self.hosts]

    def _redeem(self, offered: str) -> bool:
        for ticket in self._tickets:
            if _same(offered, ticket):
                self._tickets.remove(ticket)
                return True
        return _same(offered, self.token)


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())
