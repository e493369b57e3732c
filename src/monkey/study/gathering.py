"""Bringing home what a study's runs measured."""

import json
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from monkey.client.connection.client import Client
from monkey.client.reporter import Reporter
from monkey.client.results.logs import LogReader
from monkey.client.results.outputs import fetch_output
from monkey.common.errors import MonkeyError, UsageError
from monkey.common.tables import printable
from monkey.spec.views.jobs import FullJobView, JobView
from monkey.spec.views.sweeps import FullSweepView
from monkey.study.design import VARIED
from monkey.study.figures import Result, Study, settings_of
from monkey.study.runs import RESULT


def gather(client: Client, references: Sequence[str]) -> tuple[list[FullSweepView], list[JobView], dict[str, Result]]:
    """The sweeps, their trials, and by job the results of those that have finished."""
    sweeps = list({sweep["id"]: sweep for sweep in (client.get("thing", id=each) for each in references)}.values())
    for sweep in sweeps:
        if "jobs" not in sweep or RESULT not in sweep["command"]:
            raise UsageError(f"{sweep['id']} is not a study. `monkey list sweeps` shows those by the name study-….")
    trials: list[JobView] = client.post("results", jobs=[sweep["id"] for sweep in sweeps], whole=True)["jobs"]
    finished = [trial for trial in trials if trial["state"] == "succeeded"]
    _check_comparable([client.get("job", job=sweep["jobs"][0]) for sweep in sweeps], finished)
    with tempfile.TemporaryDirectory() as folder:
        return (
            sweeps,
            trials,
            {each["id"]: _result_of(client, each["id"], Path(folder, each["id"])) for each in finished},
        )


def _check_comparable(samples: list[FullJobView], finished: list[JobView]) -> None:
    conditions = [(settings_of(job), job["resources"]) for job in samples]
    if any(each != conditions[0] for each in conditions):
        raise UsageError("Studies in one report may differ only in --experiment, --kills and --seeds.")
    counts = Counter(" ".join(f"--{name} {trial['params'][name]}" for name in VARIED) for trial in finished)
    if twice := next((run for run, count in counts.items() if count > 1), None):
        raise UsageError(f"Two of these studies have the run with {twice}. Report them one at a time.")


def _result_of(client: Client, job: str, folder: Path) -> Result:
    fetch_output(client, job, str(folder), [RESULT], [], Reporter())
    try:
        result: Result = json.loads(next(folder.rglob(RESULT)).read_bytes())
        return {**result, "job": job}
    except (StopIteration, ValueError):
        raise MonkeyError(f"{job} succeeded, but left no whole {RESULT}. `monkey logs {job}` may say why.") from None


def trouble_of(client: Client, study: Study) -> str:
    """Why some runs have no result."""
    first = study["unfinished"][0]
    pieces = LogReader(client, str(first["job"]), None, 0).read(tail=1) if first["state"] == "failed" else ()
    said = b"".join(piece for stream, piece in pieces if stream == "log").decode(errors="replace").strip()
    why = printable(said.removeprefix("monkey: ") or first["reason"] or "it has yet to end")
    return (
        f"{len(study['unfinished'])} of {study['runs']} runs have no result. {first['job']}, {first['state']}: {why}\n"
        "The study's own command takes them up again."
    )
