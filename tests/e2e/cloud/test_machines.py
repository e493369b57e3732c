"""Making and ending cloud machines, whatever the cloud answers and whenever the core dies."""

import threading

import pytest

from tests.e2e.clouds import on_both
from tests.e2e.hosts import WAIT, instances
from tests.harness import files_in, until

pytestmark = pytest.mark.xdist_group("clouds")


@on_both(in_ci="aws")
def test_lost_replies_and_failed_deletes_make_one_machine_and_leave_none(cloud):
    monkey = cloud.monkey
    cloud.use(idle_timeout="1s")
    cloud.fail("create", "lost_reply")
    cloud.fail("delete", "error", times=3)
    first = monkey.submit(f"hostname; {WAIT}")
    name = monkey.until_state(first, "running")["instance"]
    shown = instances(monkey)[name]
    assert (shown["state"], shown["address"], shown["spot"]) == ("busy", cloud.host(name).address, True)
    assert shown["cost"] > 0
    second = monkey.submit("--after", first, "true")
    cloud.release(name)
    assert monkey.until_state(second, "succeeded")["instance"] == name
    cloud.until_none_left()
    assert cloud.made() == [name]
    assert cloud.published() == []


@on_both(in_ci="gcp")
def test_a_cancel_during_boot_ends_the_machine_and_the_next_may_have_its_address(cloud):
    monkey, booting = cloud.monkey, threading.Event()
    cloud.use(idle_timeout=0)
    cloud.reuse_addresses()
    monkey.run("true")
    cloud.until_none_left()

    cloud.lab.on_boot = lambda _: booting.wait(60)
    job = monkey.submit("true")
    assert monkey.until_reason(job, "is booting")["state"] == "provisioning"
    monkey("cancel", job)
    assert monkey.until_state(job, "cancelled")["attempts"] == []
    until(lambda: not cloud.alive(), "the machine to go", explain=monkey.story)
    booting.set()
    cloud.until_none_left()

    monkey.run("true")
    first, _, last = cloud.made()
    assert cloud.host(first).address == cloud.host(last).address


STEPS = ["submitted", "create-before", "create-after", "booting", "running", "ended", "delete-before", "delete-after"]


def run_killing_the_core(cloud, steps):
    """One job from submit to the end of its machine, with the core killed at each of these steps."""
    monkey, booted = cloud.monkey, threading.Event()
    cloud.use(idle_timeout=0)

    def on_boot(machine):
        machine.write_program("/usr/sbin/poweroff", "#!/bin/sh\n")  # so that it is the core that must end it
        booted.wait(200)

    cloud.lab.on_boot = on_boot

    def kill_at(step):
        if step in steps:
            monkey.kill_core()

    def kill_in_calls(op, bring_on):
        for when in [when for when in ("before", "after") if f"{op}-{when}" in steps]:
            with cloud.hold(op, when) as held:
                bring_on()
                if not held.reached():
                    monkey("core", "start")
                until(held.reached, f"the call to {op}", explain=monkey.story)
                monkey.kill_core()
        bring_on()

    jobs = []

    def submit():
        if not jobs:
            jobs.append(monkey.submit(f"echo started >> ~/starts; {WAIT}; cat ~/starts > starts"))
            kill_at("submitted")

    kill_in_calls("create", submit)
    (job,) = jobs
    monkey.until_reason(job, "is booting")
    kill_at("booting")
    booted.set()
    name = monkey.until_state(job, "running")["instance"]
    kill_at("running")

    def finish():
        if not cloud.host(name).path("/home/monkey/go").exists():
            cloud.release(name)
            kill_at("ended")

    kill_in_calls("delete", finish)
    assert [each["outcome"] for each in monkey.until_state(job, "succeeded")["attempts"]] == ["succeeded"]
    cloud.until_none_left()
    assert cloud.made() == [name]
    assert files_in(monkey.output(job)) == {"starts": "started\n"}


@on_both()
def test_the_core_killed_at_every_step_makes_one_machine_and_leaves_none(cloud):
    run_killing_the_core(cloud, STEPS)


