"""Giving out GPUs, on this machine and over SSH. The GPUs are a stand-in nvidia-smi's."""

import contextlib
from pathlib import Path

import pytest

from tests.harness import Monkey, files_in, until
from tests.lab import FakeGpus, SshLab, require

pytestmark = pytest.mark.xdist_group("gpus")

NAMES = ["NVIDIA A100-SXM4-40GB", "NVIDIA A100-SXM4-40GB", "Tesla T4", "NVIDIA GeForce RTX 3090"]
SHOW = 'echo "sees [${CUDA_VISIBLE_DEVICES-all}] $CUDA_DEVICE_ORDER"'
HOLD = f"{SHOW}; sleep 600"


@pytest.fixture(scope="module")
def lab():
    require("ssh")
    with SshLab(hosts=1) as lab:
        yield lab


@pytest.fixture(scope="module", params=["local", "ssh"])
def host(request, tmp_path_factory):
    """Makes cores that all use one machine with four GPUs."""
    lab = request.getfixturevalue("lab") if request.param == "ssh" else None
    if lab:
        lab.hosts["h1"].set_gpus(NAMES)
    gpus = lab.hosts["h1"].gpus if lab else FakeGpus(tmp_path_factory.mktemp("bin"), NAMES)

    def new_core():
        monkey = Monkey(tmp_path_factory.mktemp("gpus"), lab)
        monkey.gpus = gpus
        if lab:
            monkey.set_providers({"name": "lab", "type": "ssh", "hosts": ["h1"], "ssh_config": lab.ssh_config})
        else:
            monkey.env["PATH"] = f"{gpus.folder}:{monkey.env['PATH']}"
        return monkey

    yield new_core
    for uuid in gpus.uuids:
        Path(f"/tmp/monkey-{uuid}.lock").unlink(missing_ok=True)


@pytest.fixture(scope="module")
def shared(host):
    with host() as monkey:
        yield monkey


@pytest.fixture
def monkey(shared):
    until_free(shared, 4)
    yield shared
    for index in range(len(NAMES)):
        shared.gpus.free(index)
    end_jobs(shared)


def machine(monkey):
    """Listing it surveys its GPUs."""
    return monkey.json("list", "instances")[0]


def until_free(monkey, count):
    until(lambda: machine(monkey)["gpus_free"] == count, f"{count} free GPUs")


def end_jobs(monkey):
    if jobs := [job["id"] for job in monkey.jobs() if not job["ended_at"]]:
        monkey("cancel", *jobs)
        for job in jobs:
            monkey.until_state(job, "cancelled", "succeeded")


def submit(monkey, gpus, line=HOLD):
    return monkey.submit("--cpus", 0.1, "--gpus", gpus, line)


def seen_by(monkey, job):
    monkey.until_logged(job, "] PCI_BUS_ID")
    return monkey.log(job).partition("[")[2].partition("]")[0]


def until_waiting(monkey, job, words):
    return monkey.until(job, lambda info: info["state"] == "queued" and words in (info["reason"] or ""), words)


def test_four_jobs_get_four_gpus_and_a_fifth_waits_for_one(monkey):
    *jobs, fifth = (submit(monkey, 1) for _ in range(5))
    assert sorted(seen_by(monkey, job) for job in jobs) == ["0", "1", "2", "3"]
    until_waiting(monkey, fifth, "0 of 4 GPUs free")
    monkey("cancel", jobs[2])
    assert seen_by(monkey, fifth) == seen_by(monkey, jobs[2])


@pytest.mark.soak_on("ssh")
def test_gpus_are_asked_for_by_count_and_type(monkey):
    assert [seen_by(monkey, submit(monkey, each)) for each in ("rtx3090:1", "a100:2", "T4:1")] == ["3", "0,1", "2"]
    assert "Tesla T4" in monkey("run", "--gpus", "h100:1", "true", status=2).stderr
    assert "has 4 GPUs" in monkey("run", "--gpus", 5, "true", status=2).stderr


@pytest.mark.soak_on("ssh")
def test_a_job_without_gpus_sees_none(monkey):
    assert seen_by(monkey, monkey.run(SHOW, env={"CUDA_VISIBLE_DEVICES": "1"})) == ""


@pytest.mark.soak_on("ssh")
def test_a_script_that_chooses_a_gpu_stays_on_those_that_the_job_was_given(monkey):
    monkey.write("show.py", "import os; os.system('echo [$CUDA_VISIBLE_DEVICES]')")
    monkey.write("t.py", "import os; os.environ['CUDA_VISIBLE_DEVICES'] = '0'; import show")
    monkey.write("t.sh", "python3 t.py; for n in 0 1,2 -1; do CUDA_VISIBLE_DEVICES=$n python3 show.py; done")
    told, *seen = monkey.log(monkey.run("--gpus", "T4:1", "sh t.sh")).splitlines()
    assert "CUDA_VISIBLE_DEVICES=0, which became 2" in told and seen == ["[2]", "[2]", "[2]", "[-1]"]
    told, seen = monkey.log(monkey.run("--gpus", 0, "python3 t.py")).splitlines()
    assert "add --gpus 1" in told and seen == "[]"


