from tests.chaos.run import run
from tests.lab import require


def test_jobs_survive_one_fault_of_each_kind(tmp_path):
    require("ssh")
    counts, wrong = run(tmp_path, jobs=12, faults=1, seed=1, steps=6)
    assert wrong == []
    assert counts["attempts"] > counts["jobs"] == counts["outputs equal to an undisturbed run's"]
