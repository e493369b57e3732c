"""What a site frees, and what it must not. No lock is held for a job here, as if each ran on another node."""

import os
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from monkey.agent import files
from monkey.agent.caches import cache, env_cache, housekeeping, inputs, inventory
from monkey.agent.caches.datasets import Datasets
from monkey.agent.server import launches
from monkey.agent.site.layout import Site
from monkey.agent.site.member import Member
from monkey.agent.site.order import Order, Private
from monkey.agent.site.record import Record
from tests.unit.agent.snapshots import take


@pytest.fixture
def site(tmp_path):
    site = Site(str(tmp_path / "site"), is_remote=True)
    site.create()
    yield site
    files.remove(site.path)


def snapshot(site, **contents):
    folder = Path(site.path).parent / files.unique_name()
    (folder / "d").mkdir(parents=True)
    for name, content in contents.items():
        (folder / "d" / name).write_text(content)
    return take(site.store, folder)


def member_of(site, name, **ordered):
    order = Order(f"{name}.1", name, 1, ["true"], ordered.pop("code", None) or snapshot(site), **ordered)
    launch = site.launch(order.launch)
    launch.write(order, Private())
    assert not inputs.lacking(site, order)
    return Member(launch, order, Record.claim(launch.record_path(1, 0), attempt=1, rank=0, token=name, leader=[1, 1]))


def laid_out(site, member):
    datasets, wanted = Datasets(site), member.order.data
    generation = datasets.choose(wanted.values())
    path = Path(datasets.provide(generation, wanted["d"]))
    member.record.add(datasets={"generation": generation, "snapshots": wanted})
    return path


def environment(member, key="key"):
    def build(folder, _):
        Path(folder, "lib").mkdir(parents=True)
        Path(folder, "lib/module").write_text("x" * 1000)
        os.utime(f"{folder}/lib/module", (0, 0))

    return Path(env_cache.provide(member, f"{member.site.path}/envs/{key}", "test", build))


def release(member):
    files.remove(member.launch.folder)


def tidy(site, limit=None, drop=()):
    return housekeeping.tidy(site, limit, list(drop), [], [])


def test_nothing_that_a_running_job_uses_is_freed(site):
    member = member_of(site, "j1", data={"d": snapshot(site, file="data")})
    data, built = laid_out(site, member), environment(member)
    tidy(site, 0, site.store.tops())
    housekeeping.collect_garbage(site, [], {"j1"}, caches=True)
    assert (data / "file").read_text() == "data" and (built / "lib/module").exists()
    assert not inputs.lacking(site, member.order)
    release(member)
    tidy(site, 0, site.store.tops())
    assert not (
        data.exists()
        or built.exists()
        or site.store.has_tree(member.order.data["d"])
        or list(Path(site.path).glob("datasets/*/files/*"))
    )


def test_a_snapshot_goes_without_what_an_only_copy_shares_with_it(site):
    delivered, only = snapshot(site, a="shared", b="its own"), snapshot(site, a="shared", c="precious")
    assert set(housekeeping.plan(site, None)["snapshots"]) == {delivered, only}
    tidy(site, drop=[delivered])
    assert site.store.is_whole(only) and len(list(Path(site.store.path).glob("blobs/*/*"))) == 2


def test_caches_go_by_age_and_then_the_least_lately_used_first(site):
    built = {}
    for key, age in (("ancient", cache.LIFE + 1), ("older", 20), ("newer", 10)):
        built[key] = environment(member := member_of(site, key), key)
        os.utime(built[key] / "ready", (time.time() - age,) * 2)
        release(member)
    tidy(site)
    assert [key for key in built if built[key].exists()] == ["older", "newer"]
    tidy(site, 1500)
    assert [key for key in built if built[key].exists()] == ["newer"]


