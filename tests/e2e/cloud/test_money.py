"""Spilling to a paid provider, and budgets. These last seconds, so they are tiny."""

import json
import time

import pytest

from tests.e2e.clouds import SAVES_AT_THE_END, clouds_and_monkey, on_both
from tests.e2e.hosts import provider, until_connected
from tests.harness import files_in, until
from tests.lab import SshLab

pytestmark = pytest.mark.xdist_group("clouds")


def warm_machine(cloud):
    """Its name, and what a second of it costs."""
    machine = cloud.monkey.json("create", "instance")
    return machine["name"], machine["price"] / 3600


def dollars(amount):
    return f"{amount:.9f}"


@on_both(in_ci="gcp")
def test_a_job_spills_only_once_the_price_is_shown_and_agreed_to(cloud):
    monkey = cloud.monkey
    monkey.set_providers({"name": "local", "cpus": 1, "max_jobs": 0}, cloud.provider())
    until_connected(monkey, "localhost")
    places = ["-p", f"local,{cloud.kind}"]
    assert "an hour; add --yes" in monkey("run", *places, "--cpus", "2", "true", status=2).stderr
    submitted = monkey("run", *places, "true")
    job = submitted.stdout.strip()
    assert "With --yes it would spill" in submitted.stderr and " an hour" in submitted.stderr
    assert monkey.until_reason(job, f"monkey resume --yes {job}")["cost"] is None
    assert cloud.made() == []
    monkey("resume", "--yes", job)
    assert monkey.until_state(job, "succeeded")["cost"] > 0
    assert "COST" in monkey("list", "jobs").stdout


@on_both(in_ci="aws")
def test_the_machine_holds_a_job_to_its_budget_with_the_core_off(cloud):
    monkey = cloud.monkey
    name, second = warm_machine(cloud)
    job = monkey.submit("--budget", dollars(8 * second), "--persist", "saved", SAVES_AT_THE_END)
    monkey.until_logged(job, "up")
    monkey.kill_core()
    until(
        lambda: cloud.host(name).run("grep -qs ran_for ~/.monkey-site/launches/*/*.record", check=False).returncode == 0
    )
    info = monkey.until_state(job, "paused")
    assert "has spent its budget" in info["reason"]
    assert "has already cost" in monkey("resume", job, "--budget", dollars(second), status=1).stderr
    assert 7 * second < monkey.info(job)["cost"] < 20 * second

    monkey("resume", job, "--budget", "1")
    cloud.release(name)
    monkey.until_state(job, "succeeded")
    assert files_in(monkey.output(job))["saved/steps"] == "1\nbye\n2\n"


@on_both()
@pytest.mark.parametrize("core", ["running", "killed"])
def test_a_providers_budget_pauses_its_jobs_and_ends_its_machines(cloud, core):
    monkey = cloud.monkey
    name, second = warm_machine(cloud)
    cloud.use(budget=dollars(cloud.view()["spent"] + 15 * second))
    job = monkey.submit("--persist", "saved", SAVES_AT_THE_END)
    monkey.until_logged(job, "up")
    if core == "killed":
        monkey.kill_core()
    until(lambda: not cloud.is_on(name), "the machine to end")
    assert "raise `budget` in providers.yml" in monkey.until_state(job, "paused")["reason"]
    assert files_in(monkey.output(job))["saved/steps"] == "1\nbye\n"
    cloud.until_none_left()
    assert monkey.until_reason(monkey.submit("true"), "has spent its budget")["state"] == "queued"
    assert cloud.made() == [name]


@pytest.mark.soak
@pytest.mark.parametrize("kind", ["aws", "gcp"])
def test_a_sweep_fills_the_free_hosts_overflows_and_stops_at_its_budget(tmp_path, kind):
    with SshLab(2) as lab, clouds_and_monkey(tmp_path, within=lab) as (clouds, monkey):
        cloud = clouds[kind]
        monkey.set_providers(provider(lab, cpus=2), cloud.provider(idle_timeout=0))
        price = monkey.json("create", "instance")["price"]
        monkey("delete", "instance", *cloud.made())
        budget = 2 * price * 25 / 3600  # two machines, for 25 seconds
        options = ["-p", f"lab,{kind}", "--yes", "--cpus", "2", "--budget", dollars(budget), "--persist", "saved"]
        sweep = json.loads(
            monkey("sweep", "--json", *options, "-P", "n=1..6", f"echo {{n}}; {SAVES_AT_THE_END}").stdout
        )

        def places():
            return [(each["provider"], each["state"]) for each in map(monkey.info, sweep["jobs"])]

        free, waiting = [("lab", "running")] * 2, [(None, "queued")] * 2
        until(lambda: places() == [*free, *[(kind, "running")] * 2, *waiting], "the overflow", explain=places)
        until(lambda: places() == [*free, *[(kind, "paused")] * 2, *waiting], "the budget", explain=places)
        cloud.until_none_left()
        assert len(cloud.made()) == 3
        assert 0.9 * budget < monkey.json("info", "sweep", sweep["id"])["cost"] < 1.25 * budget
        assert "has spent its budget" in monkey.info(sweep["jobs"][-1])["reason"]

        for host in lab.hosts.values():
            host.run("touch go")
        monkey("resume", sweep["id"])
        monkey("wait", sweep["id"])
        assert places() == [("lab", "succeeded")] * 6
        assert files_in(monkey.output(sweep["jobs"][2]))["saved/steps"] == "1\nbye\n2\n"


@on_both()
def test_a_sweep_with_no_free_machines_is_held_at_its_budget_until_that_is_raised(cloud):
    monkey = cloud.monkey
    sweep = monkey("sweep", "--budget", "0", "-P", "n=1..5", "echo {n}").stdout.strip()
    assert "has spent its budget of $0.00" in monkey("wait", sweep, status=1).stderr
    assert cloud.made() == []
    monkey("resume", sweep, "--budget", "1")
    monkey("wait", sweep)
    assert 0 < monkey.json("info", "sweep", sweep)["cost"] < 1
    assert "has already cost" in monkey("sweep", "--extend", sweep, "-P", "n=6", "--budget", "0", status=1).stderr
    grown = monkey.sweep("--extend", sweep, "-P", "n=6", "--budget", "2")
    assert (grown["trials"], grown["budget"]) == (6, 2)
    monkey("wait", sweep)


@on_both()
def test_what_has_been_spent_outlasts_the_core_and_starts_with_the_machine(cloud):
    monkey = cloud.monkey
    cloud.fail("create", "error", times=None)
    job = monkey.submit("true")
    until(lambda: any(each["blueprint"] for each in cloud.book().values()), "a request")
    until(lambda: monkey.info(job)["elapsed"] > 5, "the request to age")
    monkey.kill_core()
    cloud.lab.reset()
    cleared_at = time.time()
    name = monkey.until_state(job, "succeeded")["instance"]
    assert cloud.book()[name]["created_at"] > cleared_at - 1  # the clouds count in whole seconds
    seen_at = time.time()
    spent = cloud.view()["spent"]
    until(lambda: cloud.view()["spent"] > spent, "the machine's next sign of life")
    monkey("core", "stop")
    assert cloud.book()[name]["ran_until"] > seen_at


@on_both()
def test_a_move_to_a_cloud_shows_the_price(cloud):
    monkey = cloud.monkey
    monkey.set_providers({"name": "local", "max_jobs": 0}, cloud.provider(max_jobs=0))
    job = monkey.submit("true")
    assert "With --yes it would spill" in monkey("move", job, "-p", f"local,{cloud.kind}").stderr
    assert " an hour" in monkey("move", job, "-p", cloud.kind).stderr
