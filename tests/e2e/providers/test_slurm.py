"""Jobs on a real Slurm. What every provider must do is in test_contract.py."""

import json
import re
import uuid

import pytest

from tests.e2e.clusters import Spy, outcomes, slurm_and_monkey, slurm_provider, stepper
from tests.harness import files_in, kill, until

pytestmark = pytest.mark.xdist_group("slurm")

SAYS_WHAT_IT_HAS = "echo $SLURM_CPUS_ON_NODE $CONDA_PREFIX; cat $SLURM_SUBMIT_DIR/d/a"
SAVES_ON_A_SIGNAL = """
import os, pathlib, signal, sys, time
def save(number, _):
    if not os.path.exists("last.pt"):
        pathlib.Path("last.pt").write_bytes(b"saved")
        os.system("scontrol requeue $SLURM_JOB_ID") if number == signal.SIGUSR1 else sys.exit()
if not os.path.exists("last.pt"):
    signal.signal(signal.SIGUSR1, save), signal.signal(signal.SIGTERM, save)
    pathlib.Path(sys.argv[1]).touch()
    time.sleep(600)
"""
ON_TWO_NODES = """\
#!/bin/bash
#SBATCH --job-name=mine --nodes=2
#SBATCH --ntasks-per-node 2  # one for each GPU
#SBATCH --cpus-per-task=1 --mem=300 --time=10
#SBATCH --output=logs/%x-%j.out
module load cuda
cd $SLURM_SUBMIT_DIR
srun sh task.sh $1
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    conf = "MaxArraySize=5\nPartitionName=gpu Nodes=ALL DefCpuPerGPU=2"
    with slurm_and_monkey(tmp_path_factory.mktemp("slurm"), conf=conf) as found:
        yield found


@pytest.fixture
def lab(cluster):
    return cluster[0]


@pytest.fixture
def monkey(cluster, tmp_path):
    lab, monkey = cluster
    monkey.project = tmp_path
    monkey.set_providers(slurm_provider(lab))
    yield monkey
    lab.login.run("rm -f /usr/local/bin/s*; scontrol update partition=main state=up", root=True)
    (lab.home / ".bash_profile").unlink(missing_ok=True)
    monkey.cancel_unfinished()
    until(lambda: not squeue(lab, "%i"), "Slurm's queue to empty", explain=monkey.story)


@pytest.fixture
def gate(lab):
    """A file that lets a job finish."""
    return lab.shared / uuid.uuid4().hex


def squeue(lab, columns, options=""):
    return lab.login.run(f"squeue --noheader --array --format='{columns}' {options}").stdout.splitlines()


def slurm_id(lab, job):
    rows = until(lambda: [row.split() for row in squeue(lab, "%i %j", "--states=all") if job in row], "Slurm's job")
    return rows[-1][0]


def close_partition(lab, state="down"):
    lab.login.run(f"scontrol update partition=main state={state}", root=True)


def sweep_of(monkey, *words):
    return json.loads(monkey("sweep", "--json", *words).stdout)


def show(lab, job):
    return lab.login.run(f"scontrol show job {slurm_id(lab, job)}").stdout


def started(gate, attempt):
    """A requeued job is left its ten seconds' wait: started within a moment of its last run, it may fail."""
    until(lambda: gate.with_suffix(f".{attempt}").exists(), f"attempt {attempt}")


def test_resources_and_options_reach_slurm_as_text(monkey, lab):
    comment = """it's "$(x)" #1 \\ 100%"""
    monkey.set_providers(slurm_provider(lab, time="2h", sbatch={"comment": comment}, before=["export FROM=module"]))
    monkey.write("job.yml", "providers: [{name: hpc, time: 30m, sbatch: {nice: 5}}]")
    options = ["--cpus", "2", "--memory", "1G", "--gpus", "t4:2", "--secret", "TOKEN"]
    plan = monkey("run", "--dry-run", *options, "true", env={"TOKEN": "canary"}).stdout
    assert "#SBATCH --cpus-per-task=2\n#SBATCH --mem=1024M\n#SBATCH --gres=gpu:t4:2\n" in plan
    job = monkey.run(*options, "echo $CUDA_VISIBLE_DEVICES $FROM ${#TOKEN} $SLURM_JOB_NAME", env={"TOKEN": "canary"})
    assert monkey.log(job) == "0,1 module 6 bash\n"
    assert monkey.info(job)["attempts"][0]["node"] == "n2"
    for fact in ("TimeLimit=00:30:00", "CPUs/Task=2", "MinMemoryNode=1G", "Nice=5", f"Comment={comment} "):
        assert fact in show(lab, job)
    assert lab.login.run("grep -rl canary /var/lib/slurmctld", root=True, check=False).stdout == ""


