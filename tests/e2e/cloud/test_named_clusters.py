"""Clusters of cloud machines: named ones, and a job's own."""

import json

import pytest

from monkey.common.home import user_name
from tests.e2e.clouds import SAVES_AT_THE_END, on_both
from tests.harness import until

pytestmark = pytest.mark.xdist_group("clouds")

SETUP = 'echo "it\'s $MONKEY_CLUSTER_ROLE $MONKEY_CLUSTER_INDEX, as $(id -un)" >> place'


def listed(monkey):
    return {each["name"]: each for each in monkey._ask(lambda client: client.get("clusters"))}


def tags_of(cloud, name):
    return cloud.vm(name).tags if cloud.kind == "aws" else cloud.vm(name).resource["labels"]


def said_by(monkey, cluster, line):
    return [each["stdout"] for each in json.loads(monkey("exec", "--json", "--cluster", cluster, line).stdout)]


def roles(names):
    return sorted(name.split("-")[-2] for name in names)


@on_both(in_ci="aws")
def test_a_cluster_is_created_topped_up_used_and_deleted(cloud):
    monkey = cloud.monkey
    cloud.use(max_instances=1, idle_timeout=1)
    monkey.write("cluster.yml", f"tags: {{project: vision}}\nsetup:\n  - {SETUP}\nworkers: {{count: 1, cpus: 4}}")
    made = monkey.json("create", "cluster", "team", "-f", "cluster.yml")
    head, worker = (each["name"] for each in made["instances"])
    assert (made["state"], made["up"], roles(cloud.alive())) == ("idle", 2, ["head", "worker"])
    assert cloud.type_of(head) != cloud.type_of(worker)
    marks = {"project": "vision", "monkey-cluster": "team", "monkey-role": "worker", "monkey-creator": user_name()}
    assert marks.items() <= tags_of(cloud, worker).items()

    cloud.preempt(worker, notice=0)
    assert "worker: 0 found, 1 to make" in monkey("create", "cluster", "team").stderr
    assert len(set(map(cloud.zone_of, cloud.alive()))) == 1
    assert (roles(cloud.made()), roles(cloud.alive())) == (["head", "worker", "worker"], ["head", "worker"])
    assert said_by(monkey, "team", "cat place") == ["it's head 0, as monkey\n", "it's worker 0, as monkey\n"]

    submitted = monkey("run", "--cluster", "team", "--cpus", "4", "--persist", "saved", SAVES_AT_THE_END)
    assert "It leaves 1 of them idle" in submitted.stderr
    monkey.until_logged(job := submitted.stdout.strip(), "up 1")
    assert monkey.info(job)["instance"] == cloud.made()[-1]
    assert f"such as {job}. With --force" in monkey("delete", "cluster", "team", status=1).stderr
    monkey("delete", "cluster", "team", "--force")
    assert (cloud.alive(), listed(monkey)) == ([], {})
    assert monkey.until_reason(job, "there is no cluster team now")["checkpoint"]


@on_both()
def test_a_half_built_cluster_is_rolled_back_or_finished(cloud):
    monkey, create = cloud.monkey, ["create", "cluster", "half", "--workers", "1"]
    failing = '[ $MONKEY_CLUSTER_ROLE = head ] || { echo "no such file"; exit 3; }'
    refused = monkey(*create, "--setup", failing, status=1).stderr
    assert "`setup` failed on half-worker" in refused
    assert "gave status 3: no such file" in refused
    assert (len(cloud.made()), cloud.alive(), listed(monkey)) == (2, [], {})

    large = monkey._ask(lambda client: client.get(f"clouds/{cloud.kind}/offers"))[-1]["machine_type"]
    cloud.fail("create", "capacity", times=None, machine_type=large)
    assert "run this again to finish" in monkey(*create, "--worker-type", large, "--keep-partial", status=1).stderr
    assert listed(monkey)["half"]["reason"] == "it lacks worker 0"
    monkey(*create, "--worker-type", cloud.type_of(cloud.made()[0]))
    assert (len(cloud.made()), roles(cloud.alive())) == (4, ["head", "worker"])

    assert "is one too many" in monkey("create", "cluster", "half", "--workers", "0").stderr
    until(lambda: roles(cloud.alive()) == ["head"], "the worker to go")


@on_both()
def test_a_core_killed_while_it_builds_makes_each_machine_once(cloud):
    monkey = cloud.monkey
    with cloud.hold("create", "after") as held:
        creating = monkey.start("create", "cluster", "once", "--workers", "2")
        until(held.reached, "the first machine", explain=monkey.story)
        monkey.close()
    creating.wait()
    monkey("create", "cluster", "once")
    assert roles(cloud.made()) == roles(cloud.alive()) == ["head", "worker", "worker"]
    monkey.write("file", "sent")
    monkey("cp", "-i", "once/worker", "file", ":")
    assert said_by(monkey, "once", "cat file; true") == ["", "sent", "sent"]
    assert "-head-" in monkey("ssh", "once", "hostname").stdout
    gang = monkey.output(monkey.run("--cluster", "once", "--nodes", "3", "hostname > host"))
    hosts = [(gang / folder / "host").read_text().strip() for folder in (".", "rank-1", "rank-2")]
    assert (sorted(hosts), roles(hosts[:1])) == (sorted(cloud.made()), ["head"])
    too_large = monkey.submit("--cluster", "once", "--nodes", "4", "true")
    monkey.until_reason(too_large, "it needs 4 machines with 1 CPU, and once has 3")


