"""The Python API."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from monkey.client.connection import Client
from monkey.client.logs import FINAL, LogReader
from monkey.client.options import Options, words
from monkey.client.outputs import fetch_output
from monkey.client.submit import Voice, submit
from monkey.client.waiting import wait_for
from monkey.spec.units import parse_duration


class Job:
    """A submitted job. `Job("sxj")` finds one by its id or three letters."""

    def __init__(self, id: str) -> None:
        self._client = Client()
        self.id: str = id if id.startswith("monkey-") else self._client.get("job", job=id)["id"]

    def __str__(self) -> str:
        return self.id

    def __repr__(self) -> str:
        return f"Job({self.id!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Job) and other.id == self.id

    def __hash__(self) -> int:
        return hash(self.id)

    def info(self) -> dict[str, Any]:
        """What `monkey info job --json` prints."""
        info: dict[str, Any] = self._client.get("job", job=self.id)
        return info

    @property
    def state(self) -> str:
        return str(self.info()["state"])

    def wait(self, timeout: float | str | None = None) -> str:
        """Block until it ends, and return `succeeded`, `failed` or `cancelled`. Raises TimeoutError."""
        (job,) = wait_for(self._client, [self.id], parse_duration(timeout) if isinstance(timeout, str) else timeout)
        if job["state"] not in FINAL:
            raise TimeoutError(f"{self.id} is still {job['state']}" + (f": {job['reason']}" if job["reason"] else ""))
        return str(job["state"])

    def logs(self, *, tail: int | None = None, attempt: int | None = None) -> str:
        """The command's output so far, as text."""
        return b"".join(self.stream_logs(follow=False, tail=tail, attempt=attempt)).decode(errors="replace")

    def stream_logs(
        self, *, follow: bool = True, tail: int | None = None, attempt: int | None = None
    ) -> Iterator[bytes]:
        """The command's output as bytes, piece by piece, until the job ends."""
        pieces = LogReader(self._client, self.id, attempt).read(follow=follow, tail=tail)
        return (piece for stream, piece in pieces if stream == "log")

    def output(
        self,
        to: str | os.PathLike[str] | None = None,
        *,
        include: str | Sequence[str] = (),
        exclude: str | Sequence[str] = (),
    ) -> Path:
        """Fetch what it has written, during or after the run, and return the folder."""
        fetched = fetch_output(
            self._client, self.id, os.fspath(to) if to else None, words(include), words(exclude), Voice()
        )
        return Path(fetched["path"])

    def metrics(self) -> dict[str, Any]:
        """The last value of each metric."""
        return dict(self.info()["metrics"])

    def cancel(self) -> None:
        self._client.post("actions/cancel", jobs=[self.id])

    def pause(self) -> None:
        self._client.post("actions/pause", jobs=[self.id])

    def resume(self) -> None:
        self._client.post("actions/resume", jobs=[self.id])

    def retry(self) -> None:
        self._client.post("actions/retry", jobs=[self.id])


def run(
    command: str | Sequence[object],
    *,
    provider: str | Sequence[str] = (),
    instance: str | None = None,
    job_file: str | os.PathLike[str] | None = None,
    name: str | None = None,
    cpus: float | None = None,
    memory: str | int | None = None,
    gpus: str | int | None = None,
    nodes: int | None = None,
    timeout: str | float | None = None,
    retries: int | None = None,
    priority: int = 0,
    env: Mapping[str, object] | None = None,
    secrets: str | Sequence[str] = (),
    persist: str | Sequence[str] = (),
    fresh: bool = False,
    data: str | Sequence[str] = (),
    after: "str | Job | Sequence[str | Job]" = (),
    yes: bool = False,
) -> Job:
    """Snapshot the project and submit a command: a list is an exact argv, a string a shell line.

    The keywords are the options of `monkey run`. Raises UsageError for a wrong request and MonkeyError otherwise.
    """
    options = Options(
        provider=provider,
        instance=instance,
        job_file=job_file,
        name=name,
        cpus=cpus,
        memory=memory,
        gpus=gpus,
        nodes=nodes,
        timeout=timeout,
        retries=retries,
        priority=priority,
        env=env or {},
        secret=secrets,
        persist=persist,
        fresh=fresh,
        data=data,
        after=words(after),
        yes=yes,
    )
    return Job(submit(command, options, Voice())["id"])
