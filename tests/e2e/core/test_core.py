"""The core's own life: starting, stopping, its home and its housekeeping."""

import os
import stat

from monkey.agent.storage.store import Store
from monkey.common.home import Home
from tests.harness import Monkey, files_in, is_alive, until


def test_twenty_clients_start_one_private_core_in_a_long_home(tmp_path):
    with Monkey(tmp_path / ("long 100% home?" * 10)) as monkey:
        monkey.home.chmod(0o755)
        log = monkey.home / "monkey.log"
        log.write_bytes(b"\n" * (10 << 20))
        clients = [monkey.start("run", "true") for _ in range(20)]
        jobs = {client.communicate()[0].decode().strip() for client in clients}
        assert {job["id"] for job in monkey.json("wait", *jobs)} == jobs and len({job[-3:] for job in jobs}) == 20
        assert log.read_text().count("started, as process") == 1
        assert log.stat().st_size < 1 << 20 < (monkey.home / "monkey.log.1").stat().st_size
        socket = Home(str(monkey.home)).socket()
        assert stat.S_ISSOCK(os.stat(socket).st_mode)
        until((monkey.home / "monkey.status").exists)
        for path in [socket, os.path.dirname(socket), *monkey.home.glob("[!.]*")]:
            assert not os.stat(path).st_mode & 0o077, path
        monkey("core", "stop")
        assert not os.path.exists(socket)


def test_a_stopped_core_leaves_jobs_running_and_other_homes_alone(monkey, warm):
    assert monkey.json("core", "status")["running"] is False and not monkey.processes()
    gate, other = monkey.gate(), warm.json("core", "start")["pid"]
    job = monkey.submit("--cpus", 4, f"{gate.wait}; echo done > o; exit 3")
    queued = monkey.submit("true")
    monkey.until_state(job, "running")
    assert not warm.json("list", "jobs", "--state", "running")
    pid = monkey.json("core", "status")["pid"]
    assert monkey.json("core", "stop")["running"] is False
    until(lambda: not is_alive(pid))
    assert "has stopped" in (monkey.home / "monkey.status").read_text()
    monkey("core", "stop")
    gate.open()
    until(lambda: not monkey.processes(), "the job to end on its own")
    assert warm.core_pid() == other
    assert "status 3" in monkey("wait", "--all", status=1).stderr
    monkey("wait", "--all")  # a failure is told once
    assert monkey.info(queued)["state"] == "succeeded"
    assert files_in(monkey.output(job)) == {"o": "done\n"}


def test_gc_frees_what_rm_forgot_and_spares_all_else(monkey):
    monkey.write("code", b"1" * 100_000)
    forgotten = monkey.run("head -c 200000 /dev/urandom > o; echo logged")
    monkey.write("code", "kept")
    kept, gate = monkey.run("cp code o"), monkey.gate()
    monkey.write("data/d", "running")
    running = monkey.submit("--cpus", 4, "--data", "data", f"{gate.wait}; cat data/d")
    monkey.write("data/d", "queued")
    queued = monkey.submit("--data", "data", "cat data/d")
    monkey.until_state(running, "running")
    assert "Cancel it first" in monkey("rm", forgotten, running, status=1).stderr
    assert monkey.json("rm", forgotten) == {"removed": [forgotten]}
    monkey("logs", forgotten, status=2)
    assert not list(monkey.home.glob(f"site/logs/{forgotten}*"))
    assert 300_000 <= monkey.json("gc")["freed"] < 310_000

    with Store(str(monkey.home / "site/store")).writer() as upload:
        digest = upload.add_bytes(b"on its way")
        collector = monkey.start("gc", "--caches")
        assert monkey.log(kept) == ""  # the core answers meanwhile
        upload.flush()
        assert upload.store.has_blob(digest) and collector.poll() is None
    assert collector.wait() == 0

    gate.open()
    monkey("wait", running, queued)
    assert [monkey.log(running), monkey.log(queued)] == ["running", "queued"]
    assert files_in(monkey.output(kept)) == {"o": "kept"}
    monkey.write("code", b"1" * 100_000)  # collected, though its digest may be remembered
    assert monkey.log(monkey.run("wc -c < code")).strip() == "100000"
