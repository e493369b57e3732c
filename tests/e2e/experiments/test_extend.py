"""`monkey sweep --extend`."""

import pytest

from tests.harness import until


def points(monkey, sweep):
    return sorted(tuple(job["params"].values()) for job in monkey.jobs() if job["sweep"] == sweep)


def test_only_new_points_run_and_they_run_what_the_sweep_was_submitted_with(monkey):
    monkey.write("train.sh", "echo old $1 $2 $(cat given/n) $LEVEL $FROM_SHELL")
    monkey.write("given/n", "7")
    options = ["--name", "table1", "--tag", "paper", "--data", "given", "--env", "LEVEL=3", "--max-parallel", "2"]
    grid = ["-P", "lr=0.1,0.2", "-P", "seed=0", "sh", "train.sh", "{lr}", "{seed}"]
    sweep = monkey("sweep", "-f", *options, *grid, env={"FROM_SHELL": "then"}).stdout.strip()
    monkey.write("train.sh", "echo new")
    monkey.write("given/n", "8")
    monkey.write("job.yml", "not: [valid")

    preview = monkey("sweep", "--extend", "table1", "-P", "seed=0..1", "--dry-run")
    assert (preview.stdout, len(monkey.jobs())) == ("sh train.sh 0.1 1\nsh train.sh 0.2 1\n", 2)
    grown = monkey.sweep("--extend", "table1", "-P", "seed=0..1", "--tag", "late")
    assert (grown["id"], grown["trials"], len(grown["added"])) == (sweep, 4, 2)
    monkey.kill_core()
    again = monkey("sweep", "-f", "--extend", "table1", "-P", "seed=1.0,0", "-P", "lr=1e-1,0.20")
    assert "gets 0 new trials. It has 4 points of these already" in again.stderr
    assert [monkey.log(job) for job in grown["added"]] == ["old 0.1 1 7 3 then\n", "old 0.2 1 7 3 then\n"]
    assert monkey.info(grown["added"][0])["tags"] == ["paper", "late"]

    monkey("sweep", "-f", "--extend", sweep, "-P", "lr=1e-1", "-P", "seed=2")
    assert points(monkey, sweep) == [("0.1", "0"), ("0.1", "1"), ("0.1", "2"), ("0.2", "0"), ("0.2", "1")]
    for words, said in [
        (["-P", "sed=3"], "Did you mean `seed`?"),
        (["-P", "seed=3", "--gpus", "1"], "takes no --gpus"),
        (["-P", "seed=3", "echo"], "the sweep's own command"),
        ([], "Say what to add"),
    ]:
        assert said in monkey("sweep", "--extend", sweep, *words, status=2).stderr


def test_a_paused_sweep_stays_so_and_a_cancelled_one_runs_only_the_new_trials(monkey):
    gate = monkey.gate()
    sweep = monkey.sweep("-P", "n=1", f"{gate.wait}; echo {{n}}")["id"]
    after = monkey.submit("--after-any", sweep, "true")
    monkey("pause", sweep)
    (second,) = monkey.sweep("--extend", sweep, "-P", "n=2")["added"]
    assert monkey.info(second)["state"] == "paused"
    assert f"`monkey resume {sweep}` goes on" in monkey.info(after)["reason"]
    monkey("pause", after)
    monkey("cancel", sweep)
    (third,) = monkey.sweep("--extend", sweep, "-P", "n=1..3")["added"]
    monkey("resume", after)
    assert monkey.info(after)["reason"].startswith(f"it runs after {sweep}")
    gate.open()
    assert monkey.until_state(after, "succeeded")["started_at"] >= monkey.info(third)["ended_at"]
    assert monkey.json("info", sweep)["counts"] == {"cancelled": 2, "succeeded": 1}


def test_a_running_search_gets_more_trials_and_a_request_that_is_sent_twice_counts_once(monkey):
    pytest.importorskip("optuna")
    gate = monkey.gate()
    search = ["--trials", "3", "--maximize", "score", "-P", "x=uniform(0,1)"]
    sweep = monkey.sweep(*search, f"{gate.wait}; echo score={{x}}")["id"]
    until(monkey.jobs, "the first trial")
    for _ in range(2):
        monkey._client().post("sweeps/extend", request="once", sweep=sweep, more={"trials": 2})
    code = f"import monkey; print(len(monkey.Sweep({sweep!r}).extend({{'x': [5]}})))"
    assert monkey.python(code) == "1\n"
    gate.open()
    monkey("wait", sweep)
    info = monkey.json("info", sweep)
    assert (info["counts"], info["best"]["params"]["x"]) == ({"succeeded": 6}, "5")