@pytest.mark.soak_on("ssh")
def test_a_program_that_is_not_python_stays_on_them_too_or_else_the_job_says_so(monkey):
    show = "printenv CUDA_VISIBLE_DEVICES"
    child = f"{show.split()}, env={{'CUDA_VISIBLE_DEVICES': '0'}}"
    monkey.write("t.py", f"import subprocess; subprocess.run({child})")
    monkey.write("inner.sh", f'export CUDA_VISIBLE_DEVICES="$(($1 + 1))"\n{show}')
    monkey.write("t.sh", f"for n in 0 1; do CUDA_VISIBLE_DEVICES=$n {show}; done; bash inner.sh 0; python3 t.py")
    job = monkey.run("--gpus", "T4:1", "sh t.sh")
    told, *seen = monkey.log(job).splitlines()
    assert "which became 2" in told and seen == ["2"] * 4 and not files_in(monkey.output(job))
    job = monkey.submit("--gpus", "T4:1", "env $(echo CUDA_VISIBLE)_DEVICES=0 sleep 999")
    until(lambda: "sleep was started with a CUDA_VISIBLE_DEVICES that" in monkey("logs", job).stderr)
    monkey.act(job, "cancel")


def test_a_gpu_that_someone_else_holds_is_avoided_until_it_is_free(monkey):
    monkey.gpus.hold(0)
    until_free(monkey, 3)
    assert seen_by(monkey, submit(monkey, 3)) == "1,2,3"
    job = submit(monkey, 1)
    until_waiting(monkey, job, "1 held by other processes")
    monkey.gpus.free(0)
    assert seen_by(monkey, job) == "0"


@pytest.mark.soak_on("ssh")
def test_a_process_that_arrives_after_placement_costs_no_attempt(monkey):
    monkey.gpus.hold(0)  # an idle core does not look again for a while
    job = submit(monkey, 1, f"{SHOW}; cd $MONKEY_CONTROL/../..; ls -d $MONKEY_JOB_ID.*")
    assert len(monkey.until_state(job, "succeeded")["attempts"]) == 1
    assert seen_by(monkey, job) == "1"
    launch = int(monkey.log(job).rpartition(f"{job}.")[2].partition(".")[0])
    assert launch <= 2


@pytest.mark.soak_on("ssh")
def test_a_process_that_arrives_while_the_job_prepares_sends_it_elsewhere(monkey):
    waits = "test $MONKEY_ATTEMPT = 2 || until nvidia-smi --query-compute-apps=pid | grep -q 1; do sleep 0.1; done"
    job_file = monkey.write("slow.yml", f"run: {{before: ['sleep 1', '{waits}']}}")
    job = monkey.submit("--job-file", job_file, "--gpus", 1, SHOW)
    monkey.until(job, lambda info: info["attempts"])
    monkey.gpus.hold(0)
    assert "GPU 0 is held by another process" in monkey.until_state(job, "succeeded")["attempts"][0]["reason"]
    assert seen_by(monkey, job) == "1"


@pytest.mark.soak_on("ssh")
def test_two_cores_never_give_out_the_same_gpu(monkey, host):
    with host() as other:
        until_free(other, 4)
        jobs = [(core, submit(core, 1)) for core in (monkey, other, monkey, other)]
        assert sorted(seen_by(*each) for each in jobs) == ["0", "1", "2", "3"]
        end_jobs(other)


def test_four_quarters_share_a_gpu_that_a_whole_job_then_waits_for(monkey):
    first = submit(monkey, "T4:0.25", f"echo $MONKEY_GPU_SHARE $XLA_PYTHON_CLIENT_MEM_FRACTION; {HOLD}")
    assert seen_by(monkey, first) == "2" and monkey.log(first).startswith("0.25 0.1875\n")
    monkey.gpus.hold(2)  # That is the first one's process, for all that nvidia-smi says.
    others = [submit(monkey, 0.25) for _ in range(2)]
    assert [seen_by(monkey, job) for job in others] == ["2", "2"]
    whole, late = submit(monkey, "T4:1"), submit(monkey, "T4:1/4")
    until_waiting(monkey, whole, "0 of 1 GPU free, and 0.25 of a shared one")
    until_waiting(monkey, late, f"making room for {whole}")
    monkey.gpus.free(2)
    monkey("cancel", first, *others)
    assert seen_by(monkey, whole) == "2"
    assert monkey.info(late)["state"] == "queued" and monkey.info(late)["resources"]["gpus"] == 0.25


