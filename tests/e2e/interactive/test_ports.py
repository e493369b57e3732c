"""`forward` and `run --port`."""

import contextlib
import os
import re

import pytest

from tests.e2e.hosts import lab_and_monkey
from tests.e2e.ports import SERVER, exchange, forward, new_socket, start_server, until_served, visit
from tests.e2e.teams import join
from tests.harness import until
from tests.lab import IMAGE, require

pytestmark = pytest.mark.xdist_group("ports")


@pytest.fixture(scope="module")
def _hosts(tmp_path_factory):
    with lab_and_monkey(tmp_path_factory.mktemp("ports")) as found:
        yield found


@pytest.fixture
def hosts(_hosts):
    yield _hosts
    _hosts[1].cancel_unfinished("--force")


def forwarders(monkey):
    found = []
    for process in monkey.processes():
        with contextlib.suppress(Exception):
            found += [process] * ("monkey.client.ports.background" in process.cmdline())
    return found


def test_a_named_port_comes_with_the_job_outlasts_its_core_and_goes_with_it(hosts):
    _, monkey = hosts
    job, _ = start_server(monkey, "-i", "h1", "--port", 8888, port=8888)
    assert until_served(monkey, 8888) == "h1 1"
    data = os.urandom(12 << 20)  # more than any window or buffer on the way
    with visit(monkey, 8888) as stalled:
        stalled.setblocking(False)
        with contextlib.suppress(BlockingIOError):
            while True:
                stalled.send(data)
        assert exchange(monkey, 8888, data) == b"h1 1\n" + data + b"bye"
    assert monkey("forward", job).stdout == f"http://127.0.0.1:8888 -> port 8888 of {job}\n"
    with visit(monkey, 8888) as cut:
        assert cut.recv(100) == b"h1 1\n"
        monkey.kill_core()
        assert cut.recv(100) == b""
    assert exchange(monkey, 8888, b"again ") == b"h1 1\nagain bye"
    monkey("cancel", job)
    until(lambda: not forwarders(monkey), "the forwarder to end")
    assert exchange(monkey, 8888) is None
    assert "has ended (cancelled)" in monkey("forward", job, status=1).stderr


def test_what_cannot_be_forwarded_is_explained(hosts):
    _, monkey = hosts
    job, port = start_server(monkey, "-i", "h1")
    queued = monkey.submit("-i", "h1", "--cpus", 4, "sleep", 600)
    assert f"{queued} is queued" in monkey("forward", queued, 80, status=1).stderr
    assert "is not a port" in monkey("forward", job, "1:70000", status=2).stderr
    with new_socket(monkey) as taken:
        taken.bind(("127.0.0.1", 7000))
        taken.listen()
        assert "Port 7000 is in use on this machine" in monkey("forward", job, f"7000:{port}", status=2).stderr
        said = monkey("run", "-i", "h2", "--port", 7000, "sleep", 600)
    assert re.search(r"Port 7000 is in use .* http://127.0.0.1:7001 ", said.stderr)
    answer = until(lambda: exchange(monkey, 7001, b"GET / HTTP/1.0\r\n\r\n"), "an answer")
    assert answer.startswith(b"HTTP/1.0 502") and b"nothing listens on port 7000 of h2" in answer
    assert "named twice" in monkey("forward", job, f"7002:{port}", f"7003:{port}", "-d", status=2).stderr
    assert "127.0.0.1:7001 is now closed" in monkey("forward", said.stdout.strip(), "7002:7000", "-d").stderr
    monkey("forward", said.stdout.strip(), 7002, "--stop")
    assert exchange(monkey, 7001) is None and exchange(monkey, 7002) is None


def test_a_rerun_and_a_retry_carry_the_named_ports_again(hosts):
    _, monkey = hosts
    job, _ = start_server(monkey, "-i", "h1", "--port", 7050, port=7050)
    for verb, greeting in (("rerun", "h1 1"), ("retry", "h1 2")):
        monkey.cancel_unfinished()
        until(lambda: not forwarders(monkey), "the forwarder to end")
        assert "http://127.0.0.1:7050 " in monkey(verb, job).stderr
        assert until_served(monkey, 7050) == greeting
    monkey("pause", job)
    assert [each["local"] for each in monkey.json("forward", job)] == [7050]


