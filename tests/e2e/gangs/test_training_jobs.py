"""`monkey.train` in `engine: ray` jobs, on hosts that have PyTorch and Ray but nothing of Monkey."""

import json
import re
import shutil
import subprocess

import pytest

from tests.e2e.hosts import lab_and_monkey, story_of
from tests.e2e.rays import SLOWLY, traces
from tests.harness import until
from tests.lab import require
from tests.lab.frameworks import give_frameworks
from tests.web.scraper import SHIPPED, prometheus, until_answered

pytestmark = [pytest.mark.timeout(900), pytest.mark.xdist_group("training-jobs")]

EXAMPLE = SHIPPED.parent / "parameter_server"
# At Ray's own niceness, workers starve beside the other tests.
ENV = {"MONKEY_METRICS_HOST": "0.0.0.0", "RAY_worker_niceness": "0", "RAY_metrics_report_interval_ms": "2000"}
VARIABLES = {"$experiment": "SYNC_CHECKPOINTING", "$window": "1m"}

# The example's task, whose loss tells where it is computed.
WATCHED = """
import dataclasses, os
import spirals

def task():
    plain = spirals.task()
    def loss(outputs, targets):
        if outputs.requires_grad:
            open(os.path.expanduser("~/computed"), "w").close()
        return plain.loss(outputs, targets)
    return dataclasses.replace(plain, loss=loss)
"""
# The example, but a first attempt crawls after its first checkpoint, so that it is preempted in mid-training.
SLOWED = """
import dataclasses, itertools, os, time
import spirals

plain, batches = spirals.task(), itertools.count()
def loss(outputs, targets):
    if outputs.requires_grad and next(batches) > 70 and os.environ["MONKEY_ATTEMPT"] == "1":
        time.sleep(1)
    return plain.loss(outputs, targets)

spirals.task = lambda: dataclasses.replace(plain, loss=loss)
spirals.main()
"""


@pytest.fixture(scope="module")
def two_hosts(tmp_path_factory):
    require("train")
    with lab_and_monkey(tmp_path_factory.mktemp("training")) as (lab, monkey):
        for host in lab.hosts.values():
            give_frameworks(host)
        shutil.copytree(EXAMPLE, monkey.project, dirs_exist_ok=True)
        job_file = (EXAMPLE / "job.yml").read_text()  # the hosts are offline
        monkey.write("job.yml", re.sub(r"env_type: pip\n.*", "env_type: none\n  env: " + json.dumps(ENV), job_file))
        yield lab, monkey


@pytest.fixture
def monkey(two_hosts):
    yield two_hosts[1]
    two_hosts[1].cancel_unfinished()


@pytest.fixture
def lab(two_hosts):
    return two_hosts[0]


def until_trained(monkey, job):
    def has_trained(info):
        assert info["state"] != "failed", monkey.log(job)
        return info["metrics"].get("gradients_processed")

    return monkey.until(job, has_trained, "a gradient", **SLOWLY)


def scraping(lab, monkey, job, folder):
    head = lab.hosts[monkey.info(job)["instance"]].address
    config = (SHIPPED / "training-prometheus.yml").read_text().replace("127.0.0.1", head).replace("5s", "1s")
    return prometheus(lab, config, folder)


@pytest.mark.soak
def test_monkey_train_is_a_jobs_command_and_every_panel_has_an_answer(monkey, lab, tmp_path):
    command = "monkey train --experiment SYNC_CHECKPOINTING --model spirals:task --workers 1 --duration 900"
    job = monkey.submit("--nodes", 1, f"monkey list; {command}")
    info = until_trained(monkey, job)
    assert {"accuracy", "loss", "zookeeper_reads", "zookeeper_writes"} < info["metrics"].keys()
    assert "only `monkey train` works here" in monkey.log(job)

    grafana = json.loads((SHIPPED / "training-grafana.json").read_text())
    with scraping(lab, monkey, job, tmp_path) as ask:
        until_answered(grafana, VARIABLES, ask)
        # One slow scrape leaves every series stale until the next.
        assert 0 < until(lambda: ask('ray_training_accuracy{experiment="SYNC_CHECKPOINTING"}'))[0] <= 1
        assert until(lambda: ask("ray_training_gradients_processed_total"))[0] >= info["metrics"]["gradients_processed"]
    page = lab.run(f"curl -sf --noproxy '*' {lab.hosts[info['instance']].address}:8081/metrics").stdout
    ours = "".join(re.findall(r".*ray_training_.*\n", page))
    subprocess.run(["promtool", "check", "metrics"], input=ours, text=True, check=True)


def test_any_job_has_the_library_and_its_errors(monkey):
    monkey.write("plain.yml", "run: {env_type: none}")
    line = "python3 -m monkey.train --experiment SYNC_CONTROL --server_kill_timeout nan"
    job = monkey.run("--job-file", "plain.yml", line, state="failed")
    assert monkey.info(job)["exit_code"] == 2
    assert monkey.log(job) == "monkey: `after` must be a number, 0 or more, not nan.\n"


@pytest.mark.soak
def test_workers_compute_on_both_hosts_and_one_scrape_has_both(monkey, lab, tmp_path):
    monkey.write("watched.py", WATCHED)
    chosen = ["--experiment", "ASYNC_RELAXED_CONSISTENCY", "--model", "watched:task", "--duration", 900]
    job = monkey.submit("monkey", "train", *chosen)
    until_trained(monkey, job)
    until(lambda: all((host.home / "computed").exists() for host in lab.hosts.values()), "gradients from both")
    with scraping(lab, monkey, job, tmp_path) as ask:
        until(lambda: len(ask("max by (ip) (ray_node_mem_used)")) == 2, "both nodes' metrics")
    monkey("cancel", job)
    monkey.until_state(job, "cancelled")
    until(lambda: not any(map(traces, lab.hosts.values())), "Ray to be gone")


@pytest.mark.soak
def test_the_example_resumes_after_a_preemption_and_ends_with_the_same_weights(monkey):
    def summary_of(job):
        monkey.until_state(job, "succeeded", timeout=600)
        return json.loads(re.search(r"\{.*final_accuracy.*", monkey.log(job))[0])

    monkey.write("slowed.py", SLOWED)
    undisturbed = monkey.submit("python3", "spirals.py", "--steps", 400)
    summary = summary_of(undisturbed)
    assert (summary["kills"], summary["resumed_from_step"], summary["steps"]) == (2, None, 400)
    assert summary["final_accuracy"] > 0.9

    for how in (["--hard"], []):
        job = monkey.submit("python3", "slowed.py", "--steps", 400)
        monkey.until(job, lambda info: info["checkpoint"], "a checkpoint", **SLOWLY)
        monkey("preempt", job, *how)
        summary = summary_of(job)
        assert [outcome for _, outcome in story_of(monkey.info(job))] == ["interrupted", "succeeded"]
        assert 0 < summary["resumed_from_step"] < summary["steps"] == 400
        assert (monkey.output(job) / "model.pt").read_bytes() == (monkey.output(undisturbed) / "model.pt").read_bytes()
