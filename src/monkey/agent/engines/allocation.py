"""The runner as a Slurm batch script. It stops ahead of the time limit, and has itself requeued."""

from __future__ import annotations

import contextlib
import functools
import math
import os
import select
import signal
import subprocess
import sys
import time
from typing import Iterator

from ..filesystems import netfs
from ..runner import runtime
from ..site.facts import Ending
from ..site.layout import Launch, Site
from ..site.order import Cause, Order
from ..site.record import Record
from . import slurm, steps, throttle
from .batch import Batch
from .monitors import Monitors
from .programs import program
from .runner import RESTART, EngineRunner, run_next

_QUICKLY = 3.0  # Slurm's SIGKILL follows its SIGTERM in seconds


def lead(limit: float, order: Order) -> float:
    """How long before the time limit a job is stopped: enough to save and to store that, but little of a short one."""
    asked = float((order.batch_script.get("signal") or "@0").partition("@")[2])
    return max(min(limit / 10, order.grace + 120), min(limit / 2, asked))


def _job_id() -> str:
    """An array's own id stands for all of its tasks."""
    task = os.environ.get("SLURM_ARRAY_TASK_ID")
    return f"{os.environ['SLURM_ARRAY_JOB_ID']}_{task}" if task else os.environ["SLURM_JOB_ID"]


