"""Ends a cloud machine that has no work, and stops jobs on a preemption notice or at a deadline.

The boot script carries this file and runs it as root, before the core has made contact. It imports nothing of ours.
"""

from __future__ import annotations

import contextlib
import glob
import json
import os
import signal
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from typing import Any

_TICK = 0.5
_SHUTDOWN = 120
_LAST_CALL = 900  # how long jobs that were told to stop may keep the machine


def read_json(path: str) -> dict[str, Any]:
    try:
        with open(path) as file:
            return dict(json.load(file))
    except (OSError, ValueError, TypeError):
        return {}


def say(*words: object) -> None:
    with contextlib.suppress(OSError):  # the disk may be full
        print(*words, flush=True)


def write_json(path: str, value: Any) -> None:
    with open(f"{path}.new", "w") as file:
        json.dump(value, file)
    os.replace(f"{path}.new", path)


class Notices:
    def __init__(self, kind: str, address: str) -> None:
        self.kind, self.address, self.token = kind, address.rstrip("/"), ""
        self.given = False
        self.opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def listen(self) -> None:
        while self.address and not self.given:
            with contextlib.suppress(Exception):
                self.given = self.ask_ec2() if self.kind == "ec2" else self.ask_gce()
            time.sleep(1)

    def ask_gce(self) -> bool:
        return self.ask("/computeMetadata/v1/instance/preempted", {"Metadata-Flavor": "Google"}) == "TRUE"

    def ask_ec2(self) -> bool:
        life = {"X-aws-ec2-metadata-token-ttl-seconds": "21600"}
        self.token = self.token or self.ask("/latest/api/token", life, "PUT")
        try:
            return "action" in self.ask(
                "/latest/meta-data/spot/instance-action", {"X-aws-ec2-metadata-token": self.token}
            )
        except urllib.error.HTTPError as error:  # 404 is the healthy answer
            if error.code == 401:
                self.token = ""
            return False

    def ask(self, path: str, headers: dict[str, str], method: str = "GET") -> str:
        with self.opener.open(
            urllib.request.Request(self.address + path, None, headers, method=method), None, 3
        ) as reply:
            return str(reply.read().decode().strip())


def runners(site: str) -> dict[str, int]:
    """The pid of each launch's runner, while it has work to do."""
    found = {}
    with open("/proc/sys/kernel/random/boot_id") as file:
        boot = file.read().strip()
    for path in glob.glob(f"{site}/launches/*/*.record"):
        facts: dict[str, Any] = {}
        with contextlib.suppress(OSError, KeyError, TypeError), open(path, "rb") as record:
            for line in record.read().rstrip(b"\0").splitlines():
                with contextlib.suppress(ValueError):
                    facts.update(json.loads(line))
            pid, born = facts["runner"]
            with open(f"/proc/{pid}/stat") as file:
                stat = file.read().rpartition(")")[2].split()
            if not facts.get("done") and boot in facts["boot"] and stat[0] != "Z" and stat[19] == str(born):
                found[os.path.basename(os.path.dirname(path))] = pid
    return found


def typed_at() -> float:
    """When a terminal last had input: a person at work keeps the machine, and a forgotten `top` does not."""
    times = [0.0]
    for path in glob.glob("/dev/pts/[0-9]*"):
        with contextlib.suppress(OSError):
            times.append(os.stat(path).st_atime)
    return max(times)


class Watchdog:
    def __init__(self, settings: dict[str, Any], folder: str) -> None:
        self.settings = settings
        self.folder = folder
        self.site = os.path.join(folder, settings["site"])
        self.notices = Notices(*settings["notice"] or ("", ""))
        self.began = self.needed_at = time.monotonic()
        self.closing: dict[str, Any] | None = None
        self.closing_at = 0.0
        self.warned: set[tuple[str, int]] = set()
        self.signs: object = None
        self.state: object = None

    def run(self) -> None:
        threading.Thread(target=self.notices.listen, daemon=True).start()
        order = ["poweroff"]
        while True:
            try:
                is_over = self.look()
            except Exception as error:  # whatever is wrong, the machine must not bill for ever
                say(repr(error))
                is_over = time.monotonic() - self.needed_at > _LAST_CALL
            if is_over and self.settings.get("container"):  # which ends with this process
                return
            if is_over:
                say("powering off:", self.closing or "no work")
                with contextlib.suppress(OSError):
                    subprocess.call(order)
                order = ["poweroff", "-f"]  # in case something holds the shutdown up
                time.sleep(_SHUTDOWN)
            time.sleep(_TICK)

    def look(self) -> bool:
        """Whether the machine should end now."""
        now, heartbeat, running = time.monotonic(), read_json(f"{self.site}/lease.json"), runners(self.site)
        due = {stop["launch"]: stop for stop in heartbeat.get("stops", ()) if stop["at"] <= time.time()}
        if self.notices.given:
            due[None] = {"cause": "preempted", "detail": f"{self.settings['name']} was preempted"}
        if None in due and not self.closing:
            self.closing, self.closing_at = due[None], now
        booted = os.path.exists(f"{self.folder}/booted")
        installing = not booted and now - self.began < self.settings["boot_timeout"]
        signs = (heartbeat.get("at"), typed_at())
        if running or installing or signs != self.signs:
            self.needed_at, self.signs = now, signs
        self.tell({"booted": booted, "closing": self.closing and self.closing["detail"], "used_at": signs[1]})
        for launch, pid in running.items():
            if (stop := self.closing or due.get(launch)) and (launch, pid) not in self.warned:
                self.warn(launch, pid, stop)
        if self.closing:
            return not running or now - self.closing_at > _LAST_CALL
        return bool(now - self.needed_at > self.settings["idle_timeout"])

    def tell(self, state: dict[str, Any]) -> None:
        with contextlib.suppress(OSError), open(f"{self.folder}/failure") as file:
            state["failure"] = file.read().strip()[-500:]
        if state != self.state:
            with contextlib.suppress(OSError):
                write_json(f"{self.folder}/state.json", state)
                self.state = state

    def warn(self, launch: str, pid: int, stop: dict[str, Any]) -> None:
        self.warned.add((launch, pid))
        with contextlib.suppress(OSError):
            write_json(f"{self.site}/launches/{launch}/warning.json", {key: stop[key] for key in ("cause", "detail")})
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGTERM)


if __name__ == "__main__":
    os.umask(0o022)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    Watchdog(read_json(sys.argv[1]), os.path.dirname(sys.argv[1])).run()
