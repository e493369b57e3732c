"""Jobs on several machines, whose members really talk to each other. PyTorch and Ray have files of their own."""

import json

import pytest

from tests.e2e.clouds import on_both
from tests.e2e.clusters import kube_and_monkey, kube_provider, outcomes, slurm_and_monkey, slurm_provider, solo_provider
from tests.e2e.hosts import lab_and_monkey, provider, until_connected
from tests.harness import files_in, until

# Each step, rank 0 adds up what the others send and saves. In the first attempt they may stand still after step 2.
RING = """
import json, os, socket, sys, time
import monkey
rank, size, attempt = (int(os.environ[name]) for name in ("RANK", "WORLD_SIZE", "MONKEY_ATTEMPT"))
address = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
done, total = json.load(open("saved/state")) if os.path.exists("saved/state") else (0, 0)
if rank == 0:
    server = socket.create_server(address)
    lines = [server.accept()[0].makefile("rw", 1) for _ in range(size - 1)]
while rank:
    try:
        lines = [socket.create_connection(address).makefile("rw", 1)]
        break
    except OSError:
        time.sleep(0.05)
for step in range(done + 1, 5):
    if rank:
        print(step * rank, file=lines[0], flush=True)
        total = int(lines[0].readline())
    else:
        total = total * 7 + sum(int(line.readline()) for line in lines)
        os.makedirs("saved", exist_ok=True)
        with open("saved/state", "w") as file:
            json.dump([step, total], file)
        monkey.checkpoint()
        for line in lines:
            print(total, file=line, flush=True)
    if step == 2 and attempt == 1 and sys.argv[1:]:
        print("standing still")
        lines[0].readline()
        sys.exit("the other end has gone")
print("from step", done)
open("total", "w").write(str(total))
"""
TOTAL = "466"  # for two members


def start_ring(monkey, *options):
    monkey.write("ring.py", RING)
    job = monkey.submit("--nodes", "2", "--persist", "saved", *options, "python3", "ring.py", "--stand-still")
    until(
        lambda: monkey.log(job).count("standing still") == 2,
        "both members",
        timeout=150,
        explain=lambda: monkey.info(job),
    )
    return job


def check_resumed(monkey, job):
    info = monkey.until_state(job, "succeeded", timeout=200)
    assert outcomes(info) == ["interrupted", "succeeded"]
    assert files_in(monkey.output(job)) == {"total": TOTAL, "saved/state": f"[4, {TOTAL}]", "rank-1/total": TOTAL}
    assert monkey("logs", job, "--attempt", "2").stdout == "[0] from step 2\n[1] from step 2\n"
    return info


@pytest.fixture(scope="module")
def _hosts(tmp_path_factory):
    with lab_and_monkey(tmp_path_factory.mktemp("gangs"), cpus=2) as found:
        yield found


@pytest.fixture
def hosts(_hosts, tmp_path):
    lab, monkey = _hosts
    monkey.project = tmp_path
    monkey.set_providers(provider(lab, cpus=2))
    until_connected(monkey, *lab.hosts)
    yield lab, monkey
    monkey.cancel_unfinished()


on_hosts = pytest.mark.xdist_group("gangs")


@on_hosts
def test_losing_a_member_restarts_all_from_the_checkpoint(hosts):
    lab, monkey = hosts
    job = start_ring(monkey)
    members = monkey.until(job, lambda info: info["checkpoint"])["attempts"][0]["members"]
    assert {member["instance"] for member in members} == {"h1", "h2"}
    host = lab.hosts[members[1]["instance"]]
    parents = host.run("ps -o ppid= -C python3 -o args= | awk '/ring.py/ {print $1}'").stdout
    host.run(f"kill -KILL {parents}")
    assert "member" in (reason := check_resumed(monkey, job)["attempts"][0]["reason"]) or "rank 1" in reason


SHARDS = """
import os, pathlib, time
rank, attempt, files = os.environ["RANK"], os.environ["MONKEY_ATTEMPT"], pathlib.Path("shards")
files.mkdir(exist_ok=True)
print("has", *(f"{path.name}={path.read_text()}" for path in sorted(files.iterdir())))
for step in (1, 2) if attempt == "1" else ():
    while step == 2 and not os.path.exists(os.path.expanduser(f"~/save{rank}")):
        time.sleep(0.02)
    (files / f"__{rank}_0.distcp").write_text(str(step))
    (files / "rng.pt").write_text(f"{step}of{rank}")
    print(f"rank {rank} saved {step}")
time.sleep(600 * (attempt == "1"))
"""


