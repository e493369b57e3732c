"""Jobs as a table, for `monkey list jobs` and for the file monkey.status."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from monkey.common.tables import cost_text, local_time, table, with_reasons
from monkey.common.units import format_duration

if TYPE_CHECKING:
    from monkey.spec.views.jobs import JobView


def job_table(jobs: Sequence[JobView], width: int | None = None, *, owners: bool = False) -> list[str]:
    owners = owners or len({job["owner"] for job in jobs}) > 1
    paid = any(job["cost"] is not None for job in jobs)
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
            job["command"],
        ]
        for job in jobs
    ]
    lines = table(
        ["ID", "NAME", *["OWNER"] * owners, "STATUS", "CREATED", "ELAPSED", "RUNTIME", *["COST"] * paid, "COMMAND"],
        rows,
        width,
    )
    remarks = ([job["reason"] if job["reason"] != job["state"] else None, job.get("output_warning")] for job in jobs)
    return with_reasons(lines, ["; ".join(filter(None, each)) for each in remarks])
