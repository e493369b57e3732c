import pytest

from monkey.agent import files
from monkey.agent.storage.store import Store
from monkey.client.results.delivery import Delivery
from monkey.common.home import Home
from tests.harness import files_in
from tests.unit.agent.snapshots import take


@pytest.fixture
def deliver(tmp_path):
    home = Home(f"{tmp_path}/home")

    def deliver(contents, **how):
        files.remove(f"{tmp_path}/in")
        for path, text in contents.items():
            (tmp_path / "in" / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "in" / path).write_text(text)
        delivery = Delivery(home, f"{tmp_path}/out", "sxj", **how)
        delivery.write(take(Store(home.store), tmp_path / "in"))
        return delivery

    return deliver


def test_an_edited_file_stays_and_the_others_follow_the_job(deliver, tmp_path):
    out = tmp_path / "out"
    deliver({"report.md": "one", "log": "one", "touched": "one"})
    (out / "report.md").write_text("own")
    (out / "touched").touch()
    for text in ("two", "three"):
        delivery = deliver({"report.md": text, "log": text, "touched": text})
        assert files_in(out) == {"report.md": "own", "report.sxj.md": text, "log": text, "touched": text}
        assert delivery.kept == {"report.md": "report.sxj.md"}
    (out / "report.sxj.md").write_text("own too")
    assert deliver({"report.md": "four"}).kept == {"report.md": "report.sxj-2.md"}
    assert not deliver({"report.md": "five"}, force=True).kept
    assert (out / "report.md").read_text() == "five"


def test_nothing_that_was_there_before_is_destroyed(deliver, tmp_path):
    out = tmp_path / "out"
    (out / "folder").mkdir(parents=True)
    (out / "link").symlink_to(tmp_path)
    for name in ("file", "same"):
        (out / name).write_text("own")
    delivery = deliver({"folder": "job", "link/a": "job", "file/a": "job", "same": "own"})
    assert delivery.kept == {name: f"{name}.sxj" for name in ("folder", "link", "file")}
    assert (out / "link").is_symlink() and (out / "folder").is_dir() and (out / "file").read_text() == "own"
    assert [(out / path).read_text() for path in ("folder.sxj", "link.sxj/a", "file.sxj/a")] == ["job"] * 3


@pytest.mark.parametrize("ignores_case", [True, False])
def test_names_that_the_disk_cannot_tell_apart_get_a_file_each(deliver, tmp_path, monkeypatch, ignores_case):
    monkeypatch.setattr(Delivery, "_ignores_case", ignores_case)
    contents = {"A.pt": "1", "a.pt": "2", "a.CASE.pt": "3", "Run/x": "4", "run/x": "5", "e\u0301": "6", "\xe9": "7"}
    others = {"a.pt": "a.case-2.pt", "run/x": "run.case/x", "\xe9": "\xe9.case"} if ignores_case else {}
    for _ in range(2):
        assert deliver(contents).written == {path: others.get(path, path) for path in contents}
        assert files_in(tmp_path / "out") == {others.get(path, path): text for path, text in contents.items()}
