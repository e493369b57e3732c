"""`monkey compare` names the true winner, or says why it cannot."""

import csv
import io
import json

import pytest


@pytest.fixture(autouse=True)
def _own_project(warm, tmp_path):
    warm.write("job.yml", f"project_name: {tmp_path.name}\n")


def swept(monkey, *words):
    made = monkey.sweep(*words)
    monkey("wait", made["id"])
    return made


def test_a_bare_compare_takes_whole_sweeps_and_says_what_it_leaves_out(warm):
    older = warm.run("echo test_acc: 1 val_acc: 0.001")
    best = swept(warm, "-P", "n=1..27", "echo test_acc: {n} val_acc: $((100 - {n}))")["jobs"][0]
    table, as_csv, as_json = (warm("compare", *how) for how in ([], ["--csv"], ["--json"]))
    rows = [line.split()[0] for line in table.stdout.splitlines()[1:]]
    assert (len(rows), rows[0]) == (27, best)
    assert [row["id"] for row in csv.DictReader(io.StringIO(as_csv.stdout))] == rows
    assert [job["id"] for job in json.loads(as_json.stdout)] == rows
    assert all("leaves out 1 older job" in each.stderr for each in (table, as_csv, as_json))

    everything, first = warm("compare", "-n", 0, "--json"), warm("compare", "-n", 2, "--csv")
    assert ([job["id"] for job in json.loads(everything.stdout)], everything.stderr) == ([*rows, older], "")
    assert len(first.stdout.splitlines()) == 3
    assert "the first 2 of 27 rows" in first.stderr


def test_only_a_test_result_ranks_nothing_until_it_is_asked_for(warm):
    made = swept(warm, "-P", "n=1,2", "echo test_acc: 0.{n}")
    unasked = warm("compare", made["id"], "--json")
    assert [job["id"] for job in json.loads(unasked.stdout)] == made["jobs"]
    assert "`test_acc` is a test result" in unasked.stderr
    assert warm.json("info", "sweep", made["id"])["best"] is None
    assert warm.json("compare", made["id"], "--sort", "test_acc")[0]["id"] == made["jobs"][1]


def test_a_misspelt_goal_ranks_nothing(warm):
    made = swept(warm, "-P", "n=1,2", "--maximize", "acuracy", "echo accuracy: 0.{n}")
    told = warm("compare", "--json")
    assert [job["id"] for job in json.loads(told.stdout)] == made["jobs"]
    for said in (told.stderr, warm.json("info", "sweep", made["id"])["reason"]):
        assert "trial reported `acuracy`; they report accuracy" in said


def test_a_winner_by_a_metric_that_the_others_lack_is_pointed_out(warm):
    warm.run("echo val_acc: 0.61")
    warm.run("echo val_accuracy: 0.78")
    assert "which 1 job that succeeded did not report" in warm("compare").stderr


def test_many_parameters_leave_the_result_on_the_screen(warm):
    warm.run("sh", "-c", "echo loss: 0.125", *(f"--p{n}=1" for n in range(40)))
    _, shown = warm.in_terminal("compare")
    assert "0.125" in shown
    assert "32 more parameters" in shown


def test_rows_of_different_code_are_marked(warm):
    jobs = []
    for loss in ("0.0001234567", "0.0001234589"):
        warm.write("t.sh", f"echo loss: {loss}")
        jobs.append(warm.run("sh", "t.sh"))
    codes = [warm.info(job)["snapshot"][:7] for job in jobs]
    told = warm("compare", *jobs)
    assert [line.split()[2:] for line in told.stdout.splitlines()] == [
        *(["CODE", "loss"], [codes[0], "0.000123457"], [codes[1], "0.000123459"])
    ]
    assert f"2 versions of the code; `monkey diff {' '.join(jobs)}`" in told.stderr
    assert [row["code"] for row in csv.DictReader(io.StringIO(warm("compare", "--csv").stdout))] == codes
    assert [job["code"] for job in warm.json("compare")] == codes
    assert "CODE" not in warm("compare", jobs[0]).stdout


def test_a_sweep_whose_trials_all_report_one_number_is_doubted(warm):
    made = swept(warm, "-P", "n=1..3", "echo val_acc: 0.9 seconds: {n}")
    for said in (warm("compare").stderr, warm("info", "sweep", made["id"]).stdout):
        assert "the same `val_acc`, 0.9; most likely each loaded a saved model" in said
    assert warm("compare", *made["jobs"][:2]).stderr == "", "two trials do not speak for the sweep"