@on_hosts
@pytest.mark.parametrize("step", [1, 2], ids=["only one member saves again", "both do"])
def test_each_member_gets_all_shards_of_one_save(hosts, step):
    lab, monkey = hosts
    monkey.write("shards.py", SHARDS)
    job = monkey.submit("--nodes", "2", "python3", "shards.py")
    monkey.until(job, lambda info: info["checkpoint"], "a checkpoint")
    for rank in range(step):
        for host in lab.hosts.values():
            host.run(f"touch save{rank}")
        monkey.until_logged(job, f"rank {rank} saved 2")
    monkey("preempt", job, *["--hard"] * (step == 1))
    monkey.until_state(job, "succeeded")
    for host in lab.hosts.values():
        host.run("rm -f save?")
    shards = f"__0_0.distcp={step} __1_0.distcp={step}"
    said = monkey("logs", job, "--attempt", "2").stdout.splitlines()
    assert sorted(said) == [f"[{rank}] has {shards} rng.pt={step}of{rank}" for rank in (0, 1)]
    written = {"shards/__0_0.distcp", "shards/rng.pt", "rank-1/shards/__1_0.distcp", "rank-1/shards/rng.pt"}
    assert set(files_in(monkey.output(job))) == written


@on_hosts
def test_one_failure_stops_the_rest_with_no_core_and_is_named(hosts):
    lab, monkey = hosts
    job = monkey.submit(
        "--nodes", "2", "echo on; [ $RANK = 0 ] && exec sleep 600; until rm ~/fail; do sleep 0.1; done 2>&-; exit 3"
    )
    until(lambda: monkey.log(job).count("on") == 2, "both members")
    first, second = (lab.hosts[each["instance"]] for each in monkey.info(job)["attempts"][0]["members"])
    monkey.kill_core()
    second.run("touch fail")
    until(lambda: first.run("pgrep -f 'sleep 60[0]'", check=False).returncode, "rank 0 to be stopped")
    info = monkey.until_state(job, "failed")
    assert (info["reason"], info["exit_code"]) == (
        f"rank 1 on {second.name} failed first: the command exited with status 3",
        3,
    )
    assert monkey("logs", job, "--rank", "1").stdout == "on\n"


@on_hosts
def test_gangs_start_whole_and_in_turn_and_small_jobs_do_not_starve_them(hosts):
    lab, monkey = hosts
    holder = monkey.submit("-i", "h1", "--cpus", "2", "until [ -e ~/free ]; do sleep 0.1; done")
    gangs = [monkey.submit("--nodes", "2", "--cpus", "2", "echo $MONKEY_NUM_NODES $PET_NNODES") for _ in range(2)]
    small = monkey.submit("true")
    assert monkey.until_reason(gangs[0], "all 2 members at once: lab has room for 1")["attempts"] == []
    assert monkey.until_reason(small, f"making room for {gangs[0]}")["state"] == "queued"
    lab.hosts["h1"].run("touch free")
    monkey("wait", holder, small, *gangs)
    assert monkey.log(gangs[1]) == "[0] 2 2\n[1] 2 2\n"
    assert "only 2 machines" in monkey("run", "--nodes", "3", "true", status=2).stderr


@on_hosts
def test_a_gang_is_paused_and_resumed_whole(hosts):
    monkey = hosts[1]
    job = start_ring(monkey)
    monkey("pause", job)
    monkey.until_state(job, "paused")
    monkey("resume", job)
    assert check_resumed(monkey, job)["attempts"][0]["reason"] == "paused"


@on_hosts
def test_a_member_that_cannot_run_there_keeps_the_others_from_starting(hosts):
    lab, monkey = hosts
    lab.hosts["h1"].run("mkdir -p only-here")
    monkey.write("job.yml", "data: [{path: d, type: mount, source: ~/only-here}]")
    info = monkey.until_state(monkey.submit("--nodes", "2", "true"), "failed")
    assert info["attempts"] == [] and "only 1 machine for it (h2 has no ~/only-here" in info["reason"]


@on_hosts
def test_the_timeout_and_the_runtime_are_the_whole_gangs(hosts):
    monkey = hosts[1]
    info = monkey.until_state(monkey.submit("--nodes", "2", "--timeout", "2s", "[ $RANK = 0 ] || sleep 600"), "failed")
    assert "timeout of 2s" in info["reason"] and info["runtime"] > 1.9


PS = """
import json, os, socket, time
config = json.loads(os.environ["TF_CONFIG"])
host, port = config["cluster"]["ps"][0].split(":")
if config["task"]["type"] == "ps":
    server = socket.create_server((host, int(port)))
    while True:
        with server.accept()[0] as worker:
            print("served", worker.recv(9).decode())
            worker.sendall(b"ok")
while True:
    try:
        ps = socket.create_connection((host, int(port)))
        break
    except OSError:
        time.sleep(0.05)
ps.sendall(str(config["task"]["index"]).encode())
print(ps.recv(9).decode(), len(set(config["cluster"]["worker"])))
"""


