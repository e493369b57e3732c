"""Forwards that outlive the command that asked for them. Each is a process, which ends with its job.

It is found by a socket in the home, on which it says what it forwards and can be told to stop.
"""

import contextlib
import glob
import hashlib
import itertools
import json
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Sequence

from monkey.agent import files
from monkey.client.connection.client import Client
from monkey.client.connection.sockets import dial
from monkey.client.ports import listening
from monkey.client.ports.forward import Forward, Mapping
from monkey.client.reporter import Reporter
from monkey.common.errors import MonkeyError, UsageError
from monkey.common.home import Home

_TAG = 12  # characters, in a socket's name


def start(client: Client, mapping: Mapping) -> Mapping:
    """In place of any before for that port of the job. It returns once the port is open here."""
    before = find(client, mapping.job)
    if same := next((each for each in before if _is_like(each, mapping) and mapping.local in (0, each.local)), None):
        return same
    return _spawn(client, mapping, wait=False)


def choose(client: Client, ports: Sequence[int]) -> dict[int, int]:
    """The local port for each. Call it before the submit, since a job on this machine takes its ports at once."""
    promised = {each.local for each in find(client)}
    chosen: dict[int, int] = {}
    for port in ports:
        others = {*promised, *chosen.values(), *(set(ports) - {port})}
        candidates = itertools.chain([port], range(port + 1 if port >= 1024 else 8000, 1 << 16), range(8000, port))
        chosen[port] = next(each for each in candidates if each not in others and listening.is_free(each))
    return chosen


def start_for(client: Client, job: str, chosen: dict[int, int], reporter: Reporter) -> None:
    """For a job that was just submitted. Each port opens here once the job runs."""
    for port, local in chosen.items():
        _spawn(client, mapping := Mapping(job, port, local), wait=True)
        fault = "is in use" if port >= 1024 else "is in use or not allowed"
        said = f"Port {port} of {job}" if local == port else f"Port {port} {fault} on this machine, so {job}'s"
        reporter.note(f"{said} will be at {mapping.url} while it runs.")


def find(client: Client, job: str | None = None) -> list[Mapping]:
    found = (_ask(path, b"?") for path in sorted(glob.glob(glob.escape(_path(client.home, "0" * _TAG)[:-_TAG]) + "*")))
    return [each for each in found if each and job in (None, each.job)]


def stop(client: Client, mapping: Mapping) -> None:
    """It returns once the port is free."""
    _ask(_path_of(client.home, mapping), b"!")


def _is_like(one: Mapping, other: Mapping) -> bool:
    return (one.port, one.rank) == (other.port, other.rank)


def _path(home: Home, tag: str) -> str:
    return home.socket(f"port-{tag}")


def _path_of(home: Home, mapping: Mapping) -> str:
    return _path(home, hashlib.sha256(f"{mapping.job} {mapping.rank} {mapping.port}".encode()).hexdigest()[:_TAG])


def _ask(path: str, request: bytes) -> Mapping | None:
    with contextlib.suppress(OSError, ValueError):
        if connection := dial(path):
            with connection, connection.makefile("rb") as answer:
                connection.sendall(request)
                return Mapping(**json.loads(answer.read()))
    return None


def _spawn(client: Client, mapping: Mapping, *, wait: bool) -> Mapping:
    """It returns once the process can be found. The shell leaves at once, so the caller has no child to wait for."""
    env = {name: value for name, value in os.environ.items() if name not in client.secrets}
    program = [sys.executable, "-m", __name__, json.dumps(vars(mapping)), "wait" * wait]
    said = subprocess.run(
        ["/bin/sh", "-c", '"$@" &', "sh", *program],
        cwd="/",
        env={**env, "MONKEY_HOME": client.home.path},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ).stdout
    if not said:
        raise MonkeyError(f"A port of {mapping.job} could not be forwarded. `monkey forward {mapping.job}` says why.")
    if "error" in (answer := json.loads(said)):
        raise (UsageError if answer["is_usage"] else MonkeyError)(answer["error"])
    return Mapping(**answer)


def _answer(forward: Forward, control: socket.socket, path: str) -> None:
    while True:
        with contextlib.suppress(OSError), control.accept()[0] as asker:
            asker.settimeout(5)
            if asker.recv(1) == b"!":
                forward.close()
                files.remove(path)
                os._exit(0)
            asker.sendall(json.dumps(vars(forward.mapping)).encode())


def _main(mapping: Mapping, *, wait: bool) -> None:
    client = Client()
    forward, path = Forward(client, mapping, lambda _: None), _path_of(client.home, mapping)
    try:
        if not wait:
            forward.open()
    except MonkeyError as error:
        print(json.dumps({"error": str(error), "is_usage": isinstance(error, UsageError)}))
        return
    stop(client, mapping)
    files.remove(path)
    control = socket.create_server(path, family=socket.AF_UNIX)
    threading.Thread(target=_answer, args=(forward, control, path), daemon=True).start()
    with contextlib.suppress(BrokenPipeError):
        os.write(1, json.dumps(vars(forward.mapping)).encode())
    os.dup2(2, 1)
    try:
        forward.follow(lambda: os.path.exists(path) and os.path.isdir(client.home.path))
    finally:
        files.remove(path)


if __name__ == "__main__":
    _main(Mapping(**json.loads(sys.argv[1])), wait=bool(sys.argv[2]))
