"""Takes one member through its steps, in order, and decides when its command is to stop."""

from __future__ import annotations

import contextlib
import os
import signal
import threading
import time
import traceback
from typing import TYPE_CHECKING

from .. import cloud, gang
from ..checkpoints.checkpointer import Checkpointer
from ..checkpoints.progress import Progress
from ..checkpoints.saver import Saver
from ..cloud import heartbeat
from ..filesystems import written
from ..folder.spare import Spare
from ..folder.workspace import Workspace
from ..gang.connection import GangConnection
from ..hardware import gpus
from ..metrics.recorder import Recorder
from ..site.facts import Ending, Results
from ..site.layout import Launch
from ..site.member import Member
from ..site.order import Cause, Order, Unfit
from ..site.record import Record
from ..terminal.entries import Setting
from ..terminal.terminals import Terminals
from . import collect, failures, ownership, preparation, runtime
from .command import Command, signal_of
from .usage import Sampler

if TYPE_CHECKING:
    from ..shells.shell import Shell

WAKE = signal.SIGUSR2  # from the agent: look for a stop marker
_WARNINGS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_MARKER_POLL = 2.5
_A_MOMENT = 0.02  # A command that ends this soon is not worth the threads that would watch it.
_AFTER_A_NOTICE = 10.0  # for a save to end; the machine may go in 30 seconds


class _Stopped(BaseException):
    """Raised by a signal while preparing, which may be blocked on anything."""


def _wake_main_thread() -> None:
    signal.pthread_kill(threading.main_thread().ident or 0, WAKE)


