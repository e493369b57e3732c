import subprocess

import pytest

from monkey.client.submit.sweeping import plan_sweep
from monkey.common.errors import UsageError
from monkey.spec.job.params import command_params
from monkey.spec.sweeps import template
from monkey.spec.sweeps.options import SweepOptions
from monkey.spec.sweeps.plan import Goal
from monkey.spec.sweeps.points_file import load_points
from monkey.spec.sweeps.ranking import by_parameter, guess_goal, ranked
from monkey.spec.sweeps.space import parse_axis


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("012,1.10,1e-3", ["012", "1.10", "1e-3"]),
        ("[64,32],(1,2),{a:1,b:[2,3]}", ["[64,32]", "(1,2)", "{a:1,b:[2,3]}"]),
        ("0..2,7,-1..0", ["0", "1", "2", "7", "-1", "0"]),
        ("0..100..50", ["0", "50", "100"]),
        ("08..10", ["08", "09", "10"]),
        (r"a\,b,../data,", ["a,b", "../data", ""]),
    ],
)
def test_values_are_as_typed(text, values):
    assert list(parse_axis("x", text).values) == values


def points(command="{a}{b}", **options):
    return plan_sweep(SweepOptions(**options), [command])[1]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"params": {"a": "1", "b": "1", "c": "1"}}, "does not use {c}"),
        ({"params": {"a": "1..1000", "b": "1..101"}}, "at most 100,000"),
        ({"params": {"a": "1..999999999999"}}, "at most 100,000"),
        ({"params": {"a": "uniform(0,1)"}, "trials": 10**12}, "at most 100,000"),
        ({"params": {"a": "uniform(0,1)"}}, "--trials"),
        ({"params": {"a": "loguniform(0,1)"}, "trials": 2}, "loguniform\\(1e-5"),
        ({"params": {"a": "0.1..0.5"}}, "whole numbers"),
        ({"params": {"a": "[1,2"}}, "bracket"),
        ({"params": {"a": "1"}, "pruner": "median"}, "--maximize"),
        ({"params": {"a": "0..1000000"}, "trials": 5}, "randint"),
        ({"params": {"a": "log_uniform(1,2)"}, "trials": 5}, "stands alone"),
        ({}, "nothing to sweep"),
    ],
)
def test_a_wrong_sweep_is_refused(options, said):
    with pytest.raises(UsageError, match=said):
        points(**options)


def test_a_seed_gives_the_same_draws_and_loguniform_covers_each_decade():
    options = {"params": {"a": "loguniform(1e-4,1)", "b": "randint(1,3)"}, "trials": 400}
    drawn = points(**options, seed=1)
    assert drawn == points(**options, seed=1) != points(**options, seed=2)
    assert 70 < sum(float(point["a"]) < 1e-3 for point in drawn) < 130
    assert {point["b"] for point in drawn} == {"1", "2", "3"}


def test_a_sample_of_a_grid_repeats_no_point():
    sample = points(params={"a": "1..4", "b": "1..4"}, trials=15, seed=0)
    assert len({tuple(sorted(point.items())) for point in sample}) == 15


def test_only_placeholders_are_replaced_and_a_switch_leaves_no_empty_word():
    command = ["t", "{a}", "${a}", "{'k': {a}}", "{other}", "{amp}", ""]
    fill = lambda amp: template.fill_command(command, template.replacements({"a": "{amp}", "amp": amp}, {"amp": "-x"}))  # noqa: E731
    assert fill("true") == ["t", "{amp}", "${a}", "{'k': {amp}}", "{other}", "-x", ""]
    assert fill("false") == ["t", "{amp}", "${a}", "{'k': {amp}}", "{other}", ""]