def test_one_submit_uses_the_sites_defaults_and_the_data_and_environment_that_are_there(monkey, lab):
    mine = lab.shared / uuid.uuid4().hex
    lab.login.run(f"mkdir -p {mine}/set {mine}/mamba/envs/torch/conda-meta && echo cat > {mine}/set/a")
    lab.login.run(f"echo '[[ $- == *i* ]] && export MAMBA_ROOT_PREFIX={mine}/mamba' > ~/.bash_profile")
    monkey.write("requirements.txt", "no-such-package")
    flags = ["--name", "my run", "--partition", "gpu", "--time", "30m", "--sbatch", "nice=4", "--gpus", "2"]
    job = monkey.run(*flags, "--mount", f"d={mine}/set", "--use-env", "torch", SAYS_WHAT_IT_HAS)
    assert monkey.log(job) == f"4 {mine}/mamba/envs/torch\ncat\n"
    for fact in ("JobName=my_run.", "Partition=gpu", "TimeLimit=00:30:00", "Nice=4"):
        assert fact in show(lab, job)
    assert re.search(rf"^Slurm job +{slurm_id(lab, job)},", monkey("info", job).stdout, re.MULTILINE)

    close_partition(lab)  # so these two can fail only before they queue
    typos = monkey.submit("--use-env", "torhc", "true"), monkey.submit("--mount", f"d={mine}/sat", "true")
    reasons = [monkey.until_state(each, "failed")["reason"] for each in typos]
    assert reasons[0].startswith("login has no environment called torhc (--use-env; it has torch")
    assert reasons[1] == f"login has no {mine}/sat to mount"


def test_a_batch_script_gets_its_nodes_and_a_login_shells_variables_in_the_snapshot(monkey, lab):
    lab.login.run("echo 'module() { echo loaded $2; }; export -f module' > ~/.bash_profile")
    monkey.set_providers(slurm_provider(lab, time="1h", sbatch={"mem-per-cpu": "10M"}))
    monkey.write("task.sh", "echo $SLURM_JOB_NAME $SLURMD_NODENAME $SLURM_CPUS_PER_TASK $1 > task$SLURM_PROCID")
    monkey.write("job.sbatch", ON_TWO_NODES)
    job = monkey.run("--time", "20m", "sbatch", "-c2", "job.sbatch", "word")
    tasks = {f"task{rank}": f"mine n{rank // 2 + 1} 2 word\n" for rank in range(4)}
    assert files_in(monkey.output(job)) == {**tasks, f"logs/mine-{slurm_id(lab, job)}.out": "loaded cuda\n"}
    assert "TimeLimit=00:20:00" in show(lab, job) and "MinMemoryNode=300M" in show(lab, job)


def test_a_batch_scripts_array_keeps_its_own_indices(monkey, lab):
    monkey.write("job.sbatch", "#!/bin/sh\n#SBATCH --array=1,3-4%2\necho $SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT")
    sweep = monkey.json("info", monkey("run", "-f", "./job.sbatch").stdout.strip())
    assert [monkey.log(job) for job in sweep["jobs"]] == ["1/3\n", "3/3\n", "4/3\n"]
    assert [monkey.info(job)["ran_with"]["slurm_job"][-2:] for job in sweep["jobs"]] == ["_1", "_3", "_4"]
    assert sweep["max_parallel"] == 2


def test_at_the_time_limit_a_batch_script_gets_its_own_signal_and_each_task_one_sigterm(monkey, lab, gate):
    task = f"trap 'echo term; exit' TERM; touch {gate}.$SLURM_PROCID; while :; do sleep 0.1; done 2> /dev/null"
    monkey.write("task.sh", task)
    lines = ["#SBATCH -N2 -t 1 --signal=B:USR2@20 -o printed.txt", "trap 'echo warned' USR2", "srun sh task.sh & wait"]
    monkey.write("job.sbatch", "\n".join(lines))
    job = monkey.submit("bash", "job.sbatch")
    started(gate, 0)
    started(gate, 1)
    lab.login.run(f"scancel --batch --signal=USR1 {slurm_id(lab, job)}")
    assert "time limit of 1m with no new checkpoint" in monkey.until_state(job, "failed")["reason"]
    assert [line for line in monkey.log(job).splitlines() if "error:" not in line] == ["warned", "term", "term"]


