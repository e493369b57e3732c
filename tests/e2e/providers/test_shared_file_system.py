"""Jobs whose site is on a network file system that caches as long as NFS may. test_contract.py runs there too."""

import ast
import contextlib
import re
import time
import uuid

import pytest

from tests.e2e.clusters import kube_and_monkey, outcomes, slurm_and_monkey, stepper
from tests.e2e.gangs.test_gangs import check_resumed, start_ring
from tests.e2e.hosts import lab_and_monkey, until_connected
from tests.harness import files_in, until
from tests.lab.tracing import path_calls

pytestmark = pytest.mark.xdist_group("netfs")

CACHE = 60

# Its last words come just after the login node has looked at its streams, and so has cached their sizes.
FAILING = """
import os, sys, time, monkey
monkey.log(loss=0.9)
while not os.path.exists(sys.argv[1]):
    time.sleep(0.05)
monkey.log(loss=0.1)
open("result", "w").write("partial")
raise ValueError("the last words")
"""

# It never calls Monkey, so its saves must be noticed.
SAVING = """
import os, pickle, sys, time
step = pickle.load(open("out/model.pkl", "rb")) if os.path.exists("out/model.pkl") else 0
print("from step", step, flush=True)
while not os.path.exists(f"{sys.argv[1]}.{step + 1}"):
    time.sleep(0.05)
os.makedirs("out", exist_ok=True)
with open("out/model.pkl", "wb") as file:
    pickle.dump(step + 1, file)
while step < 1:
    time.sleep(1)
"""

# As srun's task on the second node. Nothing in its files shows whether they are whole.
SAVING_ELSEWHERE = """
import os, pathlib, sys, time
attempt, paths = int(os.environ["MONKEY_ATTEMPT"]), [pathlib.Path("out/model.bin"), pathlib.Path("out/optimizer.bin")]
found = [path.read_bytes() for path in paths if path.exists()]
print(attempt, "found", [(max(each, default=None), len(each)) for each in found], flush=True)

def save(step, *, hangs_in=None):
    for path in paths:
        with path.open("wb", buffering=0) as file:
            file.write(bytes([step]) * 5000)
            if path == hangs_in:
                wait(f"half{step}")
            file.write(bytes([step]) * 5000)

def wait(name):
    pathlib.Path(f"{sys.argv[1]}.{name}").touch()
    while not os.path.exists(f"{sys.argv[1]}.{name}-over"):
        time.sleep(0.05)

if attempt == 1:
    save(1, hangs_in=paths[1])
elif attempt == 2:
    save(2), wait("saved2"), save(3), wait("saved3")
"""
BACK_TO_BACK = """
for step in range(max(found[0]) + 1 if found else 1, 10000):
    save(min(step, 255))
    time.sleep(0.3)
    if step >= 10 * attempt:
        pathlib.Path(f"{sys.argv[1]}.busy{attempt}").touch()
"""


@pytest.fixture(scope="module")
def _cluster(tmp_path_factory):
    with slurm_and_monkey(tmp_path_factory.mktemp("netfs"), netfs=CACHE) as found:
        yield found


@pytest.fixture
def cluster(_cluster, tmp_path):
    _cluster[1].project = tmp_path
    yield _cluster
    _cluster[1].cancel_unfinished()


@pytest.fixture
def gate(cluster):
    return cluster[0].shared / uuid.uuid4().hex


def test_the_labs_nodes_each_have_their_own_caches_and_locks(cluster):
    lab, _ = cluster
    login, node = lab.login, lab.nodes["n1"]
    node.run("echo 1 > grows")
    assert login.run("stat -c %s grows; test ! -e appears").stdout == "2\n"
    node.run("echo 2 >> grows; touch appears; setsid --fork flock grows sleep 60 > /dev/null 2>&1")
    until(lambda: node.run("flock --nonblock grows true", check=False).returncode, "the lock")
    assert login.run("stat -c %s grows; test ! -e appears && flock --nonblock grows true").stdout == "2\n"
    assert (lab.home / "grows").read_text() == "1\n2\n"


def start_saving_elsewhere(monkey, gate, task, grace="3s"):
    monkey.write("task.py", task)
    monkey.write("job.sbatch", f"#SBATCH -N2\nmkdir -p out\nsrun -N1 -n1 -x $SLURMD_NODENAME python3 task.py {gate}")
    monkey.write("job.yml", f"grace: {grace}")
    return monkey.submit("bash", "job.sbatch")


def pause_and_resume(monkey, job, sign):
    until(sign.exists, sign.suffix, explain=monkey.story)
    monkey.act(job, "pause")
    monkey.until_state(job, "paused")
    monkey.act(job, "resume")


def found_by_attempt(monkey, job, number):
    """The step and the size of each file that it was given back."""
    return until(lambda: re.search(f"{number} found (.*)", monkey.log(job)), "the attempt", explain=monkey.story)[1]


