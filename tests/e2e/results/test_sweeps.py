import csv
import io
import json

from tests.harness import until

TRAIN = """
import sys, time, os
x = float(sys.argv[1])
for epoch in range(1, 4):
    print(f"epoch: {epoch} score: {-((x - 3) ** 2) + epoch}")
    # A poor trial stays until it is pruned.
    while len(sys.argv) > 2 and x > 50:
        time.sleep(0.05)
"""


def sweep(monkey, *words):
    return monkey("sweep", *words).stdout.strip()


def test_a_grid_runs_each_point_from_one_snapshot_and_compares(monkey):
    monkey.write("t.sh", 'echo "args [$*] env $SEED"; echo "loss: $SEED"; echo "$1" > seen.txt\n')
    flags = ["-P", "id=012,=1+1", "-P", "seed=1..2", "-P", "amp=flag(--amp)", "--env", "SEED={seed}"]
    found = json.loads(monkey("sweep", "--json", *flags, "sh", "t.sh", "{id}", "{amp}", "--fixed", "7").stdout)
    monkey.write("t.sh", "exit 1")
    monkey("wait", found["id"])
    jobs = [monkey.info(job) for job in found["jobs"]]
    assert len(jobs) == 8
    assert len({job["snapshot"] for job in jobs}) == 1
    assert jobs[0]["params"] == {"fixed": "7", "id": "012", "seed": "1", "amp": True}
    assert monkey.log(jobs[0]["id"]).startswith("args [012 --amp --fixed 7] env 1")
    assert monkey.log(jobs[-1]["id"]).startswith("args [=1+1 --fixed 7] env 2")

    rows = list(csv.DictReader(io.StringIO(monkey("compare", found["id"][-3:], "--csv", "--sort", "loss").stdout)))
    assert [float(row["loss"]) for row in rows] == [1] * 4 + [2] * 4
    assert "fixed" not in rows[0]
    assert {row["params.id"] for row in rows} == {"012", "'=1+1"}
    assert [job["metrics"]["loss"] for job in monkey.json("compare", found["id"], "--reverse")][:4] == [2] * 4
    assert (monkey.output(found["id"]) / jobs[0]["id"][-3:] / "seen.txt").read_text() == "012\n"
    assert "8/8 ended" in monkey("list", "sweeps").stdout
    assert "loss 1 by" in monkey("info", "sweep", found["id"]).stdout
    monkey("rm", found["id"])
    assert monkey.jobs() == monkey.json("list", "sweeps") == []


def test_five_failures_hold_the_rest_until_the_code_is_mended(monkey, tmp_path):
    monkey.write("t.sh", "exit 3")
    told = tmp_path / "told"
    notify = ["--notify", f'echo "$MONKEY_STATE" >> {told}']
    held = sweep(monkey, "-P", "n=1..9", "--max-parallel", "1", *notify, "sh", "t.sh", "{n}")
    after = monkey.submit("--after", held, "true")
    assert "first five trials all failed" in monkey("wait", held, status=1).stderr
    assert monkey.json("info", "sweep", held)["counts"] == {"failed": 5, "queued": 4}
    until(told.exists)
    monkey.kill_core()
    assert monkey.json("info", "sweep", held)["state"] == "held"
    assert "first five" in monkey.jobs()[1]["reason"]
    monkey.write("t.sh", "echo mended")
    monkey("retry", held, "--latest-code")
    monkey("wait", held)
    monkey.until_state(after, "succeeded")
    assert {monkey.log(job) for job in monkey.json("info", "sweep", held)["jobs"]} == {"mended\n"}
    until(lambda: told.read_text() == "held\nsucceeded\n")