@on_both()
def test_someone_elses_head_is_an_error_and_is_left_alone(cloud):
    cloud.add_foreign("theirs")
    marks = {"monkey-cluster": "team", "monkey-role": "head"}
    if cloud.kind == "aws":
        cloud.vm("theirs").described["Tags"] += [{"Key": key, "Value": value} for key, value in marks.items()]
    else:
        cloud.vm("theirs").resource.setdefault("labels", {}).update(marks)
    assert "team would have two heads" in cloud.monkey("create", "cluster", "team", status=1).stderr
    assert (cloud.made(), listed(cloud.monkey)) == (["theirs"], {})


@on_both()
def test_a_cluster_sleeps_as_one_wakes_for_a_job_and_takes_no_other(cloud):
    monkey = cloud.monkey
    cloud.use(idle_timeout=1)
    monkey("create", "cluster", "nap", "--workers", "1", "--idle-timeout", "3s")
    until(lambda: not cloud.alive(), "it to sleep", explain=monkey.story)
    assert listed(monkey)["nap"]["state"] == "asleep"
    assert "has no machine now" in monkey("exec", "--cluster", "nap", "true", status=1).stderr

    job = monkey.submit("--cluster", "nap", "--persist", "saved", SAVES_AT_THE_END)
    monkey.until_logged(job, "up 1")
    assert monkey.info(monkey.run("true"))["instance"].startswith("monkey-")
    until(lambda: listed(monkey)["nap"]["up"] == 2 == len(cloud.alive()), "the other job's machine alone to go")
    monkey.write("job.yml", "install: [docker]")
    assert "which was made without docker" in monkey("run", "--cluster", "nap", "--dry-run", "true").stderr
    warned = monkey("run", "--cluster", "nap", "--gpus", "2", "true").stderr
    assert "It wants 2 GPUs, and nap has 0" in warned
    assert len(cloud.made()) == 5

    cloud.use(budget=0)
    monkey.until_state(job, "paused")
    until(lambda: not cloud.alive(), "the budget to end it", explain=monkey.story)
    assert "spent its budget" in monkey("create", "cluster", "nap", status=1).stderr


@on_both()
def test_a_jobs_own_cluster_is_given_up_while_it_is_paused_and_goes_when_it_ends(cloud):
    monkey = cloud.monkey
    cloud.use(max_instances=1)
    monkey.write("cluster.yml", "workers: 1")
    monkey.write("job.yml", "cluster: cluster.yml\npersist: [saved]")
    assert "It wants 1 GPU, and its cluster has 0" in monkey("run", "--gpus", "1", "true", status=2).stderr
    job, second = monkey.submit(SAVES_AT_THE_END), monkey.submit("true")
    monkey.until_logged(job, "up 1")
    monkey.until_reason(second, "max_instances of 1")
    monkey("cancel", second)
    until(lambda: roles(cloud.alive()) == ["head", "worker"], "both machines")
    assert [(each["type"], each["jobs"]) for each in listed(monkey).values()] == [("dedicated", [job])]

    monkey("pause", job)
    cloud.until_none_left()
    monkey("resume", job)
    monkey.until_logged(job, "up 2")
    cloud.release(monkey.info(job)["instance"])
    monkey.until_state(job, "succeeded")
    cloud.until_none_left()
    assert (monkey.output(job) / "saved/steps").read_text().split() == ["1", "bye", "2"]
    assert (len(cloud.made()), listed(monkey)) == (4, {})


@on_both()
def test_a_job_pays_for_all_of_its_own_cluster_and_leaves_it_when_moved(cloud):
    monkey = cloud.monkey
    monkey.set_providers(cloud.provider(), {"name": "local"})
    monkey.write("cluster.yml", "workers: {cpus: 4}\nidle_timeout: 1h")
    job = monkey.submit("--cluster", "cluster.yml", "--persist", "saved", SAVES_AT_THE_END)
    monkey.until_logged(job, "up 1")

    def head_cost():
        return next(iter(listed(monkey).values()))["instances"][0]["cost"]

    monkey.until(job, lambda info: (info["cost"] or 0) > 1.5 * head_cost(), "the idle worker's cost")
    monkey("move", job, "-p", "local")
    monkey.until_logged(job, "up 2")
    cloud.until_none_left()


@pytest.mark.soak
@pytest.mark.parametrize("cloud", ["gcp"], indirect=True)
def test_a_tag_that_google_would_not_take_is_refused(cloud):
    refused = cloud.monkey("create", "cluster", "team", "--tag", "Cost Center=7", status=1).stderr
    assert "Google takes no label Cost Center=7" in refused
    assert (cloud.made(), listed(cloud.monkey)) == ([], {})


@on_both()
def test_a_silent_machine_is_not_replaced_unasked(cloud):
    monkey = cloud.monkey
    monkey("create", "cluster", "team")
    (head,) = cloud.made()
    cloud.host(head).cut()
    assert f"`monkey delete instance {head}`" in monkey("create", "cluster", "team", status=1).stderr
    cloud.host(head).mend()
    until(lambda: monkey("create", "cluster", "team", status=None).returncode == 0, "it to answer again")
    assert cloud.made() == cloud.alive() == [head]