@pytest.mark.parametrize(
    "line", ["printf %s {v}", "printf %s '{v}'", 'printf %s "{v}"', 'printf %s "$(printf %s {v})"']
)
@pytest.mark.parametrize("value", ["a b", "it's", '"$(echo no)"; echo no', "`echo no`\\", "*", ""])
def test_a_value_stays_text_in_a_shell_line(line, value):
    (filled,) = template.fill_command([line], {"v": value})
    assert subprocess.run(["sh", "-c", filled], capture_output=True, text=True).stdout == value


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.csv", b'lr,sizes\n1.10,"[1,2]"\n012,x\n'),
        ("p.csv", b'\xef\xbb\xbf\r\nlr, sizes,\r\n1.10, "[1,2]",\r\n,,\r\n012 ,x,\r\n'),
        ("p.csv", b"lr;sizes\n1.10;[1,2]\n012;x"),
        ("p.yml", b"---\r\n- {lr: 1.10, sizes: [1, 2]}\r\n- lr: 012\r\n  sizes: x\r\n"),
    ],
)
def test_points_files_as_people_save_them(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert load_points(str(tmp_path / name)) == [{"lr": "1.10", "sizes": "[1,2]"}, {"lr": "012", "sizes": "x"}]


@pytest.mark.parametrize(
    ("content", "said"), [("a,b\n1,2\n3\n", ":3: "), ("a;b\n0,1;2\n", "one number or two"), ("a\n", "no points")]
)
def test_a_doubtful_points_file_is_refused(tmp_path, content, said):
    (tmp_path / "p.csv").write_text(content)
    with pytest.raises(UsageError, match=said):
        load_points(str(tmp_path / "p.csv"))


@pytest.mark.parametrize(
    ("command", "params"),
    [
        (
            ["python", "-u", "t.py", "--lr", "0.1", "--amp", "-b", "-3", "wd=1e-4"],
            {"lr": "0.1", "amp": True, "b": "-3", "wd": "1e-4"},
        ),
        (
            ["python -m train --lr=0.10 +model.depth=2 --sizes 64 32 2>&1 | tee -a log"],
            {"lr": "0.10", "model.depth": "2", "sizes": "64 32"},
        ),
        (["mkdir -p out && SEED=1 python t.py --name 'a b'"], {"SEED": "1", "name": "a b"}),
        (["sh", "-c", "x=1"], {}),
        (["echo 'unclosed"], {}),
    ],
)
def test_flags_become_params(command, params):
    assert command_params(command) == params


def test_ranking_puts_what_has_no_number_last():
    jobs = [
        {"id": n, "state": "succeeded", "params": {}, "metrics": m}
        for n, m in enumerate([{}, {"a": "NaN"}, {"a": 1}, {"a": "Infinity"}])
    ]
    assert [job["id"] for job in ranked(jobs, Goal("a", maximize=True))] == [2, 1, 3, 0]
    assert guess_goal(["epoch", "loss", "acc", "val_loss"]) == Goal("val_loss", maximize=False)


@pytest.mark.parametrize(
    ("name", "text", "refusal"),
    [
        ("p.csv", "lr,amp\n0.1,\n,true\n", "p.csv:3: `lr` is blank"),
        ("p.csv", "My points\nlr,amp\n0.1,\n", "p.csv:1: the first row must be the header"),
        ("p.yml", '- {lr: "", amp: }\n- {lr: , amp: true}\n', "p.yml:2: `lr` has no value"),
    ],
)
def test_only_a_switch_may_be_left_blank_in_a_file_of_points(tmp_path, name, text, refusal):
    (tmp_path / name).write_text(text)
    with pytest.raises(UsageError, match=refusal):
        load_points(str(tmp_path / name), {"amp"})


def test_goals_are_guessed_from_whole_words():
    assert guess_goal(["grad_accum", "loss"]) == Goal("loss", maximize=False)
    assert guess_goal(["value_loss", "reward"]) == Goal("reward", maximize=True)
    assert guess_goal(["sentiment_acc"]) == Goal("sentiment_acc", maximize=True)


@pytest.mark.parametrize(
    ("names", "chosen"),
    [
        (["test_acc", "val_acc"], "val_acc"),
        (["test/accuracy", "train_acc", "val_loss"], "val_loss"),
        (["train_acc", "testAcc", "dev_rmse"], "dev_rmse"),
        (["eval_test_accuracy", "predict_accuracy", "loss"], "loss"),
        (["train_acc", "acc"], "acc"),
        (["latest_acc"], "latest_acc"),
        (["epoch", "test_acc", "test_loss"], None),
    ],
)
def test_no_goal_is_guessed_from_test_results(names, chosen):
    goal = guess_goal(names)
    assert (goal and goal.metric) == chosen


@pytest.mark.parametrize(
    ("names", "chosen", "maximize"),
    [
        (["reward_std", "reward"], "reward", True),
        (["loss_scale", "lm_loss"], "lm_loss", False),
        (["val_acc_step", "val_acc_epoch"], "val_acc_epoch", True),
        (["val/loss", "val/mIoU"], "val/mIoU", True),
        (["val_loss", "val_mAP50"], "val_mAP50", True),
        (["eval_loss", "eval_top5", "eval_top1"], "eval_top1", True),
        (["train_acc", "val_top1_error"], "val_top1_error", False),
        (["train_acc", "valid_logloss"], "valid_logloss", False),
        (["loss", "val_mape"], "val_mape", False),
    ],
)
def test_the_guessed_goal_is_the_result_and_not_a_number_beside_it(names, chosen, maximize):
    assert guess_goal(names) == Goal(chosen, maximize)


def test_a_parameter_sorts_its_text_after_its_numbers():
    jobs = [{"params": {}}, *({"params": {"lr": lr}} for lr in ("auto", "1e-1", "nan", "-1"))]
    orders = [[job["params"].get("lr") for job in by_parameter(jobs, "lr", descending=way)] for way in (False, True)]
    assert orders == [["-1", "1e-1", "auto", "nan", None], ["1e-1", "-1", "nan", "auto", None]]


def test_a_job_that_was_cut_short_ranks_after_those_that_finished():
    jobs = [{"state": state, "params": {}, "metrics": {"a": a}} for state, a in (("failed", 9), ("succeeded", 1))]
    assert ranked(jobs, Goal("a", maximize=True))[0]["state"] == "succeeded"


def test_a_value_stays_text_after_sh_c_and_is_refused_after_a_comment():
    value = {"v": "a; echo no"}
    filled = template.fill_command(["bash", "-euo", "pipefail", "-c", "printf %s {v}"], value)
    assert subprocess.run(filled, capture_output=True, text=True).stdout == "a; echo no"
    assert template.fill_command(["busybox", "ash", "-c", "printf %s {v}"], value)[-1] == filled[-1]
    assert template.fill_command(["sh", "t.sh", "-c", "{v}"], value)[-1] == "a; echo no"
    with pytest.raises(UsageError, match="cannot be quoted"):
        template.fill_command(["# don't\necho {v}"], value)


def test_tpe_tries_no_listed_point_twice():
    from monkey.core.sweeps.search import Search

    plan, _ = plan_sweep(SweepOptions(params={"a": "1..16"}, trials=15, maximize="m", seed=1), ["{a}"])
    search, chosen = Search(plan, 0), set()
    for number in range(15):
        point = search.propose(number)
        search.conclude(number, point, float(point["a"]), pruned=False)
        chosen.add(point["a"])
    assert len(chosen) == 15