@on_hosts
def test_workers_find_their_ps_which_ends_when_they_do(hosts):
    monkey = hosts[1]
    monkey.write("ps.py", PS)
    ps = {"resources": {"cpus": 0.5}, "command": "echo $MONKEY_ROLE $MONKEY_ROLE_INDEX; python3 ps.py"}
    monkey.write("job.yml", json.dumps({"roles": {"ps": ps, "worker": 3}}))
    job = monkey.run("python3", "ps.py")
    lines = monkey.log(job).splitlines()
    assert lines[:4] == ["[0] ok 3", "[1] ok 3", "[2] ok 3", "[3] ps 0"]
    assert sorted(lines[4:]) == [f"[3] served {index}" for index in range(3)]
    assert "too small" in monkey("run", "--cpus", "2", "true", status=2).stderr


@pytest.mark.soak
@pytest.mark.parametrize("rank", [0, 1])
def test_a_member_whose_machine_loses_power_is_replaced_without_waiting_for_lost_after(tmp_path, rank):
    with lab_and_monkey(tmp_path, hosts=3) as (lab, monkey):
        job = start_ring(monkey)
        members = monkey.until(job, lambda info: info["checkpoint"])["attempts"][0]["members"]
        lab.hosts[members[rank]["instance"]].kill()
        assert f"rank {rank}" in check_resumed(monkey, job)["attempts"][0]["reason"]


@pytest.mark.soak
def test_on_slurm_a_gang_is_one_job_that_requeues_with_no_core(tmp_path):
    with slurm_and_monkey(tmp_path) as (lab, monkey):
        monkey.set_providers(slurm_provider(lab, time="1m"))
        job = start_ring(monkey, "--gpus", "1")
        (row,) = lab.login.run("squeue --noheader --format='%i %D'").stdout.splitlines()
        assert row.split()[1] == "2"
        monkey("core", "stop")
        lab.login.run(f"scancel --batch --signal=USR1 {row.split()[0]}")
        until(lambda: "COMPLETED" in lab.login.run("squeue --states=all --format=%T").stdout, "the next attempt")
        info = check_resumed(monkey, job)
        assert "time limit" in info["attempts"][0]["reason"]
        assert {member["host"] for member in info["attempts"][1]["members"]} == {"n1", "n2"}

        job = start_ring(monkey)
        lab.login.run("scancel --me")
        assert outcomes(monkey.until_state(job, "cancelled")) == ["cancelled"]


@pytest.mark.soak
@pytest.mark.parametrize("settings", [kube_provider, solo_provider], ids=["shared", "solo"])
def test_on_kubernetes_the_members_are_pods_and_an_eviction_restarts_all(tmp_path, settings):
    with kube_and_monkey(tmp_path) as (lab, monkey):
        monkey.set_providers(settings(lab))
        job = start_ring(monkey, "--cpus", "0.5")
        monkey.until(job, lambda info: info["checkpoint"])
        lab.evict(monkey.info(job)["attempts"][0]["members"][1]["host"])
        check_resumed(monkey, job)
        until(lambda: job not in lab.kubectl("get pods,jobs").stdout, "its pods to be removed")


@pytest.mark.xdist_group("clouds")
@on_both()
def test_on_a_cloud_each_member_gets_a_machine_and_a_preemption_restarts_all(cloud):
    monkey = cloud.monkey
    cloud.use(idle_timeout="20s", max_instances=3)
    assert "max_instances 3" in monkey("run", "--nodes", "4", "true", status=2).stderr
    job = start_ring(monkey)
    members = monkey.until(job, lambda info: info["checkpoint"])["attempts"][0]["members"]
    assert len(cloud.made()) == 2
    cloud.preempt(members[1]["instance"])
    assert "rank 1" in check_resumed(monkey, job)["attempts"][0]["reason"]
    cloud.until_none_left()


@pytest.mark.soak
@pytest.mark.parametrize("core_is_up", [True, False])
def test_a_finished_members_outputs_outlive_its_machine_or_the_job_runs_again(tmp_path, core_is_up):
    with lab_and_monkey(tmp_path, hosts=3, lost_after="3s") as (lab, monkey):
        gate = "[ $MONKEY_ATTEMPT = 2 ] || until [ -e ~/go ]; do sleep 0.1; done"
        job = monkey.submit("--nodes", "2", f"echo on; {gate}; echo $RANK > shard")
        until(lambda: monkey.log(job).count("on") == 2, "both members")
        first, second = (lab.hosts[each["instance"]] for each in monkey.info(job)["attempts"][0]["members"])
        if not core_is_up:
            monkey.kill_core()
        second.run("touch go")
        until(lambda: not second.run("grep -q done .monkey-site/*/launches/*/*.record", check=False).returncode)
        if core_is_up:
            until(lambda: any(path.read_bytes() == b"1\n" for path in monkey.home.glob("site/store/blobs/*/*")))
        second.kill()
        first.run("touch go")
        assert outcomes(monkey.until_state(job, "succeeded")) == ["interrupted"] * (not core_is_up) + ["succeeded"]
        assert files_in(monkey.output(job)) == {"shard": "0\n", "rank-1/shard": "1\n"}
