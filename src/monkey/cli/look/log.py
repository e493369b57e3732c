"""Printing a job's log as it comes."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from monkey.cli.common import note, outcome
from monkey.client.connection.client import Client
from monkey.client.results.logs import FINAL, LogReader

if TYPE_CHECKING:
    from monkey.spec.views.jobs import LogStatus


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


def concluded(job: LogStatus) -> int:
    """Say how a job has ended, unless all went well, and return the status to exit with."""
    has_succeeded = job["state"] == "succeeded"
    if job["reason"] or not has_succeeded:
        note(f"monkey: {outcome(job)}")
    return 0 if has_succeeded else int(job["exit_code"] or 1)
