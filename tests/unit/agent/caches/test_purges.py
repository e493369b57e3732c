"""Telling a purge from a job's own change to an environment that is old."""

import os
import shutil

import pytest

from monkey.agent.caches import inventory
from monkey.agent.caches.purges import SharedInput


@pytest.mark.parametrize(
    ("place", "removed", "is_purge"),
    [("home", "old.dist-info", False), ("home", "old.dist-info/RECORD", True), ("scratch", "old.dist-info", True)],
)
def test_an_upgrade_in_an_old_environment_is_no_purge_in_a_home(tmp_path, monkeypatch, place, removed, is_purge):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    root = tmp_path / place / "env"
    (root / "lib/old.dist-info").mkdir(parents=True)
    (root / "lib/old.dist-info/RECORD").touch()
    inventory.take(str(root), note := str(root / "ready"), 0)
    os.utime(f"{note}.names", (1, 1))
    gone = root / "lib" / removed
    shutil.rmtree(gone) if gone.is_dir() else gone.unlink()
    assert SharedInput("its environment", str(root), note, is_writable=True).was_purged(None) is is_purge
