"""The way from a Slurm login node to a job's node: one more step of the job, which runs a second relay there."""

from __future__ import annotations

import os
import socket
import subprocess
import tempfile
import threading
import time
from collections import defaultdict

from ..engines import slurm
from ..engines.batch import Batches
from ..site.facts import SlurmStep
from ..site.layout import Site
from .multiplexer import Multiplexer
from .opening import UNREACHABLE, NoStream, Opened, Request

READY = b"monkey-relay ready\n"
_TO_START = 45.0
_IDLE = 600  # seconds
_AFTER_A_FAILURE = 10.0  # Each try is work for Slurm's controller.
_PROGRAM = "import sys; sys.path[0:0] = sys.argv[1:2]; import monkey_agent.streams.relay as r; r.in_step(*sys.argv[2:])"


class Steps:
    """All the streams to a member share one step, which takes none of the job's CPUs, memory or GPUs from it."""

    def __init__(self, site: Site, role: str, window: int) -> None:
        self._site = site
        self._role = role
        self._window = window
        self._running: dict[tuple[str, str], Multiplexer] = {}  # by launch and node
        self._failed: dict[str, tuple[float, str]] = {}  # until when it is not tried again, and why
        self._starting: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)

    def open(self, place: SlurmStep, request: Request) -> Opened:
        launch = request["launch"]
        with self._starting[launch]:
            step = self._running.get((launch, place["node"]))
            if not step or step.is_over:
                until, why = self._failed.get(launch, (0, ""))
                if time.monotonic() < until:
                    raise NoStream(why, UNREACHABLE)
                try:
                    step = self._running[launch, place["node"]] = self._start(place, launch)
                except NoStream as error:
                    self._failed[launch] = time.monotonic() + _AFTER_A_FAILURE, str(error)
                    raise
        ours, theirs = socket.socketpair()
        with ours, theirs:
            answer = step.open(request, theirs)
            return Opened(ours.dup(), answer)

    def _cluster_of(self, launch: str) -> str | None:
        """None for the login node's own. The first member of a gang has the ticket for all."""
        order = self._site.launch(launch).order()
        lead = order.gang["launches"][0] if order and order.gang else launch
        ticket = Batches(self._site).of(self._site.launch(lead))[1]
        return ticket["cluster"] if ticket else None

    def _start(self, place: SlurmStep, launch: str) -> Multiplexer:
        srun = ["srun", f"--jobid={place['job']}", f"--nodelist={place['node']}", "--nodes=1", "--ntasks=1"]
        srun += ["--overlap", "--cpus-per-task=1", "--cpu-bind=none", "--gres=none", "--mem=0", "--mpi=none"]
        srun += ["--unbuffered", "--quiet", "--job-name=monkey-relay", "--chdir=/"]
        srun += [f"--clusters={cluster}"] if (cluster := self._cluster_of(launch)) else []
        agent = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
        program = [place["python"], "-I", "-S", "-c", _PROGRAM, agent, self._site.path, self._role, launch]
        argv = slurm.on_the_path([*srun, *program])
        ours, theirs = socket.socketpair()
        with theirs, tempfile.TemporaryFile() as errors:
            end = theirs.fileno()
            process = subprocess.Popen(argv, stdin=end, stdout=end, stderr=errors, env=slurm.plain_environment())
            theirs.close()
            if not _is_ready(ours):
                _hang_up(ours, process)
                errors.seek(0)
                said = " ".join(errors.read().decode(errors="replace").splitlines()[-2:]) or "it gave no answer"
                raise NoStream(f"`srun --overlap` could not reach its node {place['node']} ({said})", UNREACHABLE)
        step = Multiplexer(ours.fileno(), ours.fileno(), self._window)

        def serve() -> None:
            step.serve(lambda idle_for: idle_for > _IDLE)
            _hang_up(ours, process)

        threading.Thread(target=serve, daemon=True).start()
        return step


def _is_ready(connection: socket.socket) -> bool:
    """A login shell or a task prolog may print first."""
    connection.settimeout(_TO_START)
    try:
        with connection.makefile("rb", buffering=0) as lines:
            return READY in lines
    except OSError:
        return False


def _hang_up(connection: socket.socket, srun: subprocess.Popen[bytes]) -> None:
    connection.close()
    try:
        srun.wait(2)
    except subprocess.TimeoutExpired:
        srun.terminate()  # It ends its step, and not the job.
        srun.wait()