@pytest.mark.soak
@pytest.mark.parametrize("how", ["requeues itself", "exits"])
def test_what_sruns_task_saves_on_its_signal_is_there_in_the_next_attempt(monkey, lab, gate, how):
    monkey.write("task.py", SAVES_ON_A_SIGNAL)
    asked = "--signal=USR1@30" if how == "requeues itself" else ""
    monkey.write("job.sbatch", f"#SBATCH -t 1 {asked}\nsrun python3 task.py {gate}.1\necho finished")
    job = monkey.submit("bash", "job.sbatch")
    started(gate, 1)
    lab.login.run(f"scancel --batch --signal=USR1 {slurm_id(lab, job)}")
    assert outcomes(monkey.until_state(job, "succeeded")) == ["interrupted", "succeeded"]
    assert monkey.log(job).count("finished") == 1


def test_a_submit_limit_that_none_of_the_users_jobs_fills_is_a_refusal(monkey, lab):
    Spy(lab, "sbatch", "echo 'sbatch: error: AssocMaxSubmitJobLimit' >&2; exit 1")
    assert "--sbatch account=" in monkey.until_state(monkey.submit("true"), "failed")["reason"]


def test_what_slurm_refuses_fails_with_its_words_or_goes_elsewhere(monkey, lab):
    assert (
        "configuration is not available" in monkey.until_state(monkey.submit("--gpus", "9", "true"), "failed")["reason"]
    )
    monkey.set_providers(slurm_provider(lab, partition="nowhere"), {"name": "local"})
    assert "nvalid partition" in monkey("provider", "check", "hpc", status=1).stdout
    assert monkey.info(monkey.run("-p", "hpc,local", "true"))["provider"] == "local"


def test_a_pending_job_shows_slurms_reason_and_leaves_the_queue_when_cancelled(monkey, lab):
    close_partition(lab)
    ours, theirs = monkey.submit("true"), monkey.submit("true")
    assert monkey.until_reason(ours, "PartitionDown")["state"] == "queued"
    monkey("cancel", ours)
    lab.login.run(f"scancel {slurm_id(lab, theirs)}")
    assert monkey.until_state(theirs, "cancelled")["reason"] == "cancelled in Slurm"
    assert monkey.until_state(ours, "cancelled")["attempts"] == []


def test_time_limit_preemption_and_node_failure_each_resume_with_no_core(monkey, lab, gate):
    monkey.set_providers(slurm_provider(lab, time="1m"))
    job = monkey.submit("--persist", "saved", "--gpus", "t4:2", stepper(gate))
    started(gate, 1)
    monkey("core", "stop")
    lab.login.run(f"scancel --batch --signal=USR1 {slurm_id(lab, job)}")  # the warning of the time limit
    started(gate, 2)
    lab.login.run("sbatch --partition=urgent --gres=gpu:t4:1 --output=/dev/null --wrap=true")
    started(gate, 3)
    lab.nodes["n2"].kill()
    lab.login.run("scontrol update nodename=n2 state=down reason=test", root=True)
    lab.nodes["n2"].boot()
    gate.touch()
    until(lambda: "JobState=COMPLETED" in show(lab, job), "the fourth attempt", explain=lambda: show(lab, job))
    assert monkey.core_pid() is None
    info = monkey.until_state(job, "succeeded")
    assert outcomes(info) == ["interrupted"] * 3 + ["succeeded"]
    reasons = [attempt["reason"] for attempt in info["attempts"]]
    assert "time limit of 1m" in reasons[0] and "preempted" in reasons[1] and "node" in reasons[2]
    assert files_in(monkey.output(job))["saved/steps"].split() == ["1", "warned", "2", "warned", "3", "4"]


