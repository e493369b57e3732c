import itertools
import json
import os
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from monkey.agent import files
from monkey.agent.caches.datasets import Datasets
from monkey.agent.cloud import packs
from monkey.agent.site.layout import Site
from monkey.agent.storage import manifest, snapshot, transfer, trees
from monkey.agent.storage.layout import lay_out
from monkey.agent.storage.listing import list_folder
from monkey.agent.storage.store import Store, Writer
from monkey.agent.wire import Channel
from monkey.client.project.keys import Keys
from monkey.client.project.snapshots import snapshot_data
from monkey.common.errors import UsageError
from monkey.common.home import Home
from tests.harness import files_in, until
from tests.unit.client.project.test_contents import PEM, RANDOM, archive


@pytest.fixture
def data(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/a").write_text("a")
    return tmp_path / "data"


def take(source, named=()):
    home = Home(f"{source.parent}/home")
    with Store(home.store).writer() as writer:
        return writer.store, snapshot_data(home, writer, str(source), "named", None, print, named)


def test_links_out_of_the_data_give_way_to_what_they_lead_to(tmp_path, data):
    (tmp_path / "far").mkdir()
    (tmp_path / "far/b").write_text("b")
    for name, target in {"inner": "a", "folder": "../far", "file": tmp_path / "far/b"}.items():
        (data / name).symlink_to(target)
    lay_out(*take(data), f"{tmp_path}/out/deep")
    assert files_in(tmp_path / "out/deep/named") == {"a": "a", "inner": "a", "folder/b": "b", "file": "b"}
    (tmp_path / "far/back").symlink_to(data)
    with pytest.raises(UsageError, match="leads back"):
        take(data)


def test_a_key_is_known_by_its_content_anywhere_in_the_data(tmp_path, data):
    (deep := data / "1/2/3/4").mkdir(parents=True)
    for number in range(201):
        (data / str(number + 10)).touch()
    for key in (deep / "notes", data / "cat.png"):
        key.write_text("-----BEGIN RSA PRIVATE KEY-----\nMIIEvQIBADANBgkqhkiG9w0BAQEF")
    for _ in ("read", "from the cache"):
        store, digest = take(data)
        assert len([path for path, entry in trees.walk(store, digest) if entry.kind == manifest.FILE]) == 202
    assert not [path for path in (tmp_path / "home").rglob("*") if path.is_file() and b"MIIE" in path.read_bytes()]
    with pytest.raises(UsageError, match="is a key"):
        take(deep / "notes")


def test_a_large_bundle_with_a_key_is_left_out_and_a_corpus_that_quotes_one_is_not(tmp_path, data):
    body = "MIIEvQIBADANBgkqhkiG9w0BAQEF" * 3
    key, filler = f"-----BEGIN PRIVATE KEY-----\n{body}\n", f"{body}\n" * 1000
    bundles = {
        "chain": f"-----BEGIN CERTIFICATE-----\n{filler}{key}",
        "clusters": f"apiVersion: v1\n{filler}  user:\n    client-key-data: {body}\n",
        "state": json.dumps({"notes": filler, "private_key_pem": key}),
    }
    corpora = {"corpus": filler + key, "rows": json.dumps({"text": filler + bundles["state"]})}
    for name, text in (bundles | corpora).items():
        (data / name).write_text(text)
    store, digest = take(data)
    assert set(store.tree(trees.find(store, digest, "named").ref)) == {"a", *corpora}
    assert set(Keys(Home(str(tmp_path / "home")), str(data)).take_out(list_folder(str(data)))) == set(bundles)


def test_source_in_data_is_searched_to_its_end_and_a_sample_is_not_taken_for_a_key(data):
    (data / "n.ipynb").write_text(" " * (2 << 20) + f"api_key = '{RANDOM}'")
    (data / "sample.json").write_text(json.dumps({"password": RANDOM}))
    store, digest = take(data)
    assert set(store.tree(trees.find(store, digest, "named").ref)) == {"a", "sample.json"}


@pytest.mark.parametrize("name", ["shard.tgz", "rows.csv"])
def test_data_that_hides_a_key_is_refused_unless_the_file_is_named(tmp_path, data, monkeypatch, name):
    monkeypatch.setenv("SOME_TOKEN", RANDOM)
    rows = ("." * (3 * files.CHUNK - 9) + RANDOM).encode()
    (hiding := data / name).write_bytes(archive(name, {"deploy": PEM}) if name == "shard.tgz" else rows)
    with pytest.raises(UsageError, match=f"{name} holds"):
        take(data)
    assert not [path for path in (tmp_path / "home").rglob("*") if path.is_file() and path.stat().st_size > 150]
    store, digest = take(data, [str(hiding)])
    assert trees.find(store, digest, f"named/{name}")
    with pytest.raises(UsageError):
        take(data)


def test_the_cache_on_disk_saves_reading_and_may_be_damaged(tmp_path, data, monkeypatch):
    monkeypatch.setattr(snapshot, "_is_settled", lambda _: True)
    digest = take(data)[1]
    with monkeypatch.context() as patched:
        patched.delattr(Writer, "add_stream")
        assert take(data)[1] == digest
    for cache in (caches := list((tmp_path / "home/cache").iterdir())):
        cache.write_bytes(cache.read_bytes()[:9])
    assert caches
    assert take(data)[1] == digest


@pytest.fixture
def reads(monkeypatch):
    """The names of the files that are read. Folders of more than four entries are split."""
    names, read = [], snapshot.Reader.read
    monkeypatch.setattr(manifest, "MOST_UNSPLIT", 4)
    monkeypatch.setattr("monkey.client.project.data._BATCH", 3)
    monkeypatch.setattr(snapshot.Reader, "read", lambda self, path: names.append(Path(path).name) or read(self, path))
    return names


def fill(data):
    for path in [*(f"f{number}" for number in range(20)), "d/b", "d/deeper/c"]:
        (data / path).parent.mkdir(exist_ok=True)
        (data / path).write_text(path)
    (data / "link").symlink_to("a")


def seen_by_a_job(store, digest):
    datasets = Datasets(Site(os.path.dirname(store.path)))
    folder = datasets.provide(generation := datasets.choose([digest]), digest)
    assert datasets.check(generation, digest, 0)
    found = files_in(folder)
    files.remove(datasets.folder)
    return found


def edit_in_disguise(data):
    before = (data / "f7").stat()
    (data / "f7").write_text("F7")
    os.utime(data / "f7", ns=(before.st_atime_ns, before.st_mtime_ns))


def relink(data):
    (data / "link").unlink()
    (data / "link").symlink_to("f1")


@pytest.mark.parametrize(
    ("change", "read"),
    [
        (edit_in_disguise, ["f7"]),
        (relink, []),
        (lambda data: (data / "d/deeper/c").write_text("other"), ["c"]),
        (lambda data: (data / "d/new").touch(), ["new"]),
        (lambda data: (data / "f3").rename(data / "moved"), ["moved"]),
        (lambda data: (data / "f3").chmod(0o755), ["f3"]),
        (lambda data: (data / "f3").unlink(), []),
        (lambda data: (data / "d/empty").mkdir(), []),
        (lambda data: shutil.rmtree(data / "d"), []),
    ],
)
def test_a_change_reads_only_what_changed_and_gives_what_a_first_snapshot_would(tmp_path, data, reads, change, read):
    fill(data)
    before = until(lambda: (reads.clear(), digest := take(data)[1]) and not reads and digest)
    change(data)
    store, after = take(data)
    assert (reads, seen_by_a_job(store, after)) == (read, files_in(data))
    shutil.rmtree(tmp_path / "home/cache")
    assert before != after == take(data)[1]


def test_a_file_that_was_just_written_is_read_again(data, reads, monkeypatch):
    monkeypatch.setattr(snapshot, "_is_settled", lambda _: False)
    assert take(data)[1] == take(data)[1]
    assert reads == ["a", "a"]


def test_a_split_folder_is_one_folder_however_it_travels_and_comes_back_after_gc(tmp_path, data, reads):
    fill(data)
    store, digest = take(data)
    top = trees.find(store, digest, "named").ref
    assert manifest.is_split(store.stored_tree(top))
    assert list(store.tree(top)) == sorted(os.listdir(data))

    copied, unpacked, fetched = (Store(f"{tmp_path}/{name}/store") for name in "cuf")
    trees.copy(store, copied, digest)
    bucket = {}
    index = packs.pack(store, digest, {}, map(str, itertools.count()), bucket.__setitem__)
    packs.unpack(unpacked, packs.Index.decode(index.encode()), lambda name, start, end: bucket[name][start:end])
    ours, theirs = (Channel(end.makefile("rb"), end.makefile("wb")) for end in socket.socketpair())
    with ThreadPoolExecutor() as pool:
        pool.submit(transfer.offer, store, theirs)
        transfer.fetch(fetched, ours, [digest])
    for each in (copied, unpacked, fetched):
        each.sweep([digest])
        assert seen_by_a_job(each, digest) == files_in(data)

    store.sweep([])
    assert seen_by_a_job(*take(data)) == files_in(data)