class Runner:
    """Supervises one member, in a process that is detached from the agent and the core.

    It prepares the folder, runs the command, records how that ended, and stores the results. The agent forks it, or
    Slurm or Kubernetes starts a subclass. Each step is written to the member's record first, so if the runner dies,
    another can `inherit` the record, stop the command and store what is left.
    """

    def __init__(self, launch: Launch, order: Order, spare: Spare | None = None) -> None:
        self.launch = launch
        self.order = order
        self.spare = spare
        self.warned = False
        self.woken = False
        self.preparing = False
        self.deadline = float("inf")
        self.connection: GangConnection | None = None
        self.checkpointer: Checkpointer | None = None
        self.may_run_elsewhere = False  # the command of the runner that this one takes over from
        self.wakeup, self._wakeup_sink = os.pipe()
        os.set_blocking(self.wakeup, False)
        os.set_blocking(self._wakeup_sink, False)
        signal.set_wakeup_fd(self._wakeup_sink, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in (WAKE, *_WARNINGS):
            signal.signal(number, self._on_signal)

    def _on_signal(self, number: int, _: object) -> None:
        self.warned = self.warned or number != WAKE
        self.woken = True
        if self.preparing and self._stop_cause():
            self.preparing = False
            raise _Stopped

    def _is_stopped(self) -> bool:
        return self.launch.is_stopped()

    def _stop_cause(self) -> str | None:
        if self._is_stopped():
            return Cause.STOPPED
        return Cause.SIGNALLED if self.warned else self.connection.stop_cause if self.connection else None

    def claim(self, attempt: int | None = None) -> bool:
        record = ownership.claim(self.launch, attempt or self.order.attempt, self.order.rank)
        if record:
            self._take_charge(record)
        return record is not None

    def inherit(self, path: str, ending: Ending | None = None) -> bool:
        """Take over from a runner that died, unless another was first. `ending` says how it died, if that is known."""
        if not (taken := ownership.take_over(self.launch, path, ending)):
            return False
        record, host = taken
        self.may_run_elsewhere = record.facts["ending"]["cause"] == Cause.VANISHED and host != self.launch.site.host
        self._take_charge(record)
        self.workspace.recall()
        return True

    def _take_charge(self, record: Record) -> None:
        self.member = Member(self.launch, self.order, record)
        self.workspace = Workspace(self.member)
        self.command = Command(self.member, self.wakeup)
        self.terminals = Terminals(self.member)
        self.shell: Shell | None = None
        if self.order.idle_timeout:
            from ..shells import shell  # Few jobs need it, and a runner's start is paid by all.

            self.shell = shell.Shell(self.workspace, self.terminals, self.order.idle_timeout)
        self.recorder = Recorder(self.member)
        self.command.on_output = self.recorder.hear

    def run(self) -> None:
        uploader = cloud.start_uploader(self.member)
        with contextlib.ExitStack() as held:
            if "ending" in self.member.record.facts:
                self.command.stop(0)
                self._watch(held, is_late=True)
            else:
                self.connection = gang.connection_for(self.member, _wake_main_thread) if self.order.gang else None
                ending = self._prepare_and_start(held) or self._supervise(uploader is not None)
                self._record_ending(heartbeat.explained(self.launch, self._explained(ending)))
                if ending["cause"] == Cause.EXITED:
                    self.command.name_leftovers()
                self.command.stop(self.order.grace if "code" in ending else 0, self.launch.is_stopped_hard)
                self.command.close_log(give_up=self.launch.is_stopped)
                self.terminals.close(ending.get("code"))
                self.member.endpoints.close()
            if self.shell:
                self.shell.outlast_guests(self._idle)
            with contextlib.ExitStack() as store_lock:  # until the record names the output
                results = self._results(store_lock)
                held.close()
                if not self.may_run_elsewhere:
                    self.member.vacate_folder()
                results = uploader.finish(results) if uploader else results
                whole = written.describe(self.launch, self.member.attempt, self.member.rank)
                self.member.report(durable=True, done=True, stage=None, written=whole, **results)
        self.member.abandon_folder() if self.may_run_elsewhere else self.workspace.clear_away(self.spare)

    def close(self) -> None:
        """Leave the process fit for another launch."""
        signal.set_wakeup_fd(-1)
        for number in _WARNINGS:
            signal.signal(number, signal.SIG_DFL)
        self.command.close()
        self.member.changes.close()
        os.close(self.wakeup)
        os.close(self._wakeup_sink)

    def _explained(self, ending: Ending) -> Ending:
        return ending

    def _record_ending(self, ending: Ending) -> None:
        self.member.add_to_notes(b"")
        if self.connection:
            waiting_since = time.monotonic()
            ending = self.connection.conclude(ending, self._idle)
            if "ran_for" in ending:  # the gang runs until its last member ends
                ending["ran_for"] += time.monotonic() - waiting_since
        while True:
            try:
                self.member.record.add(durable=True, ending={"at": time.time(), **ending})
                break
            except OSError:
                time.sleep(1)  # a copy-on-write file system cannot reserve the space
        if self.connection:
            self.connection.part()

    def _idle(self) -> str | None:
        self.command.wait(0.02)
        return self._stop_cause() or (Cause.TIMEOUT if time.monotonic() >= self.deadline else None)

    def _prepare_and_start(self, held: contextlib.ExitStack) -> Ending | None:
        """Returns an ending if the command never started."""
        try:
            try:
                self.preparing = True
                if self._stop_cause():
                    raise _Stopped
                for source in self.order.mounts.values():
                    if not os.path.exists(os.path.expanduser(source)):
                        raise Unfit(f"has no {source} to mount")
                self.member.claim_folder()
                order = self.order
                if order.within:
                    from ..shells import guests

                    guests.enter(self.member, order.within)
                else:
                    gpus.take(self.member.site, order.launch, order.gpus, held, order.use_busy_gpus, order.gpu_share)
                if self.connection:
                    self.member.variables = self.connection.join()
                self.member.record.add(began_at=time.time(), folder=self.member.project)
                began = time.monotonic()
                os.makedirs(self.launch.logs, exist_ok=True)
                argv, env = self._prepare(held)
                self._watch(held)
                if self.order.tty:
                    env = self.terminals.prepare(env)
                if self.connection:
                    self.connection.start_together()
                # To other people, the GPUs looked idle all through a build.
                if time.monotonic() - began > 1 and not self.order.use_busy_gpus:
                    gpus.confirm(self.member.site, self.launch.name, self.order.gpus)
            finally:
                self.preparing = False
            self.recorder.begin(self.workspace.cache)
            return self._start(argv, env)
        except _Stopped:
            return {"cause": self._stop_cause() or Cause.STOPPED}
        except Exception as error:
            return failures.of_preparing(self.member, error)

    def _prepare(self, held: contextlib.ExitStack) -> tuple[list[str], dict[str, str]]:
        return preparation.prepare(self.workspace, self.command, held, self.spare)

    def _watch(self, held: contextlib.ExitStack, *, is_late: bool = False) -> None:
        if not self.order.no_persist:
            progress = Progress(self.member, self.workspace.restored, held, sees_reads=not self.command.spans_nodes)
            lines = self.connection.file_lines if self.connection else {}
            self.checkpointer = Checkpointer(self.workspace, self.command, progress, lines, is_late=is_late)
            held.callback(self.checkpointer.close)

    def _start(self, argv: list[str], env: dict[str, str]) -> Ending | None:
        cwd = os.path.normpath(f"{self.member.project}/{self.order.workdir}")
        data, env = self.workspace.data, {**env, "PWD": cwd}
        self.command.terminal = self.terminals.own
        if self.order.ports:
            from ..streams import ports

            ports.note_taken(self.member)
        try:
            with data.visible():
                self.command.start(argv, env, cwd, data.before_exec)
        except (FileNotFoundError, NotADirectoryError, PermissionError) as error:
            return failures.of_starting(self.member, argv[0], cwd, error)
        self.terminals.begin(self.command, Setting(argv, env, cwd, data.visible, data.before_exec))
        return None

    def _supervise(self, is_in_cloud: bool) -> Ending:
        command, order = self.command, self.order
        started = time.monotonic()
        deadline = self.deadline = started + order.timeout if order.timeout is not None else float("inf")
        self.launch.sync_order()  # Only now, so that the command does not wait for the disk.
        runtime.record_start(self.member)
        cause = None
        next_look = started + _MARKER_POLL
        while command.code is None and (left := min(started + _A_MOMENT, deadline) - time.monotonic()) > 0:
            command.wait(left)
        sampler = None
        if command.code is None or self.connection:
            self.member.site.notify(order.launch)
            self.member.changes.watch(self.member.scratch)
            self.member.endpoints.open()
            sampler = Sampler(self.member, command.family)
            sampler.start()
            if self.shell:
                self.shell.open()
            if self.checkpointer:
                self.checkpointer.copies_results = is_in_cloud
                self.checkpointer.start()
        while command.code is None and not cause:
            command.wait(0 if self.woken else min(next_look, deadline, self.recorder.due) - time.monotonic())
            now = time.monotonic()
            if now >= self.recorder.due:
                self.recorder.record()
            if command.code is None and (self.woken or now >= min(next_look, deadline)):
                self.woken, next_look = False, now + _MARKER_POLL
                cause = self._stop_cause() or (Cause.TIMEOUT if now >= deadline else None)
                cause = cause or (Cause.PURGED if self.workspace.purged else None)
                cause = cause or (Cause.IDLE if self.shell and self.shell.is_idle(self.connection) else None)
                self.member.beat()
        if cause and self.shell:
            self.shell.lose_resources()
        if sampler:
            sampler.finish()
        if cause and self.checkpointer:
            self._checkpoint_before_stop(self.checkpointer, self._time_to_save(cause))
            if command.code == 0 and cause in (Cause.STOPPED, Cause.TIME_LIMIT):  # that save was its last act
                cause = None
        if cause and self.connection:
            self.connection.warn()  # at once, so that the members can save together
        self.terminals.end_entries()
        self._wind_up(cause)
        ran_for = time.monotonic() - started
        if self.checkpointer:
            self.checkpointer.finish()
        cause = cause or (Cause.SIGNALLED if self.warned else Cause.EXITED)
        ending: Ending = {"cause": cause, "code": command.code, "clean": command.ended_cleanly(), "ran_for": ran_for}
        if cause in (Cause.EXITED, Cause.DISMISSED, Cause.PURGED) and (lost := self.workspace.look_for_purge()):
            ending.update({"cause": Cause.PURGED, "detail": lost})
        elif cause == Cause.EXITED and (refusal := failures.of_an_import(self.member)):
            ending.update({"cause": Cause.BROKEN, "detail": refusal})
        elif cause == Cause.EXITED and command.code:
            command.drain()
            ending["detail"] = failures.of_the_command(self.workspace)
        return self.shell.explained(ending) if self.shell else ending

    def _time_to_save(self, cause: str) -> float:
        """How long a save in progress may go on before the command is signalled."""
        if self.launch.is_stopped_hard() or cause == Cause.PURGED:
            return 0
        return min(self.order.grace, _AFTER_A_NOTICE) if cause == Cause.SIGNALLED else self.order.grace

    def _checkpoint_before_stop(self, checkpointer: Checkpointer, timeout: float) -> None:
        connection, is_peer, deadline = self.connection, bool(self.member.rank), time.monotonic() + 2 * timeout
        if connection and is_peer:
            connection.warn()
        elif timeout:
            checkpointer.prepare_to_stop(timeout)

        def is_ready() -> bool:
            if (
                self.command.code is not None
                or self.launch.is_stopped_hard()
                or (connection and connection.is_stopping())
            ):
                return True
            return time.monotonic() > deadline if is_peer else checkpointer.is_ready_to_stop.is_set()

        while timeout and not is_ready():
            self.command.wait(0.01)
        checkpointer.halt()

    def _wind_up(self, cause: str | None) -> None:
        """Stop the command, for this cause. With none, it has exited."""
        if cause:
            self.command.stop(self.order.grace, self.launch.is_stopped_hard)
        elif self.command.code and signal_of(self.command.code) == signal.SIGTERM:
            self.command.wait(0.2)  # a shutdown signals every process, in no fixed order

    def _results(self, store_lock: contextlib.ExitStack) -> Results:
        """They go into the record before the folder is given up, for a runner that takes over from this one."""
        record = self.member.record
        if "collected" not in record.facts:
            record.add(collected=self._collect(store_lock))
        return record.facts["collected"]

    def _collect(self, store_lock: contextlib.ExitStack) -> Results:
        return collect.collect(self.workspace, self.recorder, self._conclude, store_lock)

    def _conclude(self) -> Saver | None:
        has_run = "leader" in self.member.record.facts and os.path.isdir(self.member.project)
        if not (self.checkpointer and has_run):
            return None
        self.recorder.record_all()
        try:
            return self.checkpointer.conclude()
        except (OSError, RecursionError):
            raise
        except Exception:  # a runner that took over would fail alike, and the outputs would never come
            self.member.note(f"the last checkpoint failed:\n{traceback.format_exc()}")
            return None
