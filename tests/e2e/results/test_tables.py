"""From a sweep to a table and a figure, with pandas as the judge of the numbers."""

import json

import pandas
import pytest

from tests.harness import until

# `ours` peaks and then overfits, and `base` ends higher. The folder and the run's name follow the seed.
TRAIN = """
import json, os, random, sys
method, lr, seed = sys.argv[1:4]
if (method, lr, seed) == ("base", "2", "1"):
    sys.exit(1)
chance = random.Random(method + lr + seed)
with open(os.environ["MONKEY_METRICS"], "a") as log, open(f"{sys.argv[4]}/{method}_{lr}_{seed}.jsonl", "w") as own:
    print(json.dumps({"_params": {"out": f"runs/{method}-{lr}-{seed}", "run_name": os.urandom(4).hex()}}), file=log)
    for step in range(100):
        val = (0.88 - abs(step - 40) / 300 if method == "ours" else 0.81 * step / 99) + chance.random() / 100
        point = {"step": step, "val_acc": val, "test_acc": val - chance.random() / 50}
        print(json.dumps(point), file=log)
        print(json.dumps({"method": method, "lr": int(lr), "seed": int(seed), **point}), file=own)
"""


def test_one_line_gives_the_table_that_pandas_does(warm, tmp_path):
    warm.write("t.py", TRAIN)
    grid = ("-P", "method=ours,base", "-P", "lr=1,2", "-P", "seed=0..2", "--maximize", "max(val_acc)")
    sweep = warm.sweep(*grid, "python", "-S", "t.py", "{method}", "{lr}", "{seed}", tmp_path)["id"]
    warm("wait", sweep, status=1)
    until(lambda: len(list(warm.home.glob("site/logs/*/*.packed"))) >= 11, "curves that are packed unasked")
    points = pandas.concat(
        [pandas.read_json(path, lines=True, precise_float=True) for path in tmp_path.glob("*.jsonl")], ignore_index=True
    )
    trials = points.loc[points.groupby(["method", "lr", "seed"])["val_acc"].idxmax()]
    groups = trials.groupby(["method", "lr"]).agg(
        val=("val_acc", "mean"), n=("seed", "count"), mean=("test_acc", "mean"), std=("test_acc", "std")
    )
    expected = groups.loc[groups.groupby("method")["val"].idxmax()].sort_values("val", ascending=False).reset_index()

    options = ("--at", "max:val_acc", "--mean-over", "seed", "--best-over", "lr")
    told = warm("compare", sweep, *options, "-m", "test_acc", "--format", "json")
    rows = [
        [row["params"]["method"], int(row["params"]["lr"]), row["n"], *row["metrics"]["test_acc"].values()]
        for row in json.loads(told.stdout)
    ]
    assert rows == [pytest.approx(row) for row in expected.drop(columns="val").to_numpy().tolist()]
    assert "1 failed" in told.stderr and "The winners differ" in told.stderr
    latex = warm("compare", sweep, *options, "-m", "test_acc", "--format", "latex").stdout
    assert [line.split()[0] for line in latex.splitlines() if "\\textbf" in line] == ["ours"]

    printed = warm.python(f"""
        import json, monkey
        means = monkey.table({sweep!r}, mean_over="seed", best_over="lr", metrics=["test_acc"])
        print(json.dumps([monkey.table(monkey.Sweep({sweep!r})), means, monkey.table({sweep!r}, history=True)]))
    """)
    results, means, history = map(pandas.DataFrame, json.loads(printed))
    assert means[["method", "lr", "n", "test_acc_mean", "test_acc_std"]].to_numpy().tolist() == rows
    for ours, theirs in ((results.dropna(subset="val_acc").rename(columns={"at": "step"}), trials), (history, points)):
        ours, theirs = (each[list(points)].sort_values(list(points)).reset_index(drop=True) for each in (ours, theirs))
        pandas.testing.assert_frame_equal(ours, theirs, check_dtype=False, check_exact=True)

    best = warm.json("info", "sweep", sweep)["best"]
    assert (best["id"], best["metrics"]["val_acc"]) == (results["id"][0], points["val_acc"].max())
    story = warm("info", "sweep", sweep).stdout
    assert all(each in story for each in ("maximize max(val_acc)", "its last was", "the winners differ"))

    drawn = warm.json("plot", sweep, "val_acc", "--by", "method", *options, "-o", "curves.png")
    assert (warm.project / "curves.png").read_bytes().startswith(b"\x89PNG")
    for line, (method, lr, *_) in zip(drawn["lines"], rows, strict=True):
        band = points[(points["method"] == method) & (points["lr"] == lr)].groupby("step")["val_acc"]
        assert (line["mean"], line["std"]) == (pytest.approx(list(band.mean())), pytest.approx(list(band.std())))


def test_what_was_submitted_differently_is_not_taken_for_another_seed(warm):
    def sweep(*options, seeds="0,1", init="ours", out="runs"):
        words = ("--init", f"{init}_{{seed}}", "--out", f"{out}/{{seed}}", "--seed", "{seed}")
        return warm.sweep(*options, "-P", f"seed={seeds}", "sh", "t.sh", *words)["id"]

    def rows(*others):
        told = warm("compare", first, *others, "--mean-over", "seed", "--json")
        return [(row["params"], row["n"]) for row in json.loads(told.stdout)], told.stderr

    warm.write("t.sh", "echo val_acc: 0.5")
    first, other_model, other_variable = sweep(), sweep(seeds="2", init="base"), sweep("--env", "SET=b", seeds="1")
    more_seeds = sweep("--env", "SET=b", seeds="2", out="later")
    warm("wait", first, other_model, other_variable, more_seeds)
    assert rows(other_model)[0] == [({"init": "ours_{seed}"}, 2), ({"init": "base_{seed}"}, 1)]
    assert rows(other_variable)[0] == [({}, 2), ({"env.SET": "b"}, 1)]
    groups, notes = rows(more_seeds)
    assert groups == [({}, 3)]
    assert "also differ in out, env.SET" in notes