@on_both()
@pytest.mark.parametrize("step", STEPS)
def test_the_core_killed_at_one_step_makes_one_machine_and_leaves_none(cloud, step):
    run_killing_the_core(cloud, [step])


@on_both()
def test_a_machine_ends_itself_though_the_core_died_before_first_contact(cloud):
    monkey = cloud.monkey
    cloud.use(idle_timeout="1s")
    with cloud.hold("create", "after") as held:
        job = monkey.submit("true")
        until(held.reached, "the call", explain=monkey.story)
        monkey.kill_core()
    (name,) = cloud.made()
    until(lambda: cloud.host(name) and "powering off" in watchdog_log(cloud, name), "the watchdog")
    until(lambda: not cloud.is_on(name), "the machine to end")
    assert monkey.core_pid() is None
    monkey.until_state(job, "succeeded")
    cloud.until_none_left()


def watchdog_log(cloud, name):
    path = cloud.host(name).path("/var/log/monkey-watchdog.log")
    return path.read_text() if path.exists() else ""


@on_both(in_ci="aws")
def test_the_core_ends_its_own_strays_and_nobody_elses(cloud):
    monkey = cloud.monkey
    monkey("provider", "add", cloud.kind, "--yes")
    core_id = monkey._client().get("core")["id"]
    monkey.kill_core()
    for name, owner in {"monkey-ours": core_id, "monkey-theirs": "0123456789ab", "web-server": None}.items():
        cloud.add_foreign(name, owner)
    monkey("core", "start")
    until(lambda: "monkey-ours" not in cloud.alive(), "the stray to go", explain=monkey.story)
    assert sorted(cloud.alive()) == ["monkey-theirs", "web-server"]


@on_both()
def test_no_capacity_moves_on_to_the_next_zone_then_type_and_to_on_demand_only_if_allowed(cloud):
    monkey = cloud.monkey
    offers = monkey._ask(lambda client: client.get(f"clouds/{cloud.kind}/offers"))
    cheapest = next(each["machine_type"] for each in offers if each["memory"] >= 1900 << 20 and not each["arm"])
    zone = {"aws": "us-east-1a", "gcp": "us-east1-b"}[cloud.kind]
    cloud.use(idle_timeout=0, zone=zone)
    cloud.fail("create", "capacity", times=None, machine_type=cheapest)
    cloud.fail("create", "capacity", times=None, zone=zone)
    name = monkey.info(monkey.run("true"))["instance"]
    assert cloud.type_of(name) != cheapest
    assert cloud.zone_of(name) != zone
    cloud.until_none_left()

    cloud.fail("create", "quota", times=None, spot=True)
    waiting = monkey.submit("true")
    assert monkey.until_reason(waiting, "has no machine to give now")["state"] == "queued"
    monkey.write("job.yml", f"providers: [{{name: {cloud.kind}, on_demand: true}}]")
    name = monkey.until_state(monkey.submit(WAIT), "running")["instance"]
    assert instances(monkey)[name]["spot"] is False
    assert monkey.info(waiting)["state"] == "queued"


@pytest.mark.soak
def test_no_capacity_at_all_moves_on_to_the_next_provider(sky):
    monkey = sky["aws"].monkey
    monkey.set_providers(sky["aws"].provider(), sky["gcp"].provider())
    sky["aws"].fail("create", "capacity", times=None)
    assert monkey.info(monkey.run("-p", "aws,gcp", "true"))["provider"] == "gcp"
    assert sky["aws"].alive() == []


@on_both()
def test_max_instances_holds_and_an_idle_machine_of_the_wrong_kind_makes_way(cloud):
    monkey = cloud.monkey
    cloud.use(max_instances=1)
    small = monkey.submit(WAIT)
    name = monkey.until_state(small, "running")["instance"]
    large = monkey.submit("--gpus", "1", "echo $CUDA_VISIBLE_DEVICES")
    monkey.until_reason(large, "max_instances of 1")
    cloud.release(name)
    assert [monkey.until_state(large, "succeeded")["instance"]] == cloud.alive() != [name]
    assert monkey.log(large) == "0\n"


