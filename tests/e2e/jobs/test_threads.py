"""Thread pools are sized to a job's share of the machine."""

import sys

import pytest

from monkey.agent.runner import threads
from tests.harness import Monkey, until
from tests.lab import require
from tests.lab.paths import CACHE

pytestmark = [pytest.mark.xdist_group("threads"), pytest.mark.skipif(threads._cores() < 2, reason="needs two cores")]

SHOW = 'echo "[${OMP_NUM_THREADS-unset}]"'
REPORT = """
    import ctypes, sys, time, numpy
    blas = ctypes.CDLL(next(line.split()[-1] for line in open("/proc/self/maps") if "scipy_openblas" in line))
    pools, seen = [blas.scipy_openblas_get_num_threads64_], None
    if sys.argv[1:]:
        import torch
        pools.insert(0, torch.get_num_threads)
    if sys.argv[2:]:
        torch.set_num_threads(int(sys.argv[2]))
    while True:
        if seen != (seen := [size() for size in pools]):
            print(seen)
        time.sleep(0.05)
"""


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Monkey(tmp_path_factory.mktemp("threads")) as monkey:
        monkey.env = {name: value for name, value in monkey.env.items() if not name.endswith("_NUM_THREADS")}
        monkey.set_providers({"name": "local", "cpus": 2})
        yield monkey


def test_trials_share_the_machine_and_a_lone_job_has_it_all(shared):
    monkey, gate = shared, shared.gate()
    alone = "[unset]\n" if threads._cores() == 2 else "[2]\n"
    assert monkey.log(monkey.run(SHOW)) == alone
    trials = monkey.sweep("-P", "n=1,2", f"{SHOW}; {gate.wait} # {{n}}")["jobs"]
    for trial in trials:
        monkey.until_logged(trial, "[01]")
    gate.open()
    assert monkey.log(monkey.run("--cpus", 1, SHOW)) == "[1]\n"
    job_file = monkey.write("own.yml", "run: {before: [export OMP_NUM_THREADS=5]}")
    assert monkey.log(monkey.run("--job-file", job_file, "--cpus", 1, SHOW)) == "[5]\n"


@pytest.mark.parametrize(
    ("words", "usual", "crowded"),
    [
        ([], "[2]", "[1]"),
        pytest.param(["torch"], "[2, 2]", "[1, 1]", marks=pytest.mark.soak),
        pytest.param(["torch", 7], "[7, 2]", "[7, 1]", marks=pytest.mark.soak),
    ],
)
def test_a_running_job_gives_way_to_a_later_one_and_takes_its_cores_back(shared, words, usual, crowded):
    if words:
        require("frameworks")
    monkey = shared
    monkey.write("report.py", REPORT)
    path = {"PYTHONPATH": str(CACHE / "frameworks")} if words else {}
    first = monkey.submit(sys.executable, "report.py", *words, env=path)
    monkey.until_logged(first, usual)
    later = monkey.submit("sleep 600")
    monkey.until_logged(first, crowded)
    monkey.act(later, "cancel")
    monkey.until(first, lambda _: monkey.log(first).endswith(f"{usual}\n"))
    monkey.act(first, "cancel")
    until(lambda: not list(monkey.home.glob("site/hosts/*/cpus/[!.]*")), "both jobs to be gone")


@pytest.mark.parametrize(
    ("words", "crowded", "alone"),
    [
        ([], "[1]", "[2]"),
        pytest.param(["torch"], "[1, 1]", "[2, 2]", marks=pytest.mark.soak),
        pytest.param(["torch", 1], "[1, 1]", "[1, 2]", marks=pytest.mark.soak),
    ],
)
def test_a_job_that_started_beside_another_grows_when_that_ends(shared, words, crowded, alone):
    if words:
        require("frameworks")
    monkey = shared
    monkey.write("report.py", REPORT)
    earlier = monkey.submit("sleep 600")
    path = {"PYTHONPATH": str(CACHE / "frameworks")} if words else {}
    job = monkey.submit(sys.executable, "report.py", *words, env=path)
    monkey.until_logged(job, crowded)
    monkey.act(earlier, "cancel")
    monkey.until_logged(job, alone)
    monkey.act(job, "cancel")


@pytest.mark.soak
@pytest.mark.parametrize(
    "start",
    [
        "import lightning; lightning.Fabric(accelerator='cpu', devices=2).launch(show)",
        "torch.multiprocessing.spawn(show, nprocs=2)",
    ],
)
def test_workers_divide_the_jobs_threads(shared, start):
    require("frameworks")
    show = "def show(_): os.write(1, b'<%d>' % torch.get_num_threads())"
    shared.write("workers.py", f"import os, torch\n{show}\nif __name__ == '__main__': {start}")
    job = shared.submit("--cpus", 2, sys.executable, "workers.py", env={"PYTHONPATH": str(CACHE / "frameworks")})
    shared.until_state(job, "succeeded", timeout=300)
    assert shared.log(job).count("<1>") == 2