class AllocationRunner(EngineRunner):
    """Tells Slurm's reasons for a stop apart, and stops the command in time to save before the time limit."""

    def __init__(self, launch: Launch, order: Order, nodes: Monitors | None = None) -> None:
        super().__init__(launch, order)
        self._nodes = nodes  # of an allocation of several, unless it is a gang's
        self._cause: str | None = None  # of Slurm's warning, once that has been asked
        self._warned_all = False  # Slurm has signalled the command too
        self._requeued_itself = False
        self._continued_at = -math.inf
        signal.signal(signal.SIGUSR1, self._on_signal)
        signal.signal(signal.SIGCONT, self._on_continue)
        self._limit = order.request.get("time") or math.inf
        self._ends_at = time.monotonic() + self._limit
        self._ask_slurm(timeout=20)

    def _take_charge(self, record: Record) -> None:
        super()._take_charge(record)
        if not self.order.gang:  # a gang's other members are steps too, and have runners of their own
            plain, how = self.command, (self.member, self.wakeup, _job_id())
            self.command = steps.MultiNodeCommand(*how, self._nodes) if self._nodes else steps.StepsCommand(*how)
            self.command.on_output = plain.on_output

    def _on_continue(self, *_: object) -> None:
        self._continued_at = time.monotonic()

    def _ask_slurm(self, timeout: float) -> dict[str, str]:
        job = slurm.show(_job_id(), timeout)
        if job:
            self._limit = slurm.seconds(job.get("TimeLimit")) or math.inf
            self._ends_at = time.monotonic() + self._limit - (slurm.seconds(job.get("RunTime")) or 0)
        return job

    def _is_out_of_time(self, slack: float = 0) -> bool:
        return self._ends_at - time.monotonic() <= lead(self._limit, self.order) + slack

    def _stop_cause(self) -> str | None:
        cause = super()._stop_cause()
        if not cause and not self.preparing and self._is_out_of_time():
            self._ask_slurm(_QUICKLY)  # it may have been suspended, or given more time
            return Cause.TIME_LIMIT if self._is_out_of_time(slack=2) else None
        return cause

    def _hear_warning(self) -> str:
        """Slurm gives every ending the same signal, so ask it what this one is."""
        if not self._cause:
            job = self._ask_slurm(_QUICKLY)
            self._warned_all = job.get("JobState", "RUNNING") != "RUNNING"
            self._cause, self.detail = Cause.SIGNALLED, f"Slurm told it to stop on {self.launch.site.host}"
            if int(job.get("Restarts", 0)) > int(os.environ.get("SLURM_RESTART_COUNT", 0)):
                self.detail = "Slurm preempted or requeued it"
            elif job.get("PreemptTime", "None") != "None":
                self.detail = "Slurm preempted it"
            elif self._is_out_of_time(slack=0 if self._warned_all else 70):  # --signal may come a minute early
                self._cause = Cause.TIME_LIMIT
            elif self._warned_all and job["JobState"] in ("COMPLETING", "CANCELLED"):
                self._cause, self.detail = Cause.CANCELLED, "cancelled in Slurm"
        return self._cause

    def _time_to_save(self, cause: str) -> float:
        if cause == Cause.SIGNALLED and self._hear_warning() and self._warned_all:
            return 0
        return min(super()._time_to_save(cause), max(1, (self._ends_at - time.monotonic()) / 3))

    def _wind_up(self, cause: str | None) -> None:
        # Slurm sends SIGCONT and then SIGTERM to every process, and a command may exit on that before it gets here.
        while not (cause or self.warned) and time.monotonic() < self._continued_at + 2:
            self.command.wait(0.05)
        cause = cause or (Cause.SIGNALLED if self.warned else None)
        if cause == Cause.SIGNALLED:
            self._hear_warning()
        if cause in (Cause.SIGNALLED, Cause.TIME_LIMIT):
            with contextlib.suppress(OSError):  # Slurm may kill this process before the command has ended
                self.member.record.add(stopping=self._explained({"cause": cause}))
            if self.order.batch_script.get("signal") and not self._warned_all:
                self._signal_script()
            grace = max(1, min(self.order.grace, (self._ends_at - time.monotonic()) * 2 / 3))
            if self._requeued_itself:  # so it has saved, but it may run on until Slurm kills this process too
                grace, self._warned_all = 1, True
            self.command.stop(grace, self.launch.is_stopped_hard, warn=not self._warned_all)
        else:
            super()._wind_up(cause)

    def _signal_script(self) -> None:
        """Deliver what its `#SBATCH --signal` asks for, and leave it half of the remaining time to act on that."""
        asked, _, seconds = (self.order.batch_script["signal"] or "").partition("@")
        self.command.thaw()
        began = time.monotonic()
        if not asked.startswith("B:"):
            steps.signal_tasks(_job_id(), asked)
        elif self.command.code is None and (leader := self.member.record.facts["leader"]):
            with contextlib.suppress(ProcessLookupError):
                os.kill(leader[0], getattr(signal, f"SIG{asked[2:]}"))
        deadline = began + min(float(seconds), self._ends_at - began) / 2
        # Slurm begins to end a job with SIGCONT.
        while self.command.code is None and self._continued_at < began and time.monotonic() < deadline:
            if self.launch.is_stopped():
                return
            self.command.wait(0.5)
            self.member.beat()
        job = slurm.show(_job_id(), _QUICKLY) or slurm.show(_job_id(), _QUICKLY)  # Slurm's SIGTERM may end the first
        self._requeued_itself = int(job.get("Restarts", 0)) > int(os.environ.get("SLURM_RESTART_COUNT", 0))

    def _explained(self, ending: Ending) -> Ending:
        cause = self._hear_warning() if ending["cause"] == Cause.SIGNALLED else ending["cause"]
        if cause == Cause.TIME_LIMIT:
            hours, minutes = divmod(int(self._limit) // 60, 60)
            self.detail = f"it reached Slurm's time limit of {f'{hours}h' * bool(hours)}{f'{minutes}m' * bool(minutes)}"
        if self._requeued_itself:  # its files are as it meant them to be
            ending = {**ending, "clean": True}
        if cause == Cause.UNFIT:  # the message begins with the login node's name
            node = os.environ.get("SLURMD_NODENAME", self.launch.site.host)
            ending = {**ending, "detail": f"gave it the node {node}, which {ending['detail']}"}
        return super()._explained({**ending, "cause": cause})

    def _prepare(self, held: contextlib.ExitStack) -> tuple[list[str], dict[str, str]]:
        runtime.record_engine(self.member, slurm_job=_job_id(), slurm_cluster=os.environ.get("SLURM_CLUSTER_NAME"))
        self.member.variables["SLURM_SUBMIT_DIR"] = os.path.normpath(f"{self.member.project}/{self.order.workdir}")
        throttle.wait_for_place(self.launch, self.order)
        return super()._prepare(held)

    def _start(self, argv: list[str], env: dict[str, str]) -> Ending | None:
        own = self.order.env
        if not self.order.batch_script:  # under this name Lightning and its like leave requeueing, and SIGTERM, alone
            env = {**env, "SLURM_JOB_NAME": "bash"}
        elif "SLURM_ARRAY_TASK_COUNT" not in own:  # the array is Monkey's, for a sweep
            env = {name: value for name, value in env.items() if name in own or name[:12] != "SLURM_ARRAY_"}
        if self.order.idle_timeout and self.order.gang:  # The user's srun must fit beside the other members' step.
            env = {name: value for name, value in env.items() if not name.startswith("SLURM_MEM_PER_")}
            env["SLURM_OVERLAP"] = "1"
        if self.order.gang:  # srun has numbered only those that it started
            env.update(dict.fromkeys(["SLURM_PROCID", "SLURM_NODEID"], str(self.order.rank)))
            env.update(dict.fromkeys(["SLURM_NTASKS", "SLURM_NPROCS", "SLURM_NNODES"], env["MONKEY_NUM_NODES"]))
        return super()._start(argv, env)


def main(path: str, batch: str) -> None:
    site = Site(path, is_off_host=True)
    site.create()
    job, _, index = _job_id().partition("_")
    netfs.refresh(f"{site.path}/slurm/{batch}/batch.json")  # this node may remember it from before this job
    name = Batch(site, batch).launch_at(job, os.environ["SLURM_JOB_NAME"], int(index) if index else None)
    order = site.launch(name).order() if name else None
    status = _run(site, order) if order else 1
    if status == RESTART:
        with contextlib.suppress(slurm.Failed):  # Slurm has done so already, or the site forbids it and the core will
            slurm.run(["scontrol", "requeue", _job_id()])
    sys.exit(status)


def _run(site: Site, order: Order) -> int:
    launch, count = site.launch(order.launch), int(os.environ.get("SLURM_JOB_NUM_NODES", 1))
    if len(order.gang.get("launches", ())) > 1:
        with _peers_of(site, order):
            return run_next(launch, AllocationRunner)
    if count == 1 or order.gang:
        return run_next(launch, AllocationRunner)
    nodes = Monitors(os.environ["SLURM_JOB_ID"], count, f"{site.path}/work", program("monitors", "serve"))
    with contextlib.closing(nodes):
        return run_next(launch, functools.partial(AllocationRunner, nodes=nodes))


@contextlib.contextmanager
def _peers_of(site: Site, order: Order) -> Iterator[None]:
    """Run the other members on the other nodes, and at the end let them store their outputs."""
    others = order.gang["launches"][1:]
    srun = ["srun", f"--nodes={len(others)}", f"--ntasks={len(others)}", "--ntasks-per-node=1", "--export=ALL"]
    srun += [f"--exclude={os.environ['SLURMD_NODENAME']}", "--kill-on-bad-exit=0", "--wait=0", "--mpi=none"]
    if cpus := os.environ.get("SLURM_CPUS_PER_TASK"):
        srun.append(f"--cpus-per-task={cpus}")
    # Not as a child: the runner would take it for part of the job, and end it.
    detached = ["sh", "-c", '"$@" >&2 < /dev/null &', "sh", *srun, *program("allocation", "run_peer")]
    alive, holder = os.pipe()
    subprocess.run([*detached, site.path, *others], pass_fds=[holder], check=True)
    os.close(holder)
    try:
        yield
    finally:
        began = [each for name in others for each in site.launch(name).records()[-1:]]
        if any(not record.facts.get("done") for record in began):
            select.select([alive], [], [], 3600)


def run_peer(path: str, *launches: str) -> None:
    site = Site(path, is_off_host=True)
    site.create()
    launch = site.launch(launches[int(os.environ["SLURM_PROCID"])])
    while not (netfs.exists(f"{launch.folder}/order.json") or launch.is_stopped()):  # the core may still be sending it
        time.sleep(0.2)
    run_next(launch, AllocationRunner)
