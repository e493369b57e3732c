import os
from pathlib import Path

import pytest

from monkey.agent import files
from monkey.agent.caches.datasets import Datasets
from monkey.agent.site.layout import Site
from tests.harness import until
from tests.unit.agent.snapshots import take


@pytest.fixture
def laid_out(tmp_path):
    """The datasets of a site, and of the one in use its generation, its digest and its folder."""
    (tmp_path / "in/d/empty").mkdir(parents=True)
    (tmp_path / "in/d/file").write_text("right")
    (tmp_path / "in/d/link").symlink_to("file")
    site = Site(str(tmp_path / "site"))
    digest = take(site.store, tmp_path / "in")
    datasets = Datasets(site)
    generation = datasets.choose([digest])
    yield datasets, generation, digest, Path(datasets.provide(generation, digest))
    files.remove(site.path)


def next_tick(folder):
    """The file system's time, once it has moved on from all that was done so far."""

    def now():
        (folder / "clock").touch()
        return (folder / "clock").stat().st_ctime_ns

    before = now()
    return until(lambda: (time := now()) > before and time)


def edit_in_disguise(folder):
    file, before = folder / "file", (folder / "file").stat()
    file.chmod(0o644)
    file.write_text("wrong")
    file.chmod(before.st_mode)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def redirect_link(folder):
    (folder / "link").unlink()
    (folder / "link").symlink_to("empty")


@pytest.mark.parametrize(
    "spoil",
    [
        edit_in_disguise,
        redirect_link,
        lambda folder: (folder / "file").unlink(),
        lambda folder: (folder / "empty").rmdir(),
        lambda folder: (folder / "extra").touch(),
    ],
)
def test_any_change_is_noticed_and_the_next_job_gets_a_fresh_copy(laid_out, spoil, tmp_path):
    datasets, generation, digest, folder = laid_out
    since = next_tick(tmp_path)
    assert datasets.check(generation, digest, 0)
    assert datasets.check(generation, digest, since - 1)
    if spoil is not edit_in_disguise:  # which must show with no sign on its folder
        folder.chmod(0o755)
    spoil(folder)
    assert not datasets.check(generation, digest, 0)
    assert not datasets.check(generation, digest, since - 1)
    fresh = Path(datasets.provide(datasets.choose([digest]), digest))
    assert sorted(os.listdir(fresh)) == ["empty", "file", "link"]
    assert (fresh / "link").read_text() == "right"


def test_an_untouched_layout_is_checked_without_its_manifests(laid_out, tmp_path):
    datasets, generation, digest, _ = laid_out
    datasets.store.sweep([])
    assert datasets.check(generation, digest, next_tick(tmp_path))


@pytest.mark.parametrize("name", ["file", "extra"])
def test_a_write_from_before_the_job_is_noticed(laid_out, tmp_path, name):
    datasets, generation, digest, folder = laid_out
    folder.chmod(0o755)
    (folder / name).touch()
    folder.chmod(0o555)
    assert not datasets.check(generation, digest, next_tick(tmp_path))
