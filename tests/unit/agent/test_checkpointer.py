"""When a set of files counts as quiet. The job's writes are played into the checkpointer's pause."""

import contextlib
import os
from pathlib import Path

import pytest

from monkey.agent import processes
from monkey.agent.checkpointer import Checkpointer
from monkey.agent.manifest import EMPTY
from monkey.agent.member import Member
from monkey.agent.order import Order
from monkey.agent.record import Record
from monkey.agent.site import Site
from monkey.agent.workspace import Workspace


@pytest.fixture
def attempt(tmp_path, monkeypatch):
    """Tries a checkpoint of the current folder while `meanwhile` happens. Gives the obstacle, or None."""
    site = Site(str(tmp_path))
    site.create()
    record = Record.claim(f"{tmp_path}/record", attempt=1, rank=0, token="token")
    workspace = Workspace(Member(site.launch("j.1"), Order("j.1", "j", 1, ["true"], EMPTY, persist=["out"]), record))
    workspace.prepare(contextlib.ExitStack())
    monkeypatch.chdir(f"{workspace.root}/out")
    for name in ("model", "train.log"):
        Path(name).write_text("first")

    def attempt(meanwhile=lambda: None, healthy=True):
        checkpointer = Checkpointer(workspace, lambda: [processes.find(os.getpid())], lambda: healthy)
        checkpointer._pause = lambda seconds: meanwhile()
        obstacle = checkpointer._try_when_quiet(0)
        assert bool(workspace.checkpoints.held_by("j.1")) == (obstacle is None)
        return obstacle

    return attempt


@pytest.mark.parametrize(
    "change",
    [
        lambda: Path("model").write_text("second"),
        lambda: Path("model").unlink(),
        lambda: Path("optimizer").touch(),
        lambda: Path("train.log").write_text(""),
    ],
)
def test_a_change_keeps_it_back(attempt, change):
    assert attempt(change) == "the persisted files keep changing"
    assert attempt() is None


def test_an_open_file_keeps_it_back(attempt):
    with open("model", "r+"):
        assert attempt() == "`out/model` is open for writing"


@pytest.mark.parametrize(("name", "mode"), [("train.log", "w"), ("history", "a"), ("events.out.tfevents.1.host", "w")])
def test_a_growing_log_does_not(attempt, name, mode):
    with open(name, mode, buffering=1) as log:
        assert attempt(lambda: log.write("line\n")) is None


def test_a_command_that_was_signalled_gets_none(attempt):
    assert attempt(healthy=False)
