"""Talking to a person: questions and progress bars."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from monkey.agent.storage.snapshot import Progress
from monkey.client.reporter import Reporter

if TYPE_CHECKING:
    pass


_WORTH_A_BAR = 0.5  # seconds


class Terminal(Reporter):
    """The reporter of the commands. It asks and draws only at a terminal, and elsewhere behaves as for a script."""

    def agree(self, question: str) -> bool:
        return sys.stdin.isatty() and click.confirm(question, err=True)

    def ask(self, question: str) -> bool | None:
        if not (sys.stdin.isatty() and sys.stderr.isatty()):
            return None
        from monkey.common.tables import printable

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

    from monkey.common.tables import printable

    label = progress.TextColumn("{task.description}", markup=False)
    columns = (progress.BarColumn(), progress.DownloadColumn(), progress.TransferSpeedColumn())
    with progress.Progress(label, *columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(printable(doing), total=None)
        while not finished.wait(0.1):
            bar.update(task, completed=state[0], total=state[1])
