"""What the last release left behind is taken up by this version: its home, its jobs and its backups."""

import subprocess
from pathlib import Path

import pytest

from tests.e2e.clusters import outcomes
from tests.harness import Monkey, files_in, is_alive, read_until

RELEASE = "cc40ba8"

# Adds a line to its state in each attempt, and leaves a result once the gate is open.
STEPPER = """
echo "found $(cat saved/steps 2> /dev/null | xargs)."
echo $MONKEY_ATTEMPT >> saved/steps
python3 -c 'import monkey; monkey.checkpoint()'
echo "attempt $MONKEY_ATTEMPT waits"
{wait}
echo done > result
"""
RESULTS = {"out/deep/table": "".join(f"{number}\n" for number in range(1, 50001)), "score": "0.9\n"}


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """A folder from which Python imports the release."""
    folder = tmp_path_factory.mktemp("release")
    archive = subprocess.run(["git", "archive", RELEASE, "src"], cwd=Path(__file__).parents[3], capture_output=True)
    if archive.returncode:
        pytest.skip(f"this copy's history lacks the release {RELEASE}: {archive.stderr.decode().strip()}")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder / "src"


@pytest.fixture
def old_jobs(monkey, release):
    """A finished, a paused and a running job of the release, whose core still runs. `monkey` is this version again."""
    monkey.env["PYTHONPATH"] = str(release)
    monkey("core", "start")
    assert monkey.python("import monkey; print(monkey.__file__)").startswith(str(release))
    stepper = STEPPER.format(wait=monkey.gate().wait)
    finished = monkey.submit("echo said; mkdir -p out/deep; seq 50000 > out/deep/table; echo 0.9 > score")
    # The jobs must not inherit the release, which a user's upgrade would have replaced.
    paused, running = (monkey.submit("--persist", "saved", "--env", "PYTHONPATH=", stepper) for _ in range(2))
    monkey("wait", finished)
    for job in (paused, running):
        monkey.until_logged(job, "attempt 1 waits")
        monkey.until(job, lambda info: info["checkpoint"], "a checkpoint")
    monkey("pause", paused)
    monkey.until_state(paused, "paused")
    return finished, paused, running


def check_finished(monkey, job):
    assert monkey.info(job)["state"] == "succeeded"
    assert (monkey.log(job), files_in(monkey.output(job))) == ("said\n", RESULTS)


def check_goes_on_from_its_checkpoint(monkey, job):
    monkey.until_state(job, "succeeded")
    assert monkey.log(job) == "found .\nattempt 1 waits\nfound 1.\nattempt 2 waits\n"
    assert files_in(monkey.output(job)) == {"saved/steps": "1\n2\n", "result": "done\n"}


def test_a_home_carries_on_with_its_running_and_paused_jobs(monkey, old_jobs):
    finished, paused, running = old_jobs
    old, controller = monkey.core_pid(), monkey.start("logs", "-f", running)
    read_until(controller.stdout, b"attempt 1 waits\n")
    del monkey.env["PYTHONPATH"]
    assert monkey("list", "jobs").stderr.startswith("monkey: Restarted the core")
    new = monkey.core_pid()
    assert new != old and not is_alive(old)

    check_finished(monkey, finished)
    assert [monkey.info(job)["state"] for job in (paused, running)] == ["paused", "running"]
    assert files_in(monkey.output(paused)) == files_in(monkey.output(running)) == {"saved/steps": "1\n"}
    assert len(monkey.info(running)["attempts"]) == 1

    monkey("preempt", running)
    monkey("resume", paused)
    monkey.until_logged(running, "attempt 2 waits")
    monkey.gate().open()
    for job in (paused, running):
        check_goes_on_from_its_checkpoint(monkey, job)
    assert outcomes(monkey.info(running)) == ["interrupted", "succeeded"]
    # A command of the release has gone on throughout, and has not brought its own core back.
    assert (controller.communicate()[0], monkey.core_pid()) == (b"found 1.\nattempt 2 waits\n", new)


def test_a_sweep_of_the_release_has_best_values(monkey, release):
    monkey.env["PYTHONPATH"] = str(release)
    script = "for n in 1 2 3; do echo epoch: $n val_acc: $((n == 2 ? 9 - {x} : {x})) test_acc: $((n * 10 + {x})); done"
    sweep = monkey("sweep", "-P", "x=1,2", "--maximize", "val_acc", script).stdout.strip()
    monkey("wait", sweep)
    del monkey.env["PYTHONPATH"]
    assert [job["metrics"]["test_acc"] for job in monkey.json("compare", sweep)] == [32, 31]
    assert [job["metrics"]["test_acc"] for job in monkey.json("compare", sweep, "--at", "max:val_acc")] == [21, 22]


def test_a_sweep_is_extended_from_its_snapshot_and_gives_its_best(monkey, release):
    monkey.env["PYTHONPATH"] = str(release)
    monkey.write("train.sh", "echo acc=$1; echo old $1 > model")
    monkey("sweep", "-f", "--env", "PYTHONPATH=", "--maximize", "acc", "-P", "n=0.1,0.3", "sh", "train.sh", "{n}")
    del monkey.env["PYTHONPATH"]
    monkey.write("train.sh", "exit 1")
    assert len(monkey.sweep("--extend", "train", "-P", "n=1e-1,0.2")["added"]) == 1
    best = monkey("run", "-f", "--after", "train", "--data", "model=best:train/model", "cat model")
    assert best.stdout == "old 0.3\n"


def test_a_backup_is_restored(monkey, old_jobs, tmp_path):
    finished, paused, running = old_jobs
    monkey("core", "backup", tmp_path / "backup")
    monkey.cut_power()
    monkey.gate().open()

    with Monkey(tmp_path / "new") as new:
        new("core", "restore", tmp_path / "backup")
        check_finished(new, finished)
        new("resume", paused)
        for job in (paused, running):
            check_goes_on_from_its_checkpoint(new, job)
