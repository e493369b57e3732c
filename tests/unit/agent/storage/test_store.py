"""Snapshots, from files into the store and out again."""

import json
import os

import pytest

from monkey.agent import files
from monkey.agent.storage import manifest, snapshot, trees
from monkey.agent.storage.layout import lay_out
from monkey.agent.storage.listing import list_folder
from monkey.agent.storage.manifest import EMPTY, FILE, FOLDER, LINK, BadManifest, Entry
from monkey.agent.storage.store import Store, Writer
from tests.harness import files_in, until
from tests.unit.agent.snapshots import take


@pytest.fixture
def store(tmp_path):
    return Store(f"{tmp_path}/store")


@pytest.fixture
def root(tmp_path):
    (tmp_path / "root/d/empty").mkdir(parents=True)
    (tmp_path / "root/a").write_text("a")
    (tmp_path / "root/d/b").write_text("b")
    return tmp_path / "root"


def paths(store, digest):
    return {path for path, _ in trees.walk(store, digest)}


def test_content_modes_links_and_odd_names_come_back(store, root, tmp_path):
    for name, size in {os.fsdecode(b"\xff\n"): 0, "one chunk": files.CHUNK, "é": 4 * files.CHUNK + 1}.items():
        (root / name).write_bytes(os.urandom(size))
    (root / "a").chmod(0o751)
    (root / "link").symlink_to("d/b")
    os.utime(root / "a", (1, 1234))
    out, told = tmp_path / "out", []
    lay_out(store, take(store, root, keep_times=True), str(out), lambda *progress: told.append(progress))
    assert files_in(out) == files_in(root) and (out / "d/empty").is_dir() and os.readlink(out / "link") == "d/b"
    assert ((out / "a").stat().st_mode & 0o777, (out / "a").stat().st_mtime) == (0o751, 1234)
    assert max(told) == (5 * files.CHUNK + 3,) * 2
    (out / "a").write_text("spoilt")
    assert trees.read(store, take(store, root), "a") == b"a"


def test_an_absolute_link_into_the_folder_follows_the_snapshot(store, root):
    for name, target in {"d/in": root / "a", "top": root, "beside": f"{root}2/a"}.items():
        (root / name).symlink_to(target)
    links = {path: entry.ref for path, entry in trees.walk(store, take(store, root)) if entry.kind == LINK}
    assert links == {"d/in": "../a", "top": ".", "beside": f"{root}2/a"}


def test_only_changed_files_are_read_even_if_size_and_mtime_stay(store, root, monkeypatch):
    cache, read, add_stream = {}, [], Writer.add_stream
    until(lambda: (first := take(store, root, cache)) and len(cache) == 2 and first)
    monkeypatch.setattr(Writer, "add_stream", lambda *given: read.append(1) or add_stream(*given))
    before, found = take(store, root, cache), (root / "a").stat()
    assert not read
    (root / "a").write_text("A")
    os.utime(root / "a", ns=(found.st_atime_ns, found.st_mtime_ns))
    after = take(store, root, cache)
    assert len(read) == 1 and trees.read(store, after, "a") == b"A"
    assert store.tree(after)["d"] == store.tree(before)["d"]
    store.sweep([])
    assert trees.read(store, take(store, root, cache), "d/b") == b"b"


def test_files_may_change_between_listing_and_reading(store, root):
    listing = list_folder(str(root))
    (root / "a").write_text("longer")
    (root / "d/b").unlink()
    with store.writer() as writer:
        top = snapshot.take_snapshot(writer, str(root), listing, {})
    assert paths(store, top.ref) == {"a", "d", "d/empty"} and trees.read(store, top.ref, "a") == b"longer"


def test_adopting_copies_nothing_but_never_shares_a_users_file(store, root, tmp_path):
    def blob(store, digest, path):
        return store.blob_path(trees.find(store, digest, path).ref)

    os.link(root / "d/b", tmp_path / "users")
    digest = take(store, root, adopt=True)
    assert os.path.samefile(blob(store, digest, "a"), root / "a")
    assert not os.path.samefile(blob(store, digest, "d/b"), root / "d/b")
    second = Store(f"{tmp_path}/second")
    assert os.path.samefile(blob(second, take(second, root, siblings=[store], adopt=True), "a"), root / "a")


