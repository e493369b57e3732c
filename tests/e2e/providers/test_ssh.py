"""Jobs on real SSH hosts, while nothing goes wrong with them."""

import json
import os

import pytest

from tests.e2e.hosts import (
    WAIT,
    instances,
    lab_and_monkey,
    provider,
    start_traveller,
    story_of,
    until_connected,
)
from tests.harness import Monkey, files_in, read_until, until

AWKWARD = ["a b", "", "$HOME", "!x", "it's", '"\\\\"', "*", "(x)", "%s", "two\nlines", "é"]


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """h1 has tcsh, h2 fish and Python 3.8, and `jumped` bash behind h1. All are noisy."""
    with lab_and_monkey(tmp_path_factory.mktemp("mixed")) as (lab, monkey):
        lab.hosts["h1"].set_shell("/usr/bin/tcsh")
        lab.hosts["h2"].set_shell("/usr/bin/fish")
        lab.hosts["h2"].set_gpus(["Tesla T4", "Tesla T4"])
        lab.hosts["h2"].hold_gpu(0)
        for host in [*lab.hosts.values(), lab.jumped]:
            host.make_noisy()
        hosts = ["h1", {"host": "h2", "python": lab.python38, "path": "~/it's a site"}, "jumped"]
        monkey.set_providers(provider(lab, hosts=hosts, fetch_limit="1M"), {"name": "local", "cpus": 4})
        until_connected(monkey, "h1", "h2", "jumped")
        yield lab, monkey


@pytest.fixture
def lab(mixed):
    for host in mixed[0].hosts.values():
        host.run("rm -f go")
    return mixed[0]


@pytest.fixture
def monkey(mixed, tmp_path):
    mixed[1].project = tmp_path
    return mixed[1]


@pytest.mark.parametrize(("host", "user"), [("h1", "labuser"), ("h2", "labuser"), ("jumped", "visitor")])
def test_a_job_runs_where_it_is_pinned_whatever_the_login(monkey, host, user):
    job = monkey.run("-i", host, "sh", "-c", 'hostname; id -un; printf "[%s]" "$@"', "sh", *AWKWARD)
    assert monkey.log(job) == f"{host}\n{user}\n" + "".join(f"[{word}]" for word in AWKWARD)


def test_an_unknown_host_is_refused_with_a_suggestion(monkey):
    assert "did you mean `jumped`" in monkey("run", "-i", "jumpd", "true", status=2).stderr


def test_the_agent_works_under_python_38(monkey, lab):
    assert instances(monkey)["h2"]["python"].startswith("3.8.")
    monkey.write("data/large", os.urandom(9 << 20))
    line = f"wc -c < data/large >> saved/sizes; echo attempt $MONKEY_ATTEMPT; {WAIT}; echo 1 > o"
    job = monkey.submit("-i", "h2", "--data", "data", "--persist", "saved", f"trap 'exit 0' TERM; {line}")
    monkey.until_logged(job, "attempt 1")
    monkey("preempt", job)
    monkey.until_logged(job, "attempt 2")
    lab.hosts["h2"].run("touch go")
    monkey.until_state(job, "succeeded")
    assert files_in(monkey.output(job)) == {"saved/sizes": f"{9 << 20}\n" * 2, "o": "1\n"}


def test_instances_show_load_and_free_gpus_and_a_gpu_job_finds_one(monkey):
    listed = instances(monkey)
    assert list(listed) == ["h1", "h2", "jumped", "localhost"]
    assert [gpu["free"] for gpu in listed["h2"]["gpus"]] == [False, True]
    assert listed["h1"]["load"] >= 0
    assert "1/2 Tesla T4" in monkey("list", "instances").stdout
    (attempt,) = monkey.info(monkey.run("--gpus", "1", "true"))["attempts"]
    assert (attempt["instance"], attempt["gpus"]) == ("h2", [1])


