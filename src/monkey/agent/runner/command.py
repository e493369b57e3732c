"""The running command and all that it starts: its output, its exit, and the one way to stop it."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import select
import signal
import subprocess
import sys
import time
from typing import TYPE_CHECKING, Callable

from .. import files, processes
from ..site.member import Member
from ..terminal import shells
from . import background
from .background import Background
from .masking import Mask, StreamMask

if TYPE_CHECKING:
    from ..terminal.terminal import Terminal

# `tee` ends with its input, and the others serve Apptainer's image. A command that is still saving needs them.
_SPARED = {"tee", "squashfuse", "squashfuse_ll", "fuse-overlayfs"}
_SET_PIPE_SIZE = 1031
_TO_FOLLOW = 0.3  # seconds in which a program's own helpers end after it
_TO_END_ALONE = 2.0  # for a process that cannot be signalled
_TO_DIE = 60.0  # after SIGKILL; freeing a GPU takes long, but a dead mount holds a process for ever
_MOST_LAST_CHUNKS = 64  # the pipe holds one, but what was left running may write on for ever


class Command:
    """This is the user's command with all that it starts. The runner starts it, waits for it and stops it here.

    On a full disk its output waits and nothing is lost. A process that can't be killed is named in the job's reason.
    """

    spans_nodes = False  # Its processes may write to the job's folder from other nodes too.

    def __init__(self, member: Member, wakeup: int) -> None:
        """`wakeup` becomes readable on every signal."""
        self.member = member
        self.code: int | None = None  # negative for a signal; None while the background is waited for, too
        self.signalled = False
        self.printed = 0  # times that its log has grown
        self.on_output: Callable[[bytes], None] | None = None
        self.on_exit: Callable[[int, int], None] | None = None  # It hears the pid and code of each other child.
        self.terminal: Terminal | None = None  # to start it on
        self.has_shells = False  # Some of its processes may be interactive shells.
        self.from_set_up: set[int] = set()  # what `before` left running
        self.entered: set[int] = set()  # what users have started in it, as with `monkey ssh`
        self._wakeup = wakeup
        self._adopts_orphans = processes.adopt_orphans()
        self._process: subprocess.Popen[bytes] | None = None
        self._output: int | None = None
        self._log: int | None = None
        self._unwritten = b""
        self._mask = StreamMask(Mask([]))
        self._began = 0.0
        self._background: Background | None = None
        self._childless = False
        self._is_gone = False  # with all that it started; without /proc, to look again would be slow
        self._workers: dict[int, int | None] = {}  # what a wrapping shell was running when it was stopped
        self._had_to_kill = False
        self._frozen: list[processes.Process] = []
        self._unkillable: set[int] = set()

    def start(
        self, argv: list[str], env: dict[str, str], cwd: str, before_exec: Callable[[], None] | None = None
    ) -> None:
        # Through a pipe: given the file itself, a script's `> /dev/stderr` would truncate the log.
        self._log = os.open(self.member.stream("log"), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        self._mask = StreamMask(self.member.mask)
        self._output, sink = os.pipe()
        os.set_blocking(self._output, False)
        if sys.platform == "linux":
            with contextlib.suppress(OSError):
                fcntl.fcntl(sink, _SET_PIPE_SIZE, files.CHUNK)

        order, terminal = self.member.order, self.terminal
        is_a_shell = shells.starts_one(order.command[0].split() if order.shell else order.command)

        def on_the_terminal() -> None:
            assert terminal
            terminal.take_control()
            if not is_a_shell:  # or the end of a wrapping script would kill the program that is still saving
                signal.signal(signal.SIGHUP, signal.SIG_IGN)
            if before_exec:
                before_exec()

        def spawn(words: list[str]) -> subprocess.Popen[bytes]:
            return subprocess.Popen(
                words,
                env=env,
                cwd=cwd,
                stdin=terminal.device if terminal else subprocess.DEVNULL,
                stdout=terminal.device if terminal else sink,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                preexec_fn=on_the_terminal if terminal else before_exec,
            )

        if order.before or order.setup:
            self.from_set_up = {each.pid for each in self.family()}
        try:
            self._process = spawn(argv)
        except OSError as error:
            if error.errno != errno.ENOEXEC:
                raise
            self._process = spawn(["/bin/sh", "-c", '"$@"', "sh", *argv])  # a script with no #! line
        finally:
            if terminal and self._process:
                self.has_shells = True
                terminal.begin(self._process.pid, is_a_shell=is_a_shell, log=sink)
            else:
                os.close(sink)
        self._began = time.monotonic()
        self.member.record.add(started_at=time.time(), stage=None, leader=processes.identity(self._process.pid))

    def family(self) -> list[processes.Process]:
        return processes.family(self.member.token, self.member.record.facts.get("leader"))

    def open_for_writing(self) -> dict[str, bool]:
        """The files that it has open for writing, and whether only for appending."""
        return processes.open_for_writing(self.family())

    def blind_spot(self) -> str | None:
        """Why `open_for_writing` and `freeze` may miss some of its processes."""
        return None

    def refresh_files(self) -> None:
        """Have this node see what the command has written on others."""

    def freeze(self) -> None:
        """Hold it still until `thaw`, so that its files are those of one moment."""
        # srun prints at a SIGCONT, and what the user has suspended must stay so.
        family = [each for each in self.family() if each.name not in (*_SPARED, "srun") and not each.is_stopped]
        self._frozen += family
        processes.freeze(family, shells.NAMES if self.has_shells else ())

    def thaw(self) -> None:
        frozen, self._frozen = self._frozen, []
        processes.thaw(frozen)

    def wait(self, seconds: float) -> None:
        """Until there is output, a signal or a child's exit, or the time is up."""
        watched = [self._wakeup] if self._output is None or self._unwritten else [self._wakeup, self._output]
        ready = select.select(watched, [], [], max(0, seconds))[0]
        self._copy_output()
        if self._wakeup in ready or not ready:
            with contextlib.suppress(BlockingIOError):
                os.read(self._wakeup, 4096)
            self._reap()

    def _copy_output(self) -> bool:
        """Move a chunk to the log, and say whether there was one. On a full disk the command waits; nothing is lost."""
        if not self._unwritten and self._output is not None:
            try:
                self._take(os.read(self._output, files.CHUNK))
            except BlockingIOError:
                return False
        if not self._unwritten or self._log is None:
            return False
        full = f"the disk of {self.member.site.host} is full, so the job's output waits; free some space"
        try:
            while self._unwritten:
                self._unwritten = self._unwritten[os.write(self._log, self._unwritten) :]
        except OSError as error:
            self.member.stage(full if files.is_out_of_space(error) else f"the log cannot be written: {error}")
            return False
        self.printed += 1
        self.member.spoke()
        if self.member.record.facts.get("stage") == full:
            self.member.stage(None)
        return True

    def _take(self, chunk: bytes) -> None:
        """An empty one ends the output."""
        if not chunk and self._output is not None:
            os.close(self._output)
            self._output = None
        shown = self._mask.feed(chunk)
        self._unwritten += shown
        if shown and self.on_output:
            self.on_output(shown)

    def _reap(self) -> None:
        self._collect_exits()
        if self.code is None and self._process and self._process.returncode is not None:
            self._settle(self._process.returncode)

    def _collect_exits(self) -> None:
        self._childless = False
        try:
            while (reaped := os.waitpid(-1, os.WNOHANG))[0]:
                pid, status = reaped
                code = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
                if self._process and pid == self._process.pid:
                    self._process.returncode = code
                elif self._background:
                    self._background.note_exit(pid, code)
                if self.on_exit:
                    self.on_exit(pid, code)
                self.entered.discard(pid)
                if pid in self._workers:
                    self._workers[pid] = code
        except ChildProcessError:
            self._childless = True

    def _settle(self, code: int) -> None:
        """Its own process has exited. That ends it, unless it did no more than start something in the background."""
        if not (code or self.signalled or self._background) and time.monotonic() - self._began < background.AT_ONCE:
            self._background = Background(self.member, self._began)
        if not self._background:
            self.code = code
        elif not self._background.is_running(self._own(self._remaining())):
            self._collect_exits()  # the last one may have ended just now
            self.code = self._background.code

    def _own(self, family: list[processes.Process]) -> list[processes.Process]:
        """Those that the user's command started itself. A container's engine and Ray leave their own behind."""
        if self.member.order.ray or self.member.record.facts.get("container"):
            return []
        theirs = self.from_set_up | self.entered | {each.pid for each in family if background.is_of_a_library(each)}
        theirs = processes.with_descendants(theirs, family)
        return [each for each in family if each.pid not in theirs and each.name not in _SPARED]

    def _remaining(self) -> list[processes.Process]:
        if self._is_gone or (self._childless and self._adopts_orphans and self._process):
            return []  # every descendant would be a child by now
        remaining = [each for each in self.family() if each.pid not in self._unkillable]
        self._is_gone = not remaining and bool(self._process and self._process.returncode is not None)
        return remaining

    def _survivors(self) -> list[processes.Process]:
        self._reap()
        return self._remaining()

    def name_leftovers(self) -> None:
        """Say what is about to be stopped, of a command that has exited by itself."""
        deadline = time.monotonic() + _TO_FOLLOW
        while (left := self._own(self._survivors())) and time.monotonic() < deadline:
            self._wait_a_little()
        if left := [each for each in left if background.can_signal(each)]:
            text = f"the command left {background.named(self.member, left)} running, which was stopped"
            if background.work_among(left):
                self.member.remark(f"{text}; to let that finish, end the command with `wait`")
            else:
                self.member.note(text)

    def stop(self, grace: float, is_urgent: Callable[[], bool] = lambda: False, *, warn: bool = True) -> None:
        """SIGTERM, unless it has had one, then the grace period, then SIGKILL until all is gone that can be."""
        deadline = time.monotonic() + grace
        container = self.member.record.facts.get("container")
        survivors = self._survivors()
        self.signalled = self.signalled or self.code is None
        if survivors and grace and not is_urgent():
            self._note_workers(survivors)
            if container:  # its engine's own processes must answer
                self.thaw()
            # One warning each: to many trainers a second means "do not save".
            if warn and not (container and self.code is None and _engine(container, "kill", "--signal", "TERM")):
                processes.send([each for each in survivors if self._gets_warning(each)], signal.SIGTERM)
            self.thaw()
            while time.monotonic() < deadline and not is_urgent() and self._is_any_warned(self._survivors(), warn):
                self._hang_up_on_shells()
                self._wait_a_little()
                self.member.beat()
        self._kill()
        while self._process and self.code is None:
            self.wait(0.01)
        if container:
            _engine(container, "rm", "--force")

    def _hang_up_on_shells(self) -> None:
        """An interactive one ignores SIGTERM, and would sit out the grace period."""
        if self.has_shells:
            processes.send(shells.at_their_prompts(self._remaining()), signal.SIGHUP)

    def _is_any_warned(self, survivors: list[processes.Process], is_warned_by_us: bool) -> bool:
        return any(map(background.can_signal, survivors)) if is_warned_by_us else bool(survivors)

    def _kill(self) -> None:
        began = time.monotonic()
        while survivors := self._survivors():
            reachable = [each for each in survivors if background.can_signal(each)]
            if time.monotonic() - began > (_TO_DIE if reachable else _TO_END_ALONE):
                return self._give_up_on(survivors, "it is stuck in the kernel" if reachable else "it is another user's")
            self._had_to_kill = self._had_to_kill or bool(reachable)
            processes.send(reachable, signal.SIGKILL)
            self._wait_a_little()

    def _give_up_on(self, survivors: list[processes.Process], why: str) -> None:
        self._unkillable.update(each.pid for each in survivors)
        self.code = -signal.SIGKILL if self._process and self.code is None else self.code
        self.member.record.add(unkillable=True)
        names = background.named(self.member, survivors)
        self.member.remark(f"{names} could not be stopped, since {why}, and still runs on {self.member.site.host}")

    def _gets_warning(self, process: processes.Process) -> bool:
        if self.member.order.ray and self._process and self.code is None:  # the cluster must outlast its driver
            return process.group == self._process.pid and process.name not in _SPARED
        return process.name not in _SPARED

    def _wait_a_little(self) -> None:
        deadline = time.monotonic() + 0.05
        while not self._childless and (left := deadline - time.monotonic()) > 0:
            self.wait(left)
        if self._childless and not (self._adopts_orphans and self._process):
            time.sleep(0.02)

    def _note_workers(self, family: list[processes.Process]) -> None:
        pids = {each.pid for each in family if each.name in shells.NAMES}
        if self._process and self._process.pid in pids:
            self._workers = {each.pid: None for each in family if each.parent in pids and each.pid not in pids}

    def ended_cleanly(self) -> bool:
        """Whether it chose when to exit, so that its files are as it meant them to be.

        A wrapping shell dies of SIGTERM at once; then the programs it was running decide.
        """
        codes = list(self._workers.values()) if self.code == -signal.SIGTERM and self._workers else [self.code]
        return not self._had_to_kill and all(code is not None and not signal_of(code) for code in codes)

    def drain(self) -> None:
        """Move to the log what has been printed so far."""
        deadline = time.monotonic() + _TO_FOLLOW
        while self.terminal and self.terminal.has_unlogged_output() and time.monotonic() < deadline:
            self.wait(0.002)
        for _ in range(_MOST_LAST_CHUNKS):
            if not self._copy_output():
                return

    def close_log(self, give_up: Callable[[], bool]) -> None:
        def write_out() -> None:
            while self._unwritten and not (self._copy_output() or give_up()):
                time.sleep(0.5)

        if self.terminal:
            self.terminal.stop_reading()
            while self._output is not None and not (self._unwritten and give_up()):  # until the terminal closes it
                self.wait(0.5)
        for _ in range(_MOST_LAST_CHUNKS):
            write_out()
            if not (self._copy_output() or self._unwritten):
                break
        self._take(b"")
        write_out()
        if self._log is not None and 0 < os.fstat(self._log).st_size < 64 << 20:
            with contextlib.suppress(OSError):
                files.sync(self._log)

    def close(self) -> None:
        for descriptor in (self._log, self._output):
            if descriptor is not None:
                os.close(descriptor)


def signal_of(code: int) -> int:
    """The signal behind an exit status, as a shell would report it too; 0 if there was none."""
    return -code if code < 0 else code - 128 if 128 < code < 160 else 0


def _engine(container: list[str], *arguments: str) -> bool:
    engine, name = container
    try:
        done = subprocess.run([engine, *arguments, name], stdin=subprocess.DEVNULL, capture_output=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return done.returncode == 0
