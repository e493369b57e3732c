import pytest

from monkey._errors import UsageError
from monkey._home import Home
from monkey.agent import snapshot
from monkey.agent.layout import lay_out
from monkey.agent.store import Store, Writer
from monkey.client.snapshots import snapshot_data
from tests.harness import files_in


@pytest.fixture
def data(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/a").write_text("a")
    return tmp_path / "data"


def take(source):
    home = Home(f"{source.parent}/home")
    with Store(home.store).writer() as writer:
        return writer.store, snapshot_data(home, writer, str(source), "named", None, print)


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


def test_the_cache_on_disk_saves_reading_and_may_be_damaged(tmp_path, data, monkeypatch):
    monkeypatch.setattr(snapshot, "_is_settled", lambda _: True)
    digest = take(data)[1]
    with monkeypatch.context() as patched:
        patched.delattr(Writer, "add_stream")
        assert take(data)[1] == digest
    (cache,) = (tmp_path / "home/cache").iterdir()
    cache.write_bytes(cache.read_bytes()[:9])
    assert take(data)[1] == digest