def test_a_save_by_sruns_task_on_another_node_is_committed_whole_or_not_at_all(cluster, gate):
    _, monkey = cluster
    job = start_saving_elsewhere(monkey, gate, SAVING_ELSEWHERE)
    pause_and_resume(monkey, job, gate.with_suffix(".half1"))
    assert found_by_attempt(monkey, job, 2) == "[]"
    monkey.until(job, lambda info: info["checkpoint"], "a checkpoint", timeout=CACHE / 2)
    gate.with_suffix(".saved2-over").touch()
    pause_and_resume(monkey, job, gate.with_suffix(".saved3"))
    assert found_by_attempt(monkey, job, 3) == "[(3, 10000), (3, 10000)]"


@pytest.mark.soak
def test_half_a_save_is_left_out_where_the_other_nodes_cannot_be_watched(cluster, gate):
    lab, monkey = cluster
    old_srun = '#!/bin/sh\n[ "$1" = --version ] && exec echo slurm-wlm 21.08.5\nexec /usr/bin/srun "$@"\n'
    with contextlib.ExitStack() as undo:
        for node in lab.nodes.values():
            node.run("cat > /usr/local/bin/srun; chmod +x /usr/local/bin/srun", root=True, input=old_srun)
            undo.callback(node.run, "rm /usr/local/bin/srun", root=True)
        job = start_saving_elsewhere(monkey, gate, SAVING_ELSEWHERE)
        pause_and_resume(monkey, job, gate.with_suffix(".half1"))
        assert found_by_attempt(monkey, job, 2) == "[]"


@pytest.mark.soak
def test_a_task_on_another_node_that_saves_back_to_back_resumes_from_one_save(cluster, gate):
    _, monkey = cluster
    # A stop that finds no moment between two saves within the grace keeps the checkpoint before.
    job = start_saving_elsewhere(monkey, gate, SAVING_ELSEWHERE.partition("if attempt == 1")[0] + BACK_TO_BACK, "60s")
    for attempt in (1, 2, 3):
        pause_and_resume(monkey, job, gate.with_suffix(f".busy{attempt}"))
        model, optimizer = ast.literal_eval(found_by_attempt(monkey, job, attempt + 1))
        assert model == optimizer and model[1] == 10000 and model[0] >= 10 * attempt - 2


@pytest.mark.soak
def test_a_task_on_another_node_that_asks_for_a_checkpoint_gets_it_before_the_caches_expire(cluster, gate):
    _, monkey = cluster
    asking = "import monkey; save(1); print('committed', monkey.checkpoint(), flush=True); wait('asked')"
    job = start_saving_elsewhere(monkey, gate, SAVING_ELSEWHERE.partition("if attempt == 1")[0] + asking)
    found_by_attempt(monkey, job, 1)
    until(gate.with_suffix(".asked").exists, "the answer", timeout=CACHE / 2, explain=monkey.story)
    monkey.until_logged(job, "committed True")


def test_the_end_of_the_log_and_the_last_metric_come_home(cluster, gate):
    _, monkey = cluster
    monkey.write("train.py", FAILING)
    job = monkey.submit("python3", "train.py", gate)
    monkey.until(job, lambda info: info["metrics"].get("loss"), "its first metric", timeout=CACHE / 2)
    gate.touch()
    info = monkey.until_state(job, "failed", timeout=CACHE / 2)
    assert monkey.log(job).endswith("ValueError: the last words\n")
    assert info["metrics"]["loss"] == 0.1
    assert files_in(monkey.output(job)) == {"result": "partial"}


def test_a_save_is_noticed_a_stop_is_heard_and_the_job_goes_on_from_there(cluster, gate):
    _, monkey = cluster
    monkey.write("train.py", SAVING)
    job = monkey.submit("python3", "train.py", gate)
    monkey.until_logged(job, "from step 0")
    gate.with_suffix(".1").touch()
    monkey.until(job, lambda info: info["checkpoint"], "a checkpoint", timeout=CACHE / 2)
    monkey("pause", job)
    monkey.until_state(job, "paused", timeout=CACHE / 2)
    gate.with_suffix(".2").touch()
    monkey("resume", job)
    assert outcomes(monkey.until_state(job, "succeeded")) == ["interrupted", "succeeded"]
    assert monkey.log(job) == "from step 0\nfrom step 1\n"


def test_saves_of_one_size_within_one_second_each_get_their_checkpoint(cluster):
    """The file system keeps whole seconds, and of these three at least two would be within one."""
    _, monkey = cluster
    save = "import monkey\nfor step in '123': open('step', 'w').write(step); monkey.checkpoint()"
    monkey.write("save.py", save)
    job = monkey.submit("--retries", "1", "cat step 2> /dev/null && exit; python3 save.py; exit 1")
    monkey.until_state(job, "succeeded")
    assert monkey.log(job) == "3"


