"""A small process on each node of a Slurm allocation, through which the runner sees and signals srun's tasks there.

Only a task's own node knows which files it has open, and a checkpoint needs that. The monitors are one more step of
the job, which overlaps the user's steps and takes nothing from them. srun gives each line of the runner's to them all,
and each answers with a line of JSON for every file that it has to name, and then with `null`.
"""

from __future__ import annotations

import json
import os
import re
import select
import signal
import subprocess
import sys
import threading
import time

from .. import processes
from ..filesystems import netfs
from . import slurm

OPEN_FILES, FREEZE, THAW, WARN, KILL = "open", "freeze", "thaw", "warn", "kill"
_REFRESH = "refresh "  # and the name of a folder
_TIMEOUT = 60.0
_TO_DIE = 30.0
_FIRST_WITH_OVERLAP = (22, 5)  # in an older Slurm, the monitors could keep the user's steps waiting
_SPARED = ("srun", "tee", "slurmstepd")
_IN_A_STEP = re.compile(rb"SLURM_STEP_ID=\d")
_FOR_THE_TASKS = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2", "SIGALRM", "SIGXCPU")


class Monitors:
    """The runner's end. If a monitor ever fails to answer, all are given up, and `trouble` says why from then on."""

    def __init__(self, job: str, nodes: int, folder: str, program: list[str]) -> None:
        """`program` calls `serve`. Make this before the runner, which would adopt srun as a part of the job."""
        self.trouble: str | None = None
        self._nodes = nodes
        self._folder = os.path.realpath(folder)
        self._lock = threading.Lock()
        self._overlaps = slurm.version() >= _FIRST_WITH_OVERLAP
        srun = ["srun", f"--jobid={job}", f"--nodes={nodes}", f"--ntasks={nodes}", "--ntasks-per-node=1"]
        srun += ["--cpus-per-task=1", "--gres=none", "--mem=0", "--mpi=none", "--quiet"]
        srun += ["--job-name=monkey-monitor", "--kill-on-bad-exit=1", *["--overlap"] * self._overlaps]
        (theirs, self._requests), (self._answers, sink) = os.pipe(), os.pipe()
        detached = ["sh", "-c", 'exec 3<&0; "$@" <&3 3<&- &', "sh", *slurm.on_the_path([*srun, *program, folder])]
        subprocess.run(detached, stdin=theirs, stdout=sink, env=slurm.plain_environment(), check=False)
        os.close(theirs)
        os.close(sink)

    def before_start(self, scratch: str) -> None:
        """Each attempt's folder has the same path, under which a node may still have the last one's in its cache."""
        self.ask(_REFRESH + os.path.basename(scratch))
        if not self._overlaps:
            self.close()
            self.trouble = "Slurm is older than 22.05"

    def ask(self, request: str) -> dict[str, bool]:
        """Returns once every node has done it. The answer to OPEN_FILES is as that of `processes.open_for_writing`."""
        opened: dict[str, bool] = {}
        with self._lock:
            try:
                for path, appends in self._exchange(request) if self._requests >= 0 else ():
                    full = os.path.join(self._folder, path)
                    opened[full] = appends and opened.get(full, True)
            except (OSError, ValueError, TypeError):
                self.trouble = "Monkey's step on those nodes gave no answer"
                self._hang_up()
        return opened

    def _exchange(self, request: str) -> list[tuple[str, bool]]:
        os.write(self._requests, f"{request}\n".encode())
        said = b""
        while said.splitlines(keepends=True).count(b"null\n") < self._nodes:
            if not (select.select([self._answers], [], [], _TIMEOUT)[0] and (more := os.read(self._answers, 1 << 16))):
                raise ConnectionError
            said += more
        return [json.loads(line) for line in said.splitlines() if line != b"null"]

    def close(self) -> None:
        with self._lock:
            self._hang_up(timeout=5)  # or Slurm's accounting would show the step as cancelled

    def _hang_up(self, timeout: float = 0) -> None:
        if self._requests >= 0:
            os.close(self._requests)
            select.select([self._answers], [], [], timeout)
            os.close(self._answers)
            self._requests = -1


def serve(folder: str) -> None:
    """One node's monitor. It names files from `folder` where it can, since nodes may mount that differently."""
    for name in _FOR_THE_TASKS:  # scancel signals every step
        signal.signal(getattr(signal, name), signal.SIG_IGN)
    prefix, frozen = f"{os.path.realpath(folder)}/", []
    try:
        for request in map(str.strip, sys.stdin):
            if request == OPEN_FILES:  # by any process of the user's, however the script started it
                for path, appends in processes.open_for_writing(processes.table()).items():
                    if path.startswith("/") and not path.startswith(("/dev/", "/proc/")):
                        print(
                            json.dumps([path[len(prefix) :] if path.startswith(prefix) else path, appends]), flush=True
                        )
            elif request.startswith(_REFRESH):
                netfs.refresh(f"{folder}/{request[len(_REFRESH) :]}")
            elif request == FREEZE:
                frozen += (tasks := _tasks())
                processes.send(tasks, signal.SIGSTOP)
            elif request == THAW:
                processes.send(frozen, signal.SIGCONT)
                frozen = []
            elif request == WARN:
                processes.send(_tasks(), signal.SIGTERM)
            elif request == KILL:
                _kill_tasks()
            print("null", flush=True)
    finally:
        processes.send(frozen, signal.SIGCONT)


def _tasks() -> list[processes.Process]:
    """The processes of the job's other steps on this node."""
    job, own_step = (f"{name}={os.environ[name]}".encode() for name in ("SLURM_JOB_ID", "SLURM_STEP_ID"))
    table, pids = processes.table(), set()
    for each in table:
        variables = processes.read(f"/proc/{each.pid}/environ").split(b"\0")
        if job in variables and own_step not in variables and any(map(_IN_A_STEP.match, variables)):
            pids.add(each.pid)
    pids = processes.with_descendants(pids, table)
    return [each for each in table if each.pid in pids and each.name not in _SPARED]


def _kill_tasks() -> None:
    deadline = time.monotonic() + _TO_DIE
    while (tasks := _tasks()) and time.monotonic() < deadline:
        processes.send(tasks, signal.SIGKILL)
        time.sleep(0.02)
