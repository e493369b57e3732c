"""Snapshots into a bucket and out again, and what a runner publishes there."""

import contextlib
import itertools
import json
import os

import pytest

from monkey.agent.cloud import bucket_uploader, heartbeat, packs, signed
from monkey.agent.cloud.packs import Index
from monkey.agent.site.layout import Site
from monkey.agent.site.member import Member
from monkey.agent.site.order import Order
from monkey.agent.site.record import Record
from monkey.agent.storage import trees
from monkey.agent.storage.manifest import EMPTY, BadManifest
from monkey.agent.storage.store import Store
from monkey.providers.cloud.archive import Archive
from tests.unit.agent.snapshots import take


class Bucket(dict):
    def get(self, key, span=None):
        return self[key][slice(*span or (None,))] if key in self else None

    def list(self, prefix):
        return [(key, len(data)) for key, data in self.items() if key.startswith(prefix)]

    def ranges(self, key, start, end):
        return self[key][start:end]


@pytest.fixture(autouse=True)
def small_packs(monkeypatch):
    monkeypatch.setattr(packs, "PACK", 1000)
    monkeypatch.setattr(packs, "_SMALL", 500)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "folder/d/empty").mkdir(parents=True)
    for name, size in {"large": 2500, "nothing": 0, **{f"d/{number}": 90 for number in range(20)}}.items():
        (tmp_path / "folder" / name).write_bytes(os.urandom(size))
    (tmp_path / "folder/link").symlink_to("large")
    return tmp_path / "folder"


def packed(tmp_path, folder):
    store, bucket = Store(f"{tmp_path}/from"), Bucket()
    index = packs.pack(store, take(store, folder), {}, map(str, itertools.count()), bucket.__setitem__)
    return Index.decode(index.encode()), bucket


def test_small_files_share_packs_and_a_large_one_spans_its_own(tmp_path, folder):
    (index, bucket), target = packed(tmp_path, folder), Store(f"{tmp_path}/to")
    assert sorted(map(len, bucket.values())) == [500, 810, 990, 1000, 1000]
    packs.unpack(target, index, bucket.ranges)
    assert take(Store(f"{tmp_path}/again"), folder) == index.root
    for path in ("large", "nothing", "d/7"):
        assert trees.read(target, index.root, path) == (folder / path).read_bytes()


@pytest.mark.parametrize("size", [500, 810])
def test_a_damaged_pack_leaves_no_snapshot(tmp_path, folder, size):
    (index, bucket), target = packed(tmp_path, folder), Store(f"{tmp_path}/to")
    bucket[next(key for key in bucket if len(bucket[key]) == size)] = bytes(size)
    with pytest.raises(BadManifest, match="damaged"):
        packs.unpack(target, index, bucket.ranges)
    assert not target.has_tree(index.root)


@pytest.mark.parametrize(
    "change",
    [
        {"blobs": {EMPTY: [["../../inputs/x", 0, 1]]}},
        {"trees": [json.dumps({"v": 1, "entries": {"..": ["link", "x", 0, 0, 0]}})]},
        {"trees": []},
        {"blobs": {}},
        {"root": 7},
    ],
)
def test_an_index_from_a_machine_is_not_trusted(tmp_path, folder, change):
    index, bucket = packed(tmp_path, folder)
    with pytest.raises(BadManifest):
        forged = Index.decode(json.dumps(json.loads(index.encode()) | change).encode())
        packs.unpack(Store(f"{tmp_path}/to"), forged, bucket.ranges)


@pytest.fixture
def publisher(tmp_path):
    site = Site(f"{tmp_path}/site")
    site.create()
    heartbeat.renew(site, "machine/", {}, [])
    record = Record.claim(f"{tmp_path}/record", attempt=1, rank=0, token="token")
    return bucket_uploader.BucketUploader(
        Member(site.launch("j.1"), Order("j.1", "j", 1, ["true"], EMPTY, persist=["out"]), record)
    )


def test_the_bucket_has_a_whole_checkpoint_after_every_write_and_does_not_grow(
    tmp_path, folder, publisher, monkeypatch
):
    bucket, checkpoints, roots = Bucket(), publisher.member.site.checkpoints("j"), []
    archive, writes = Archive(bucket, "machine/"), itertools.count()

    def post(_, key, data):
        bucket[key] = data
        if archive.status("j.1"):
            assert archive.fetch("j.1", "checkpoint", Store(f"{tmp_path}/home{next(writes)}"), []) in roots[-2:]
        if key.endswith("status.json") and len(roots) == 3 and not lost:
            lost.append(key)
            raise OSError("its reply was lost")

    lost = []
    monkeypatch.setattr(signed, "post", post)
    for _ in range(8):
        (folder / "large").write_bytes(os.urandom(2500))
        roots.append(take(checkpoints.store, folder))
        checkpoints.commit("j.1", roots[-1], attempt=1)
        with contextlib.suppress(OSError):
            publisher._publish({})
    assert lost and archive.status("j.1")["checkpoint"]["digest"] == roots[-1]
    assert len(bucket) <= 2 + 3 * 4 + 1  # the small files once, three checkpoints' own packs and indexes, the status


def test_a_result_that_the_bucket_refuses_is_left_for_a_core_that_is_there(publisher, monkeypatch):
    def refuse(*_):
        heartbeat.renew(publisher.member.site, "machine/", {}, [])
        raise OSError("the bucket answered 403 AccessDenied")

    monkeypatch.setattr(signed, "post", refuse)
    publisher.start()
    assert publisher.finish({}) == {"unpublished": True}
    assert "403 AccessDenied" in publisher.member.record.facts["stage"]


def test_part_of_a_large_output_is_read_without_fetching_it(tmp_path, folder, publisher, monkeypatch):
    bucket = Bucket()
    monkeypatch.setattr(signed, "post", lambda _, key, data: bucket.update({key: data}))
    root = take(publisher.member.site.store, folder)
    publisher.start()
    publisher.finish({"output": root})
    assert (
        Archive(bucket, "machine/").read_output(root, "large", 900, 2100) == (folder / "large").read_bytes()[900:2100]
    )
