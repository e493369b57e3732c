"""A node's view is made stale here by taking away what the writer recorded."""

import os
import time
from pathlib import Path

import pytest

from monkey.agent.filesystems import netfs, written
from monkey.agent.server import launches
from monkey.agent.site.layout import Site
from monkey.agent.site.record import Record
from monkey.providers.base.reports import read_report

DIGEST = "a" * 64


@pytest.fixture
def launch(tmp_path):
    """One that has ended on another node, with a log and a checkpoint."""
    site = Site(str(tmp_path))
    site.create()
    launch = site.launch("job.1")
    os.makedirs(launch.folder)
    os.makedirs(launch.logs)
    Path(launch.stream_path(1, 0, "log")).write_text("the whole log")
    site.checkpoints("job").commit(launch.name, DIGEST, attempt=1)
    record = Record.claim(launch.record_path(1, 0), attempt=1, rank=0, host="another", runner=[1, 1])
    record.add(ending={"cause": "exited", "at": 0, "code": 1}, done=True, written=written.describe(launch, 1, 0))
    return launch


def seen(launch):
    return read_report(launches.report(launch), "")


def test_a_launch_is_not_done_until_its_whole_log_shows(launch):
    log = Path(launch.stream_path(1, 0, "log"))
    log.write_text("the")
    assert not seen(launch).done
    log.write_text("the whole log")
    assert seen(launch).done and not seen(launch).members[0].cut_streams


def test_nor_until_its_last_checkpoint_does(launch):
    checkpoints = launch.site.checkpoints("job")
    checkpoints.commit(launch.name, "b" * 64, attempt=1)
    assert not seen(launch).done
    checkpoints.commit(launch.name, DIGEST, attempt=1)
    assert seen(launch).done


def test_what_no_cache_can_be_hiding_is_reported_as_lost(launch, monkeypatch):
    os.unlink(launch.stream_path(1, 0, "log"))
    later = time.time() + netfs.LONGEST_LAG + 1
    monkeypatch.setattr(time, "time", lambda: later)
    assert seen(launch).done and seen(launch).members[0].cut_streams == ("log",)
