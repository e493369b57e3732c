"""The Python API."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from monkey.client.api.handle import Handle, is_id, refuse_unknown
from monkey.client.connection.client import Client
from monkey.client.reporter import Reporter
from monkey.client.results.logs import LogReader
from monkey.client.results.outputs import fetch_output
from monkey.client.submit import history
from monkey.client.submit.flags import listed, parsed, words
from monkey.client.submit.submitter import submit
from monkey.common.units import parse_moment
from monkey.spec.job.options import RunOptions

if TYPE_CHECKING:
    from datetime import datetime

    from monkey.spec.views.jobs import FullJobView, Metrics
    from monkey.spec.views.results import CurveView


class Job(Handle):
    """A submitted job. `Job("sxj")` finds one by its id, its three letters or its name."""

    def __init__(self, id: str) -> None:
        self._client = Client()
        self.id: str = id if is_id("monkey", id) else self._client.get("job", job=id)["id"]

    def info(self) -> FullJobView:
        """What `monkey info job --json` prints."""
        info: FullJobView = self._client.get("job", job=self.id)
        return info

    @property
    def state(self) -> str:
        return self.info()["state"]

    def logs(self, *, tail: int | None = None, attempt: int | None = None, rank: int | None = None) -> str:
        """The command's output so far, as text."""
        return b"".join(self.stream_logs(follow=False, tail=tail, attempt=attempt, rank=rank)).decode(errors="replace")

    def stream_logs(
        self, *, follow: bool = True, tail: int | None = None, attempt: int | None = None, rank: int | None = None
    ) -> Iterator[bytes]:
        """The command's output as bytes, piece by piece, until the job ends."""
        pieces = LogReader(self._client, self.id, attempt, rank).read(follow=follow, tail=tail)
        return (piece for stream, piece in pieces if stream == "log")

    def output(
        self,
        to: str | os.PathLike[str] | None = None,
        *,
        include: str | Sequence[str] = (),
        exclude: str | Sequence[str] = (),
        attempt: int | None = None,
        checkpoint: int | None = None,
        force: bool = False,
    ) -> Path:
        """Fetch what it has written, during or after the run, and return the folder. `force` replaces your files."""
        folder, which = os.fspath(to) if to else None, (attempt, checkpoint, force)
        fetched = fetch_output(self._client, self.id, folder, words(include), words(exclude), Reporter(), *which)
        return Path(fetched["path"])

    def metrics(self) -> dict[str, float]:
        """The last value of each metric."""
        return as_numbers(self.info()["metrics"])

    def curves(self, *names: str, points: int = 0) -> dict[str, list[tuple[float, float]]]:
        """Each metric's steps and values, or with `points` about that many of them, spikes kept."""
        found: dict[str, CurveView] = self._client.get("curves", job=self.id, name=names, points=points)
        return {name: list(zip(each["steps"], map(float, each["values"]), strict=True)) for name, each in found.items()}

    def rerun(
        self,
        command: str | Sequence[object] | None = None,
        *,
        provider: str | Sequence[str] = (),
        secrets: str | Sequence[str] = (),
    ) -> Job:
        """A new job from the same inputs. Another user's job is given only the `secrets` that are named."""
        return Job(
            history.rerun(self._client, self.id, command, Reporter(), provider=provider, secret=words(secrets))["id"]
        )


def run(command: str | Sequence[object], **options: Unpack[RunOptions]) -> Job:
    """Snapshot the project and submit a command: a list is an exact argv, a string a shell line.

    The keywords are the options of `monkey run`. Raises UsageError for a wrong request and MonkeyError otherwise.
    """
    refuse_unknown(options, RunOptions)
    return Job(submit(command, options, Reporter())["id"])


def jobs(query: str = "", *, tags: str | Sequence[str] = (), since: str | datetime | None = None) -> list[Job]:
    """The jobs that `monkey list jobs` finds, newest first."""
    moment = None if since is None else parsed("since", lambda text: parse_moment(text, time.time()), since)
    return [Job(each["id"]) for each in Client().get("jobs", q=query, tag=listed(tags), since=moment)]


def as_numbers(metrics: Metrics) -> dict[str, float]:
    """NaN and the infinities travel as strings."""
    return {name: float(value) for name, value in metrics.items()}