def test_a_writer_that_fails_leaves_nothing(store):
    with pytest.raises(KeyError), store.writer() as writer:
        top = writer.add_tree({"a": Entry(FILE, digest := writer.add_bytes(b"a"), 1)})
        raise KeyError
    assert not store.has_tree(top.ref) and not store.has_blob(digest) and not os.listdir(f"{store.path}/tmp")


def test_the_collector_is_kept_out_while_anyone_writes(store):
    with store.writer(), pytest.raises(files.Busy), store.lock(shared=False, timeout=0):
        pass


@pytest.mark.parametrize("removals", range(6))
def test_a_sweep_that_is_cut_short_leaves_only_whole_snapshots(store, root, tmp_path, monkeypatch, removals):
    kept = take(store, root)
    (root / "d/empty/c").write_text("c")
    (root / "a").write_text("A")
    doomed, allowed, unlink = take(store, root), iter(range(removals)), os.unlink
    with monkeypatch.context() as patched:
        patched.setattr(os, "unlink", lambda path: next(allowed, None) is None or unlink(path))
        store.sweep([kept])
    assert store.has_tree(kept) and store.has_tree(doomed) == (removals == 0)
    for tree in (tmp_path / "store/trees").glob("*/*"):
        lay_out(store, tree.name, f"{tmp_path}/{tree.name}")


@pytest.mark.parametrize(
    "entries",
    [
        *({name: [FOLDER, EMPTY]} for name in ("", ".", "..", "a/b", "/a", "a\0")),
        *({"a": entry} for entry in ([FILE, "../x"], [FILE, EMPTY, -1], [FILE, EMPTY, 0, 0o4755], ["fifo", EMPTY])),
        *({"a": entry} for entry in ([LINK, ""], [LINK, 1], [], 1)),
        [],
    ],
    ids=str,
)
def test_a_manifest_from_elsewhere_is_checked(entries):
    with pytest.raises(BadManifest):
        manifest.decode(json.dumps({"v": 1, "entries": entries}).encode())


def test_a_newer_manifest_asks_for_an_upgrade():
    with pytest.raises(BadManifest, match="upgrade"):
        manifest.decode(b'{"v": 2}')


def test_laying_out_writes_through_no_link_and_removes_no_folder(store, root, tmp_path):
    out, outside = tmp_path / "out", tmp_path / "outside"
    out.mkdir()
    outside.mkdir()
    (out / "d").symlink_to(outside)
    (out / "a").symlink_to(outside / "a")
    lay_out(store, take(store, root), str(out))
    assert files_in(out) == files_in(root) and not list(outside.iterdir())
    (out / "a").unlink()
    (out / "a").mkdir()
    with pytest.raises(BadManifest, match="is a folder"):
        lay_out(store, take(store, root), str(out))


def test_changes_are_what_is_new_or_different(store, root):
    (root / "mode").touch()
    base = take(store, root)
    (root / "mode").chmod(0o700)
    (root / "d/b").unlink()
    (root / "d/b").mkdir()
    (root / "new").touch()
    now = take(store, root, keep_times=True)
    with store.writer() as writer:
        assert paths(writer, trees.changes(writer, now, base).ref) == {"mode", "d", "d/b", "new"}


@pytest.mark.parametrize(
    ("include", "exclude", "wanted"),
    [
        (["*.pt"], [], "m.pt out/m.pt out/x/m.pt"),
        (["./out/"], ["x"], "out/m.pt"),
        (["./m.pt"], [], "m.pt"),
        (["out/**/*.pt"], [], "out/m.pt out/x/m.pt"),
        (["."], ["out"], "m.pt outer/log"),
        ([], ["*.pt"], "outer/log"),
    ],
)
def test_globs(include, exclude, wanted):
    every = ["m.pt", "out/m.pt", "out/x/m.pt", "outer/log"]
    assert list(filter(trees.glob_filter(include, exclude), every)) == wanted.split()


@pytest.mark.parametrize("name", ["a", "/00"])
def test_a_part_holds_only_its_own_names(store, name):
    with store.writer() as writer:
        top = writer.add_tree({"/00": writer.add_tree({name: Entry(FOLDER, EMPTY)})})
    with pytest.raises(BadManifest, match="do not belong"):
        store.tree(top.ref)