def test_only_what_changed_is_sent(monkey, lab):
    def cost():
        before = lab.hosts["h2"].received
        job = monkey.run("-i", "h2", "cat note")
        return monkey.log(job), (lab.hosts["h2"].received - before) >> 20

    monkey.write("note", "one")
    large = monkey.write("large", os.urandom(4 << 20))
    assert cost() == ("one", 4)
    monkey.write("note", "two")
    large.rename(large.with_name("renamed"))
    assert cost() == ("two", 0)


def test_logs_outputs_and_a_shell_during_a_run(monkey, lab):
    monkey.write("job.yml")
    monkey.write("sub/here", "in the job's folder\n")
    job = monkey.submit("-i", "h2", f"echo half > o; seq 3; printf '1%%\\r'; {WAIT}; echo end", cwd="sub")
    controller = monkey.start("logs", "-f", job)
    assert read_until(controller.stdout, b"1%\r") == b"1\n2\n3\n1%\r"
    assert monkey("logs", job, "--tail", "2", text=False).stdout == b"3\n1%\r"
    assert files_in(monkey.output(job)) == {"sub/o": "half\n"}
    assert monkey("ssh", job[-3:], "cat", "here", "o").stdout == "in the job's folder\nhalf\n"
    status, shown = monkey.in_terminal("ssh", job, typed=b"cat here; exit 7\n")
    assert (status, "in the job's folder" in shown) == (7, True)
    lab.hosts["h2"].run("touch go")
    assert (controller.communicate()[0], controller.returncode) == (b"end\n", 0)
    monkey.until_state(job, "succeeded")
    assert "monkey output" in monkey("ssh", job, status=1).stderr


def test_large_outputs_and_logs_wait_at_the_site_and_survive_gc(monkey):
    job = monkey.run("-i", "h1", "head -c 3000000 /dev/urandom > large; echo 1 > small; seq 400000")
    assert monkey.info(job)["output_instance"] == "h1"
    assert not [path for path in monkey.home.rglob("*") if path.is_file() and path.stat().st_size == 3_000_000]
    assert not any(site["reason"] for site in monkey.json("gc")["sites"])
    assert files_in(monkey.output(job, "--include", "small")) == {"small": "1\n"}
    assert (monkey.output(job) / "large").stat().st_size == 3_000_000
    assert monkey("logs", job).stdout.split() == [str(number) for number in range(1, 400_001)]


def test_a_job_moves_between_hosts_and_this_machine(monkey, lab):
    job, _ = start_traveller(monkey, "-i", "h1", env={"HOME": str(monkey.project)})
    monkey("move", job, "-i", "h2")
    monkey.until_logged(job, "attempt 2 on h2")
    monkey("pause", job)
    monkey.until_state(job, "paused")
    assert files_in(monkey.output(job))["saved/hosts"] == "h1\nh2\n"
    monkey("resume", job)
    monkey.until_logged(job, "attempt 3 on h2")
    monkey("move", job, "-p", "local")
    monkey.until_logged(job, "attempt 4")
    assert monkey("ssh", job, "wc -l < saved/hosts").stdout == "4\n"
    lab.hosts["h1"].run("touch go")
    monkey("move", job, "-i", "h1")
    assert [place for place, _ in story_of(monkey.until_state(job, "succeeded"))] == [
        "h1",
        "h2",
        "h2",
        "localhost",
        "h1",
    ]
    assert len(files_in(monkey.output(job))["saved/hosts"].split()) == 5


def test_exec_keeps_words_as_typed_and_drops_the_logins_noise(monkey):
    results = json.loads(monkey("exec", "--json", "-p", "lab,local", "printf", "[%s]", *AWKWARD).stdout)
    assert [each["name"] for each in results] == ["h1", "h2", "jumped", "localhost"]
    assert {(each["stdout"], each["stderr"]) for each in results} == {("".join(f"[{word}]" for word in AWKWARD), "")}


