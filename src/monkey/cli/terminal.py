"""Talking to a person: questions, progress bars, and a job's log as it comes."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from monkey.agent.storage.snapshot import Progress
from monkey.cli.common import note, outcome
from monkey.client.connection.client import Client
from monkey.client.reporter import Reporter
from monkey.client.results.logs import FINAL, LogReader
from monkey.common.tables import printable

if TYPE_CHECKING:
    from monkey.spec.views.jobs import LogStatus


_WORTH_A_BAR = 0.5  # seconds


class Terminal(Reporter):
    def agree(self, question: str) -> bool:
        return sys.stdin.isatty() and click.confirm(question, err=True)

    def ask(self, question: str) -> bool | None:
        if not (sys.stdin.isatty() and sys.stderr.isatty()):
            return None
        return click.confirm(printable(question), default=None, err=True)

    @contextlib.contextmanager
    def progress(self, doing: str) -> Iterator[Progress | None]:
        if not sys.stderr.isatty():
            yield None
            return
        state: list[int | None] = [0, None]
        finished = threading.Event()

        def update(done: int, total: int) -> None:
            state[:] = done, total

        drawer = threading.Thread(target=_draw, args=(doing, state, finished), daemon=True)
        drawer.start()
        try:
            yield update
        finally:
            finished.set()
            drawer.join()


def _draw(doing: str, state: list[int | None], finished: threading.Event) -> None:
    if finished.wait(_WORTH_A_BAR):
        return
    from rich import progress
    from rich.console import Console

    label = progress.TextColumn("{task.description}", markup=False)
    columns = (progress.BarColumn(), progress.DownloadColumn(), progress.TransferSpeedColumn())
    with progress.Progress(label, *columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(printable(doing), total=None)
        while not finished.wait(0.1):
            bar.update(task, completed=state[0], total=state[1])


def show_log(
    client: Client,
    job: str,
    *,
    follow: bool,
    tail: int | None = None,
    attempt: int | None = None,
    rank: int | None = None,
    to_stderr: bool = False,
) -> LogStatus:
    """Returns the job's last status."""
    reader = LogReader(client, job, attempt, rank)
    sinks = {"log": (sys.stderr if to_stderr else sys.stdout).buffer, "notes": sys.stderr.buffer}
    told, notes = None, b""
    for stream, piece in reader.read(follow=follow, tail=tail):
        if stream in sinks:
            sinks[stream].write(piece)
            sinks[stream].flush()
            notes = (notes + piece)[-2000:] if stream == "notes" else notes
        elif reader.status["state"] not in FINAL and (reason := reader.status["reason"]) and reason != told:
            told = reason
            if reason.encode(errors="replace") not in notes:
                note(f"monkey: {outcome(reader.status)}")
    return reader.status
