import pytest

from tests.chaos import trainer
from tests.chaos.run import run
from tests.lab import require


@pytest.mark.soak  # each of its faults has a test of its own
def test_jobs_survive_one_fault_of_each_kind(tmp_path):
    require("ssh")
    counts, wrong = run(tmp_path, jobs=6, faults=1, seed=1, steps=6)
    assert wrong == []
    assert counts["attempts"] > counts["jobs"] == counts["outputs equal to an undisturbed run's"] >= 6


def test_the_job_notices_a_torn_checkpoint(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "state").mkdir()
    trainer.train("seed", 2, 0, declared=False)
    assert trainer.load("seed")[0] == 2
    (tmp_path / "state/weights").write_text(trainer.content("weights", 3, "newer"))
    with pytest.raises(SystemExit, match="TORN"):
        trainer.load("seed")
