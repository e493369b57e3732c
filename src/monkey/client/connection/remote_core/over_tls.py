"""A team's core. It is believed if it has the certificate that the token names, or else one that the system trusts."""

import hashlib
import re
import socket
import ssl
import time
from urllib.parse import urlsplit

from monkey.client.connection.watch import NOTE_AFTER, Watch, Watched, note
from monkey.common.errors import MonkeyError, UsageError

_TO_CONNECT = 15
_TO_COME_BACK = 300  # a command that is under way sits out a restart


class OverTls:
    def __init__(self, address: str, token: str) -> None:
        try:
            parts = urlsplit(address)
            self._host, self._port = parts.hostname or "", parts.port or 443
            if not self._host or "@" in parts.netloc or parts.path.strip("/") or parts.query:
                raise ValueError
        except ValueError:
            raise UsageError("Write MONKEY_CORE as https://HOST:PORT, with the token in MONKEY_TOKEN.") from None
        if not (found := re.fullmatch(r"(monkey_[0-9a-f]{48})(?:\.([0-9a-f]{64}))?", token)):
            fault = "is not a whole token" if token else "is not set"
            raise UsageError(f"MONKEY_TOKEN {fault}. An admin of {address} issues one: monkey core token issue NAME")
        self.address = address.rstrip("/") + ("" if parts.port else ":443")  # which is not the core's usual port
        self.headers = f"Host: {parts.netloc}\r\nAuthorization: Bearer {found[1]}\r\n"
        self._fingerprint: str | None = found[2]
        self._timeout = 0
        self._unchecked = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._unchecked.check_hostname, self._unchecked.verify_mode = False, ssl.CERT_NONE
        self._checked: ssl.SSLContext | None = None  # loading the system's authorities is slow

    def connect(self, *, autostart: bool) -> socket.socket:
        began = time.monotonic()
        deadline = began + self._timeout * autostart  # Who would not start a core does not wait for one.
        while True:
            try:
                connection = self._believed()
            except ssl.SSLCertVerificationError as error:
                raise MonkeyError(
                    f"The certificate of {self.address} is not the one that your token names, and this machine does "
                    f"not trust it ({error.verify_message}). The token was not sent. Check the address. If a private "
                    "authority signs it, set SSL_CERT_FILE to that authority's certificate. Or ask an admin to mend "
                    "the certificate, or for a new token."
                ) from None
            except (OSError, UnicodeError) as error:
                if time.monotonic() >= deadline:
                    raise MonkeyError(
                        f"Cannot reach the core at {self.address}: {getattr(error, 'strerror', None) or error}. Check "
                        "MONKEY_CORE and your network, or have an admin run `monkey core start` there."
                    ) from None
                if time.monotonic() >= began + NOTE_AFTER:
                    note(f"The core at {self.address} does not answer. Still waiting.")
                time.sleep(0.5)
            else:
                self._timeout = _TO_COME_BACK
                return connection

    def for_typing(self, connection: socket.socket) -> socket.socket:
        return connection

    def renew(self) -> None:
        pass

    def hung_up(self) -> str:
        return "An admin may find why in its monkey.log."

    def _believed(self) -> ssl.SSLSocket:
        if self._fingerprint and not self._checked:
            connection = self._dial(self._unchecked)
            if hashlib.sha256(connection.getpeercert(binary_form=True) or b"").hexdigest() == self._fingerprint:
                return connection
            connection.close()
        self._checked = self._checked or ssl.create_default_context()
        return self._dial(self._checked)

    def _dial(self, context: ssl.SSLContext) -> ssl.SSLSocket:
        with socket.create_connection((self._host, self._port), _TO_CONNECT) as plain:
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            plain.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)  # a laptop that slept is not told of a break
            idle = getattr(socket, "TCP_KEEPIDLE", None) or getattr(socket, "TCP_KEEPALIVE")  # noqa: B009
            for option, value in ((idle, 30), (socket.TCP_KEEPINTVL, 10), (socket.TCP_KEEPCNT, 3)):
                plain.setsockopt(socket.IPPROTO_TCP, option, value)
            connection = context.wrap_socket(plain, server_hostname=self._host, do_handshake_on_connect=False)
        try:
            # The system takes a connection for a core that is busy or frozen, but the handshake needs the core itself.
            Watched(connection, Watch(self.address)).wait_for(connection.do_handshake)
        except BaseException:
            connection.close()
            raise
        connection.settimeout(None)
        return connection
