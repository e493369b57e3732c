"""Puts the user at a terminal in a job, for `run --tty`, `attach`, `shell` and `ssh`, and says what happens to it."""

from __future__ import annotations

import contextlib
import os
import signal
import threading
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from monkey.agent.terminal import frames
from monkey.cli.common import note
from monkey.cli.look.log import concluded, show_log
from monkey.client.connection.client import Client
from monkey.client.connection.streams import Ended, NotYet, Stream, open_stream
from monkey.client.results.logs import FINAL
from monkey.client.terminals import own
from monkey.client.terminals.exchange import DETACH_KEYS, End, Exchange
from monkey.client.terminals.own import LentTerminal
from monkey.common.errors import MonkeyError, UsageError
from monkey.common.tables import printable

if TYPE_CHECKING:
    from monkey.spec.views.jobs import LogStatus

_WORTH_A_WORD = 1.0  # seconds of waiting
_MISSED_LINES = 20
_LOST = 255  # the status that ssh gives


def require_terminal(what: str, advice: str = "Run it at one.") -> None:
    if not (os.isatty(0) and os.isatty(1)):
        raise UsageError(f"{what} needs a terminal, and {'stdout' if os.isatty(0) else 'stdin'} is none. {advice}")


def attach(client: Client, job: str, *, rank: int = 0, is_new: bool = False, until_final: bool = True) -> int:
    """Show a job's terminal through all its attempts, and return the status to exit with. That of a detach is 0.

    Ctrl-C cancels a job that `is_new` and has not started. Without `until_final`, a clean exit of the command ends it.
    """
    attachment = _Attachment(client, job, rank, is_new=is_new)
    try:
        return attachment.run(until_final=until_final)
    except KeyboardInterrupt:
        if is_new and not attachment.has_been_shown:
            client.post("actions/cancel", jobs=[job])
            note(f"\nmonkey: {job} is cancelled.")
        else:
            note(f"\nmonkey: {attachment.way_back()}")
        raise


class _Attachment:
    def __init__(self, client: Client, job: str, rank: int, *, is_new: bool) -> None:
        self.has_been_shown = False
        self._client = client
        self._job = job
        self._rank = rank
        self._is_new = is_new

    def way_back(self) -> str:
        job, rank = self._job, f" --rank {self._rank}" * bool(self._rank)
        return f"{job} goes on. `monkey attach {job[-3:]}{rank}` comes back to it; `monkey cancel {job[-3:]}` ends it."

    def run(self, *, until_final: bool) -> int:
        end: End | None = None
        while True:
            try:
                stream = self._open(was_cut=end is End.CUT)
            except Ended:
                if (status := self._after(None))["state"] in FINAL:
                    self._show_what_was_missed(end)
                    return concluded(status)
                continue
            with stream, LentTerminal() as terminal:
                self.has_been_shown = True
                end = (exchange := Exchange(stream.socket, terminal)).run()
                if end is End.DETACHED:
                    exchange.hang_up()
            if end is End.DETACHED:
                note(f"monkey: {self.way_back()}")
                return 0
            if end is End.SUSPENDED:
                _suspend(f"{self._job} goes on")
            elif end is End.EXITED:
                if exchange.status == 0 and not until_final:
                    return 0
                if (status := self._after(stream.attempt))["state"] in FINAL:
                    return concluded(status)
                why = status["ended"][str(stream.attempt)]
                note(f"monkey: attempt {stream.attempt} of {self._job} is over{f': {printable(why)}' if why else ''}")

    def _open(self, *, was_cut: bool) -> Stream:
        ctrl_c = "cancels it" if self._is_new and not self.has_been_shown else "leaves it to go on"
        with _Wait(f"Ctrl-C {ctrl_c}", self._job if was_cut else None) as wait:
            stream = wait.for_stream(self._client, self._job, frames.ATTACH, own.description(), self._rank)
        for line in stream.answer["notes"]:
            if not wait.has_told(line.removeprefix("monkey: ")):
                note(printable(line))
        if not self.has_been_shown:
            note(f"monkey: {stream.job} is on {stream.host}. {DETACH_KEYS} detaches.")
        return stream

    def _after(self, attempt: int | None) -> LogStatus:
        """The job, once that attempt is over; or else once it has ended or changed."""
        status: LogStatus = self._client.get("streams", job=self._job)
        while status["state"] not in FINAL and str(attempt) not in status["ended"]:
            if attempt is None and status["state"] not in ("running", "stopping"):
                break
            status = self._client.get("streams", job=self._job, unlike=status["tag"])
            if attempt is None:
                break
        return status

    def _show_what_was_missed(self, last: End | None) -> None:
        if last in (End.CUT, End.SUSPENDED):
            note(f"monkey: {self._job} ended meanwhile. This is the end of its log.")
        if last is not End.EXITED:
            show_log(self._client, self._job, follow=False, tail=_MISSED_LINES if last else None, rank=self._rank)