def test_reaching_the_time_limit_with_no_new_checkpoint_fails(monkey, lab):
    monkey.set_providers(slurm_provider(lab, time="1m"))
    job = monkey.submit("--retries", "3", "echo on; sleep 600")
    monkey.until_logged(job, "on")
    lab.login.run(f"scancel --batch --signal=USR1 {slurm_id(lab, job)}")
    info = monkey.until_state(job, "failed")
    assert "time limit of 1m with no new checkpoint" in info["reason"]
    assert outcomes(info) == ["failed"]


@pytest.mark.soak
@pytest.mark.parametrize("resumes", [True, False])
def test_only_a_script_that_resumes_is_requeued_again_and_again(monkey, lab, gate, resumes):
    monkey.set_providers(slurm_provider(lab, time="1m"))
    save = f"epoch={'$(cat last.pt || echo 0)' if resumes else 0}; echo $((epoch + 1)) > last.pt"
    job = monkey.submit(f"{save}; pwd -P >> ~/{gate.name}; touch {gate}.$MONKEY_ATTEMPT; [ $epoch = 2 ] || sleep 600")
    for attempt in (1, 2):
        started(gate, attempt)
        lab.login.run(f"scancel --batch --signal=USR1 {slurm_id(lab, job)}")
    info = monkey.until_state(job, "succeeded" if resumes else "failed")
    assert outcomes(info) == (["interrupted", "interrupted", "succeeded"] if resumes else ["interrupted", "failed"])
    assert resumes or "after starting over" in info["reason"]
    assert len(set(lab.login.run(f"cat ~/{gate.name}").stdout.split())) == 1


def test_scancel_cancels_a_job_that_exits_0_on_its_warning(monkey, lab, gate):
    job = monkey.submit("--persist", "saved", stepper(gate))
    started(gate, 1)
    lab.login.run(f"scancel {slurm_id(lab, job)}")
    assert outcomes(monkey.until_state(job, "cancelled")) == ["cancelled"]
    assert files_in(monkey.output(job))["saved/steps"].split() == ["1", "warned"]


def test_a_chain_is_handed_over_at_once_and_runs_with_no_core(monkey, lab, gate):
    first = monkey.submit(f"until [ -e {gate} ]; do sleep 0.1; done; mkdir out; echo 42 > out/n")
    second = monkey.submit("--data", f"given=job:{first}/out", "cat given/n")
    third = monkey.submit("--after", second, f"touch {gate}.last")
    until(lambda: len(squeue(lab, "%i")) == 3, "the whole chain")
    assert monkey.until_state(third, "queued")["reason"].startswith(f"it runs after {second}")
    monkey("core", "stop")
    gate.touch()
    until(gate.with_suffix(".last").exists, "the end of the chain")
    monkey.until_state(third, "succeeded")
    assert monkey.log(second) == "42\n"


def test_prepare_sweep_and_evaluate_the_best_run_with_no_core_though_a_trial_fails(monkey, lab, gate):
    monkey.write("train.sh", "echo epoch 1 acc: 0.$1; echo epoch 2 acc: 0.0$((10 - $1)); echo $1 > model; test $1 != 9")
    first = monkey.submit(f"until [ -e {gate} ]; do sleep 0.1; done; echo 42 > n")
    options = ["--data", f"n=job:{first}/n", "--maximize", "max(acc)", "-P", "k=2,5,9"]
    sweep = sweep_of(monkey, *options, "sh train.sh {k}")
    last = monkey.submit("--data", f"model=best:{sweep['id']}/model", f"cat model | tee {gate}.last")
    strict = monkey.submit("--after", sweep["id"], "true")
    until(lambda: len(squeue(lab, "%i")) == 6, "the whole pipeline")
    monkey.until_reason(last, "pending in Slurm")
    monkey("core", "stop")
    gate.touch()
    until(lambda: not squeue(lab, "%i"), "the end of the pipeline")
    assert gate.with_suffix(".last").read_text() == "5\n"
    info = monkey.until_state(last, "succeeded")
    assert (outcomes(info), info["taken_from"]["model"]["job"]) == (["succeeded"], sweep["jobs"][1])
    assert monkey.until_reason(strict, "which failed")["attempts"] == []


