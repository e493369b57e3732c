"""Two hosts whose flocks know nothing of each other."""

import contextlib
import fcntl
import os
import socket
import time
from pathlib import Path

import pytest

from monkey.agent import files
from monkey.agent.filesystems import locks
from monkey.agent.storage import transfer
from monkey.agent.storage.store import Store


@pytest.fixture
def on(tmp_path, monkeypatch):
    locked = files.locked
    monkeypatch.setattr(files, "locked", lambda path, **how: locked(f"{path}@{socket.gethostname()}", **how))

    def take(host, **how):
        monkeypatch.setattr(socket, "gethostname", lambda: host)
        return locks.held(str(tmp_path / "lock"), across_hosts=True, timeout=0, **how)

    return take


def is_granted(lock):
    with contextlib.suppress(files.Busy), lock:
        return True
    return False


def test_sharers_admit_each_other_and_nobody_else_is_admitted(on):
    with on("node-1", shared=True):
        assert is_granted(on("node-2", shared=True)) and not is_granted(on("node-2"))
    with on("node-1"):
        assert not is_granted(on("node-2", shared=True)) and not is_granted(on("node-2"))
    assert is_granted(on("node-2"))


def test_a_holder_that_stands_still_loses_its_lock_and_finds_out(on, tmp_path, monkeypatch):
    with on("node-1"):
        locks.confirm()
        (claim,) = tmp_path.glob(".lock.held-*")
        os.utime(claim, (time.time() - 100,) * 2)
        assert is_granted(on("node-2"))
        later = time.time() + 100
        monkeypatch.setattr(time, "time", lambda: later)
        with pytest.raises(OSError, match="lapsed"):
            locks.confirm()


def test_a_dead_holder_on_the_same_host_delays_nobody(on, tmp_path):
    (tmp_path / ".lock.held-alone-0-node-1").touch()
    assert not is_granted(on("node-2"))
    assert is_granted(on("node-1"))


def test_a_file_system_without_flock_is_locked_all_the_same(tmp_path, monkeypatch):
    flock, path = fcntl.flock, str(tmp_path / "lock")

    def refuse_it_there(descriptor, operation):
        if os.path.samestat(os.fstat(descriptor), os.stat(path)):
            raise OSError(524, "not supported")
        flock(descriptor, operation)

    monkeypatch.setattr(fcntl, "flock", refuse_it_there)
    with locks.held(path, across_hosts=True):
        assert not is_granted(locks.held(path, across_hosts=True, timeout=0))


def test_a_blob_that_another_host_is_receiving_is_left_to_it(tmp_path):
    store, digest = Store(str(tmp_path), is_remote=True), "a" * 64
    with store.lock():
        theirs = Path(store.temporary_path(f"{digest}.0.another-host.part"))
        theirs.write_text("so far")
        assert transfer._inherit(store, [theirs.name], digest, store.temporary_path("ours")) == len("so far")
        assert not theirs.samefile(store.temporary_path("ours"))