def enter(client: Client, job: str, command: Sequence[str] = (), *, rank: int = 0, tty: bool | None = None) -> int:
    """Run a command in a running job, or a shell if there is none, and return its status.

    It gets a terminal only if stdin is one, and by default only if it is the shell.
    """
    has_terminal = (not command if tty is None else tty) and os.isatty(0)
    asked: dict[str, object] = {"entry": os.urandom(8).hex(), **(own.description() if has_terminal else {})}
    stream = _open_running(client, job, asked, rank)
    job, end = stream.job, None
    while True:
        with stream, LentTerminal() if has_terminal else contextlib.nullcontext() as terminal:
            exchange = Exchange(stream.socket, terminal)
            if not end:
                exchange.send(command=list(command))
            end = End.DETACHED
            try:
                end = exchange.run()
            finally:
                if end is End.DETACHED:  # Nobody else could come back to it.
                    exchange.hang_up()
        if end is End.DETACHED:
            return 128 + signal.SIGHUP
        if end is End.EXITED and exchange.status is not None:
            return exchange.status
        if end is End.EXITED:
            note(f"monkey: the command of {job} has ended or was stopped, and with it all that had entered the job.")
            return _LOST
        if not has_terminal:
            note(f"monkey: the connection to {job} was lost, which ends the command there.")
            return _LOST
        if end is End.SUSPENDED:
            _suspend("it goes on")
        with _Wait("Ctrl-C gives up", job if end is End.CUT else None) as wait:
            stream = wait.for_stream(client, job, frames.ENTER, {**asked, **own.description(), "returns": True}, rank)


def _open_running(client: Client, job: str, asked: Mapping[str, object], rank: int) -> Stream:
    """A job that has its machine is waited for, and one in the queue is not."""
    try:
        return open_stream(client, job, frames.ENTER, asked, rank=rank)
    except Ended as error:
        raise MonkeyError(f"{error} `monkey output {job}` fetches what it wrote.") from None
    except NotYet:
        if client.get("streams", job=job)["state"] not in ("preparing", "running"):
            raise
    with _Wait("Ctrl-C gives up") as wait:
        return wait.for_stream(client, job, frames.ENTER, asked, rank)


def _suspend(meanwhile: str) -> None:
    note(f"monkey: {meanwhile} in the background. `fg` comes back to it.")
    os.kill(0, signal.SIGTSTP)


class _Wait:
    """Says why a stream can't be opened yet, once that has lasted long enough to be noticed."""

    def __init__(self, way_out: str, lost: str | None = None) -> None:
        """`lost` is the job, if the connection to it was cut."""
        self._way_out = way_out
        self._lost = lost
        self._told: list[str] = []
        self._timer: threading.Timer | None = None
        self._held = contextlib.ExitStack()

    def __enter__(self) -> _Wait:
        if self._lost:
            self._held.enter_context(own.ignoring_keys())
            self._say(f"the connection to {self._lost} was lost.")
        return self

    def __exit__(self, *_: object) -> None:
        with self._held:
            self._hear(None)

    def for_stream(self, client: Client, job: str, endpoint: str, asked: Mapping[str, object], rank: int) -> Stream:
        return open_stream(client, job, endpoint, asked, rank=rank, wait=True, on_wait=self._hear)

    def has_told(self, text: str) -> bool:
        return any(text in each for each in self._told)

    def _hear(self, reason: str | None) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer.join()
        if reason:
            self._timer = threading.Timer(_WORTH_A_WORD, self._say, [reason])
            self._timer.start()

    def _say(self, text: str) -> None:
        note(f"monkey: {printable(text)}" + f" Waiting for it; {self._way_out}." * (not self._told))
        self._told.append(text)
