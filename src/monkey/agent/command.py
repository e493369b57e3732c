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
from typing import Callable

from . import files, processes
from .member import Member

_SHELLS = {"sh", "bash", "dash", "zsh", "ksh", "ash"}
# `tee` ends with its input, and the others serve Apptainer's image. A command that is still saving needs them.
_SPARED = {"tee", "squashfuse", "squashfuse_ll", "fuse-overlayfs"}
_SET_PIPE_SIZE = 1031


class Command:
    def __init__(self, member: Member, wakeup: int) -> None:
        """`wakeup` becomes readable on every signal."""
        self.member = member
        self.code: int | None = None  # negative for a signal
        self.signalled = False
        self.on_output: Callable[[bytes], None] | None = None
        self._wakeup = wakeup
        self._adopts_orphans = processes.adopt_orphans()
        self._process: subprocess.Popen[bytes] | None = None
        self._output: int | None = None
        self._log: int | None = None
        self._unwritten = b""
        self._childless = False
        self._workers: dict[int, int | None] = {}  # what a wrapping shell was running when it was stopped
        self._had_to_kill = False
        self._frozen: list[processes.Process] = []

    def start(self, argv: list[str], env: dict[str, str], cwd: str) -> None:
        # Through a pipe: given the file itself, a script's `> /dev/stderr` would truncate the log.
        self._log = os.open(self.member.stream("log"), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        self._output, sink = os.pipe()
        os.set_blocking(self._output, False)
        if sys.platform == "linux":
            with contextlib.suppress(OSError):
                fcntl.fcntl(sink, _SET_PIPE_SIZE, files.CHUNK)

        def spawn(words: list[str]) -> subprocess.Popen[bytes]:
            return subprocess.Popen(
                words, env=env, cwd=cwd, stdin=subprocess.DEVNULL, stdout=sink, stderr=sink, start_new_session=True
            )

        try:
            self._process = spawn(argv)
        except OSError as error:
            if error.errno != errno.ENOEXEC:
                raise
            self._process = spawn(["/bin/sh", "-c", '"$@"', "sh", *argv])  # a script with no #! line
        finally:
            os.close(sink)
        self.member.record.add(started_at=time.time(), stage=None, leader=processes.identity(self._process.pid))

    def family(self) -> list[processes.Process]:
        return processes.family(self.member.token, self.member.record.facts.get("leader"))

    def freeze(self) -> None:
        """Hold it still until `thaw`, so that its files are those of one moment."""
        family = [each for each in self.family() if each.name not in _SPARED]
        self._frozen += family
        processes.send(family, signal.SIGSTOP)

    def thaw(self) -> None:
        frozen, self._frozen = self._frozen, []
        processes.send(frozen, signal.SIGCONT)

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
                self._unwritten = os.read(self._output, files.CHUNK)
            except BlockingIOError:
                return False
            if not self._unwritten:
                os.close(self._output)
                self._output = None
            elif self.on_output:
                self.on_output(self._unwritten)
        if not self._unwritten or self._log is None:
            return False
        full = f"the disk of {self.member.site.host} is full, so the job's output waits; free some space"
        try:
            while self._unwritten:
                self._unwritten = self._unwritten[os.write(self._log, self._unwritten) :]
        except OSError as error:
            self.member.stage(full if files.is_out_of_space(error) else f"the log cannot be written: {error}")
            return False
        if self.member.record.facts.get("stage") == full:
            self.member.stage(None)
        return True

    def _reap(self) -> None:
        self._childless = False
        try:
            while (reaped := os.waitpid(-1, os.WNOHANG))[0]:
                pid, status = reaped
                code = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
                if self._process and pid == self._process.pid:
                    self.code = self._process.returncode = code
                if pid in self._workers:
                    self._workers[pid] = code
        except ChildProcessError:
            self._childless = True

    def _survivors(self) -> list[processes.Process]:
        self._reap()
        if self._childless and self._adopts_orphans and self._process:
            return []  # every descendant would be a child by now
        return self.family()

    def stop(self, grace: float, is_urgent: Callable[[], bool] = lambda: False, *, warn: bool = True) -> None:
        """SIGTERM, unless it has had one, then the grace period, then SIGKILL until nothing is left."""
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
            while time.monotonic() < deadline and not is_urgent() and self._survivors():
                self._wait_a_little()
                self.member.beat()
        while survivors := self._survivors():
            self._had_to_kill = True
            processes.send(survivors, signal.SIGKILL)
            self._wait_a_little()
        while self._process and self.code is None:
            self.wait(0.01)
        if container:
            _engine(container, "rm", "--force")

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
        shells = {each.pid for each in family if each.name in _SHELLS}
        if self._process and self._process.pid in shells:
            self._workers = {each.pid: None for each in family if each.parent in shells and each.pid not in shells}

    def ended_cleanly(self) -> bool:
        """Whether it chose when to exit, so that its files are as it meant them to be.

        A wrapping shell dies of SIGTERM at once; then the programs it was running decide.
        """
        codes = list(self._workers.values()) if self.code == -signal.SIGTERM and self._workers else [self.code]
        return not self._had_to_kill and all(code is not None and not signal_of(code) for code in codes)

    def close_log(self, give_up: Callable[[], bool]) -> None:
        while self._copy_output() or (self._unwritten and not give_up()):
            if self._unwritten:
                time.sleep(0.5)
        if self._log is not None and 0 < os.fstat(self._log).st_size < 64 << 20:
            with contextlib.suppress(OSError):
                os.fsync(self._log)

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
