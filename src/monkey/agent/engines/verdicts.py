"""Ends a launch that its engine will not run, or run again, and that has no runner left to say so."""

from __future__ import annotations

import contextlib
import time

from .. import files
from ..filesystems import written
from ..runner.forks import Forks
from ..runner.ownership import owner
from ..site.facts import Ending, Facts
from ..site.layout import Launch
from ..site.order import Cause
from ..site.record import Record
from . import attempts


def conclude(launch: Launch, ending: Ending | None) -> None:
    """With no `ending`, it is merely withdrawn."""
    order, records = launch.order(), launch.records()
    last = records[-1].facts if records else None
    if order and last and not last.get("done"):
        launch.mark_stopped()
        written.catch_up(launch, last)
        Forks(launch.site).fork(launch, order, lambda runner: runner.inherit(records[-1].path, ending))
        return
    is_news = ending and not (last and (attempts.is_verdict(last) or ending["cause"] == Cause.VANISHED))
    if order and ending and is_news and not launch.is_stopped():
        number, now = last["attempt"] + 1 if last else order.attempt, time.time()
        began: Facts = {"began_at": now} if ending["cause"] in (Cause.BROKEN, Cause.OUT_OF_MEMORY) else {}
        facts: Facts = {"attempt": number, "rank": order.rank, "token": files.unique_name(), **owner(launch), **began}
        facts.update({"host": "", "ending": {"at": now, **ending}, "done": True})
        with contextlib.suppress(FileNotFoundError):
            Record.claim(launch.record_path(number, order.rank), **facts)
    launch.mark_stopped()
    launch.site.notify(launch.name)
