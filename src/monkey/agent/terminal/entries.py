"""Processes that enter a running job, each on a terminal of its own or on pipes."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import socket
import subprocess
import threading
import time
from typing import IO, TYPE_CHECKING, Callable, ContextManager, NamedTuple

from .. import files, processes, wire
from ..environments import container
from ..shells import startup
from ..site.member import Member
from . import frames, shells

if TYPE_CHECKING:
    from .terminal import Terminal

_MARK = "MONKEY_ENTRY"  # It tells an entry's processes in a container, where they are not the runner's descendants.
_FOR_A_CONTAINER = 30.0  # seconds in which it must have come up


class Setting(NamedTuple):
    """How the job's command was started."""

    argv: list[str]
    env: dict[str, str]
    cwd: str
    data_visible: Callable[[], ContextManager[None]]
    before_exec: Callable[[], None] | None


class Entry:
    """One such process, in the command's own setting. The runner reaps it with its other children, and calls `end`."""

    def __init__(self, member: Member, setting: Setting, terminal: Terminal | None) -> None:
        self.terminal = terminal
        self.process: subprocess.Popen[bytes] | None = None
        self.has_ended = threading.Event()
        self.is_a_shell = False
        self._member = member
        self._setting = setting
        self._mark = files.unique_name()
        self._status: int | None = None

    def start(self, command: list[str], variables: dict[str, str], kind: str) -> None:
        """With no words it is an interactive shell of that `kind`, and one word is a shell line."""
        setting, terminal = self._setting, self.terminal
        if not command:
            words = startup.command(self._member, kind) if terminal else [*processes.BEST_SHELL, 'exec "${BASH:-sh}"']
        else:
            words = command if len(command) > 1 else [*processes.BEST_SHELL, command[0]]
        self.is_a_shell = bool(terminal) and shells.starts_one(command[0].split() if len(command) == 1 else words)
        variables = {**variables, _MARK: self._mark}
        entry = container.entry(self._member, setting.argv, list(variables), has_terminal=bool(terminal))

        def before_exec() -> None:
            if terminal:
                terminal.take_control()
            if setting.before_exec:
                setting.before_exec()

        end = terminal.device if terminal else subprocess.PIPE
        with setting.data_visible():
            self.process = subprocess.Popen(
                [*entry, *words],
                bufsize=0,
                env={**setting.env, **variables},
                cwd=setting.cwd,
                stdin=end,
                stdout=end,
                stderr=end,
                start_new_session=True,
                preexec_fn=before_exec,
            )
        if terminal:
            terminal.begin(self.process.pid, is_a_shell=self.is_a_shell)

    def end(self, code: int | None) -> None:
        """With no code, the job is over and it is not waited for."""
        if self.has_ended.is_set():
            return
        self._status = code
        if self.process:
            self.process.returncode = code or 0  # or Popen would wait for it too
        if self.terminal:
            self.terminal.close(code)
        self.has_ended.set()

    def hang_up(self) -> None:
        """As when a terminal's window is closed: what was started with `nohup` goes on."""
        if self.process and not self.has_ended.is_set():
            with contextlib.suppress(OSError):
                os.killpg(self.process.pid, signal.SIGHUP)
                os.killpg(self.process.pid, signal.SIGCONT)
            if self._member.record.facts.get("container"):
                processes.send(processes.bearing(_MARK, self._mark), signal.SIGHUP)

    def serve_pipes(self, connection: socket.socket) -> None:
        """Until it has ended and closed its output. If the client goes first, it is hung up on."""
        process, sending = self.process, threading.Lock()
        assert process and process.stdin and process.stdout and process.stderr

        def pour(kind: str, pipe: IO[bytes]) -> None:
            with pipe, contextlib.suppress(OSError):
                while chunk := pipe.read(1 << 16):  # It is not masked, since it may be a file that must arrive whole.
                    with sending:
                        connection.sendall(frames.carrying(chunk, kind=kind))

        threading.Thread(target=self._feed, args=(connection, process.stdin), daemon=True).start()
        errors = threading.Thread(target=pour, args=(frames.ERRORS, process.stderr), daemon=True)
        errors.start()
        pour(frames.OUTPUT, process.stdout)
        errors.join()
        self.has_ended.wait()
        connection.sendall(wire.pack({"status": self._status}))

    def _feed(self, connection: socket.socket, stdin: IO[bytes]) -> None:
        os.set_blocking(stdin.fileno(), False)
        with contextlib.suppress(OSError, ValueError, wire.Refused), stdin, connection.makefile("rb") as reader:
            channel = wire.Channel(reader, reader)
            while "size" in (frame := channel.receive()):
                if not frame["size"]:
                    stdin.close()
                for data in channel.chunks(frame["size"]):
                    with contextlib.suppress(BrokenPipeError):  # It need not read its input.
                        _write_while_connected(stdin, data, connection)
        self.hang_up()


def _write_while_connected(pipe: IO[bytes], data: bytes, connection: socket.socket) -> None:
    waiting = select.poll()
    waiting.register(pipe, select.POLLOUT)
    waiting.register(connection, select.POLLHUP)
    while data:
        if connection.fileno() in dict(waiting.poll()):
            raise wire.Broken("the connection was lost")
        data = data[pipe.write(data) or 0 :]


def await_container(member: Member, env: dict[str, str]) -> None:
    """The command counts as started a moment before its container is there."""
    deadline = time.monotonic() + _FOR_A_CONTAINER
    while not (container.is_up(member, env) or "ending" in member.record.facts or time.monotonic() > deadline):
        time.sleep(0.1)