def test_the_best_is_left_to_the_core_while_a_failed_trial_has_a_retry(monkey, lab, gate):
    wait = f"until [ -e {gate} ]; do sleep 0.1; done"
    line = f"echo acc: 0.{{k}}; echo {{k}} > model; [ {{k}} != 7 ] || {{ {wait}; test $MONKEY_ATTEMPT = 2; }}"
    sweep = sweep_of(monkey, "--retries", "1", "--maximize", "acc", "-P", "k=2,7", line)
    monkey.until_state(sweep["jobs"][0], "succeeded")
    last = monkey.submit("--data", f"model=best:{sweep['id']}/model", "cat model")
    until(lambda: len(squeue(lab, "%i")) == 2, "the trial and the job behind it")
    monkey("core", "stop")
    gate.touch()
    until(lambda: not squeue(lab, "%i"), "Slurm to be done with both")
    assert outcomes(monkey.until_state(last, "succeeded")) == ["succeeded"]
    assert monkey.log(last) == "7\n"


def test_a_chain_waits_at_a_failure_and_a_retry_revives_it(monkey, lab, gate):
    first = monkey.submit(f"until [ -e {gate} ]; do sleep 0.1; done; test $MONKEY_ATTEMPT = 2")
    second = monkey.submit("--after", first, "true")
    until(lambda: len(squeue(lab, "%i")) == 2, "both jobs")
    gate.touch()
    assert monkey.until_reason(second, "which failed")["attempts"] == []
    until(lambda: not squeue(lab, "%i"), "the second to be taken back")
    monkey("retry", first)
    assert outcomes(monkey.until_state(second, "succeeded")) == ["succeeded"]


def test_a_sweep_goes_as_arrays_that_keep_to_its_limit_with_no_core(monkey, lab, gate):
    close_partition(lab)
    line = f"echo + >> {gate}; sleep 0.3; echo - >> {gate}; echo n={{n}}"
    sweep = sweep_of(monkey, "--max-parallel", "2", "-P", "n=1..6", line)
    until(lambda: len(squeue(lab, "%F")) == 6, "all trials")
    assert len(set(squeue(lab, "%F"))) == 2  # an array holds five at most here
    monkey("core", "stop")
    close_partition(lab, "up")
    until(lambda: not squeue(lab, "%F"), "the sweep to end")
    marks = gate.read_text().split()
    assert max(marks[:end].count("+") - marks[:end].count("-") for end in range(len(marks))) <= 2
    monkey("wait", sweep["id"])
    assert [monkey.log(job) for job in sweep["jobs"]] == [f"n={n}\n" for n in range(1, 7)]


@pytest.mark.soak
def test_a_trial_that_is_cancelled_in_slurm_keeps_its_place_until_its_command_is_over(monkey, lab, gate):
    """The first trial ignores SIGTERM, and holds a lock until Slurm kills it."""
    close_partition(lab)
    line = f"trap '' TERM; exec 9>> {gate}; flock -n 9 && echo {{n}} >&9 && {{ [ {{n}} = 2 ] || sleep 600; }}"
    first, second = sweep_of(monkey, "--max-parallel", "1", "-P", "n=1..2", line)["jobs"]
    until(lambda: len(squeue(lab, "%F")) == 2, "both trials")
    close_partition(lab, "up")
    until(lambda: gate.exists() and gate.read_text(), "the first trial")
    lab.login.run("scancel --state=RUNNING --me")
    monkey.until_state(first, "cancelled")
    assert outcomes(monkey.until_state(second, "succeeded")) == ["succeeded"]


def test_a_sweep_whose_first_trials_fail_is_taken_out_of_the_queue(monkey, lab):
    sweep = sweep_of(monkey, "--cpus", "4", "-P", "n=1..20", "exit 1 # {n}")
    monkey.until_reason(sweep["jobs"][-1], "the first five trials all failed")
    until(lambda: not squeue(lab, "%i"), "the rest to be taken back")


def test_the_login_node_prepares_for_nodes_that_are_offline(monkey, lab):
    url = lab.publish(uuid.uuid4().hex, b"weights")
    monkey.write("job.yml", f"run: {{setup: [hostname > $VIRTUAL_ENV/built-on]}}\ndata: [{{path: w, source: {url}}}]")
    monkey.write("requirements.txt", "six")
    mirror = url.split("/")[2].partition(":")[0]
    for node in lab.nodes.values():
        node.run(f"ip route add unreachable {mirror}/32", root=True)
    job = monkey.run("python -c 'import six' && cat w $VIRTUAL_ENV/built-on")
    assert monkey.log(job) == "weightslogin\n"
    monkey.write("job.yml", "run: {env_type: none, setup: ['echo no such package; false']}")
    assert "no such package" in monkey.until_state(monkey.submit("true"), "failed")["reason"]


