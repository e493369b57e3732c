import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.harness import until


@pytest.fixture
def webhook():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status = server.statuses.pop() if server.statuses else 200
            if status == 200:
                server.received.append(body)
            self.send_response(status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.statuses, server.received = [], []
        server.url = f"http://127.0.0.1:{server.server_port}/canary-7f3a"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_a_webhook_hears_once_of_each_job_and_of_a_whole_sweep(monkey, webhook):
    webhook.statuses.append(503)
    monkey.write("job.yml", "notify: $HOOK")
    env = {"HOOK": webhook.url, "no_proxy": "127.0.0.1"}
    job = monkey.run("exit 3", state="failed", env=env)
    until(lambda: webhook.received)
    monkey.kill_core()
    sweep = monkey("sweep", "-P", "n=1..3", "echo score={n}", env=env).stdout.strip()
    until(lambda: len(webhook.received) > 1)
    last = monkey.run("true", env=env)
    until(lambda: webhook.received[-1]["id"] == last)
    assert [each["id"] for each in webhook.received] == [job, sweep, last]
    assert "failed: the command exited with status 3" in webhook.received[0]["text"]
    assert webhook.received[1]["best"]["params"]["n"] == "3"
    for name in ("monkey.db", "monkey.db-wal", "monkey.log"):
        assert b"canary-7f3a" not in (monkey.home / name).read_bytes()


def test_a_command_hears_of_a_job_that_ended_while_the_core_was_away(monkey, tmp_path):
    told, gate = tmp_path / "told", tmp_path / "gate"
    notify = f'echo "$MONKEY_MESSAGE" >> {told}'
    job = monkey.submit("--name", "$(touch no)", "--notify", notify, f"until [ -e {gate} ]; do sleep 0.05; done")
    monkey.until_state(job, "running")
    monkey("core", "stop")
    gate.touch()
    monkey("wait", job)
    until(lambda: told.exists() and told.read_text() == f"{job} ($(touch no)) succeeded\n")
    assert not (monkey.project / "no").exists()
