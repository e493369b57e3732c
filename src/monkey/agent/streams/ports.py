"""Connections to a job's servers, made on its own node. Its containers share that node's network."""

from __future__ import annotations

import contextlib
import functools
import os
import pwd
import socket
from typing import TYPE_CHECKING

from .. import files, processes
from .opening import NOT_YET, NoStream, Opened

if TYPE_CHECKING:
    from ..site.facts import Facts
    from ..site.member import Member

_LISTENING = "0A"
_FIRST_PERSON = 1000  # Lower ids are the system's, such as that of Docker's proxy for a published port.


def note_taken(member: Member) -> None:
    """Call it just before the command starts. What listens then is not the job's, whoever owns it."""
    taken = []
    for port in member.order.ports:
        if inodes := [inode for _, inode in _listeners(port) if _mark_of_holder(inode) != member.record.facts["token"]]:
            member.note(
                f"port {port} is in use on {socket.gethostname()} already, so give the job's server another, "
                f"and reach that with `monkey forward {member.order.job} PORT`"
            )
            taken += inodes
    if taken:
        member.record.add(taken_ports=taken)


def connect(port: int, facts: Facts) -> Opened:
    """A server may listen on the node's own name alone, as those in a Slurm job are often told to."""
    host = socket.gethostname()
    if stranger := _stranger_on(port, facts):
        raise NoStream(f"port {port} on {host} is in use by {stranger}; give the job's server another")
    for address in ("127.0.0.1", "::1", host):
        with contextlib.suppress(OSError):
            return Opened(_dial(address, port), {})
    raise NoStream(f"nothing listens on port {port} of {host}", NOT_YET)


def connect_to_ray(control: str) -> Opened:
    """To the dashboard, by what `monkey_ray.py` wrote. The answer has the token that it asks for."""
    if not (place := files.read_json(f"{control}/ray/dashboard.json")):
        raise NoStream("its Ray cluster is still starting", NOT_YET)
    with open(f"{control}/ray/token") as file:
        token = file.read()
    try:
        return Opened(_dial(place["host"], place["port"]), {"token": token})
    except ConnectionRefusedError:
        raise NoStream("its Ray has no dashboard; that needs `ray[default]` in the job's requirements") from None


def _dial(address: str, port: int) -> socket.socket:
    connection = socket.create_connection((address, port), 10)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def _stranger_on(port: int, facts: Facts) -> str | None:
    """On a shared node another may have the port. It must not be sent the job's cookies, or be taken for the job."""
    for uid, inode in _listeners(port):
        if uid != os.geteuid() and uid >= _FIRST_PERSON:
            with contextlib.suppress(KeyError):  # The ids of a rootless container have no name.
                return f"another user, {pwd.getpwuid(uid).pw_name}"
        if _mark_of_holder(inode) not in (None, processes.CORE, facts["token"]):
            return "another job"
        if inode in facts.get("taken_ports", ()):
            return "a program that had it before the job began"
    return None


def _listeners(port: int) -> set[tuple[int, str]]:
    """Their user ids and inodes, where Linux tells. It lists them first, and the other sockets may be very many."""
    found = set()
    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        with contextlib.suppress(OSError), open(table) as rows:
            next(rows, None)
            for row in map(str.split, rows):
                if row[3] != _LISTENING:
                    break
                if row[1].endswith(f":{port:04X}"):
                    found.add((int(row[7]), row[9]))
    return found


@functools.lru_cache(maxsize=64)
def _mark_of_holder(inode: str) -> str | None:
    """The token of the member that has this socket open. None if no member has, as far as can be seen."""
    prefix = f"{processes.MARK}=".encode()
    for pid in filter(str.isdigit, os.listdir("/proc")):
        variables = processes.read(f"/proc/{pid}/environ").split(b"\0")
        if mark := next((each[len(prefix) :] for each in variables if each.startswith(prefix)), None):
            with contextlib.suppress(OSError):
                if any(
                    _target(f"/proc/{pid}/fd/{name}") == f"socket:[{inode}]" for name in os.listdir(f"/proc/{pid}/fd")
                ):
                    return mark.decode(errors="replace")
    return None


def _target(link: str) -> str | None:
    with contextlib.suppress(OSError):
        return os.readlink(link)
    return None
