"""Groups, choices and bands, over jobs whose streams are written here."""

import math
import os

import pytest

from monkey.agent.metrics.batch import LOGGED, Batch
from monkey.agent.site.layout import Site
from monkey.common.errors import UsageError
from monkey.core.curves import in_json
from monkey.core.results import tables
from monkey.core.results.comparison import Comparison
from monkey.core.results.tables.settings import Setting, partition
from monkey.spec.results.query import Query
from monkey.spec.sweeps.plan import Goal

BEST = {"at": "max:val_acc", "mean_over": ["seed"]}


class Jobs:
    def __init__(self, folder):
        compared = Comparison([], ["val_acc", "test_acc"], Goal("val_acc", True), None, None, [])
        self.runs = tables.Runs(compared, Site(str(folder)))

    def add(self, val, test=None, *, state="succeeded", code="abc", steps=None, program="train.py", **params):
        job_id, batch = f"j{len(self.runs.serials):02}", Batch(LOGGED)
        curves = {"val_acc": val, "test_acc": val if test is None else test}
        for name, values in curves.items():
            for step, value in zip(steps or range(len(values)), values, strict=True):
                batch.add(name, step, value)
        os.makedirs((launch := self.runs.site.launch(job_id)).logs)
        with open(launch.stream_path(1, 0, "metrics"), "wb") as file:
            file.write(batch.line())
        last = in_json({name: values[-1] for name, values in curves.items() if values})
        job = {"id": job_id, "name": "n", "state": state, "params": params, "metrics": last, "sweep": None}
        self.runs.compared.jobs.append({**job, "code": code})
        self.runs.attempts[job_id], self.runs.submitted[job_id] = [(job_id, 1)], Setting({"command": program}, None)
        self.runs.serials[job_id] = len(self.runs.serials)
        return job_id

    def table(self, **query):
        table = tables.tabulate(self.runs, Query(**query))
        return table["groups"] or table["jobs"], "\n".join(table["notes"])


@pytest.fixture
def jobs(tmp_path):
    return Jobs(tmp_path)


def test_only_what_succeeded_is_averaged_and_the_rest_is_counted(jobs):
    jobs.add([0.1], seed=0)
    jobs.add([0.7], seed="0")
    jobs.add([0.9, math.nan], [math.nan, 1], seed=1)
    for seed, state in enumerate(["failed", "pruned", "running", "cancelled"], 2):
        jobs.add([0.99], seed=seed, state=state)
    jobs.add([math.nan], seed=6)
    jobs.add([], seed=7)
    (row,), notes = jobs.table(**BEST)
    assert (row["n"], len(row["jobs"]), row["counts"]) == (2, 9, {"val_acc": 2, "test_acc": 1})
    assert row["metrics"]["val_acc"] == pytest.approx({"mean": 0.8, "std": math.sqrt(0.02)})
    assert row["metrics"]["test_acc"] == {"mean": 0.7, "std": None}
    reasons = ["repeated", "failed", "pruned", "unfinished", "cancelled", "NaN", "without val_acc"]
    assert (list(row["left_out"]), row["left_out"]["repeated"]) == (reasons, ["j00"])
    for said in ("ran more than once", "leave out 6 of 9 jobs", "ended as NaN or infinite in j02", "fewer than n"):
        assert said in notes
    assert jobs.table(mean_over=["seed"])[0][0]["left_out"]["NaN"] == ["j02", "j07"]


def test_a_value_is_chosen_by_the_mean_of_validation_whatever_is_shown(jobs):
    for lr, vals, test in [("0.1", [0.95, 0.55, 0.6], 0.99), ("0.2", [0.8, 0.8], 0.5), ("0.3", [], 0)]:
        for seed, val in enumerate(vals):
            jobs.add([val], [test], lr=lr, seed=seed)
    jobs.add([1], lr="0.3", seed=0, state="failed")
    (row,), notes = jobs.table(**BEST, best_over=["lr"], metrics=["test_acc"], sort="test_acc")
    assert (row["params"], row["metrics"]["test_acc"]["mean"]) == ({"lr": "0.2"}, 0.5)
    assert "lr=0.2 won with fewer runs than a rival: 2 against 3" in notes
    assert "1 failed" in notes
    assert "is a test result" in jobs.table(at="max:test_acc", mean_over=["seed"], best_over=["lr"])[1]


def test_a_tie_goes_to_the_first_and_is_said(jobs):
    jobs.add([0.8], [0.1], lr=1, seed=0)
    jobs.add([0.8], [0.9], lr=2, seed=0)
    (row,), notes = jobs.table(**BEST, best_over=["lr"])
    assert row["params"] == {"lr": 1}
    assert "a tie by `val_acc` went to the first in 1 row, such as lr=1" in notes
    jobs.add([0.9], lr=3, seed=0)
    assert "tie" not in jobs.table(**BEST, best_over=["lr"])[1]


