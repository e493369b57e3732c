"""The process that the core starts on a machine for streams. It finds each stream's member by its record."""

from __future__ import annotations

import contextlib
import fcntl
import functools
import os
import select
import signal
import socket
import threading
import time
from typing import Callable

from .. import processes, wire
from ..site.facts import Facts
from ..site.layout import Launch, Site
from ..site.record import Record
from . import endpoints, ports, steps
from .multiplexer import Multiplexer
from .network import network
from .opening import BULK, ENDED, NOT_YET, WINDOWS, NoStream, Opened, Request, accepted

_PATIENCE = 2.0  # seconds, for a command that is about to start
_FOR_THE_JOB = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2", "SIGALRM", "SIGXCPU")


def main(path: str, role: str) -> None:
    """Serve the core, on stdin and stdout."""
    os.write(1, wire.pack({"protocol": wire.VERSION}))
    _multiplexer(Relay(Site(path), role).connect, role).serve()
    os._exit(0)


def in_step(path: str, role: str, launch: str) -> None:
    """Serve the login node's relay. It leaves with the runner, or Slurm would wait for it."""
    for name in _FOR_THE_JOB:  # scancel signals every step, and a warned job's terminal must go on
        signal.signal(getattr(signal, name), signal.SIG_IGN)
    site = Site(path)
    runner = _newest(site.launch(launch)).get("runner")
    multiplexer, is_gone = _multiplexer(Relay(site, role).connect_here, role), threading.Event()

    def watch() -> None:
        while runner and processes.is_alive(runner):
            time.sleep(0.25)
        is_gone.set()
        multiplexer.wake()
        time.sleep(2)  # for the streams' last bytes
        os._exit(0)

    os.write(1, b"\n" + steps.READY)
    threading.Thread(target=watch, daemon=True).start()
    multiplexer.serve(lambda _: is_gone.is_set())
    os._exit(0)


def _multiplexer(connect: Callable[[Request], Opened], role: str) -> Multiplexer:
    for descriptor in (0, 1) if role == BULK else ():
        with contextlib.suppress(OSError, AttributeError):
            fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, 1 << 20)
    return Multiplexer(0, 1, WINDOWS[role], connect)


class Relay:
    """Joins streams to the members at one site. What can't be joined raises NoStream, and the others go on."""

    def __init__(self, site: Site, role: str) -> None:
        self._site = site
        self._steps = steps.Steps(site, role, WINDOWS[role])

    def connect(self, request: Request) -> Opened:
        facts = self._running(request)
        # Slurm may give a job its own /tmp or network, so even on its node the way leads through a step.
        if "slurm_step" in facts:
            return self._steps.open(facts["slurm_step"], request)
        return self._join(request, facts)

    def connect_here(self, request: Request) -> Opened:
        return self._join(request, self._running(request))

    def _running(self, request: Request) -> Facts:
        launch, began = self._site.launch(request["launch"]), time.monotonic()
        while True:
            if "ending" in (facts := _newest(launch)):
                raise NoStream("its command has ended", ENDED)
            if "started_at" in facts or "awaits_viewer" in facts:
                return facts
            _pause(began, facts.get("stage") or "its command has yet to start")

    def _join(self, request: Request, facts: Facts) -> Opened:
        if facts["host"] != self._site.host and facts["boot"] != processes.boot_id():
            raise NoStream(f"it runs on {facts['host']}, and there is no way there from {self._site.host}")
        on_traffic = None
        if request["endpoint"] == "port":
            end, answer, _ = ports.connect(int(request["arguments"]["port"]), facts)
            on_traffic = functools.partial(endpoints.note_traffic, facts.get("socket"))
        elif request["endpoint"] == "ray":
            scratch = self._site.launch(request["launch"]).scratch(facts["attempt"], facts["rank"])
            end, answer, _ = ports.connect_to_ray(f"{scratch}/control")
        elif request["endpoint"] == "presence":
            end, answer = _presence(self._site.launch(request["launch"]), facts), {"network": network()}
        else:
            end, answer, _ = self._call_runner(request, facts)
        return Opened(end, {"attempt": facts["attempt"], "host": facts["host"], "answer": answer}, on_traffic)

    def _call_runner(self, request: Request, facts: Facts) -> Opened:
        if "socket" not in facts:
            raise NoStream("an earlier version of Monkey started it, so only its next attempt can be entered")
        began = time.monotonic()
        while not (end := endpoints.dial(facts["socket"])):
            facts = self._running(request)
            _pause(began, "its runner does not answer")
        try:
            end.sendall(wire.pack(request))
            return Opened(end, accepted(wire.read_frame(end.recv)))
        except (OSError, NoStream) as error:
            end.close()
            raise error if isinstance(error, NoStream) else NoStream("its runner hung up", NOT_YET) from None


def _presence(launch: Launch, facts: Facts) -> socket.socket:
    """A stream that carries nothing, and ends with the member's command."""
    ours, theirs = socket.socketpair()

    def watch() -> None:
        with ours, contextlib.suppress(OSError):
            while not select.select([ours], [], [], 1)[0] and processes.is_alive(facts["runner"]):
                if "ending" in Record(launch.record_path(facts["attempt"], facts["rank"])).facts:
                    return

    threading.Thread(target=watch, daemon=True).start()
    return theirs


def _newest(launch: Launch) -> Facts:
    return next((record.facts for record in reversed(launch.records()) if "runner" in record.facts), Facts())


def _pause(began: float, why: str) -> None:
    if (waited := time.monotonic() - began) > _PATIENCE:
        raise NoStream(why, NOT_YET)
    time.sleep(0.003 + waited / 10)
