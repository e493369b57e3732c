"""Backups of a home that changes meanwhile, from either database."""

import contextlib
import os
from dataclasses import replace
from pathlib import Path

import pytest

from monkey.agent import files
from monkey.agent.site.layout import Site
from monkey.agent.storage import trees
from monkey.agent.storage.manifest import FILE, Entry
from monkey.common.errors import MonkeyError, UsageError
from monkey.common.home import Home
from monkey.core.backup.backup import back_up
from monkey.core.backup.restore import restore
from monkey.core.jobs.details import Details
from monkey.core.jobs.model import Checkpoint
from monkey.core.launches.checkpoints import HOLDER
from monkey.core.store.db import copies
from monkey.core.store.db.changes import Changes
from monkey.core.store.db.database import Database
from monkey.core.store.db.opening import open_home
from tests.harness import files_in
from tests.unit.core.samples import job, running


def snapshot(store, content):
    with store.writer() as writer:
        return writer.add_tree({"file": Entry(FILE, writer.add_bytes(content), len(content), 0o600)}).ref


def checkpoint(home, content):
    checkpoints = Site(home.site).checkpoints("j1")
    checkpoints.commit(HOLDER, digest := snapshot(checkpoints.store, content))
    checkpoints.prune()
    return digest


def submit(home, db, number, **fields):
    site, name = Site(home.site), f"spec{number}"
    spec = {"project": "p", "origin": "/", "code": snapshot(site.store, b"code %d" % number)}
    made = replace(running(job(number)), **fields)
    new = {made.id: Details("name", "p", "", ["true"], name)}
    db.write(Changes(jobs={made.id: (None, made)}, new=new, specs={name: spec}))
    os.makedirs(site.launch(made.live.name).logs)
    Path(site.launch(made.live.name).stream_path(1, 0, "log")).write_text(f"log {number}")


def restored(folder, name):
    """The code and checkpoint of each job in a new home."""
    home = Home(str(folder.parent / name))
    home.create()
    assert restore(home, str(folder))["damaged"] == []
    site = Site(home.site)
    with contextlib.closing(Database(open_home(home, on_network=False))) as db:
        return {
            each.id: (
                trees.read(site.store, db.spec(details.spec).code, "file"),
                each.checkpoint and trees.read(site.store_for(each.id), each.checkpoint, "file"),
            )
            for each, details in db.newest(None)
        }


def test_a_backup_is_of_one_moment_whatever_happens_meanwhile(home, db, tmp_path, monkeypatch):
    first = checkpoint(home, b"step 1")
    submit(home, db, 1, checkpoint=first, checkpoints=(Checkpoint(1, first, 1),))
    submit(home, db, 2)
    take = copies.snapshot

    def take_and_go_on(*arguments):
        take(*arguments)
        submit(home, db, 3)  # an upload is not held up
        db.delete(["j2"])
        files.remove(Site(home.site).launch("j2.1").logs)
        with pytest.raises(files.Busy), Site(home.site).store.lock(shared=False, timeout=0):
            pytest.fail("gc could have removed the code of j2")
        for step in (b"step 2", b"step 3"):  # and the first is dropped
            checkpoint(home, step)

    monkeypatch.setattr(copies, "snapshot", take_and_go_on)
    assert back_up(home, str(tmp_path / "backup"), True)["damaged"] == []
    assert restored(tmp_path / "backup", "new") == {"j1": (b"code 1", b"step 3"), "j2": (b"code 2", None)}


@pytest.mark.parametrize("url", ["postgresql"], indirect=True)
def test_the_history_is_read_in_one_transaction(home, db, tmp_path, monkeypatch):
    submit(home, db, 1)
    tables = copies.metadata.sorted_tables

    class Interrupted(list):
        def __iter__(self):
            for number, table in enumerate(tables, 2):
                yield table
                submit(home, db, number)

    monkeypatch.setattr(copies, "metadata", type("Metadata", (), {"sorted_tables": Interrupted(tables)}))
    back_up(home, str(tmp_path / "backup"), True)
    assert list(restored(tmp_path / "backup", "new")) == ["j1"]


def test_a_second_backup_copies_what_is_new_and_never_spoils_the_first(home, db, tmp_path, monkeypatch):
    folder = tmp_path / "backup"
    Path(home.providers_file).write_text("providers: []")
    os.mkdir(home.join("private"))
    Path(home.join("private", "a")).write_text("t0p-secret")
    for number in (1, 2):
        submit(home, db, number)
    back_up(home, str(folder), True)
    log = folder / "site/logs/j1.1/1.0.log"
    inode = log.stat().st_ino
    assert sorted(files_in(folder / "home")) == ["private/a", "providers.yml"]
    db.delete(["j2"])
    submit(home, db, 3)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(files, "sync_folder", lambda _: 1 / 0)
        back_up(home, str(folder), False)
    assert sorted(restored(folder, "first")) == ["j1", "j2"]
    back_up(home, str(folder), False)
    assert sorted(restored(folder, "second")) == ["j1", "j3"]
    assert log.stat().st_ino == inode and (tmp_path / "second/site/logs/j3.1/1.0.log").read_text() == "log 3"
    assert not {"t0p-secret", "code 2", "log 2"} & set(files_in(folder).values())


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
def test_damage_and_wrong_folders_are_told_of(home, db, tmp_path):
    for number in (1, 2):
        submit(home, db, number)
    store = Site(home.site).store
    Path(store.blob_path(trees.find(store, db.spec("spec2").code, "file").ref)).write_text("rot")
    assert back_up(home, str(tmp_path / "backup"), True)["damaged"] == [db.spec("spec2").code]
    for folder, why in ((home.join("inside"), "inside the home"), (str(tmp_path), "holds other files")):
        with pytest.raises(UsageError, match=why):
            back_up(home, folder, True)
    with pytest.raises(UsageError, match="is not a folder that"):
        restore(home, str(tmp_path))
    with pytest.raises(MonkeyError, match="has a history"):
        restore(home, str(tmp_path / "backup"))
    db.write(Changes(settings={"core_id": "another"}))
    with pytest.raises(UsageError, match="backup of another home"):
        back_up(home, str(tmp_path / "backup"), True)