@pytest.mark.soak
def test_shares_are_remembered_by_the_next_core_and_are_busy_to_another(monkey, host):
    monkey.write("job.yml", "resources: {gpus: 'T4:1/3', cpus: 0.1}")
    try:
        jobs = [monkey.submit(HOLD) for _ in range(2)]
        assert [seen_by(monkey, job) for job in jobs] == ["2", "2"]
        with host() as other:
            until_free(other, 3)
            assert seen_by(other, submit(other, 0.25)) == "0"
            end_jobs(other)
        monkey.gpus.hold(2)
        monkey.kill_core()
        assert seen_by(monkey, submit(monkey, "1/3")) == "2"
        until_waiting(monkey, monkey.submit(HOLD), "waiting for 0.1 CPUs, 0.333 of one T4 GPU")
    finally:
        (monkey.project / "job.yml").unlink()


@pytest.mark.soak
def test_trials_share_and_a_retry_and_a_rerun_take_or_keep_a_share(monkey):
    sweep = monkey.sweep("--cpus", 0.1, "--gpus", 0.1, "-P", "n=1..10", f": {{n}}; {HOLD}")
    assert {seen_by(monkey, job) for job in sweep["jobs"]} == {"0"}
    failed = monkey.run("--cpus", 0.1, "--gpus", 0, 'test "$MONKEY_GPU_SHARE" = 0.5', state="failed")
    monkey("retry", failed, "--gpus", 0.5)
    assert monkey.until_state(failed, "succeeded")["attempts"][-1]["gpus"] == [1]
    monkey.until_state(monkey("rerun", failed).stdout.strip(), "succeeded")


@pytest.mark.soak_on("local")
def test_top_and_info_tell_a_busy_gpu_from_an_idle_one(monkey):
    job = submit(monkey, 2, f"{SHOW}; exec python3 -c 'import time; held = b\"x\" * (80 << 20); time.sleep(600)'")
    assert seen_by(monkey, job) == "0,1"
    monkey.gpus.hold(1)
    (row,) = until(lambda: (rows := monkey.json("top"))[0]["gpus"] and rows[0]["gpus"][1]["use"] and rows)
    assert [(gpu["use"], gpu["memory"], gpu["idle"]) for gpu in row["gpus"]] == [(0, 0, True), (97, 4 << 30, False)]
    assert row["id"] == job and 80 << 20 < row["memory"] < 120 << 20
    _, idle, busy = monkey("top", job).stdout.splitlines()
    assert job in idle and "0%  idle" in idle and busy.split() == ["1", "97%", "4G/40G"]
    monkey("cancel", job)
    info = monkey.until_state(job, "cancelled")
    assert 0 < info["mean_gpu_use"] <= 48.5 and info["peak_gpu_memory"] == 4 << 30 and info["peak_memory"] > 80 << 20
    assert "Mean GPU use" in monkey("info", job).stdout and "not running (cancelled)" in monkey("top", job).stdout


@pytest.mark.soak
def test_a_script_that_tells_jax_its_own_fraction_is_left_only_that(monkey):
    monkey.write("t.py", "import os; os.environ['XLA_CLIENT_MEM_FRACTION'] = '.1'; os.system('env | grep XLA')")
    assert monkey.log(monkey.run("--gpus", 0.5, "python3 t.py")) == "XLA_CLIENT_MEM_FRACTION=.1\n"


@pytest.mark.soak
def test_top_gives_each_sharer_its_own_part(monkey):
    jobs = [submit(monkey, 0.25, f"echo $$; {SHOW}; exec sleep 600") for _ in range(3)]
    assert {seen_by(monkey, job) for job in jobs} == {"0"}
    pids = [int(monkey.log(job).split()[0]) for job in jobs]
    monkey.gpus.work(0, {pids[0]: (60, 1024), pids[1]: (0, 512)})

    def parts():
        gpus = (gpu for row in monkey.json("top") for gpu in row["gpus"])
        return [(gpu["use"], gpu["memory"], gpu["idle"], gpu["total_use"]) for gpu in gpus]

    expected = [(60, 1 << 30, False, 60), (0, 512 << 20, True, 60), (0, 0, True, 60)]
    until(lambda: parts() == expected, explain=parts)
    assert "shared: 60% and 1.5G in all" in monkey("top").stdout


@contextlib.contextmanager
def broken(gpus):
    program = gpus.folder / "nvidia-smi"
    working = program.read_text()
    program.write_text("#!/bin/sh\necho 'Failed to initialize NVML: Driver/library version mismatch'; exit 18\n")
    try:
        yield
    finally:
        program.write_text(working)


@pytest.mark.soak_on("ssh")
def test_a_broken_nvidia_smi_holds_up_only_gpu_jobs_and_says_why(monkey):
    with broken(monkey.gpus):
        job = submit(monkey, 1, SHOW)
        assert seen_by(monkey, monkey.run(SHOW)) == ""
        until(lambda: "version mismatch" in (machine(monkey)["reason"] or ""), "the machine's reason")
        monkey.until(job, lambda info: "waiting for" in (info["reason"] or ""))
        assert "version mismatch" in monkey.info(job)["reason"]
    assert len(monkey.until_state(job, "succeeded")["attempts"]) == 1
