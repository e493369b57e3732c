"""Adding, checking, logging in to and removing a provider of real SSH hosts."""

import os
import subprocess
import sys

import pytest

from tests.e2e.hosts import WAIT, instances, lab_and_monkey, provider, story_of, until_connected
from tests.harness import read_until, until


@pytest.fixture
def two(tmp_path):
    with lab_and_monkey(tmp_path) as both:
        yield both


def test_after_a_guided_add_jobs_go_there_until_it_is_removed(two):
    lab, monkey = two
    (monkey.home / "providers.yml").unlink()
    config = os.path.relpath(lab.ssh_config, monkey.project)
    asked = monkey("provider", "add", "ssh", "--ssh-config", config, input="lab\n2\n\n").stderr
    assert "   2  h2\n" in asked
    job = monkey.submit(f"hostname; {WAIT}")
    monkey.until_logged(job, "h2")
    assert job in monkey("provider", "remove", "lab", status=1).stderr
    assert monkey.json("provider", "remove", "lab", "--force") == {"removed": "lab", "default": "local", "jobs": [job]}
    assert list(instances(monkey)) == ["localhost"]
    lab.hosts["h2"].run("touch go")
    assert story_of(monkey.until_state(job, "succeeded")) == [("h2", "succeeded")]


def test_an_inventory_needs_no_ssh_config_and_may_change_under_a_job(two):
    lab, monkey = two
    first, second = lab.hosts.values()
    known = " ".join(str(host.folder / "known_hosts") for host in (first, second))
    common = f"""
        [gpu:vars]
        ansible_user=labuser
        ansible_ssh_private_key_file={lab.box.key}
        ansible_ssh_common_args=-F none -o 'UserKnownHostsFile {known}'
        """
    hosts = f"[gpu]\nalpha ansible_host={first.address} ansible_python_interpreter={lab.python38}\n"
    monkey.write("hosts.ini", hosts + common)
    monkey(
        "provider", "add", "ssh", "--yes", "--name", "rack", "--inventory", "hosts.ini", "--group", "gpu", "--default"
    )
    job = monkey.submit(f"hostname; {WAIT}")
    monkey.until_logged(job, "h1")
    assert instances(monkey)["alpha"]["python"].startswith("3.8.")

    monkey.write("hosts.ini", f"[gpu]\nbeta ansible_host={second.address}\n{common}")
    assert monkey("exec", "hostname").stdout == "beta | h2\n"
    first.run("touch go")
    assert story_of(monkey.until_state(job, "succeeded")) == [("alpha", "succeeded")]
    monkey.write("hosts.ini", f"[gpu]\nbeta ansible_port=ssh\n{common}")
    assert "hosts.ini:2: 'ssh' is not a port" in monkey("run", "true", status=2).stderr
    monkey("provider", "remove", "rack")
    monkey.run("-p", "local", "true")


def test_exec_comes_back_to_an_sshd_that_was_too_busy(two):
    lab, monkey = two
    host = lab.hosts["h1"]
    until_connected(monkey, "h1")
    host.limit_logins(1)
    hold = f"import socket; line = socket.create_connection(({host.address!r}, 22)); print(line.recv(4)); input()"
    argv = [*lab.prefix, sys.executable, "-uc", hold]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as idler:
        idler.stdout.readline()
        running = monkey.start("exec", "-i", "h1", "hostname")
        until(lambda: "past MaxStartups" in host.sshd_log, "a login to be dropped")
        idler.communicate(b"\n")
    assert running.communicate() == (b"h1 | h1\n", b"")


def test_check_names_each_fault_and_its_remedy(tmp_path):
    with lab_and_monkey(tmp_path, hosts=4) as (lab, monkey):
        lab.hosts["h1"].refuse_logins()
        lab.box.write(lab.ssh_config, "Host h1\n  LogLevel QUIET\n", append=True)
        lab.hosts["h4"].kill_at_logout()
        lab.hosts["h4"].write("/usr/local/bin/nvidia-smi", "#!/bin/sh\necho Driver/library version mismatch; exit 18\n")
        lab.hosts["h4"].path("/usr/local/bin/nvidia-smi").chmod(0o755)
        hosts = ["h1", {"host": "h2", "python": "python9"}, {"host": "h3", "path": "/etc/site"}, "h4"]
        monkey.set_providers(provider(lab, hosts=hosts))
        faults = {
            (machine["name"], each["check"]): f"{each['detail']} {each['remedy']}"
            for machine in monkey.json("provider", "check", "lab", status=1)
            for each in machine["checks"]
            if not each["ok"]
        }
        expected = {
            ("h1", "login"): "monkey provider login lab",
            ("h2", "python"): "python9: not found set `python`",
            ("h3", "disk"): "Permission denied set `path`",
            ("h4", "gpus"): "version mismatch",
            ("h4", "logout"): "KillUserProcesses",
        }
        assert set(faults) == set(expected)
        assert [key for key, words in expected.items() if words not in faults[key]] == []


def test_login_takes_a_new_host_key_and_a_password_once(two):
    lab, monkey = two
    host = lab.hosts["h1"]
    host.require_password("sesame")
    (host.folder / "known_hosts").write_text("")
    until_connected(monkey, "h2")
    job = monkey.submit("-i", "h1", "hostname")
    monkey.until_reason(job, "monkey provider login lab")

    assert "no terminal" in monkey("provider", "login", "lab", status=1, start_new_session=True).stderr

    ours, theirs = os.openpty()
    argv = monkey.argv("provider", "login", "lab")
    argv[len(lab.prefix) : len(lab.prefix)] = ["setsid", "--ctty", "--wait"]  # ssh asks on the controlling terminal
    login = subprocess.Popen(argv, env=monkey.env, stdin=theirs, stdout=theirs, stderr=theirs)
    os.close(theirs)
    with open(ours, "r+b", buffering=0) as terminal:
        for question, reply in [(b"])? ", b"yes\n"), (b"password: ", b"sesame\n")]:
            read_until(terminal, question)
            terminal.write(reply)
        assert login.wait() == 0

    monkey.until_state(job, "succeeded")
    monkey("core", "stop")
    assert monkey("ssh", "h1", "hostname").stdout == "h1\n"
    monkey("provider", "login", "lab")
    assert host.sshd_log.count("Accepted password") == 1
    monkey("provider", "remove", "lab")
    until(lambda: "Disconnected from user" in host.sshd_log, "the login to be closed")
