import errno
import fcntl
import os
import sys

import pytest

from monkey.agent import files


@pytest.fixture
def synced(monkeypatch):
    """The inodes that were given to fsync, and to macOS's F_FULLFSYNC, in order."""
    calls = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: calls.append(("fsync", os.fstat(descriptor).st_ino)))
    monkeypatch.setattr(fcntl, "fcntl", lambda descriptor, what: calls.append((what, os.fstat(descriptor).st_ino)))
    return calls


def test_a_folder_of_many_files_has_each_synced_and_no_other(tmp_path, synced):
    (tmp_path / "below").mkdir()
    for number in range(100):
        (tmp_path / f"below/{number}").touch()
    expected = sorted(path.stat().st_ino for path in [tmp_path, *tmp_path.rglob("*")])
    (tmp_path / "link").symlink_to("nowhere")
    os.mkfifo(tmp_path / "pipe")
    files.sync_folder(str(tmp_path))
    assert sorted(inode for _, inode in synced) == expected


def test_on_macos_a_batch_ends_with_one_flush_of_the_drive(tmp_path, synced, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    files.write_atomically(f"{tmp_path}/a", b"")
    files.sync_paths([f"{tmp_path}/a", f"{tmp_path}/a", str(tmp_path)])
    assert [how for how, _ in synced] == [51, 51, "fsync", "fsync", 51]


def test_a_macs_network_volume_gets_a_plain_sync(tmp_path, synced, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOTSUP, "not on this volume")

    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(fcntl, "fcntl", refuse)
    files.sync_path(str(tmp_path))
    assert [how for how, _ in synced] == ["fsync"]
