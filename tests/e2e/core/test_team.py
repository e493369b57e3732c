"""A core on another machine: two users on one over TLS and PostgreSQL, and one's own over ssh."""

import json
import os
import re
import urllib.error
import urllib.request

import pytest

import monkey as package
from tests.e2e import ports, rays
from tests.e2e.hosts import WAIT, lab_and_monkey
from tests.e2e.teams import install_monkey, join, use_a_core_over_ssh
from tests.harness import Monkey, files_in, read_until, until
from tests.lab import require
from tests.lab.frameworks import give_frameworks
from tests.terminals import newest

pytestmark = pytest.mark.xdist_group("team")


@pytest.fixture(scope="module")
def _team(tmp_path_factory, _postgres):
    folder = tmp_path_factory.mktemp("team")
    with lab_and_monkey(folder / "host", cpus=1) as (lab, host):
        host("core", "start", "--database", _postgres.new_database(), "--listen", "127.0.0.1")
        with join(host, "ann", folder) as ann, join(host, "bob", folder) as bob:
            yield lab, host, ann, bob


@pytest.fixture
def team(_team):
    lab, host, _, _ = _team
    yield _team
    host.cancel_unfinished()
    for each in lab.hosts.values():
        each.run("rm -f go")


def submit(host, user, *words, **how):
    """The users' own connections are in the lab's network, so the core's account does the watching."""
    return host.until_state(user.submit(*words, **how), "succeeded")["id"]


def trials(user, *options):
    """Each ends when its host is told to go on."""
    return json.loads(user("sweep", "--json", *options, f"{WAIT}; rm ~/go; echo {{n}}").stdout)["jobs"]


def test_two_users_share_the_hosts_and_priority_does_not_jump_a_turn(team):
    lab, host, ann, bob = team
    assert "the database lab" in host._client().get("core")["database"] and not (host.home / "monkey.db").exists()
    anns = trials(ann, "--priority", "9", "-P", "n=1..5")
    first = [host.until_state(job, "running")["instance"] for job in anns[:2]]
    assert sorted(first) == ["h1", "h2"]
    bobs = trials(bob, "-P", "n=1..2")
    for freed, following in (("h1", bobs[0]), ("h2", anns[2]), ("h1", bobs[1])):
        lab.hosts[freed].run("touch go")
        assert host.until_state(following, "running")["instance"] == freed
    assert re.search(r"OWNER.*\n.* bob .*\n.* bob .*\n.* ann ", re.sub(r"  └.*\n", "", bob("list", "jobs").stdout))
    assert "belongs to ann" in bob("cancel", anns[2], status=1).stderr


def test_files_travel_both_ways_and_only_once(team, tmp_path):
    _, host, ann, bob = team
    ann.write("main.sh", "wc -c < data/big > size; cp data/big copy; echo ran")
    big = ann.write("data/big", os.urandom(9 << 20))
    assert ann("run", "-f", "--data", "data", "sh main.sh").stdout == "ran\n"
    first = host.jobs()[0]["id"]
    out = bob.output(first)
    assert out.parent == bob.project / "monkey-output" and (out / "copy").read_bytes() == big.read_bytes()

    def sent():
        return int(host.lab.box.run("cat /proc/net/dev").stdout.partition("lo:")[2].split()[0])

    ann.write("main.sh", "echo mended")
    before, second = sent(), submit(host, ann, "--data", "data", "sh main.sh")
    assert 0 < sent() - before < 1 << 20
    assert "+echo mended" in bob("diff", first, second).stdout
    bob("checkout", second, tmp_path / "code")
    assert files_in(tmp_path / "code") == {"main.sh": "echo mended"}
    assert bob.json("gc")["freed"] >= 9 << 20
    assert not (ann.home / "monkey.db").exists()


def test_secrets_stay_with_their_owner(team):
    _, host, ann, bob = team
    check = 'test -z "$OF_THE_SHELL" && echo "$KEY" | tr a-z A-Z'
    job = submit(host, ann, "--secret", "KEY", check, env={"KEY": "anns-canary", "OF_THE_SHELL": "shells-canary"})
    assert host.log(job) == "ANNS-CANARY\n"
    bobs = {"KEY": "bobs-canary"}
    assert "add --secret KEY" in bob("rerun", job, env=bobs, status=2).stderr
    with pytest.raises(package.UsageError, match="secrets stay behind"):
        host._client().post("reruns", request="by an admin", job=job)
    assert bob("rerun", "-f", "--secret", "KEY", job, env=bobs).stdout == "BOBS-CANARY\n"
    assert "canary" not in bob("info", job, "--json").stdout
    script = f"import monkey; again = monkey.Job({job!r}).rerun(); again.wait(); print(again.logs())"
    assert ann.python(script) == "ANNS-CANARY\n\n"
    assert not [path for path in host.home.rglob("*") if path.is_file() and b"shells-canary" in path.read_bytes()]