def test_the_test_result_is_better_the_way_that_the_goal_is(jobs):
    jobs.add([0.9], m="high")
    low = jobs.add([0.1], m="low")
    table = tables.tabulate(jobs.runs, Query(at="min:val_acc", sort="test_acc"))
    assert (table["maximize"], table["jobs"][0]["id"]) == ({"val_acc": False, "test_acc": False}, low)


def test_it_is_said_when_best_and_last_name_different_winners(jobs):
    steady, peaked = jobs.add([0.8, 0.81], m="base"), jobs.add([0.88, 0.7], m="ours")
    for query, winner in [({}, steady), ({"at": "last"}, steady), ({"at": "max:val_acc"}, peaked)]:
        rows, notes = jobs.table(**query)
        assert rows[0]["id"] == winner
        assert "(m=ours) wins with 0.88, and by the last, j00 (m=base) wins with 0.81" in notes
    jobs.add([0.9, 0.9], m="new")
    assert jobs.table()[1] == ""


def test_mixed_code_is_marked_and_two_scripts_are_two_rows(jobs):
    jobs.add([0.5], seed=0, code="abc")
    jobs.add([0.5], seed=1, code="def")
    jobs.add([0.4], seed=2, program="baseline.py")
    rows, notes = jobs.table(**BEST)
    assert [(row["params"], row["code"]) for row in rows] == [
        ({"command": "train.py"}, ["abc", "def"]),
        ({"command": "baseline.py"}, ["abc"]),
    ]
    assert "versions of the code are mixed in 1 group" in notes


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ({"at": "max:valacc"}, "Did you mean `val_acc`"),
        ({"metrics": ["tset_acc"]}, "Did you mean `test_acc`"),
        ({"mean_over": ["sed"]}, "Did you mean `seed`"),
        ({"at": "best"}, "--at takes max:NAME"),
        ({"mean_over": ["seed"], "best_over": ["seed"]}, "both"),
    ],
)
def test_a_wrong_query_says_what_would_do(jobs, query, said):
    jobs.add([1], seed=1)
    with pytest.raises(UsageError, match=said):
        jobs.table(**query)


def seeds(*values, name="x", seeds=(1, 2, 1, 2)):
    return [{"seed": seed, name: value} for seed, value in zip(seeds, values, strict=False)]


GROUPS = {
    "one number": (seeds("0.1", "1e-1"), [[0, 1]]),
    "a folder": (seeds("lr1/s1", "lr1/s2", "lr2/s1", "lr2/s2"), [[0, 1], [2, 3]]),
    "padded": (seeds("a_001.yml", "a_002.yml", "b_001.yml", "b_002.yml"), [[0, 1], [2, 3]]),
    "a random name": (seeds("calm-fox", "red-owl", name="run_name"), [[0, 1]]),
    "a name that alone tells methods apart": (seeds(*"abcd", name="run_name"), [[0], [1], [2], [3]]),
    "another seed": (seeds(101, 102, name="data_seed"), [[0, 1]]),
    "a model": (seeds("vit", "resnet", name="model_name"), [[0], [1]]),
    "a dataset": (seeds("mnist", "cifar", name="data_dir"), [[0], [1]]),
    "a number that equals the seed": (seeds(1, 2, name="layers"), [[0], [1]]),
    "a switch and a number": (seeds(True, 1), [[0], [1]]),
}


@pytest.mark.parametrize(("params", "expected"), GROUPS.values(), ids=GROUPS)
def test_only_what_follows_the_seed_is_set_aside(params, expected):
    assert [part for _, part in partition([Setting(each, None) for each in params], ["seed"], {}).parts] == expected


def test_trials_that_differ_only_in_the_seed_are_one_group_whatever_they_declare():
    declared = [{"port": 1, "depth": 3}, {"port": 2, "depth": 3}, {}]
    trials = [Setting({"lr": lr, "seed": n, **each}, "s") for lr in "12" for n, each in enumerate(declared)]
    retried = Setting({"lr": "1", "seed": 3, "depth": 9}, None)
    found = partition([*trials, retried], ["seed"], {"s": ["lr", "seed"]})
    assert ([part for _, part in found.parts], found.followers) == ([[0, 1, 2], [3, 4, 5], [6]], ["port"])


def test_a_band_is_of_runs_whose_steps_differ_and_extends_none(jobs):
    jobs.add([0, 4, 8], steps=[0, 4, 8], seed=0)
    jobs.add([2, 4, math.nan], steps=[0, 2, 4], seed=1)
    jobs.add([9, 9], steps=[0, 8], seed=2, state="failed")
    (line,) = tables.bands(jobs.runs, Query(**BEST), "val_acc")["lines"]
    assert (line["steps"], line["mean"], line["n"]) == ([0, 2, 4, 8], [1, 3, 4, 8], [2, 2, 1, 1])
    assert line["std"] == [pytest.approx(math.sqrt(2))] * 2 + [None] * 2