def test_exec_names_each_lines_host_and_fails_if_one_does(monkey):
    done = monkey("exec", "-i", "h1,h2", "pwd; printf oops >&2; test $(hostname) = h1", status=1)
    assert sorted(done.stdout.splitlines()) == ["h1 | /home/labuser", "h2 | /home/labuser"]
    assert sorted(done.stderr.splitlines()) == ["h1 | oops", "h2 | oops", "monkey: h2: exited with status 1"]


def test_ssh_passes_input_output_and_status(monkey):
    data = bytes(range(256)) * 1000
    assert monkey("ssh", "h1", "cat; exit 255", input=data, text=False, status=255).stdout == data
    assert "no job or instance" in monkey("ssh", "h9", status=2).stderr


def test_cp_goes_to_every_host_and_back(monkey, lab):
    monkey.write("tree/it's $odd!/run", "#!/bin/sh\necho ran\n", mode=0o755)
    (monkey.project / "tree/link").symlink_to("it's $odd!/run")
    monkey("cp", "tree", "lab:new place/")
    assert lab.jumped.run("'new place/tree/link'").stdout == "ran\n"
    monkey("cp", "lab:~/new place/tree", "back")
    for host in ("h1", "h2", "jumped"):
        assert files_in(monkey.project / "back" / host / "tree") == files_in(monkey.project / "tree")
    monkey("cp", "h2:new place/tree/link", "one")
    assert os.access(monkey.project / "one", os.X_OK)


def test_cp_says_what_failed_and_where(monkey):
    monkey.write("large", os.urandom(2 << 20))
    assert "h1: /etc/large: Permission denied" in monkey("cp", "large", "h1:/etc/", status=1).stderr
    assert "h2: absent: No such file" in monkey("cp", "h2:absent", ".", status=1).stderr
    assert "no file 'absent'" in monkey("cp", "absent", "h1:", status=2).stderr


def test_check_passes_on_sound_hosts(monkey):
    machines = monkey.json("provider", "check", "lab")
    assert [[each["check"] for each in machine["checks"]] for machine in machines] == [
        ["login", "python", "disk", "gpus", "logout"]
    ] * 3
    assert (
        machines[1]["checks"][3]["detail"] == "2 x Tesla T4; 1 held by other processes: GPU 0 by root's python (pid 1)"
    )


def test_two_cores_on_one_login_leave_each_other_alone(monkey, lab, tmp_path_factory):
    job = monkey.submit("-i", "h1", f"echo mine > o; echo begun; {WAIT}")
    monkey.until_logged(job, "begun")
    with Monkey(tmp_path_factory.mktemp("other"), lab) as other:
        other.set_providers(provider(lab, hosts=["h1"]))
        other("rm", other.run("echo theirs > o"))
        other("gc", "--caches")
        assert instances(other)["h1"]["site"] != instances(monkey)["h1"]["site"]
    lab.hosts["h1"].run("touch go")
    assert story_of(monkey.until_state(job, "succeeded")) == [("h1", "succeeded")]
    assert files_in(monkey.output(job)) == {"o": "mine\n"}


def test_hosts_that_share_a_home_judge_only_their_own_jobs(tmp_path):
    with lab_and_monkey(tmp_path, shared_home=True) as (lab, monkey):
        jobs = {name: start_traveller(monkey, "-i", name)[0] for name in lab.hosts}
        lab.hosts["h2"].boot()
        monkey.until_logged(jobs["h2"], "attempt 2")
        monkey("gc")
        lab.hosts["h1"].run("touch go")
        assert story_of(monkey.until_state(jobs["h1"], "succeeded")) == [("h1", "succeeded")]
        info = monkey.until_state(jobs["h2"], "succeeded")
        assert [attempt["reason"] for attempt in info["attempts"]] == ["h2 restarted", None]
        assert files_in(monkey.output(jobs["h2"]))["saved/hosts"] == "h2\nh2\n"
        until(lambda: not list(lab.hosts["h1"].home.glob(".monkey-site/*/work/*")), "the folders to be removed")
