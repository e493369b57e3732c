"""A job that names no `gpus`, CUDA_VISIBLE_DEVICES, and insisting. The GPUs are a stand-in nvidia-smi's."""

import json
from pathlib import Path

import pytest

from tests.e2e.hosts import lab_and_monkey
from tests.harness import Monkey
from tests.lab import FakeGpus

pytestmark = pytest.mark.xdist_group("default_gpu")

SHOW = 'echo "[$CUDA_VISIBLE_DEVICES]"'


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    gpus = FakeGpus(tmp_path_factory.mktemp("bin"), ["Tesla T4"] * 4)
    with Monkey(tmp_path_factory.mktemp("default_gpu")) as monkey:
        monkey.gpus = gpus
        monkey.env["PATH"] = f"{gpus.folder}:{monkey.env['PATH']}"
        monkey.env.pop("CUDA_VISIBLE_DEVICES", None)
        yield monkey
    for uuid in gpus.uuids:
        Path(f"/tmp/monkey-{uuid}.lock").unlink(missing_ok=True)


@pytest.fixture
def monkey(shared, tmp_path):
    shared.project = tmp_path / "project"
    shared.write("train.py", "import torch")
    return shared


def test_a_pytorch_project_gets_one_gpu_within_the_shells_bound_and_is_told(monkey):
    done = monkey("run", "-f", SHOW, env={"CUDA_VISIBLE_DEVICES": "2,3"})
    assert done.stdout == "[2]\n"
    assert "The project uses PyTorch, so the job gets one GPU " in done.stderr
    assert "the shell's CUDA_VISIBLE_DEVICES=2,3 allows 2 of localhost's GPUs" in done.stderr
    assert monkey.info(monkey.jobs()[0]["id"])["resources"]["gpus"] == 1
    done = monkey("run", "-f", "--gpus", 0, SHOW)
    assert (done.stdout, "GPU" in done.stderr) == ("[]\n", False)
    assert json.loads(monkey("run", "--dry-run", "--json", SHOW).stdout)["resources"]["gpus"] == 1


@pytest.mark.soak
def test_a_job_waits_for_a_gpu_host_whose_login_is_slow(tmp_path):
    with lab_and_monkey(tmp_path) as (lab, monkey):
        lab.hosts["h2"].set_gpus(["Tesla T4"])
        lab.hosts["h2"].run("echo 'sleep 6' > ~/.ssh/rc")
        monkey.write("train.py", "import torch")
        done = monkey("run", "-f", "-p", "lab", f"hostname; {SHOW}")
        assert done.stdout == "h2\n[0]\n"


@pytest.mark.soak
def test_a_slow_first_answer_changes_nothing(tmp_path):
    gpus = FakeGpus(tmp_path / "bin", ["Tesla T4"] * 2)
    with Monkey(tmp_path) as monkey:
        # Each Python but the client's is slow to start: the core, its agent and nvidia-smi.
        monkey.write("../slow/sitecustomize.py", "import sys, time\nif 'run' not in sys.argv: time.sleep(4)")
        monkey.write("train.py", "import torch")
        monkey.env |= {"PATH": f"{gpus.folder}:{monkey.env['PATH']}", "PYTHONPATH": str(monkey.project.parent / "slow")}
        assert "(localhost has 2 GPUs)" in monkey("run", "--dry-run", "true").stderr


def test_a_doubt_is_asked_about_once(monkey):
    _, shown = monkey.in_terminal("run", "-f", SHOW, typed=b"n\n")
    assert "localhost has 4 GPUs. Give each of its jobs one GPU" in shown
    assert "[]" in shown
    _, shown = monkey.in_terminal("run", "-f", SHOW)
    assert "GPU" not in shown
    assert "[]" in shown


def test_each_trial_keeps_to_its_own_bound(monkey):
    done = monkey("sweep", "--json", "-P", "card=3,1", "--env", "CUDA_VISIBLE_DEVICES={card}", SHOW)
    assert "each trial gets one GPU" in done.stderr
    trials = [monkey.until_state(each, "succeeded")["id"] for each in json.loads(done.stdout)["jobs"]]
    assert list(map(monkey.log, trials)) == ["[3]\n", "[1]\n"]


def test_a_trial_keeps_its_bound_when_it_is_retried_or_moved(monkey):
    gate = monkey.gate()
    line = f"{SHOW}; test $MONKEY_ATTEMPT != 1 || exit 1; {gate.wait}"
    (trial,) = monkey.sweep("-P", "card=3", "--env", "CUDA_VISIBLE_DEVICES={card}", line)["jobs"]
    monkey.until_state(trial, "failed")
    monkey("retry", trial, "--priority", 1)
    monkey.until(trial, lambda _: monkey.log(trial).count("[") == 2)
    monkey("move", trial, "-p", "local")
    monkey.until(trial, lambda _: monkey.log(trial).count("[") == 3)
    gate.open()
    monkey.until_state(trial, "succeeded")
    assert monkey.log(trial).count("[3]") == 3


def test_the_gpus_that_a_command_names_are_reserved(monkey):
    monkey.write("show.sh", SHOW)
    monkey("answers", "gpu", "no")
    monkey.gpus.hold(3)
    job = monkey.submit("CUDA_VISIBLE_DEVICES=3,1 sh show.sh")
    monkey.until(job, lambda info: "GPU 3 " in (info["reason"] or ""))
    monkey.act(job, "cancel")
    monkey.gpus.free(3)


def test_a_launcher_gets_a_gpu_for_each_process(monkey):
    monkey("answers", "gpu", "yes")
    done = monkey("run", "-f", f"true torchrun --nproc-per-node 2; {SHOW}", env={"CUDA_VISIBLE_DEVICES": "1,2,0"})
    assert (done.stdout, "torchrun starts 2 processes, so the job gets 2 GPUs" in done.stderr) == ("[1,2]\n", True)


def test_a_shell_that_names_a_gpu_for_an_unknown_framework_is_asked_about(monkey):
    monkey.write("train.py", "import xgboost")
    shell = {"CUDA_VISIBLE_DEVICES": "1"}
    done = monkey("run", "-f", SHOW, env=shell)
    assert (done.stdout, "sees no GPU framework in the project, so the job gets no" in done.stderr) == ("[]\n", True)
    monkey("answers", "gpu", "yes")
    assert monkey("run", "-f", SHOW, env=shell).stdout == "[1]\n"


def test_a_job_names_who_holds_its_gpu_and_may_insist(monkey):
    monkey.gpus.hold(0)
    only = ("--gpus", 1, "--env", f"CUDA_VISIBLE_DEVICES={monkey.gpus.uuids[0][:12]}")
    job = monkey.submit(*only, SHOW)
    monkey.until(job, lambda info: "GPU 0 by root's python (pid 1)" in (info["reason"] or ""))
    monkey.act(job, "cancel")
    assert monkey.log(monkey.run(*only, "--use-busy-gpus", SHOW)) == "[0]\n"
    monkey.gpus.free(0)
