import os
import sys

import pytest

from monkey.agent import files
from monkey.agent.filesystems import changes
from monkey.agent.filesystems.changes import Changes

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells of changes")


@pytest.fixture
def watched(tmp_path, monkeypatch):
    """Gives a new feed of a folder in `tmp_path`, with nothing yet to tell."""
    monkeypatch.setattr(changes, "_WORTH_WATCHING", 0)
    watcher = Changes()
    watcher.watch(str(tmp_path))

    def feed_of(name, **how):
        (tmp_path / name).mkdir(parents=True, exist_ok=True)
        feed = watcher.feed(str(tmp_path / name), **how)
        assert feed.take() is None
        return feed

    yield feed_of
    watcher.close()


def test_each_feed_is_told_once_of_what_changed_in_its_folder(tmp_path, watched):
    project, control = watched("up/project", within=f"{tmp_path}/up"), watched("control")
    (tmp_path / "up/project/a/b").mkdir(parents=True)
    (tmp_path / "up/project/a/b/model").write_text("made before its folder was watched")
    (tmp_path / "up/beside").touch()
    assert project.take() == {"a", "a/b", "a/b/model", "../beside"}
    assert project.take() == control.take() == set()

    (tmp_path / "up/project/a").rename(tmp_path / "up/project/moved")
    assert project.take() >= {"a", "moved"}
    os.truncate(tmp_path / "up/project/moved/b/model", 1)
    (tmp_path / "up/project/moved/b/model").read_text()
    assert project.take() == {"moved/b/model"}


def test_anything_may_have_changed_after_a_flood_or_a_long_while(tmp_path, watched, monkeypatch):
    feed = watched("project")
    with monkeypatch.context() as long_after:
        long_after.setattr(changes, "_LEAST_BETWEEN_SEARCHES", 0)
        long_after.setattr(changes, "_SECONDS_TO_AN_ENTRY", 0)
        assert feed.take() is None
    assert feed.take() == set()
    for number in range(1500):
        (tmp_path / f"project/{number}").touch()
    assert [feed.take(), feed.take()] == [None, None]


@pytest.mark.parametrize("lacking", ["linux", "watches"])
def test_a_folder_that_cannot_be_watched_is_always_searched(watched, monkeypatch, lacking):
    if lacking == "linux":
        monkeypatch.setattr(files, "linux_libc", lambda: None)
    else:
        monkeypatch.setattr(changes, "_MOST_FOLDERS", 1)
    assert watched("project").take() is None