def test_a_build_that_the_login_node_kills_fails_the_job_or_is_left_to_the_compute_node(monkey, lab, gate):
    line = f'echo >> {gate}; [ -n "$SLURM_JOB_ID" ] || {{ sleep 777 & kill -KILL $PPID; }}'
    monkey.write("job.yml", json.dumps({"run": {"setup": [line]}}))
    assert "killed 3 times" in monkey.until_state(monkey.submit("true"), "failed")["reason"]
    assert len(gate.read_text()) == 3
    until(lambda: all(each.command != "sleep 777" for each in lab.login.processes()), "what the build left to end")
    monkey.set_providers(slurm_provider(lab, build_on="compute"))
    monkey.run("true")


def test_a_renamed_job_is_still_known_and_a_suspended_one_is_cancelled(monkey, lab, gate):
    close_partition(lab)
    number = slurm_id(lab, job := monkey.submit("--persist", "saved", stepper(gate)))
    monkey.until_reason(job, "PartitionDown")
    lab.login.run(f"scontrol update jobid={number} name=mine")
    close_partition(lab, "up")
    started(gate, 1)
    lab.login.run(f"scontrol suspend {number}", root=True)
    monkey.until_reason(job, f"job {number} is SUSPENDED")
    monkey("cancel", job)
    assert outcomes(monkey.until_state(job, "cancelled")) == ["cancelled"]


def test_a_submit_that_timed_out_is_found_and_not_doubled(monkey, lab):
    timed_out = "echo 'sbatch: error: Socket timed out on send/recv operation' >&2; exit 1"
    sbatch = Spy(lab, "sbatch", f'"$real" "$@" > /dev/null; {timed_out}')
    assert outcomes(monkey.info(monkey.run("true"))) == ["succeeded"]
    assert sbatch.calls == 1


@pytest.mark.soak
def test_a_job_that_slurm_forgets_is_judged_by_its_record_or_else_lost(monkey, lab, gate):
    monkey.set_providers(slurm_provider(lab, lost_after="6s"))  # a live runner's beats may be heard 4s apart
    squeue_ = Spy(lab, "squeue", "true")
    job = monkey.submit("--persist", "saved", stepper(gate))
    started(gate, 1)
    calls = squeue_.calls
    until(lambda: squeue_.calls > calls + 8, "well past the deadline")
    assert outcomes(monkey.info(job)) == [None]  # its runner shows signs of life
    node = lab.nodes[monkey.info(job)["attempts"][0]["node"]]
    for process in node.processes():
        if "allocation" in process.command:
            kill(process.pid)
    gate.touch()
    info = monkey.until_state(job, "succeeded")
    assert outcomes(info) == ["interrupted", "succeeded"]
    assert "left no exit record" in info["attempts"][0]["reason"]


AT_MOST_THREE = """
last=$(echo "$*" | sed -n 's/.*--array=0-\\([0-9]*\\).*/\\1/p')
[ $(($(squeue --noheader --array | wc -l) + ${last:-0})) -lt 3 ] && exec "$real" "$@"
echo 'sbatch: error: QOSMaxSubmitJobPerUserLimit' >&2
echo 'sbatch: error: Batch job submission failed: Job violates accounting/QOS policy' >&2
exit 1
"""


def test_trials_past_the_submit_limit_wait_with_its_name_and_follow_with_no_core(monkey, lab, gate):
    Spy(lab, "sbatch", AT_MOST_THREE)
    close_partition(lab)
    sweep = sweep_of(monkey, "-P", "n=1..5", f"echo {{n}} >> {gate}")
    assert monkey.until_reason(sweep["jobs"][-1], "QOSMaxSubmitJobPerUserLimit")["state"] == "queued"
    assert len(squeue(lab, "%i")) == 3
    monkey("core", "stop")
    close_partition(lab, "up")
    until(lambda: gate.exists() and len(gate.read_text().split()) == 5, "all trials")
    monkey("wait", sweep["id"])
    assert sorted(gate.read_text().split()) == list("12345")


