"""Who may use a listener on loopback. Other users of the machine can reach one, and so can any page in a browser.

A browser sends a cookie to every port of its host, but only for paths below the cookie's own. So the link that signs in
sets a cookie for a secret path, the *root*, and a browser must ask for everything below that. Neither is of use alone.
The browser keeps the root in `localStorage`, which is private to one port, and so finds its way from a plain address.
"""

import base64
import hashlib
import hmac
import html
import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import parse_qs

_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
_A_YEAR = 365 * 86400
_ROOT = re.compile(r"/~[0-9a-f]{32}(?=/)")

# A page that was let in remembers the root. One that was refused goes there, and takes its place in the history along.
_SCRIPT = r"""{
  const { name, root, hidesRoot } = document.currentScript.dataset;
  const plain = location.origin + location.pathname.replace(/^\/~[0-9a-f]{32}/, "") + location.search + location.hash;
  const known = root ? (localStorage[name] = root) : localStorage[name];
  if (!root && known && !location.pathname.startsWith(known)) {
    document.documentElement.hidden = true;
    sessionStorage.entry = JSON.stringify(history.state);
    location.replace(plain.replace(location.origin, location.origin + known));
  } else if (hidesRoot) {
    history.replaceState(JSON.parse(sessionStorage.entry ?? "null"), "", plain);
    delete sessionStorage.entry;
  }
}"""
SCRIPT_SOURCE = f"'sha256-{base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()}'"  # for `script-src`


@dataclass(frozen=True)
class Verdict:
    status: int = 200  # any other is the whole answer
    message: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    root: str = ""  # the start of the path, which the application is not to see


@dataclass
class Access:
    token: str = field(repr=False)
    name: str  # tells this server from others that a browser has met at the same address
    command: str  # that prints the link
    hosts: tuple[str, ...] = ()  # the names of proxies in front of it
    _tickets: list[str] = field(default_factory=list, repr=False)

    def ticket(self) -> str:
        """Signs in once. It is for starting a browser, whose command line other users can read."""
        self._tickets = [*self._tickets[-4:], secrets.token_urlsafe(24)]
        return self._tickets[-1]

    def script(self, verdict: Verdict, *, hides_root: bool) -> str:
        """The element for the head of a page, or of a refusal. A page that hides the root adds it to its requests."""
        if verdict.status != 401 and not verdict.root:
            return ""
        data = f'data-name="{html.escape(self.name)}" data-root="{verdict.root}"' + ' data-hides-root="1"' * hides_root
        return f"<script {data}>{_SCRIPT}</script>"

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
        root, cookie = f"/~{self._derive('root')}", f"monkey={self._derive('cookie')}"
        given, rest = _split(path)
        admitted = Verdict(root=root if _same(given, root) else "")
        kind, _, credentials = headers.get("authorization", "").partition(" ")
        if kind.lower() == "bearer" and _same(credentials.strip(), self.token):
            return admitted
        has_cookie = admitted.root and any(_same(each.strip(), cookie) for each in headers.get("cookie", "").split(";"))
        if method not in ("GET", "HEAD"):
            if has_cookie:
                return admitted if origin else Verdict(403, "A change must name its Origin, or bring a Bearer token.")
        elif (offered := parse_qs(query).get("token")) and (self._redeem(offered[-1]) or has_cookie):
            signed_in = {"set-cookie": f"{cookie}; Path={root}/; Max-Age={_A_YEAR}; HttpOnly; SameSite=Lax"}
            if "text/html" not in headers.get("accept", ""):
                return Verdict(headers=signed_in, root=admitted.root)
            others = "&".join(each for each in query.split("&") if not each.startswith("token="))
            place = f"{root}/" + rest.lstrip("/\\") + "?" * bool(others) + others
            return Verdict(303, headers={**signed_in, "location": place})
        elif has_cookie:
            return admitted
        advice = f"To sign in, run `{self.command}` and open the link that it prints."
        return Verdict(401, advice, {"www-authenticate": "Bearer"})

    def _derive(self, purpose: str) -> str:
        return hmac.digest(self.token.encode(), f"{self.name} {purpose}".encode(), "sha256").hex()[:32]

    def _proxies(self) -> list[str]:
        """Some put their own target in the Host header."""
        return [f"https://{name}" for name in self.hosts]

    def _redeem(self, offered: str) -> bool:
        for ticket in self._tickets:
            if _same(offered, ticket):
                self._tickets.remove(ticket)
                return True
        return _same(offered, self.token)


def _split(path: str) -> tuple[str, str]:
    """What has the form of a root, if anything, and the rest."""
    found = _ROOT.match(path)
    return (found[0], path[found.end() :]) if found else ("", path)


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())
