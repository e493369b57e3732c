"""Jobs on real SSH hosts that go silent, die, restart or turn logins away."""

import contextlib
import os
import subprocess

import psutil
import pytest

from tests.e2e.digits import copy_example, weights
from tests.e2e.hosts import (
    WAIT,
    instances,
    is_waiting,
    lab_and_monkey,
    provider,
    start_traveller,
    story_of,
    until_connected,
)
from tests.harness import files_in, kill, until


@pytest.fixture
def hasty(tmp_path):
    """Two hosts, each given up for lost after two seconds."""
    with lab_and_monkey(tmp_path, lost_after="2s") as (lab, monkey):
        until_connected(monkey, "h1", "h2")
        yield lab, monkey


def the_other(lab, name):
    return next(host for host in lab.hosts.values() if host.name != name)


def hang_up(monkey, name):
    """End the core's connections to a host, so that it need not wait out a silence."""
    for process in monkey.processes():
        with contextlib.suppress(psutil.Error):
            if process.name() == "ssh" and name in process.cmdline():
                kill(process.pid)


def until_released(host):
    until(lambda: not list(host.home.glob(".monkey-site/*/launches/*")), f"the core to be done with {host.name}")


def test_a_job_outlasts_an_outage_and_cancels_wait_for_its_end(tmp_path):
    with lab_and_monkey(tmp_path) as (lab, monkey):
        host = lab.hosts["h1"]
        finishing = monkey.submit("-i", "h1", "echo start >> ~/starts; echo begun; until rm ~/end; do sleep 0.1; done")
        cancelled, forced = (monkey.submit("-i", "h1", f"echo begun; {WAIT}") for _ in range(2))
        for job in (finishing, cancelled, forced):
            monkey.until_logged(job, "begun")
        host.cut()
        hang_up(monkey, host.name)
        assert monkey.until_reason(finishing, "h1 is unreachable")["state"] == "running"
        assert instances(monkey)["h1"]["state"] == "unreachable"
        assert monkey.info(monkey.run("true"))["instance"] == "h2"
        pinned = monkey.submit("-i", "h1", "true")
        assert monkey.until_reason(pinned, "h1 is unreachable")["state"] == "queued"

        monkey("cancel", cancelled)
        assert monkey.until_reason(cancelled, "h1 is unreachable")["state"] == "stopping"
        assert monkey.json("cancel", "--force", forced)[0]["state"] == "cancelled"
        host.run("touch end; while [ -e end ]; do sleep 0.05; done")
        assert is_waiting(host)

        host.mend()
        assert story_of(monkey.until_state(finishing, "succeeded")) == [("h1", "succeeded")]
        assert host.run("cat starts").stdout == "start\n"
        monkey.until_state(cancelled, "cancelled")
        monkey.until_state(pinned, "succeeded")
        until(lambda: not is_waiting(host), "the forced cancel to reach the host")


@pytest.mark.parametrize("outage", [6, pytest.param(90, marks=pytest.mark.soak)])
def test_no_host_is_lost_while_all_are_silent(hasty, outage):
    lab, monkey = hasty
    job, name = start_traveller(monkey)
    for host in (the_other(lab, name), lab.hosts[name]):
        host.cut()
    monkey.until_reason(job, "timed out")  # a whole dial has failed, which takes longer than `lost_after`
    info = monkey.until(job, lambda info: info["runtime"] > outage or info["state"] != "running")
    assert (info["state"], story_of(info)) == ("running", [(name, None)])
    for host in (lab.hosts[name], the_other(lab, name)):
        host.run("touch go")
        host.mend()
        assert story_of(monkey.until_state(job, "succeeded")) == [(name, "succeeded")]


def test_a_replaced_attempt_may_still_win_and_is_otherwise_stopped(hasty):
    lab, monkey = hasty
    first, second = lab.hosts["h1"], lab.hosts["h2"]
    monkey.set_providers(provider(lab, lost_after="2s", hosts=["h1"]))
    loser, _ = start_traveller(monkey)
    winner = monkey.submit("echo on $(hostname); until rm ~/end 2> /dev/null; do sleep 0.1; done; hostname > o")
    monkey.until_logged(winner, "on h1")
    monkey.set_providers(provider(lab, lost_after="2s"))
    until_connected(monkey, "h1", "h2")
    first.cut()
    monkey.until_logged(loser, "attempt 2 on h2")
    monkey.until_logged(winner, "on h2")
    assert "h1 was lost" in monkey.info(loser)["attempts"][0]["reason"]
    first.run("touch end")
    until(lambda: list(first.home.glob(f".monkey-site/*/work/{winner}*")) == [], "the old attempt to finish")

    first.mend()
    assert story_of(monkey.until_state(winner, "succeeded")) == [("h1", "succeeded"), ("h2", "cancelled")]
    assert files_in(monkey.output(winner)) == {"o": "h1\n"}
    until_released(first)
    assert not is_waiting(first)
    second.run("touch go")
    assert story_of(monkey.until_state(loser, "succeeded")) == [("h1", "interrupted"), ("h2", "succeeded")]
    assert files_in(monkey.output(loser)) == {"saved/hosts": "h1\nh2\n", "result": "2\n"}
    until_released(second)