def test_a_port_that_another_job_user_or_program_holds_on_the_node_is_not_taken_for_the_jobs(hosts):
    lab, monkey = hosts
    _, port = start_server(monkey, "-i", "h2")
    other = monkey.until_state(monkey.submit("-i", "h2", "sleep", 600), "running")["id"]
    host = lab.hosts["h2"]
    host.write("/opt/server.py", SERVER)
    host.run("useradd neighbour", root=True)
    host.start_daemon("neighbour", "setpriv --reuid neighbour python3 /opt/server.py 7100")
    host.wait_for("grep -q :1BBC /proc/net/tcp")
    process, _ = forward(monkey, other, f"7101:{port}", 7100)
    assert b"in use by another job" in exchange(monkey, 7101, b"GET / HTTP/1.0\r\n\r\n")
    assert b"in use by another user, neighbour" in exchange(monkey, 7100, b"GET / HTTP/1.0\r\n\r\n")
    host.start_daemon("service", "python3 /opt/server.py 7102")
    host.wait_for("grep -q :1BBE /proc/net/tcp")
    late = monkey.submit("-i", "h2", "--port", 7102, "sleep", 600)
    assert b"had it before the job" in until(lambda: exchange(monkey, 7102, b"GET / HTTP/1.0\r\n\r\n"), "an answer")
    assert "port 7102 is in use on h2 already" in monkey("logs", late).stderr
    sockets = host.run("ls /tmp/monkey-*/socket").stdout.split()
    connect = "import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])"
    for path in sockets:
        tried = host.run(f"setpriv --reuid neighbour python3 -c '{connect}' {path} 2>&1", root=True, check=False)
        assert "Permission denied" in tried.stdout
    assert len(sockets) >= 2
    monkey.cancel_unfinished()
    assert process.wait() == 0
    until(lambda: host.run("ls -d /tmp/monkey-*", check=False).returncode, "the runners' sockets to go")


def test_a_job_on_this_machine_keeps_its_own_port(hosts):
    _, monkey = hosts
    job, _ = start_server(monkey, "-p", "local", "--port", 7200, port=7200)
    greeting = until_served(monkey, 7200)
    assert [each["local"] for each in monkey.json("forward", job)] == [7200]
    assert until_served(monkey, forward(monkey, job, "0:7200")[1]) == greeting


@pytest.mark.soak
def test_it_outlasts_a_cut_link_and_follows_the_job_to_another_host(hosts):
    lab, monkey = hosts
    job, port = start_server(monkey, "-i", "h1", port=7300)
    process, _ = forward(monkey, job, port)
    with visit(monkey, port) as cut:
        assert cut.recv(100) == b"h1 1\n"
        lab.hosts["h1"].cut()
        try:
            assert cut.recv(100) == b""
        finally:
            lab.hosts["h1"].mend()
    assert until_served(monkey, port) == "h1 1"
    monkey("move", job, "-i", "h2")
    until(lambda: exchange(monkey, port) == b"h2 2\nbye", "the next attempt's server", explain=monkey.story)
    assert process.poll() is None


@pytest.mark.soak
def test_each_member_of_a_gang_has_its_own_ports(hosts):
    _, monkey = hosts
    monkey.write("server.py", SERVER)
    job = monkey.submit("--nodes", 2, "python3", "server.py", 7400)
    ports = [forward(monkey, job, "0:7400", "--wait", "--rank", rank)[1] for rank in (0, 1)]
    assert {until_served(monkey, port) for port in ports} == {"h1 1", "h2 1"}
    assert "has no rank 2" in monkey("forward", job, 7400, "--rank", 2, status=2).stderr


@pytest.mark.soak
def test_a_port_in_a_container(tmp_path):
    require("containers")
    with lab_and_monkey(tmp_path, hosts=1) as (lab, monkey):
        lab.hosts["h1"].start_docker()
        monkey.write("job.yml", f"run: {{env_type: docker, image: '{IMAGE}'}}\n")
        start_server(monkey, "--port", 7500, port=7500)
        assert until_served(monkey, 7500) == "h1 1"


@pytest.mark.soak
def test_through_a_teams_core_only_for_the_owner_or_an_admin(tmp_path):
    with lab_and_monkey(tmp_path / "host", hosts=1) as (_, host):
        host("core", "start", "--listen", "127.0.0.1")
        ann, bob, ada = join(host, "ann", tmp_path), join(host, "bob", tmp_path), join(host, "ada", tmp_path, "--admin")
        with ann, bob, ada:
            job, port = start_server(ann, "--port", 7600, port=7600, watcher=host)
            assert until_served(host, port) == "h1 1"
            data = os.urandom(12 << 20)
            assert exchange(ann, port, data) == b"h1 1\n" + data + b"bye"
            assert "belongs to ann" in bob("forward", job, f"0:{port}", status=1).stderr
            with visit(ada, forward(ada, job, f"0:{port}")[1]) as revoked:
                assert revoked.recv(100) == b"h1 1\n"
                host("core", "token", "revoke", "ada")
                assert revoked.recv(100) == b""
