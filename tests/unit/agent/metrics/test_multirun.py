from tests.unit.agent.metrics.reading import Job


def announced(launch, number):
    return (
        f"[2026-01-01 10:00:00,000][HYDRA] {launch}\n" * (not number)
        + f"[2026][HYDRA] \t#{number} : lr={number} token=a\n"
    )


def test_each_run_has_its_own_curves(tmp_path):
    job = Job(tmp_path, command=["t.py", "-m"])
    for number in (0, 1):
        job.print(announced("Launching 2 jobs locally", number) + f"step 1 loss {number}.5\n")
        job.write(f"m/{number}/.hydra/hydra.yaml", f"hydra:\n  job:\n    id: '{number}'\n    num: {number}\n")
        job.write(f"m/{number}/.hydra/overrides.yaml", f"- lr={number}\n").write(
            f"m/{number}/.hydra/config.yaml", "a: 1"
        )
        job.write(f"m/{number}/logs/metrics.csv", f"step,acc\n1,{number}\n").call(
            f'{{"f1": {number}, "_trial": {number}}}\n'
        )
        job.write("shared.csv", f"step,auc\n1,{number}\n").look()
    assert job.end().metrics == {
        "run0/loss": 0.5,
        "run0/acc": 0,
        "run0/f1": 0,
        "run1/loss": 1.5,
        "run1/acc": 1,
        "run1/f1": 1,
    }
    assert (job.curves["run1/loss"], job.params) == ([(1, 1.5)], {"run0": "lr=0", "run1": "lr=1"})
    assert "`shared.csv` does not say which of Hydra's runs" in job.notes


def test_the_output_of_runs_that_cannot_be_told_apart_gives_nothing(tmp_path):
    at_once = Job(tmp_path / "a").print(announced("Joblib.Parallel() is launching 2 jobs", 0) + announced("", 1))
    assert at_once.print("step 1 loss 0.5\n").end().metrics == {}
    assert "the output does not say which" in at_once.notes
    quiet = Job(tmp_path / "b").print("step 1 loss 0.5\n").write("m/multirun.yaml", "a: 1")
    assert quiet.print("step 1 loss 0.7\n").end().metrics == {}