def test_a_log_that_lost_its_end_at_the_site_says_so(monkey):
    gate = monkey.gate()
    job = monkey.submit(f"echo first; {gate.wait}; echo last")
    monkey.until_logged(job, "first")
    monkey.kill_core()
    gate.open()
    (record,) = monkey.home.glob("site/launches/*/*.record")
    until(lambda: b'"done": true' in record.read_bytes(), "the job to end by itself")
    next(monkey.home.glob("site/logs/*/*.log")).write_text("first\n")
    monkey.until_state(job, "succeeded")
    assert "the end of its log is missing" in monkey("logs", job).stderr


def test_a_gang_and_a_job_that_waits_for_its_output(cluster):
    _, monkey = cluster
    gang = monkey.submit("--nodes", "2", "mkdir out; echo $RANK > out/rank; echo done $RANK")
    after = monkey.submit("--data", f"given=job:{gang}/out", "cat given/rank")
    monkey.until_state(after, "succeeded", timeout=CACHE / 2)
    assert monkey.log(after) == "0\n"
    assert files_in(monkey.output(gang)) == {"out/rank": "0\n", "rank-1/out/rank": "1\n"}


@pytest.mark.soak
def test_a_sleeping_job_makes_at_most_one_path_call_a_second(cluster):
    lab, monkey = cluster
    for number in range(100):
        monkey.write(f"package_{number % 10}/module_{number}.py")
    job = monkey.submit("echo 1 > model.pt; echo started > train.log; sleep 600")
    node = lab.nodes[monkey.until(job, lambda info: info["checkpoint"])["attempts"][0]["node"]]
    time.sleep(10)
    with path_calls(node) as calls:
        time.sleep(20)
    assert 0 < len(calls) <= 20, "\n".join(calls)


@pytest.mark.soak
def test_with_no_core_a_job_resumes_on_each_node_in_turn_and_after_its_node_dies(cluster, gate):
    lab, monkey = cluster
    job = monkey.submit("--persist", "saved", stepper(gate))
    for attempt in (1, 2, 3):
        until(gate.with_suffix(f".{attempt}").exists, f"attempt {attempt}", timeout=150)
        monkey("core", "stop", status=None)
        number, name = lab.login.run("squeue --noheader --format='%i %N'").stdout.split()
        if attempt < 3:
            lab.login.run(f"scontrol update nodename={name} state=drain reason=test", root=True)
            lab.login.run(f"scancel --batch --signal=USR1 {number}")
            until(gate.with_suffix(f".{attempt + 1}").exists, "the next attempt", timeout=150)
            lab.login.run(f"scontrol update nodename={name} state=resume", root=True)
    lab.nodes[name].kill()
    lab.login.run(f"scontrol update nodename={name} state=down reason=test", root=True)
    until(gate.with_suffix(".4").exists, "the last attempt", timeout=150)
    lab.nodes[name].boot()
    gate.touch()
    assert outcomes(monkey.until_state(job, "succeeded")) == ["interrupted"] * 3 + ["succeeded"]
    assert files_in(monkey.output(job))["saved/steps"] == "1\nwarned\n2\nwarned\n3\n4\n"
    assert monkey.log(job) == "".join(f"attempt {number}\n" for number in (1, 2, 3, 4))


@contextlib.contextmanager
def slurm(folder):
    with slurm_and_monkey(folder, netfs=CACHE) as (lab, monkey):
        yield monkey, lambda _: lab.login.run("scancel --me --batch --signal=USR1")


@contextlib.contextmanager
def kubernetes(folder):
    with kube_and_monkey(folder, netfs=CACHE) as (lab, monkey):
        yield monkey, lambda member: lab.evict(member["host"])


@contextlib.contextmanager
def ssh(folder):
    with lab_and_monkey(folder, netfs=CACHE) as (lab, monkey):
        until_connected(monkey, "h1", "h2")
        yield monkey, lambda member: lab.hosts[member["instance"]].boot()


@pytest.mark.soak
@pytest.mark.parametrize("place", [slurm, kubernetes, ssh])
def test_a_gang_resumes_from_its_checkpoint(tmp_path, place):
    with place(tmp_path) as (monkey, interrupt):
        job = start_ring(monkey, "--cpus", "0.5")
        interrupt(monkey.until(job, lambda info: info["checkpoint"])["attempts"][0]["members"][1])
        check_resumed(monkey, job)


@pytest.mark.soak
def test_a_job_moves_to_and_fro_between_hosts_that_share_a_home(tmp_path):
    with lab_and_monkey(tmp_path, netfs=CACHE) as (_, monkey):
        save = "hostname >> saved/hosts; python3 -c 'import monkey; monkey.checkpoint()'"
        job = monkey.submit("-i", "h1", "--persist", "saved", f"{save}; echo at $MONKEY_ATTEMPT; sleep 600")
        for attempt, host in enumerate(["h2", "h1", "h2"], 1):
            monkey.until_logged(job, f"at {attempt}", timeout=CACHE / 2)
            monkey("move", job, "-i", host)
        monkey.until_logged(job, "at 4", timeout=CACHE / 2)
        monkey("cancel", job)
        monkey.until_state(job, "cancelled")
        assert files_in(monkey.output(job))["saved/hosts"] == "h1\nh2\nh1\nh2\n"