def test_max_parallel_pause_resume_and_cancel(monkey):
    found = sweep(monkey, "-P", "n=1..6", "--max-parallel", "2", "sleep", "100{n}")

    def counts():
        return monkey.json("info", "sweep", found)["counts"]

    until(lambda: counts() == {"running": 2, "queued": 4})
    assert "at most 2 at once" in monkey.jobs()[0]["reason"]
    monkey("pause", found)
    until(lambda: counts() == {"paused": 6})
    monkey("retry", found, "--latest-code")
    until(lambda: counts() == {"running": 2, "queued": 4})
    monkey("pause", found)
    monkey("resume", found)
    monkey.kill_core()
    until(lambda: counts() == {"running": 2, "queued": 4})
    monkey("cancel", found)
    assert "cancelled" in monkey("wait", found, status=1).stderr
    assert counts() == {"cancelled": 6}


def test_a_cancelled_sweep_takes_a_new_budget_for_a_trial_that_was_retried(monkey):
    found = monkey.sweep("-P", "n=1..2", "--budget", "1", "sleep", "100{n}")
    monkey("cancel", found["id"])
    monkey("wait", found["id"], status=1)
    monkey("retry", found["jobs"][0])
    monkey("resume", found["id"], "--budget", "5")
    assert monkey.json("info", "sweep", found["id"])["budget"] == 5


def test_tpe_carries_on_after_the_core_is_killed_and_closes_in(monkey):
    monkey.write("t.py", TRAIN)
    flags = ["-P", "x=uniform(-20,20)", "--trials", "26", "--seed", "1", "--maximize", "score", "--max-parallel", "1"]
    found = sweep(monkey, *flags, "python", "-S", "t.py", "{x}")
    until(lambda: len(monkey.jobs()) >= 4)
    monkey.kill_core()
    monkey("wait", found)
    distances = [abs(float(job["params"]["x"]) - 3) for job in reversed(monkey.jobs())]
    assert len(set(distances)) == 26
    assert sorted(distances[16:])[5] < sorted(distances[:10])[5]


def test_a_pruner_stops_poor_trials_and_that_is_no_failure(monkey):
    monkey.write("t.py", TRAIN)
    flags = ["-P", "x=2,3,4,99", "--maximize", "score", "--pruner", "median", "--max-parallel", "1"]
    done = monkey("sweep", "-f", *flags, "python", "-S", "t.py", "{x}", "wait")
    assert "1 pruned, 3 succeeded; best: score 3 by" in done.stderr
    assert "pruned" in monkey.jobs()[0]["reason"]
    assert "no failed or cancelled" in monkey("retry", done.stdout.strip(), status=1).stderr
    monkey.write("t.py", "print('epoch: 1 score: 7')")
    pruned = monkey.jobs()[0]["id"]
    monkey("retry", "--latest-code", pruned)
    monkey("wait", done.stdout.strip())
    assert monkey.json("info", "sweep", done.stdout.strip())["best"]["id"] == pruned


def test_the_python_api_sweeps_and_a_plain_loop_compares(monkey):
    monkey.write("t.py", TRAIN)
    printed = monkey.python("""
        import monkey
        from monkeycli import MonkeyCLI
        sweep = monkey.sweep(["python", "t.py", "{x}"], {"x": [1, 3]}, maximize="score")
        print(sweep.wait(), sweep.best().info()["params"], sweep.best().curves("score"))
        for job in [MonkeyCLI().run(f"echo --lr {lr} acc={lr}") for lr in ("0.1", "0.20")]:
            job.wait()
    """)
    assert printed == "succeeded {'x': '3'} {'score': [(1, 1.0), (2, 2.0), (3, 3.0)]}\n"
    table = monkey("compare", *(job["id"] for job in monkey.jobs()[:2])).stdout.splitlines()
    assert [line.split()[2] for line in table] == ["lr", "0.20", "0.1"]


def test_without_optuna_a_grid_runs_and_tpe_says_what_to_install(monkey, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['optuna'] = None")
    monkey.env["PYTHONPATH"] = str(tmp_path)
    goal = ["-P", "x=1,2", "--maximize", "score"]
    for how in (["--trials", "1"], ["--pruner", "asha"]):
        assert "pip install optuna" in monkey("sweep", *goal, *how, "echo score={x}", status=2).stderr
    assert monkey.jobs() == []
    monkey("wait", sweep(monkey, *goal, "echo score={x}"))
