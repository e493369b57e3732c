"""This host's addresses and ports, and a line to another runner."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import hmac
import json
import random
import socket
import sys
from typing import Any

from ..wire import Channel

LOCAL_BRIDGES = ("docker", "br-", "virbr", "veth", "cni", "podman")  # interfaces that lead to no other host
_GET_ADDRESS = 0x8915
_KEEPALIVE = {"TCP_KEEPIDLE": 15, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 6, "TCP_USER_TIMEOUT": 45_000}
_LONGEST_LINE = 1 << 20


def interfaces() -> dict[str, str]:
    """Each IPv4 address and its interface, the likeliest to be reachable first."""
    found = {}
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        for _, name in socket.if_nameindex() if sys.platform == "linux" else ():
            with contextlib.suppress(OSError):
                found[socket.inet_ntoa(fcntl.ioctl(probe, _GET_ADDRESS, name.encode().ljust(40, b"\0"))[20:24])] = name
    if not found:
        with contextlib.suppress(OSError):
            found = dict.fromkeys(socket.gethostbyname_ex(socket.gethostname())[2], "")
    found.setdefault("127.0.0.1", "")
    return dict(sorted(found.items(), key=lambda each: (each[0].startswith("127."), each[1].startswith(LOCAL_BRIDGES))))


def reserve_port() -> socket.socket:
    """Below the range from which outgoing connections take theirs, so that it stays free once this is closed."""
    holder = socket.socket()
    while True:
        with contextlib.suppress(OSError):
            holder.bind(("", random.SystemRandom().randrange(20000, 32000)))
            return holder


class Line:
    """JSON messages, between two ends that have shown each other the gang's key."""

    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self._reader = connection.makefile("rb")
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)  # a machine that loses power says nothing
        for name, value in _KEEPALIVE.items():
            if hasattr(socket, name):
                connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)

    def greet(self, key: str, *, leads: bool) -> bool:
        """Whether the other end knows the key, which itself never travels."""

        def proof(challenge: object, of_leader: bool) -> str:
            return hmac.new(key.encode(), f"{challenge} {of_leader}".encode(), hashlib.sha256).hexdigest()

        self.socket.settimeout(30)
        challenge = random.SystemRandom().getrandbits(128)
        self.send(challenge=challenge)
        self.send(proof=proof(self.receive().get("challenge"), leads))
        given = ascii(self.receive().get("proof"))
        self.socket.settimeout(None)
        return hmac.compare_digest(given, ascii(proof(challenge, not leads)))

    def send(self, **message: object) -> None:
        with contextlib.suppress(OSError):  # whoever is reading finds that out
            self.socket.sendall(json.dumps(message).encode() + b"\n")

    def receive(self) -> dict[str, Any]:
        """Empty once the other end has gone."""
        try:
            message = json.loads(self._reader.readline(_LONGEST_LINE))
        except (OSError, ValueError, RecursionError):
            return {}
        return message if isinstance(message, dict) else {}

    def channel(self) -> Channel:
        """For files, in place of `send` and `receive`."""
        return Channel(self._reader, self.socket.makefile("wb"))

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        self._reader.close()
        self.socket.close()
