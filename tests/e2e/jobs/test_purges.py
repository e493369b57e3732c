"""Purges that take a job's inputs while it runs or waits in a queue."""

import os
import time

import pytest

from tests.e2e.clusters import slurm_and_monkey
from tests.e2e.hosts import WAIT, lab_and_monkey, provider
from tests.e2e.jobs.test_storage import CHECKPOINT, SITE, purge
from tests.e2e.shells import Shell
from tests.harness import files_in, until

TOOLS = "run: {setup: ['mkdir -p ../tools/lib; echo tool > ../tools/lib/t']}\n"


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """The site is outside the user's home, as scratch is. Each test has a project of its own."""
    with lab_and_monkey(tmp_path_factory.mktemp("purges"), hosts=1) as (lab, monkey):
        host = lab.hosts["h1"]
        host.run("mkdir /tmp/scratch; chown labuser /tmp/scratch", root=True)
        monkey.set_providers(provider(lab, path="/tmp/scratch"))
        yield host, monkey


@pytest.fixture
def scratch(shared, tmp_path):
    host, monkey = shared
    monkey.project = tmp_path / "project"
    monkey.project.mkdir()
    host.run("rm -f go")
    return host, monkey


def write_large_data(monkey, name):
    """Too many files to be copied for each job."""
    for number in range(501):
        monkey.write(f"{name}/{number}")


def test_a_job_whose_data_is_purged_under_it_runs_again_and_keeps_nothing_made_since(scratch):
    host, monkey = scratch
    monkey.write("job.yml", "data: [shards]\n")
    write_large_data(monkey, "shards")
    count = "ls shards/ | wc -l >> counts"
    job = monkey.submit(f"echo begun; {WAIT}; {count}; {CHECKPOINT} 2> /dev/null; true")
    monkey.until_logged(job, "begun")
    host.run("rm /tmp/scratch/*/datasets/*/*/shards/7", root=True)
    host.run("touch go")
    first, _ = monkey.until_state(job, "succeeded")["attempts"]
    assert "`shards` were purged as it ran" in first["reason"]
    assert files_in(monkey.output(job)) == {"counts": "501\n"}


@pytest.mark.soak
def test_a_gang_runs_again_once_its_data_is_purged(scratch):
    host, monkey = scratch
    monkey.write("job.yml", "data: [parts]\nroles: {worker: {count: 2, resources: {cpus: 0.1}}}\n")
    write_large_data(monkey, "parts")
    job = monkey.submit(f"echo begun; {WAIT}; ls parts/ | wc -l >> counts")
    monkey.until_logged(job, "begun")
    host.run("rm /tmp/scratch/*/datasets/*/*/parts/7", root=True)
    host.run("touch go")
    assert "were purged as it ran" in monkey.until_state(job, "succeeded")["attempts"][0]["reason"]
    assert files_in(monkey.output(job)) == {"counts": "501\n", "rank-1/counts": "501\n"}


def test_a_job_whose_environment_is_purged_under_it_runs_again(scratch):
    host, monkey = scratch
    monkey.write("job.yml", TOOLS.replace("tools", "purged"))
    job = monkey.submit(f"echo begun; {WAIT}; cat /tmp/scratch/*/envs/*/purged/lib/t > found")
    monkey.until_logged(job, "begun")
    host.run("rm /tmp/scratch/*/envs/*/purged/lib/t; touch go")
    first, _ = monkey.until_state(job, "succeeded")["attempts"]
    assert "environment were purged as it ran" in first["reason"]
    assert files_in(monkey.output(job)) == {"found": "tool\n"}


def test_a_shell_whose_environment_loses_files_says_so_and_keeps_its_work(scratch):
    _, monkey = scratch
    monkey.write("job.yml", TOOLS.replace("tools", "shelled"))
    with Shell(monkey) as shell:
        shell.run("rm /tmp/scratch/*/envs/*/shelled/lib/t; echo by hand > note")  # as `pip uninstall` does
        shell.expect("were purged as it ran, or removed")
        shell.run("echo later > more")
        assert shell.leave() == 0
    assert monkey.until_state(shell.id, "succeeded")["reason"].count("may be wrong") == 1
    assert files_in(monkey.output(shell.id)) == {"note": "by hand\n", "more": "later\n"}


@pytest.mark.parametrize(("removed", "attempts"), [("lib", 1), ("lib/t", 2)])
def test_a_job_that_removes_part_of_its_own_environment_succeeds(scratch, removed, attempts):
    _, monkey = scratch
    monkey.write("job.yml", TOOLS.replace("tools", f"own{attempts}"))
    job = monkey.run(f"rm -r /tmp/scratch/*/envs/*/own{attempts}/{removed}")
    assert len(monkey.info(job)["attempts"]) == attempts


def test_what_is_a_week_old_is_made_anew_and_the_old_files_are_not_touched(scratch):
    host, monkey = scratch
    monkey.write("job.yml", f"data: [old]\n{TOOLS}")
    write_large_data(monkey, "old")
    line = "readlink old; ls -d /tmp/scratch/*/envs/*/tools | wc -l"
    layout, environments = monkey.log(monkey.run(line)).split()
    assert monkey.log(monkey.run(line)).split() == [layout, environments]
    host.run("find /tmp/scratch/*/datasets /tmp/scratch/*/envs -type f -exec touch -d '8 days ago' {} +", root=True)
    new_layout, environments = monkey.log(monkey.run(line)).split()
    assert (new_layout != layout, environments) == (True, "2")
    ages = monkey.log(monkey.run("stat -c %Y old/7 /tmp/scratch/*/envs/*/tools/lib/t")).split()
    assert sorted(time.time() - int(age) > 86400 for age in ages) == [False, False, True]


@pytest.mark.soak
@pytest.mark.parametrize("what", ["agents", "agents/*/*/injob", "launches/*/private.json", "."])
def test_a_queued_job_whose_files_are_purged_with_the_core_away_is_sent_again(tmp_path, what):
    with slurm_and_monkey(tmp_path) as (lab, monkey):
        monkey.write("code", "code\n")
        job = monkey.submit("--sbatch", "begin=now+8", "cat code")
        monkey.until(job, lambda info: "pending in Slurm" in (info["reason"] or ""), "its place in the queue")
        monkey("core", "stop")
        purge(lab.home, os.path.normpath(f"{SITE}/{what}"))
        until(
            lambda: list(lab.home.glob(f"{SITE}/slurm/*/purged")) + list(lab.home.glob(f"{SITE}/launches/*/*.record")),
            "Slurm to start it",
        )
        monkey.until_state(job, "succeeded", timeout=200)
        assert monkey.log(job) == "code\n"