def test_a_decayed_environment_is_built_again_but_not_under_a_job(site):
    first = environment(running := member_of(site, "j1"))
    assert (first / "lib/module").stat().st_mtime > time.time() - 60
    (first / "lib/__pycache__").mkdir()
    (first / "lib/added").touch()
    second = member_of(site, "j2")
    assert environment(second) == first and (first / "lib/added").exists()
    release(second)
    (first / "lib/module").unlink()
    other = environment(member_of(site, "j3"))
    assert other != first and (other / "lib/module").exists() and (first / "lib/added").exists()
    release(running)
    assert environment(member_of(site, "j4")) == other


def test_a_purged_dataset_is_laid_out_again_and_a_new_version_is_dated_anew(site):
    first = laid_out(site, member_of(site, "j1", data={"d": snapshot(site, a="a", b="b")}))
    os.utime(first / "a", (1_600_000_000,) * 2)
    newer = snapshot(site, a="a", b="changed")
    second = laid_out(site, member_of(site, "j2", data={"d": newer}))
    assert (second / "a").samefile(first / "a") and (second / "a").stat().st_mtime > time.time() - 3600
    second.chmod(0o755)
    (second / "b").unlink()
    assert (laid_out(site, member_of(site, "j3", data={"d": newer})) / "b").read_text() == "changed"
    assert (first / "b").read_text() == "b"


def test_a_purge_that_only_the_runner_meets_has_the_files_sent_again(site):
    order = member_of(site, "j1", code=snapshot(site, file="code")).order
    (blob,) = Path(site.store.path).glob("blobs/*/*")
    blob.unlink()
    assert inputs.lacking(site, order) == [order.code]
    assert not inputs.were_purged(site, order, FileNotFoundError(2, "absent", "/a/file/of/the/user"))
    assert inputs.were_purged(site, order, FileNotFoundError(2, "absent", str(blob)))
    assert not site.store.has_tree(order.code)


def test_a_purge_is_seen_where_times_are_kept_in_whole_seconds(site, monkeypatch):
    second, stat = time.time_ns() // 10**9 * 10**9, os.stat
    coarse = SimpleNamespace(**{**vars(os), "stat": lambda path: stat(path) and SimpleNamespace(st_ctime_ns=second)})
    monkeypatch.setattr(inventory, "os", coarse)
    monkeypatch.setattr(time, "time_ns", lambda: second + 1)
    built = environment(member_of(site, "j1"))
    (built / "lib/module").unlink()
    assert not inventory.is_whole(str(built), f"{built}/ready")


def test_the_environment_and_downloads_of_an_unfinished_job_are_spared(site):
    member, fetched = member_of(site, "j1"), snapshot(site, file="as it was then")
    built = environment(member)
    os.makedirs(f"{site.path}/downloads", exist_ok=True)
    files.write_json(f"{site.path}/downloads/note.json", {"snapshot": fetched})
    member.record.add(downloads={"d": fetched}, ending={"cause": "stopped"}, done=True)
    tidy(site, 0)
    launches.release(member.launch, keep_logs=False)
    housekeeping.tidy(site, 0, [], [], [], unfinished=["j1"], wanted=1 << 60)
    housekeeping.collect_garbage(site, [], {"j1"}, caches=True, unfinished=["j1"])
    assert built.exists() and site.store.is_whole(fetched)
    tidy(site, 0)
    assert not (built.exists() or site.store.has_tree(fetched))


def test_making_room_spares_the_incoming_order_and_frees_what_a_transfer_left(site):
    members = [member_of(site, name, data={"d": snapshot(site, file=name)}) for name in ("idle", "wanted")]
    idle, wanted = (laid_out(site, member) for member in members)
    only_copy = snapshot(site, file="precious")
    with site.store.writer() as writer:
        stray = writer.add_bytes(b"part of a dataset")
    for member in members:
        release(member)
    while housekeeping.tidy(site, None, [], [], [], incoming=[members[1].order.data["d"]], wanted=1 << 60)["again"]:
        pass
    assert wanted.exists() and site.store.is_whole(only_copy)
    assert not (idle.exists() or os.path.exists(site.store.blob_path(stray)))
