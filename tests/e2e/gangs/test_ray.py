"""`engine: ray`, with real Ray on SSH hosts and this machine."""

import json
import subprocess
import sys

import pytest

from tests.e2e.hosts import lab_and_monkey
from tests.e2e.rays import SLOWLY, check_tunnel, fetch, finish, found_by, start, traces, with_driver
from tests.harness import Monkey, until
from tests.lab import require
from tests.lab.frameworks import give_frameworks
from tests.lab.paths import CACHE

pytestmark = [pytest.mark.soak, pytest.mark.timeout(1200), pytest.mark.xdist_group("ray")]


FAIL_ONCE = """
import os, sys
if "--block" in sys.orig_argv and not os.path.exists("failed-once"):
    open("failed-once", "w").close()
    os._exit(1)
"""


@pytest.fixture(scope="module")
def two_hosts(tmp_path_factory):
    require("frameworks")
    with lab_and_monkey(tmp_path_factory.mktemp("ray")) as (lab, monkey):
        for host in lab.hosts.values():
            give_frameworks(host)
        yield lab, with_driver(monkey)


@pytest.fixture(scope="class")
def jobs(two_hosts):
    _, monkey = two_hosts
    started = [start(monkey, "--nodes", 2, "--memory", "2G", "--env", "RAY_AUTH_TOKEN=mine") for _ in range(2)]
    try:
        yield {job: found_by(monkey, job) for job in started}
    finally:
        monkey.cancel_unfinished()


class TestTwoJobsOnTheSameTwoHosts:
    def test_each_has_a_cluster_of_its_own_with_tasks_on_both_hosts(self, jobs):
        for found in jobs.values():
            assert [rank for rank, _ in found["places"]] == [0, 1]
            assert {host for _, host in found["places"]} == {"h1", "h2"}
        assert len({found["env"]["RAY_ADDRESS"] for found in jobs.values()}) == 2

    def test_a_node_offers_what_the_job_was_granted(self, jobs):
        for offer in (offer for found in jobs.values() for offer in found["offers"]):
            assert (offer["CPU"], offer.get("GPU", 0)) == (1, 0)
            assert offer["memory"] + offer["object_store_memory"] == pytest.approx(2 << 30, rel=0.01)

    def test_the_driver_is_not_taken_for_a_rank_of_torch(self, jobs):
        assert not any({"RANK", "WORLD_SIZE", "MASTER_ADDR"} & set(found["env"]) for found in jobs.values())

    def test_the_log_has_only_what_the_driver_said(self, two_hosts, jobs):
        for job in jobs:
            assert "Ray runtime started" not in two_hosts[1]("logs", job).stdout

    def test_usage_reporting_is_off(self, two_hosts, jobs):
        _, monkey = two_hosts
        tunnel = monkey.json("ray", next(iter(jobs)))
        _, body = fetch(monkey, f"{tunnel['url']}/usage_stats_enabled", tunnel["token"])
        assert json.loads(body)["data"]["usageStatsEnabled"] is False

    def test_a_client_needs_that_clusters_token(self, two_hosts, jobs):
        lab, monkey = two_hosts
        own, other = (monkey.json("ray", job)["token"] for job in jobs)
        address = next(iter(jobs.values()))["env"]["RAY_ADDRESS"]

        def connect(settings):
            code = f"import ray; ray.init({address!r}); print('connected')"
            return lab.hosts["h2"].run("sh -s 2>&1", input=f'{settings} python3 -c "{code}"', check=False).stdout

        assert "connected" in connect(f"RAY_AUTH_MODE=token RAY_AUTH_TOKEN={own}").splitlines()
        for settings in ("RAY_AUTH_MODE=disabled", f"RAY_AUTH_MODE=token RAY_AUTH_TOKEN={other}"):
            said = connect(settings)
            assert "connected" not in said.splitlines()
            assert "authentication" in said.lower()

    def test_the_token_is_on_no_command_line_and_in_no_log(self, two_hosts, jobs):
        lab, monkey = two_hosts
        seen = "".join(host.run("ps -eww -o args").stdout for host in lab.hosts.values())
        assert "gcs_server" in seen
        for job in jobs:
            token = monkey.json("ray", job)["token"]
            assert token not in seen + monkey("logs", job).stdout + (monkey.home / "monkey.log").read_text()

    def test_the_tunnel_leads_to_the_dashboard_until_it_is_stopped(self, two_hosts, jobs):
        _, monkey = two_hosts
        job, other = jobs
        tunnel = check_tunnel(monkey, job, nodes=2)
        assert "<title>Ray Dashboard</title>" in fetch(monkey, tunnel["url"])[1]
        assert monkey("ray", job).stdout.split() == [tunnel["url"], "token:", tunnel["token"]]
        assert "is in use" in monkey("ray", other, "--port", tunnel["port"], status=2).stderr
        monkey("ray", job, "--stop")
        assert fetch(monkey, tunnel["url"])[0] is None
        assert monkey.json("ray", job, "--port", 8265)["url"] == "http://127.0.0.1:8265"

    def test_one_ends_without_harm_to_the_other_and_nothing_is_left(self, two_hosts, jobs):
        lab, monkey = two_hosts
        for job, found in jobs.items():
            url = check_tunnel(monkey, job, nodes=2)["url"]
            finish(monkey, job)
            assert f"still {json.dumps(found['places'])}" in monkey.log(job)
            until(lambda url=url: "refused" in fetch(monkey, url)[1], "the tunnel to close")
            assert "only while it runs" in monkey("ray", job, status=1).stderr
        assert [traces(host) for host in lab.hosts.values()] == ["", ""]


