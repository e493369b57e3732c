"""Who is in the chain, by ZooKeeper: an ephemeral, numbered node for each member. The lowest number is the head."""

import contextlib
import logging
import threading
import time
import uuid
from dataclasses import dataclass, field
from typing import Any

from kazoo.client import KazooClient, KazooState
from kazoo.exceptions import KazooException
from kazoo.handlers.threading import KazooTimeoutError
from kazoo.security import make_digest_acl

from monkey import MonkeyError, UsageError
from monkey.train.servers.fence import View

_SESSION = 1.5  # seconds; a ZooKeeper grants no less than two of its ticks
_TIMEOUT = 15
_RETRY = 0.1

logging.getLogger("kazoo").addHandler(logging.NullHandler())


@dataclass(frozen=True)
class Meeting:
    """Where one run's members meet. Its nodes are closed to those who lack the secret."""

    hosts: str
    path: str = field(default_factory=lambda: f"/monkey-train-{uuid.uuid4().hex[:12]}")
    secret: str = field(default_factory=lambda: uuid.uuid4().hex, repr=False)


class Membership:
    """Keeps `view` current. With a name it also keeps that name in the chain: after losing its place, as the tail."""

    def __init__(self, meeting: Meeting, name: str | None = None) -> None:
        self._path, self._secret, self._name = meeting.path, meeting.secret, name
        self.view = View()
        self.reads = self.writes = 0
        self._changed, self._is_closed = threading.Event(), False
        self._lock = threading.Lock()
        try:
            self._client = KazooClient(
                meeting.hosts,
                timeout=_SESSION,
                auth_data=[("digest", f"monkey:{meeting.secret}")],
                default_acl=[make_digest_acl("monkey", meeting.secret, all=True)],
                connection_retry={"max_tries": -1, "max_delay": 0.5},
            )
        except ValueError:
            raise UsageError(f"{meeting.hosts!r} is no ZooKeeper address. Write HOST:PORT[,HOST:PORT...].") from None
        self._client.add_listener(self._note_change)
        try:
            self._client.start(_TIMEOUT)
            if name is None:
                self._client.create(self._path)
                self.writes += 1
        except (KazooTimeoutError, KazooException) as error:
            self.close()
            raise MonkeyError(
                f"Cannot use the ZooKeeper at {meeting.hosts} ({error!r}). Check the address, or give none, to have a "
                "private one started."
            ) from None
        threading.Thread(target=self._follow, daemon=True).start()

    @property
    def is_connected(self) -> bool:
        """While it is not, the session may have expired unheard."""
        return self._client.state == KazooState.CONNECTED

    def refresh(self) -> bool:
        """Returns whether it could. If not, the view stays as it was."""
        with self._lock, contextlib.suppress(KazooException, KazooTimeoutError):
            self._read()
            if self._name and self._name not in self.view.names:
                self._wait(self._client.create_async(f"{self._path}/{self._name}@", ephemeral=True, sequence=True))
                self.writes += 1
                self._read()
            return True
        return False

    def evict(self, name: str) -> None:
        """Without waiting for its session to expire. If it lives, it joins again."""
        for number, member in self.view.members:
            if member == name:
                self._client.delete_async(f"{self._path}/{name}@{number:010}")
                self.writes += 1

    def clear(self) -> None:
        if self.is_connected:
            with contextlib.suppress(KazooException):
                # Or a member that is not yet dead would join again.
                self._client.set_acls(self._path, [make_digest_acl("monkey", self._secret, read=True, delete=True)])
                self._client.delete(self._path, recursive=True)

    def close(self) -> None:
        self._is_closed = True
        self._changed.set()
        self._client.stop()
        self._client.close()

    def _read(self) -> None:
        children = self._wait(self._client.get_children_async(self._path, watch=self._note_change))
        self.reads += 1
        self.view = View(tuple(sorted((int(number), name) for name, number in (each.split("@") for each in children))))

    def _wait(self, request: Any) -> Any:
        return request.get(timeout=_TIMEOUT)

    def _note_change(self, _: object) -> None:
        self._changed.set()  # kazoo's own threads must not block

    def _follow(self) -> None:
        while self._changed.wait() and not self._is_closed:
            self._changed.clear()
            if self.is_connected and not self.refresh():
                time.sleep(_RETRY)
                self._changed.set()


def try_zookeeper(hosts: str) -> None:
    """Raises what a run would, if it cannot reach that ZooKeeper or make a node there."""
    with contextlib.closing(Membership(Meeting(hosts))) as membership:
        membership.clear()
