"""Jobs as text: the table of `monkey list jobs` and of the file monkey.status, and where a job's data is from."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from monkey.common.tables import cost_text, local_time, one_line, table, with_reasons
from monkey.common.units import format_duration

if TYPE_CHECKING:
    from monkey.spec.views.jobs import FullJobView, JobView, Summary, TakenView


def job_table(jobs: Sequence[JobView], width: int | None = None, *, owners: bool = False) -> list[str]:
    owners = owners or len({job["owner"] for job in jobs}) > 1
    paid = any(job["cost"] is not None for job in jobs)
    tagged = any(job["tags"] for job in jobs)
    rows = [
        [
            job["id"],
            job["name"],
            *[job["owner"]] * owners,
            job["state"],
            local_time(job["created_at"], "%b %d %H:%M"),
            format_duration(job["elapsed"]),
            format_duration(job["runtime"]) if job["started_at"] else None,
            *[cost_text(job["cost"])] * paid,
            *[",".join(job["tags"]) or None] * tagged,
            job["command"],
        ]
        for job in jobs
    ]
    header = ["ID", "NAME", *["OWNER"] * owners, "STATUS", "CREATED", "ELAPSED", "RUNTIME", *["COST"] * paid]
    lines = table([*header, *["TAGS"] * tagged, "COMMAND"], rows, width)
    return with_reasons(lines, [remark_on(job, job["output_warning"]) for job in jobs])


def remark_on(row: Summary, warning: str | None = None) -> str:
    """What goes on the line below a job or a sweep in a list."""
    note = row["note"] and f"note: {one_line(row['note'], 100)}"
    return "; ".join(filter(None, [row["reason"] if row["reason"] != row["state"] else None, warning, note]))


def data_lines(job: FullJobView) -> list[str]:
    return [path + _source(job["taken_from"].get(path)) for path in job["data"]]


def _source(taken: TakenView | None) -> str:
    if not taken:
        return ""
    if not taken["job"]:
        return f" (`{taken['path']}` of the best trial of {taken['best_of']}, which is yet to be chosen)"
    why = f", the best trial of {taken['best_of']} by {taken['metric']}" if taken["best_of"] else ""
    return f" (`{taken['path']}` of {taken['job']}{why})"