@on_both()
def test_a_machine_type_with_no_resources_is_all_the_jobs_own(cloud):
    monkey = cloud.monkey
    offers = monkey._ask(lambda client: client.get(f"clouds/{cloud.kind}/offers"))
    kind = next(each for each in offers if each["cpus"] > 2 and not each["arm"])
    choice = f"name: {cloud.kind}, machine_type: {kind['machine_type']}, disk_size: 120, spot_price: "
    monkey.write("job.yml", f"---\ninstall: []\nproviders: [{{{choice}}}]")
    name = monkey.until_state(monkey.submit(WAIT), "running")["instance"]
    assert (cloud.type_of(name), instances(monkey)[name]["cpus_free"]) == (kind["machine_type"], 0)


@on_both()
def test_what_cannot_be_made_is_refused_or_fails_with_the_reason(cloud):
    monkey = cloud.monkey
    assert "sells no such machine" in monkey("run", "--cpus", "9000", "true", status=2).stderr
    assert "an hour" in monkey("run", "--dry-run", "true").stdout
    monkey.write("job.yml", f"providers: [{{name: {cloud.kind}, machine_type: t9.vast}}]")
    assert "sells no 't9.vast'" in monkey("run", "true", status=2).stderr
    monkey.write("job.yml", f"providers: [{{name: {cloud.kind}, base_image: ami-0bad}}]")
    assert "ami-0bad" in monkey.until_state(monkey.submit("true"), "failed")["reason"]
    assert cloud.made() == []


@on_both()
def test_a_job_fails_once_three_machines_in_a_row_never_answer(cloud):
    cloud.use(boot_timeout="2s")
    cloud.lab.on_boot = lambda machine: machine.write("/etc/ssh/sshd_config", "DenyUsers monkey\n", append=True)
    info = cloud.monkey.until_state(cloud.monkey.submit("true"), "failed")
    assert "did not answer within 2s" in info["reason"]
    cloud.until_none_left()
    assert len(cloud.made()) == 3


@on_both()
def test_set_up_survives_an_image_that_reboots_at_first_boot(cloud):
    once = '#!/bin/sh\n[ -e /rebooted ] || { touch /rebooted; reboot; sleep 60; }\nexec /usr/sbin/useradd "$@"\n'
    cloud.lab.on_boot = lambda machine: machine.write_program("/usr/local/bin/useradd", once)
    name = cloud.monkey.info(cloud.monkey.run("true"))["instance"]
    assert (cloud.made(), cloud.host(name).boots) == ([name], 2)


@on_both()
def test_a_machine_by_hand(cloud):
    monkey = cloud.monkey
    made = monkey("create", "instance", "--no-spot")
    name = made.stdout.strip()
    assert "(on demand) at $" in made.stderr
    assert monkey("ssh", name, "whoami").stdout == "monkey\n"
    assert cloud.host(name).address in monkey("list", "instances").stdout
    job = monkey.submit("-i", name, "sleep", "600")
    monkey.until_state(job, "running")
    assert job in monkey("delete", "instance", name, status=1).stderr
    monkey("delete", "instance", "--force", name)
    assert cloud.alive() == []
    assert "deleted on request" in monkey.until_state(job, "queued")["attempts"][0]["reason"]


@on_both()
def test_a_cloud_that_has_left_the_file_still_deletes_its_machines(cloud):
    monkey = cloud.monkey
    cloud.use(idle_timeout="15s")
    monkey.run("true")
    monkey("core", "stop")
    monkey.set_providers({"name": "local"})
    monkey("core", "start")
    assert cloud.alive() == cloud.made()
    cloud.until_none_left()


@on_both()
def test_a_cloud_that_is_set_up_keeps_its_bucket_and_region(cloud):
    monkey = cloud.monkey
    monkey("provider", "add", cloud.kind, "--yes")
    assert "cannot change" in monkey("provider", "add", cloud.kind, "--yes", "--bucket", "other-one", status=2).stderr
    cloud.use(region="elsewhere1")
    assert "cannot change" in monkey("run", "true", status=2).stderr
    cloud.use()
