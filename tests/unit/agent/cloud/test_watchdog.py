import json
import os
import signal
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from monkey.agent import processes
from monkey.agent.cloud import watchdog
from monkey.agent.site.record import Record

IDLE, BOOT = 300, 1200


class Machine:
    """A watchdog with a clock of the test's own."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.now, self.typed_at, self.runners = folder, 1000.0, 0.0, []
        clock = SimpleNamespace(monotonic=lambda: self.now, time=lambda: self.now, sleep=self.sleep)
        monkeypatch.setattr(watchdog, "time", clock)
        monkeypatch.setattr(watchdog, "typed_at", lambda: self.typed_at)
        (folder / "booted").touch()
        times = {"idle_timeout": IDLE, "boot_timeout": BOOT}
        self.dog = watchdog.Watchdog({"name": "m1", "site": str(folder), "notice": ["gce", ""], **times}, str(folder))
        self.dog.look()

    def sleep(self, seconds):
        self.now += seconds

    def ends_after(self, seconds):
        self.sleep(seconds)
        return self.dog.look()

    def heartbeat(self, *stops):
        stops = [
            {"at": self.now + after, "launch": launch, "cause": "budget", "detail": "spent"} for after, launch in stops
        ]
        (self.folder / "lease.json").write_text(json.dumps({"at": self.now, "stops": stops}))

    def run(self, launch, **facts):
        self.runners.append(runner := subprocess.Popen(["sleep", "600"]))
        (self.folder / "launches" / launch).mkdir(parents=True)
        facts = {"boot": processes.boot_id(), "runner": processes.identity(runner.pid), **facts}
        Record.claim(str(self.folder / "launches" / launch / "1.0.record"), **facts)
        return runner

    def warning(self, launch):
        return watchdog.read_json(f"{self.folder}/launches/{launch}/warning.json")


@pytest.fixture
def machine(tmp_path, monkeypatch):
    if not os.path.exists("/proc/self/stat"):
        pytest.skip("cloud machines run Linux")
    yield (machine := Machine(tmp_path, monkeypatch))
    for runner in machine.runners:
        runner.kill()
        runner.wait()


def test_a_machine_that_nobody_contacts_ends(machine):
    assert not machine.ends_after(IDLE - 1)
    assert machine.ends_after(2)


@pytest.mark.parametrize("sign", ["heartbeat", "terminal"])
def test_the_core_or_a_person_keeps_it_only_while_they_stir(machine, sign):
    for _ in range(3):
        machine.heartbeat() if sign == "heartbeat" else setattr(machine, "typed_at", machine.now)
        assert not machine.ends_after(IDLE - 1)
    assert machine.ends_after(IDLE + 1)


def test_an_install_keeps_it_until_boot_timeout(machine):
    (machine.folder / "booted").unlink()
    assert not machine.ends_after(BOOT - 1)
    assert machine.ends_after(IDLE + 1)


def test_a_job_keeps_it_until_its_runner_dies(machine):
    runner = machine.run("j.1")
    assert not machine.ends_after(86400)
    runner.kill()
    os.waitid(os.P_PID, runner.pid, os.WEXITED | os.WNOWAIT)  # a zombie
    assert machine.ends_after(IDLE + 1)


@pytest.mark.parametrize("facts", [{"done": True}, {"boot": "an earlier one"}, {"runner": [1, -1]}, {"runner": None}])
def test_a_record_whose_runner_is_not_at_work_keeps_nothing(machine, facts):
    machine.run("j.1", **facts)
    assert machine.ends_after(IDLE + 1)


def test_a_jobs_deadline_stops_that_job_alone(machine):
    over, other = machine.run("j.1"), machine.run("k.1")
    machine.heartbeat((60, "j.1"), (3600, "k.1"))
    assert not machine.ends_after(59) and not machine.warning("j.1")
    assert not machine.ends_after(2)
    assert over.wait() == -signal.SIGTERM
    assert machine.warning("j.1") == {"cause": "budget", "detail": "spent"}
    assert other.poll() is None


def test_a_notice_stops_every_job_and_then_the_machine(machine):
    runner = machine.run("j.1")
    machine.dog.notices.given = True
    assert not machine.ends_after(1)
    assert json.loads((machine.folder / "state.json").read_text())["closing"] == "m1 was preempted"
    assert (runner.wait(), machine.warning("j.1")["cause"]) == (-signal.SIGTERM, "preempted")
    assert machine.ends_after(1)


def test_a_job_that_will_not_stop_cannot_outstay_the_machines_deadline(machine):
    machine.run("j.1").send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, machine.runners[0].pid, os.WSTOPPED)
    machine.heartbeat((0, None))
    assert not machine.ends_after(1)
    machine.heartbeat()  # nor can a later heartbeat call it off
    assert not machine.ends_after(899)
    assert machine.ends_after(2)


@pytest.mark.parametrize("text", ["", "{", "null", "[1]", "7"])
def test_a_broken_heartbeat_neither_ends_a_job_nor_keeps_the_machine(machine, text):
    (machine.folder / "lease.json").write_text(text)
    runner = machine.run("j.1")
    assert not machine.ends_after(86400)
    runner.kill(), runner.wait()
    assert machine.ends_after(IDLE + 1)


def test_a_watchdog_that_can_neither_look_nor_log_still_powers_off_and_then_insists(machine, monkeypatch):
    def full(*_, **__):
        raise OSError(28, "No space left on device")

    def call(order):
        orders.append(order)
        if len(orders) == 2:
            raise SystemExit

    orders, machine.dog.look, machine.dog.notices.given = [], full, True
    monkeypatch.setattr(watchdog, "print", full, raising=False)
    monkeypatch.setattr(watchdog, "subprocess", SimpleNamespace(call=call))
    with pytest.raises(SystemExit):
        machine.dog.run()
    assert orders == [["poweroff"], ["poweroff", "-f"]]


@pytest.fixture
def ec2():
    """A metadata server of the test's own."""
    state = SimpleNamespace(token=1, notice=False)

    class Handler(BaseHTTPRequestHandler):
        def do_PUT(self):
            self.answer(200 if self.headers["X-aws-ec2-metadata-token-ttl-seconds"] else 400, str(state.token))

        def do_GET(self):
            if self.headers["X-aws-ec2-metadata-token"] != str(state.token):
                return self.answer(401, "")
            self.answer(200, '{"action": "terminate"}') if state.notice else self.answer(404, "no action")

        def answer(self, status, text):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(text.encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        state.address = f"http://127.0.0.1:{server.server_port}/"
        yield state
        server.shutdown()


def test_a_notice_is_heard_after_the_token_has_expired_whatever_proxy_is_set(ec2, monkeypatch):
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:0")
    monkeypatch.setenv("no_proxy", "")
    notices = watchdog.Notices("ec2", ec2.address)
    assert not notices.ask_ec2()
    ec2.token, ec2.notice = 2, True
    assert [notices.ask_ec2(), notices.ask_ec2()] == [False, True]
