"""Telling a frozen core from a busy one, and from a long request. The limits are made short."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys

import pytest

from monkey import MonkeyError
from monkey.client.connection import maintenance, requests, sockets, watch
from monkey.client.connection.client import Client
from monkey.client.reporter import Reporter
from monkey.common.home import Home

# It answers a request once it has spent a second as its path says. It answers pings only while it `waits`.
CORE = """
import os, socket, sys, time
listener = socket.socket(fileno=int(os.environ["LISTENER"]))
def answer(asker): asker.sendall(b"HTTP/1.0 200 OK\\r\\nContent-Length: 2\\r\\n\\r\\n{}")
print(flush=True)
asker = listener.accept()[0]
how, end = asker.recv(999).split()[1], time.monotonic() + 1
while how == b"/v1/computes" and time.monotonic() < end: pass
while how == b"/v1/waits" and time.monotonic() < end: answer(listener.accept()[0])
if how in (b"/v1/computes", b"/v1/waits"): answer(asker)
time.sleep(600)
"""


@pytest.fixture
def home(tmp_path, monkeypatch):
    limits = {"INTERVAL": 0.03, "NOTE_AFTER": 0.06, "SUSPENDED_LIMIT": 0.1, "IDLE_LIMIT": 0.5, "UNSEEN_LIMIT": 0.2}
    for name, seconds in limits.items():
        monkeypatch.setattr(watch, name, seconds)
    for module in (requests, sockets):
        monkeypatch.setattr(module, "INTERVAL", 0.03)
    monkeypatch.setattr(Reporter, "_said", set())
    (made := Home(str(tmp_path / "home"))).create()
    return made


@pytest.fixture
def core(home):
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(home.socket())
        listener.listen(4)
        argv, env = [sys.executable, "-c", CORE, "-m", "monkey.core", home.path], {"LISTENER": str(listener.fileno())}
        with subprocess.Popen(argv, env=env, pass_fds=[listener.fileno()], stdout=subprocess.PIPE) as process:
            with open(home.core_record, "w") as record:
                json.dump({"pid": process.pid}, record)
            process.stdout.readline()
            yield process
            process.kill()


def ask(home, path):
    return Client(home, autostart=False, environ={}).get(path)


def test_a_long_request_is_waited_for(home, core):
    assert ask(home, "waits") == {}


def test_a_busy_core_is_waited_for_and_named(home, core, capsys):
    assert ask(home, "computes") == {}
    assert f"(process {core.pid}) is busy" in capsys.readouterr().err


def test_a_core_that_does_nothing_is_given_up_also_once_its_queue_is_full(home, core):
    with pytest.raises(watch.Frozen, match=f"process {core.pid}"):
        ask(home, "hangs")
    with contextlib.ExitStack() as held:
        with contextlib.suppress(BlockingIOError):
            while waiting := sockets.dial(home.socket()):
                held.enter_context(waiting)
        with pytest.raises(watch.Frozen):
            ask(home, "hangs")


def test_a_real_core_that_is_suspended_is_given_up_and_then_stopped(monkey, home):
    os.kill(pid := monkey.json("core", "start")["pid"], signal.SIGSTOP)
    with pytest.raises(watch.Frozen, match="it is suspended"):
        ask(home, "core")
    assert maintenance.stop_core(home)
    assert monkey.json("core", "start")["pid"] != pid


def test_a_pid_that_is_no_longer_the_cores_is_not_killed(home, core):
    with subprocess.Popen(["sleep", "600"]) as other:
        with open(home.core_record, "w") as record:
            json.dump({"pid": other.pid}, record)
        with pytest.raises(MonkeyError, match="cannot be seen"):
            maintenance.stop_core(home)
        assert other.poll() is None
        other.kill()
