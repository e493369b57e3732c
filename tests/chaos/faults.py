"""The faults. Each returns whether it really hit something."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.harness import kill


@dataclass
class Outage:
    end: Callable[[], None]
    until: float | None  # None: until the core has given the host up


class Faults:
    def __init__(self, monkey, lab, random):
        self.monkey, self.hosts, self.random = monkey, lab.hosts, random
        self.outages = {}
        self._outages_begun = 0
        self.kinds = {
            "cores killed": self.kill_core,
            "agents killed": self.kill_agent,
            "runners killed": self.kill_runner,
            "hosts killed": lambda: self._take_out("kill", "boot"),
            "links cut": lambda: self._take_out("cut", "mend"),
        }

    def kill_core(self):
        # A new core counts a host's silence from nothing, so a long outage would never end.
        if any(outage.until is None for outage in self.outages.values()) or not self._busy_host():
            return False
        return _kill(self.monkey.core_pid())

    def kill_agent(self):
        """The one that the core is talking to, not one left over from a cut link."""
        if not (host := self._busy_host()):
            return False
        return _kill(next((each.pid for each in host.processes() if _holds_the_news_fifo(each.pid)), None))

    def kill_runner(self):
        if not (host := self._busy_host()):
            return False
        with contextlib.suppress(psutil.Error, IndexError):
            parent = psutil.Process(self.random.choice(_commands(host))).parent()
            return parent.uids().real == host.uid and _kill(parent.pid)  # an orphan's parent is init
        return False

    def _take_out(self, how, undo):
        """One host always stays, as the witness that the fault is not the core's. Some outages outlast `lost_after`."""
        if len(self.outages) == len(self.hosts) - 1 or not (host := self._busy_host()):
            return False
        getattr(host, how)()
        until = None if self._outages_begun % 6 == 0 else time.monotonic() + self.random.uniform(0.5, 6)
        self._outages_begun += 1
        self.outages[host.name] = Outage(getattr(host, undo), until)
        return True

    def heal(self, jobs):
        """End the outages that are due."""
        awaited = {job["instance"] for job in jobs if job["state"] in ("preparing", "running")}
        for name, outage in list(self.outages.items()):
            if name not in awaited if outage.until is None else outage.until < time.monotonic():
                self.outages.pop(name).end()

    def _busy_host(self):
        hosts = [host for name, host in self.hosts.items() if name not in self.outages]
        self.random.shuffle(hosts)
        return next(filter(_commands, hosts), None)


def _commands(host):
    return [each.pid for each in host.processes() if "trainer.py" in each.command]


def _holds_the_news_fifo(pid):
    with contextlib.suppress(OSError):
        return any(link.readlink().name == "doorbell" for link in Path(f"/proc/{pid}/fd").iterdir())
    return False


def _kill(pid):
    if pid:
        kill(pid)
    return bool(pid)