def test_a_host_that_returns_keeps_the_attempt_that_was_waiting_for_it(hasty):
    lab, monkey = hasty
    job, _ = start_traveller(monkey, "-i", "h1")
    lab.hosts["h1"].cut()
    monkey.until_state(job, "queued")
    lab.hosts["h1"].mend()
    monkey.until_state(job, "running")
    lab.hosts["h1"].run("touch go")
    info = monkey.until_state(job, "succeeded")
    assert (story_of(info), info["instance"]) == ([("h1", "succeeded")], "h1")
    assert files_in(monkey.output(job)) == {"saved/hosts": "h1\n", "result": "1\n"}


def test_a_host_that_was_given_up_shares_no_folder_with_the_next_attempt(tmp_path):
    script = """
        import json, os, time
        state = json.load(open("state.json")) if os.path.exists("state.json") else {"dir": os.getcwd()}
        json.dump(state, open("state.json", "w"))
        attempt = os.environ["MONKEY_ATTEMPT"]
        while attempt == "1" and not os.path.exists(os.path.expanduser("~/go")):
            time.sleep(0.05)
        open(f"{state['dir']}/by-{attempt}", "w").close()
        print("wrote")
        while attempt == "1" or not os.path.exists(os.path.expanduser("~/end")):
            time.sleep(0.05)
    """
    with lab_and_monkey(tmp_path, shared_home=True, lost_after="2s") as (lab, monkey):
        until_connected(monkey, "h1", "h2")
        monkey.write("job.py", script)
        job = monkey.submit("python3", "job.py")
        first = lab.hosts[monkey.until(job, lambda info: info["checkpoint"])["instance"]]
        first.cut()
        monkey.until_logged(job, "wrote")
        first.run("touch go")
        until(lambda: list(first.home.glob(".monkey-site/*/work/*/project/by-1")), "the old attempt to write")
        first.mend()
        monkey.until(job, lambda info: info["attempts"][0]["output_size"], "the old attempt's outputs")
        first.run("touch end")
        monkey.until_state(job, "succeeded")
        assert set(files_in(monkey.output(job, "--attempt", 2))) == {"state.json", "by-2"}
        assert monkey.json("output", job)["earlier"] == {"by-1": 1}


def test_results_over_the_fetch_limit_stay_on_their_host_until_the_job_moves(tmp_path):
    with lab_and_monkey(tmp_path, fetch_limit="1M") as (_, monkey):
        line = "head -c 2000000 /dev/urandom > part$MONKEY_ATTEMPT.csv; echo has $(ls).; [ -e part3.csv ] || sleep 600"
        job = monkey.submit("-i", "h1", line)
        monkey.until_logged(job, "has part1.csv.")
        monkey("preempt", job)
        monkey.until_logged(job, "has part1.csv part2.csv.")
        assert not [blob for blob in monkey.home.rglob("blobs/*/*") if blob.stat().st_size == 2000000]
        monkey("move", job, "-i", "h2")
        monkey.until_state(job, "succeeded")
        assert set(files_in(monkey.output(job))) == {"part1.csv", "part2.csv", "part3.csv"}


@pytest.mark.parametrize("noticed_by", ["the control connection", pytest.param("a transfer", marks=pytest.mark.soak)])
def test_a_refused_login_is_neither_retried_nor_counted_as_lost(hasty, noticed_by):
    lab, monkey = hasty
    job, name = start_traveller(monkey)
    host = lab.hosts[name]
    host.refuse_logins()
    control = instances(monkey)[name]["agent_pid"]
    if noticed_by == "a transfer":
        agents = "$(grep -lsxz bulk /proc/[0-9]*/cmdline | cut -d/ -f3)"
        host.run(f"for pid in {agents}; do grep -qsxz monkey-agent /proc/$pid/cmdline && kill $pid; done; true")
        until(lambda: monkey("output", job, status=None) and host.refusals, "a transfer to be refused")
    else:
        host.run(f"kill {control}")
    began = monkey.until_reason(job, "monkey provider login lab")["runtime"]
    info = monkey.until(job, lambda info: info["runtime"] > began + 4 or info["state"] != "running")
    assert (info["state"], story_of(info)) == ("running", [(name, None)])
    assert 1 <= host.refusals <= 3

    host.allow_logins()
    host.run("touch go")
    monkey("provider", "check", "lab")
    assert story_of(monkey.until_state(job, "succeeded")) == [(name, "succeeded")]