def test_a_warned_driver_can_still_use_every_node_to_save(two_hosts):
    _, monkey = two_hosts
    job = monkey.submit("--nodes", 2, "--persist", "saved", "python3 code/driver.py; true")
    places = found_by(monkey, job)["places"]
    monkey("preempt", job)
    info = monkey.until_state(job, "succeeded", **SLOWLY)
    assert len(info["attempts"]) == 2
    assert json.loads((monkey.output(job) / "saved/last").read_text()) == places


def test_a_node_that_dies_fails_the_job_and_shows_rays_words(two_hosts):
    lab, monkey = two_hosts
    job = start(monkey, "--nodes", 2)
    host = lab.hosts[found_by(monkey, job)["places"][1][1]]
    pid = host.run("ps -C raylet -o pid=").stdout
    host.run(f"kill -KILL {int(pid)}")
    assert "rank 1" in monkey.until_state(job, "failed", **SLOWLY)["reason"]
    said = monkey("logs", job, "--rank", 1).stdout
    assert "Ray ended on rank 1" in said
    assert "raylet" in said
    until(lambda: not any(map(traces, lab.hosts.values())), "Ray to be gone")


def test_the_drivers_exit_status_is_the_jobs(two_hosts):
    _, monkey = two_hosts
    assert monkey.until_state(monkey.submit("exit 7"), "failed", **SLOWLY)["exit_code"] == 7


def test_members_can_share_this_machine_and_a_failed_start_is_tried_again(two_hosts):
    _, monkey = two_hosts
    fault = monkey.write("fault/sitecustomize.py", FAIL_ONCE).parent
    monkey.write("job.yml", "{engine: ray, roles: {worker: 2}}")
    try:
        job = start(monkey, "-p", "local", "--env", f"PYTHONPATH={fault}:{CACHE / 'frameworks'}")
    finally:
        with_driver(monkey)
    assert [rank for rank, _ in found_by(monkey, job)["places"]] == [0, 1]
    check_tunnel(monkey, job, nodes=2)
    finish(monkey, job)
    assert len(list(monkey.output(job).rglob("failed-once"))) == 2


@pytest.mark.parametrize(("version", "complaint"), [(None, "needs Ray"), ("2.9.3", "2.9.3 has no authentication")])
def test_a_ray_that_will_not_do_is_named(tmp_path, version, complaint):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    with Monkey(tmp_path) as monkey:
        monkey.write("job.yml", "engine: ray\n")
        if version:
            metadata = next(tmp_path.glob("bare/lib/*/site-packages")) / f"ray-{version}.dist-info/METADATA"
            metadata.parent.mkdir()
            metadata.write_text(f"Name: ray\nVersion: {version}\n")
        job = monkey.run("echo ran", state="failed", env={"PATH": f"{tmp_path}/bare/bin:/usr/bin:/bin"})
        assert complaint in monkey.log(job)
        assert "ray[default]>=2.52" in monkey.log(job)
        assert "ran" not in monkey.log(job).split()


def test_only_a_ray_job_has_a_dashboard(monkey):
    assert "not a Ray job" in monkey("ray", monkey.run("true"), status=2).stderr