def test_one_squeue_serves_all_jobs(monkey, lab):
    monkey.set_providers(slurm_provider(lab, poll="1h"))
    close_partition(lab)
    sweep = sweep_of(monkey, "-P", "n=1..4", "echo {n}")
    until(lambda: len(squeue(lab, "%i")) == 4, "the trials")
    spy = Spy(lab, "squeue", 'exec "$real" "$@"')
    close_partition(lab, "up")
    monkey("wait", sweep["id"])
    assert spy.calls <= 1


def test_a_node_without_python_says_so(monkey, lab):
    lab.login.run("ln -sf /usr/bin/python3 /usr/local/bin/special-python", root=True)
    monkey.set_providers(slurm_provider(lab, python="special-python"))
    assert "special-python: not found" in monkey.until_state(monkey.submit("true"), "failed")["reason"]


def test_provider_add_with_no_host_runs_sbatch_here(monkey, lab):
    flags = ["--name", "here", "--path", lab.shared / "site", "--python", "/usr/bin/python3", "--time", "10m"]
    monkey("provider", "add", "slurm", "--yes", *flags, "--sbatch", "nice=3", "--sbatch", "contiguous")
    checks = json.loads(monkey("provider", "check", "here", "--json").stdout)[0]["checks"]
    assert "would accept" in checks[-1]["detail"]
    job = monkey.run("-p", "here", "echo $SLURMD_NODENAME")
    assert monkey.log(job) in ("n1\n", "n2\n")
    assert "Nice=3" in show(lab, job) and "Contiguous=1" in show(lab, job)


@pytest.mark.soak
def test_a_five_minute_job_finishes_over_three_allocations_of_two(monkey, lab):
    monkey.set_providers(slurm_provider(lab, time="2m"))
    save = "echo $n > saved/new; mv saved/new saved/n"
    line = f"n=$(cat saved/n || echo 0); trap 'exit 0' TERM; while [ $n -lt 300 ]; do sleep 1; n=$((n+1)); {save}; done"
    job = monkey.submit("--persist", "saved", line)
    assert outcomes(monkey.until_state(job, "succeeded", timeout=500)) == ["interrupted", "interrupted", "succeeded"]


@pytest.mark.soak
def test_accounting_tells_the_fate_of_a_job_that_the_controller_has_forgotten(tmp_path):
    with slurm_and_monkey(tmp_path, accounting=True, conf="MinJobAge=2") as (lab, monkey):
        close_partition(lab)
        number = slurm_id(lab, job := monkey.submit("true"))
        monkey("core", "stop")
        lab.login.run(f"scancel {number}")
        until(lambda: number not in squeue(lab, "%i", "--states=all"), "Slurm to forget it", timeout=200)
        assert monkey.until_state(job, "cancelled")["reason"] == "cancelled in Slurm"


@pytest.mark.soak
def test_a_default_account_that_may_submit_nothing_is_refused_with_the_others(tmp_path):
    conf = "AccountingStorageEnforce=associations,limits"
    with slurm_and_monkey(tmp_path, accounting=True, conf=conf) as (lab, monkey):
        for change in (
            "add account nothing,vision",
            "add user labuser account=nothing,vision defaultaccount=nothing",
            "modify user labuser where account=nothing set MaxSubmit=0",
        ):
            lab.login.run(f"sacctmgr --immediate {change}", root=True)
        until(lambda: not lab.login.run("sbatch -A vision --hold --wrap=true", check=False).returncode, "the account")
        assert "--sbatch account=vision" in monkey("provider", "check", "hpc", status=1).stdout
        job = monkey.submit("true")
        assert "--sbatch account=vision" in monkey.until_state(job, "failed")["reason"]
        monkey("retry", job, "--sbatch", "account=vision")
        monkey.until_state(job, "succeeded")


@pytest.mark.soak
def test_jobs_on_a_second_cluster_are_submitted_seen_and_cancelled_there(tmp_path):
    with slurm_and_monkey(tmp_path, accounting=True) as (lab, monkey):
        add_cluster(lab, "other")
        monkey.set_providers(slurm_provider(lab, slurm_cluster="other"))
        monkey.write("job.sbatch", "#SBATCH -M lab --hold\ntrue")
        here, there = monkey.submit("bash", "job.sbatch"), monkey.submit("--sbatch", "begin=now+1hour", "true")
        monkey.until_reason(here, "job 1: JobHeldUser")
        monkey.until_reason(there, "job 1: BeginTime")
        monkey("cancel", there)
        until(lambda: "1" not in squeue(lab, "%i", "--clusters=other"), "the other cluster's queue to empty")
        assert squeue(lab, "%i") == ["1"]
        assert monkey.log(monkey.run("echo $SLURM_CLUSTER_NAME")) == "other\n"