def test_a_host_that_is_down_delays_no_other(tmp_path):
    with lab_and_monkey(tmp_path) as (lab, monkey):
        # This one takes the connection and never answers.
        lab.box.write(lab.ssh_config, "Host mute\n  ProxyCommand sh -c 'cat > /dev/null; true'\n", append=True)
        monkey.set_providers(provider(lab, hosts=["mute", "h1"]))
        assert monkey.info(monkey.run("true"))["instance"] == "h1"
        running = monkey.start("exec", "hostname", stderr=subprocess.STDOUT)
        assert running.stdout.readline() == b"h1   | h1\n"
        hang_up(monkey, "mute")
        assert b"mute: could not log in" in running.stdout.read()
        assert running.wait() == 1


@pytest.mark.parametrize("fault", ["cut", pytest.param("reboot", marks=pytest.mark.soak)])
def test_a_broken_transfer_resumes(tmp_path, fault):
    with lab_and_monkey(tmp_path, hosts=1, lost_after="2s") as (lab, monkey):
        host, size = lab.hosts["h1"], 24 << 20
        monkey.write("large", os.urandom(size))
        host.throttle("48mbit")
        job = monkey.submit("wc -c < large")

        def arrived():
            return max([0, *(part.stat().st_size for part in host.home.glob(".monkey-site/*/store/tmp/*.part"))])

        until(lambda: arrived() > size // 4, "a part to arrive")
        host.cut()
        hang_up(monkey, host.name)
        monkey.until_reason(job, "unreachable")
        kept = arrived()
        host.boot() if fault == "reboot" else host.throttle(None)
        before = host.received
        host.mend()
        monkey.until_state(job, "succeeded")
        assert monkey.log(job) == f"{size}\n"
        assert host.received - before < size - kept // 2


@pytest.mark.timeout(600)  # it builds an environment on each host
@pytest.mark.soak
def test_mnist_finishes_on_another_host_with_the_same_weights(hasty):
    lab, monkey = hasty
    copy_example(monkey, on_pausing="monkey.checkpoint()")
    job = monkey.submit("python", "held.py", "--epochs", "4")
    name = monkey.until(job, lambda info: info["checkpoint"], "a checkpoint", timeout=200)["instance"]
    other = the_other(lab, name).name
    lab.hosts[name].kill()
    undisturbed = monkey.submit("-i", other, "python", "mnist.py", "--epochs", "4")
    assert story_of(monkey.until_state(job, "succeeded", timeout=200)) == [(name, "interrupted"), (other, "succeeded")]
    assert "after epoch 2\nepoch: 3" in monkey.log(job)
    monkey.until_state(undisturbed, "succeeded")
    assert weights(monkey.output(job)) == weights(monkey.output(undisturbed))


def test_a_host_keeps_its_path_while_it_has_jobs(tmp_path):
    with lab_and_monkey(tmp_path, hosts=1) as (lab, monkey):
        job, host = start_traveller(monkey)
        monkey.set_providers(provider(lab, path="~/elsewhere"))
        monkey.kill_core()
        assert "which has jobs" in monkey("run", "true", status=2).stderr
        lab.hosts[host].run("touch go")
        assert story_of(monkey.until_state(job, "succeeded")) == [(host, "succeeded")]
        assert "/elsewhere/" in monkey.log(monkey.run("pwd"))


def test_a_host_keeps_its_path_while_it_has_the_only_copy_of_an_output(tmp_path):
    with lab_and_monkey(tmp_path, hosts=1, fetch_limit="1M") as (lab, monkey):
        job = monkey.run("head -c 2000000 /dev/urandom > large")
        monkey.set_providers(provider(lab, fetch_limit="1M", path="~/elsewhere"))
        assert "outputs that are only there" in monkey("run", "true", status=2).stderr
        assert (monkey.output(job) / "large").stat().st_size == 2000000
        assert "/elsewhere/" in monkey.log(monkey.run("pwd"))


def test_a_job_is_not_taken_for_gone_when_its_hosts_name_leads_elsewhere(tmp_path):
    with lab_and_monkey(tmp_path) as (lab, monkey):
        inventory = tmp_path / "hosts.ini"
        inventory.write_text("gpu ansible_host=h1\n")
        monkey.set_providers({"name": "lab", "type": "ssh", "inventory": inventory, "ssh_config": lab.ssh_config})
        job, _ = start_traveller(monkey)
        inventory.write_text("gpu ansible_host=h2\n")
        assert monkey.until_reason(job, "leads to another machine")["state"] == "running"
        inventory.write_text("gpu ansible_host=h1\n")
        lab.hosts["h1"].run("touch go")
        assert story_of(monkey.until_state(job, "succeeded")) == [("gpu", "succeeded")]