def test_the_owner_gets_a_shell_and_the_dashboard_through_the_core(team, tmp_path):
    lab, host, ann, bob = team
    job = host.until_state(ann.submit(f"echo here > mark; {WAIT}"), "running")["id"]
    data = os.urandom(1 << 20)
    done = ann("ssh", job, "cat mark - ; echo said >&2; exit 7", input=data, text=False, status=7)
    assert (done.stdout, done.stderr) == (b"here\n" + data, b"said\n")
    status, shown = ann.in_terminal("ssh", job, typed=b"stty size; cat mark; exit 3\n")
    assert status == 3 and "24 100" in shown and "here" in shown
    assert "belongs to ann" in bob("ssh", job, "true", status=1).stderr

    link = read_until(bob.start("web", "--no-browser").stdout, b"\n").decode().strip()
    base, token = link.split("/?token=")

    def visit(url, body=None):
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        request = urllib.request.Request(url, body and json.dumps(body).encode(), headers)
        try:
            with lab.box.call(urllib.request.build_opener(urllib.request.ProxyHandler({})).open, request) as reply:
                return reply.status, reply.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, ""

    assert "by ann" in visit(f"{base}/jobs/{job}")[1] and "<td>ann</td>" in visit(base)[1]
    assert ann.in_terminal("run", "--tty", "echo typed")[0] == 0
    on_a_terminal = newest(host)
    assert ann("logs", on_a_terminal).stdout == host("logs", on_a_terminal).stdout == "typed\n"
    assert "can read a terminal's log" in bob("logs", on_a_terminal, status=1).stderr
    assert [visit(f"{base}/jobs/{each}/log.txt")[0] for each in (job, on_a_terminal)] == [200, 403]
    assert visit(f"{base}/actions/cancel", {"jobs": [job]})[0] == 403
    assert visit(f"http://127.0.0.1:{host._client().post('web')['port']}/")[0] == 401


@pytest.mark.soak
def test_a_command_sits_out_a_restart_and_an_admin_reaches_every_machine(team, tmp_path):
    lab, host, ann, _ = team
    ann.write("step.sh", "exit 1")
    job = host.until_state(ann.submit(f"echo up; {WAIT}; sh step.sh"), "running")
    controller = ann.start("logs", "-f", job["id"])
    read_until(controller.stdout, b"up\n")
    host.kill_core()
    lab.hosts[job["instance"]].run("touch go")
    host.until_state(job["id"], "failed")
    assert b"failed" in controller.communicate()[1]
    ann.write("step.sh", "echo loss: 0.5")
    ann("retry", "--latest-code", job["id"])
    for each in lab.hosts.values():
        each.run("touch go")
    ann("wait", "--all")
    assert "0.5" in ann("compare", job["id"]).stdout and "loss" in ann.json("metrics", job["id"]).__repr__()
    assert "Only an admin" in ann("exec", "true", status=1).stderr
    with join(host, "ada", tmp_path, "--admin") as ada:
        ada.write("note", "hello")
        ada("cp", "note", "lab:")
        assert [each["stdout"] for each in json.loads(ada("exec", "--json", "cat note").stdout)] == ["hello"] * 2
        ada("cp", "h2:note", "back")
        assert (ada.project / "back").read_text() == "hello"
        assert len(ada.json("gc")["sites"]) == 4
        ada("provider", "check", "lab")
        ada("init", "--yes")
        ada("list", "clusters")


def test_ones_own_core_over_ssh(_team, tmp_path):
    lab, server = _team[0], _team[0].jumped
    with Monkey(tmp_path, lab) as laptop:
        use_a_core_over_ssh(laptop)
        server.make_noisy()
        assert "pip install" in laptop("list", "jobs", status=1).stderr
        install_monkey(server)
        laptop.write("main.sh", "hostname | tee where")
        assert laptop("run", "-f", "sh main.sh").stdout == "jumped\n"
        pid = laptop.json("core", "status")["pid"]
        server.run(f"kill -9 {pid}")
        until(lambda: server.run(f"kill -0 {pid}", check=False).returncode, "the core to end")
        (job,) = laptop.json("list", "jobs")
        assert files_in(laptop.output(job["id"])) == {"where": "jumped\n"}
        assert server.sshd_log.count("Accepted publickey") == 1
        laptop.write("server.py", ports.SERVER)
        job = laptop.submit("--port", 7000, "python3 server.py 7000")
        assert ports.until_served(laptop, 7000) == "jumped 1"
        assert laptop("ssh", job, "hostname").stdout == "jumped\n"
        assert server.sshd_log.count("Accepted publickey") == 2  # Typing has a connection of its own.
        laptop("cancel", job)
        laptop("core", "stop")
        until(lambda: not laptop.json("core", "status")["running"], "the core to stop")


@pytest.mark.soak
@pytest.mark.timeout(1200)
def test_rays_dashboard_is_relayed_to_its_owner(team):
    require("frameworks")
    lab, host, ann, bob = team
    give_frameworks(lab.hosts["h2"])
    job = rays.start(rays.with_driver(ann), "-i", "h2")
    rays.found_by(host, job)
    assert "belongs to ann" in bob("ray", job, status=1).stderr
    tunnel = ann.json("ray", job)
    assert rays.fetch(ann, f"{tunnel['url']}/api/v0/nodes", tunnel["token"])[0] == 200
    assert "<title>Ray Dashboard</title>" in rays.fetch(ann, tunnel["url"])[1]