def add_cluster(lab, name):
    """One more controller on the login host, with the same accounting and one of the nodes."""
    conf = lab.login.run("grep -v '^NodeName=n1\\|^ClusterName\\|Location\\|SpoolDir' /etc/slurm/slurm.conf").stdout
    conf += f"ClusterName={name}\nSlurmctldPort=6827\nSlurmdPort=6828\n"
    conf += f"StateSaveLocation=/var/lib/{name}\nSlurmdSpoolDir=/var/lib/{name}\n"
    conf += f"SlurmctldPidFile=/run/{name}.pid\nSlurmdPidFile=/run/{name}.pid\n"
    for machine, daemon in ((lab.login, "slurmctld"), (lab.nodes["n2"], "slurmd")):
        machine.run(f"mkdir /var/lib/{name} && cat > /etc/slurm/{name}.conf", root=True, input=conf)
        machine.start_daemon(name, f"env SLURM_CONF=/etc/slurm/{name}.conf {daemon} -D")
    lab.login.wait_for(f"sinfo --clusters={name} --noheader --responding --states idle --format %N | grep n2")


@pytest.mark.soak
def test_what_a_task_wrote_on_another_node_comes_home_past_the_file_systems_caches(tmp_path):
    with slurm_and_monkey(tmp_path, netfs=30) as (_, monkey):
        lines = ["#SBATCH -N2", "echo early > result", "python3 -c 'import monkey; monkey.checkpoint()'"]
        other = "srun -N1 -n1 -x $SLURMD_NODENAME sh -c 'echo final >> result'"
        monkey.write("job.sbatch", "\n".join([*lines, other]))
        job = monkey.run("bash", "job.sbatch")
        assert files_in(monkey.output(job)) == {"result": "early\nfinal\n"}


@pytest.mark.soak
def test_a_script_keeps_its_environment_and_log_and_heeds_no_requeue(monkey, lab, gate):
    prefix = lab.shared / "torch"
    lab.login.run(f"mkdir -p {prefix}/bin {prefix}/conda-meta; ln -s /bin/echo {prefix}/bin/mine")
    monkey.write(".venv/pyvenv.cfg")
    lines = ["#!/bin/bash -l", "#SBATCH --no-requeue --gres=gpu:t4:2 -o res.out", "source .venv/bin/activate"]
    monkey.write("job.sh", "\n".join([*lines, ".venv/bin/mine linked", "mine ran $MONKEY_ATTEMPT", "sleep 600"]))
    monkey.until_logged(job := monkey.submit("--use-env", str(prefix), "sbatch", "job.sh"), "ran 1")
    monkey.act(job, "pause")
    monkey.until_state(job, "paused")
    monkey.act(job, "resume")
    monkey.until_logged(job, "ran 2")
    lab.login.run("sbatch --partition=urgent --gres=gpu:t4:1 --output=/dev/null --wrap=true")
    info = monkey.until_state(job, "failed")
    assert len(info["attempts"]) == 2 and "--no-requeue" in info["reason"], info
    assert files_in(monkey.output(job))["res.out"].startswith("linked\nran 1\nlinked\nran 2\n")


@pytest.mark.soak
def test_no_build_for_a_job_with_its_own_environment_and_one_note_of_that(monkey, lab):
    prefix = lab.shared / "venv"
    lab.login.run(f"python3 -m venv --without-pip {prefix}")
    monkey.write("requirements.txt", "./not-there")
    monkey.write("env.sh", f"source {prefix}/bin/activate")
    for line in (f"{prefix}/bin/python", "source env.sh; python"):
        assert monkey.log(monkey.run(f"{line} -c 'import sys; print(sys.prefix)'")) == f"{prefix}\n"
    monkey.write("job.yml", "run: {before: [source env.sh]}")
    assert monkey("logs", monkey.run("true")).stderr.count("`before` activated") == 1
