"""The runner's side of `monkey attach`, and of entering a job."""

from __future__ import annotations

import contextlib
import threading
import time
from typing import TYPE_CHECKING, Any, Callable

from .. import files, processes, wire
from ..runner.command import Command
from ..site.member import Member
from ..streams.endpoints import Call
from ..streams.opening import ENDED, NoStream
from . import frames, shells
from .entries import Entry, Setting, await_container

if TYPE_CHECKING:
    from .terminal import Terminal

_FOR_A_VIEWER = 10.0  # seconds that the command's start waits
_TO_COME_BACK = 3600.0  # for the viewer of an entered terminal, after its link was cut
_TO_FOLLOW = 1.0  # for an entered command to end by itself after the job's, whose end it may have caused
_MOST_NOTES = 10
# These serve a container, and are not work.
_OF_AN_ENGINE = {"docker", "docker-init", "podman", "conmon", "catatonit", "tini", "starter", "starter-suid"}
_OF_AN_ENGINE |= {"squashfuse", "squashfuse_ll", "fuse-overlayfs", "fuse2fs"}
# Start-up files and prompts leave these running.
_OF_A_LOGIN = ("ssh-agent", "gpg-agent", "dbus-daemon", "dbus-launch", "gitstatusd", "atuin")


class Terminals:
    """A member's own terminal, if the job asked for one, and the processes that have entered the member.

    Clients reach both through the member's endpoints, so only the job's owner or an admin can. A client that fails or
    goes away changes nothing for the command.
    """

    def __init__(self, member: Member) -> None:
        self.own: Terminal | None = None
        self._member = member
        self._variables: dict[str, str] | None = None  # that describe the first viewer's terminal
        self._running: tuple[Command, Setting] | None = None
        self._has_begun = threading.Event()  # or never will
        self._has_container = False
        self._entries: dict[str, Entry] = {}
        self._lock = threading.Lock()  # An entry must be known before it can be reaped.
        self._active_at = time.monotonic()
        member.endpoints.serve(frames.ATTACH, self._attach)
        member.endpoints.serve(frames.ENTER, self._enter)

    @property
    def typed_at(self) -> float:
        """When a key was last typed, an entry began or ended, or the command started, on the monotonic clock."""
        return max([self._active_at, *(each.typed_at for each in self._all())])

    def is_busy(self) -> bool:
        """Whether anything runs besides interactive shells at their prompts."""
        if not self._running or any(not each.is_a_shell for each in self._open_entries()):
            return True
        family = self._running[0].family()
        family = [each for each in family if not each.name.startswith(_OF_A_LOGIN)]
        if shells.have_a_command(family):  # It is work even if it has an idle shell of its own.
            return True
        idle = {each.pid for each in shells.at_their_prompts(family)}
        while starters := {each.parent for each in family if each.pid in idle} - idle:
            idle |= starters
        idle |= processes.with_descendants(self._running[0].from_set_up, family)
        # With no shell in sight, as in a container of Docker Desktop, nothing is known.
        return not shells.among(family) or any(p.pid not in idle and p.name not in _OF_AN_ENGINE for p in family)

    def announce(self, text: str) -> None:
        for terminal in self._all():
            terminal.announce(text)

    def _all(self) -> list[Terminal]:
        return [each for each in (self.own, *(entry.terminal for entry in self._open_entries())) if each]

    def _open_entries(self) -> list[Entry]:
        return [each for each in list(self._entries.values()) if not each.has_ended.is_set()]

    def prepare(self, env: dict[str, str]) -> dict[str, str]:
        """Make the job's terminal, and return the command's variables. Its viewer has a moment to say what it is."""
        from .terminal import Terminal, variables  # Few jobs need it, and a runner's start is paid by all.

        member = self._member
        self.own = Terminal(member.mask, frames.window_of(None))
        member.endpoints.open()
        member.report(awaits_viewer=True, stage=None)
        if not (member.rank or self.own.has_been_viewed.wait(_FOR_A_VIEWER)):
            member.note(f"it runs on a terminal, which `monkey attach {member.order.job[-3:]}` shows")
        described = {**(self._variables or variables({})), "LINES": "", "COLUMNS": ""}
        changed = {name: value for name, value in described.items() if name not in member.order.env}
        return {name: value for name, value in {**env, **changed}.items() if value or name not in changed}

    def begin(self, command: Command, setting: Setting) -> None:
        """The command has started."""
        self._running, self._active_at = (command, setting), time.monotonic()
        command.on_exit = self._note_exit
        self._has_begun.set()

    def end_entries(self) -> None:
        """Hang up on them, and take no more."""
        with self._lock:
            running, self._running = self._running, None
        deadline = time.monotonic() + _TO_FOLLOW
        while running and running[0].code is not None and time.monotonic() < deadline:
            if all(each.is_a_shell for each in self._open_entries()):
                break
            running[0].wait(0.02)
        for entry in self._open_entries():
            entry.hang_up()
            entry.end(None)
        self._has_begun.set()

    def close(self, status: int | None) -> None:
        """The command is gone, and the log has all its output."""
        self.end_entries()
        if self.own:
            self.own.close(status)

    def _note_exit(self, pid: int, code: int) -> None:
        with self._lock:
            ended = [each for each in self._open_entries() if each.process and each.process.pid == pid]
        for entry in ended:
            self._active_at = time.monotonic()
            entry.end(code)

    def _attach(self, call: Call) -> None:
        from .terminal import variables

        if not self.own:
            raise wire.Refused("it has no terminal, since it was not run with --tty")
        self._variables = self._variables or variables(call.arguments)
        said = files.last_text(self._member.stream("notes"), 1 << 13).splitlines()
        notes = [line for line in said if line.startswith("monkey: ")][-_MOST_NOTES:]
        connection = call.accept(notes=[] if self._has_begun.is_set() else notes)
        self.own.serve(connection, frames.window_of(call.arguments.get("window")))

    def _enter(self, call: Call) -> None:
        """A call that `returns` to an entry names it. Otherwise the stream's first frame has the `command`."""
        self._has_begun.wait()
        name, window = str(call.arguments["entry"]), frames.window_of(call.arguments.get("window"))
        if call.arguments.get("returns"):
            if not (entry := self._entries.get(name)):
                raise NoStream("what you had started there has ended", ENDED)
            connection = call.accept()
        else:
            if not (running := self._running):
                raise NoStream("its command has ended", ENDED)
            connection = call.accept()
            command = wire.read_frame(connection.recv)["command"]
            try:
                entry = self._start(name, running, command, call.arguments)
            except (OSError, ValueError) as error:
                return connection.sendall(_failure(command, error))
        try:
            if entry.terminal:
                entry.terminal.serve(connection, window)
            else:
                entry.serve_pipes(connection)
        finally:
            self._await_return(name, entry)

    def _start(self, name: str, running: tuple[Command, Setting], words: list[str], asked: dict[str, Any]) -> Entry:
        from .terminal import Terminal, variables

        if not self._has_container:
            await_container(self._member, running[1].env)
            self._has_container = True
        terminal = Terminal(self._member.mask, frames.window_of(asked["window"])) if "window" in asked else None
        entry = Entry(self._member, running[1], terminal)
        with self._lock, contextlib.ExitStack() as on_failure:
            on_failure.callback(entry.end, None)
            if not self._running:
                raise ProcessLookupError("the job's command has ended")
            running[0].has_shells |= bool(terminal)
            entry.start(words, variables(asked) if terminal else {}, str(asked.get("shell")))
            if entry.process:
                running[0].entered.add(entry.process.pid)
            self._entries[name], self._active_at = entry, time.monotonic()
            on_failure.pop_all()
        return entry

    def _await_return(self, name: str, entry: Entry) -> None:
        """Its client has gone. If that was not meant, it may come back."""
        terminal = entry.terminal

        def give_up() -> None:
            entry.hang_up()
            if terminal:
                terminal.close(None)
            if entry.has_ended.is_set():
                self._entries.pop(name, None)

        if terminal and not (terminal.is_hung_up or entry.has_ended.is_set()):
            visits = terminal.visits
            _later(_TO_COME_BACK, lambda: None if terminal.visits > visits or terminal.is_viewed() else give_up())
        else:
            give_up()


def _later(seconds: float, action: Callable[[], None]) -> None:
    timer = threading.Timer(seconds, action)
    timer.daemon = True
    timer.start()


def _failure(command: list[str], error: OSError | ValueError) -> bytes:
    """The frames for a process that could not be started, with the status that a shell would give."""
    is_absent = isinstance(error, FileNotFoundError) and [error.filename] == command[:1]
    said = f"monkey: {command[0]}: command not found\n" if is_absent else f"monkey: it could not be started: {error}\n"
    return frames.carrying(said.encode(errors="replace"), kind=frames.ERRORS) + wire.pack({"status": 126 + is_absent})
