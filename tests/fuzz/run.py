"""Runs schemathesis on a sealed core, in a network that has only loopback. Usage: run.py HOME OPTION..."""

import contextlib
import os
import select
import socket
import subprocess
import sys
import threading
from pathlib import Path

from monkey.agent.storage.manifest import EMPTY
from monkey.client.connection.client import Client
from monkey.common.home import Home

HERE = Path(__file__).parent
# Endless streams, and the routes that would end the core or make it listen.
LEFT_OUT = r"^/v1/(lines/|team$|core/stop)"


@contextlib.contextmanager
def sealed_core(home):
    argv = [sys.executable, HERE / "sealed_core.py", home.path]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stdin=subprocess.DEVNULL) as core:
        try:
            assert core.stdout.readline() == b"ready\n"
            yield Client(home, autostart=False)
        finally:
            core.terminate()


def relay(listener, path):
    """The core listens on a Unix socket, and schemathesis speaks TCP."""

    def carry(near):
        with near, socket.socket(socket.AF_UNIX) as far, contextlib.suppress(OSError):
            far.connect(path)
            near.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := (source := select.select([near, far], [], [])[0][0]).recv(65536):
                (far if source is near else near).sendall(data)

    while True:
        threading.Thread(target=carry, args=[listener.accept()[0]], daemon=True).start()


def seed(client):
    """A queued job, a cancelled one, and a sweep."""
    job = {"name": "seed", "command": ["true"], "spec": {"project": "p", "origin": "/", "code": EMPTY}}
    ids = [client.post("jobs", request=name, **job)["job"]["id"] for name in "ab"]
    client.post("actions/cancel", jobs=ids[1:])
    sweep = client.post("sweeps", request="c", plan={"trials": 2}, points=[{"x": "1"}, {"x": "2"}], **job)["sweep"]
    return [*ids, sweep["id"], sweep["jobs"][0]]


def main(home, options):
    assert [name for _, name in socket.if_nameindex() if name != "lo" and is_up(name)] == []
    listener = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=relay, args=[listener, home.socket()], daemon=True).start()
    with sealed_core(home) as client:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/openapi.json"
        checks = "not_a_server_error,refusals_explain_themselves"
        argv = [Path(sys.executable).with_name("schemathesis"), "run", url, "--checks", checks, "--no-color"]
        env = {**os.environ, "SCHEMATHESIS_HOOKS": str(HERE / "hooks.py"), "FUZZ_JOBS": " ".join(seed(client))}
        status = subprocess.run([*argv, "--exclude-path-regex", LEFT_OUT, *options], env=env).returncode
    with sealed_core(home) as client:  # nothing that it accepted may keep the next core from working
        print("jobs:", len([client.get("job", job=job["id"]) for job in client.get("jobs")]))
        client.get("sweeps")
    return status


def is_up(interface):
    return "UP" in subprocess.check_output(["ip", "-brief", "link", "show", interface], text=True)


if __name__ == "__main__":
    sys.exit(main(Home(sys.argv[1]), sys.argv[2:]))
