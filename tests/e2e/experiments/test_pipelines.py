"""Stages that wait for each other, and take each other's outputs. test_slurm.py has them with no core."""

TRAIN = """
echo "epoch 1 val_acc: 0.$1 test_acc: 0.$((10 - $1))"
echo "epoch 2 val_acc: 0.0$((10 - $1)) test_acc: 0.$((10 - $1))"
mkdir out; echo model $1 > out/model
test $1 != 9
"""


def test_the_best_trial_that_succeeded_is_taken_and_a_rerun_takes_the_same(monkey):
    monkey.write("train.sh", TRAIN)
    gate = monkey.gate()
    monkey.sweep("--name", "search", "--maximize", "max(val_acc)", "-P", "n=2,5,9", f"{gate.wait}; sh train.sh {{n}}")
    job = monkey.submit("--data", "model=best:search/out/model", "cat model")
    strict = monkey.submit("--after", "search", "true")
    assert "yet to be chosen" in monkey("info", job).stdout
    gate.open()
    taken = monkey.until_state(job, "succeeded")["taken_from"]["model"]
    assert (monkey.log(job), monkey.info(taken["job"])["params"]["n"]) == ("model 5\n", "5")
    assert f"of {taken['job']}, the best trial of {taken['best_of']} by val_acc" in monkey("info", job).stdout

    monkey.until_reason(strict, f"`monkey resume {strict} --anyway`")
    monkey("resume", strict, "--anyway")
    monkey.until_state(strict, "succeeded")

    monkey.sweep("--extend", "search", "-P", "n=7")
    assert monkey("run", "-f", "--data", "model=best:search/out/model", "cat model").stdout == "model 7\n"
    assert monkey("rerun", "-f", job).stdout == "model 5\n"


def test_a_test_result_never_chooses_the_best_unless_the_user_is_told(monkey):
    line = "echo test_acc: 0.{n}; echo {n} > model"
    monkey.sweep("--name", "aimless", "-P", "n=1,2", line)
    job = monkey.run("--data", "model=best:aimless/model", "true", state="failed")
    assert "`test_acc` is a test result" in monkey.info(job)["reason"]

    monkey.sweep("--name", "asked", "--maximize", "test_acc", "-P", "n=1,2", line)
    done = monkey("run", "-f", "--data", "model=best:asked/model", "cat model")
    assert (done.stdout, "`test_acc`, a test result" in done.stderr) == ("2\n", True)
    assert "write best:asked/model" in monkey("run", "--data", "model=job:asked/model", "true", status=2).stderr


def test_after_any_waits_for_a_failure_and_may_take_what_it_left(monkey):
    gate = monkey.gate()
    first = monkey.submit(f"{gate.wait}; echo partial > report; exit 3")
    second = monkey.submit("--after-any", first, "--data", f"report=job:{first}/report", "cat report")
    monkey.kill_core()
    assert monkey.info(second)["reason"].startswith(f"it runs after {first}")
    gate.open()
    monkey.until_state(second, "succeeded")
    assert monkey.log(second) == "partial\n"
