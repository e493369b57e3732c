"""Sweeps in the Python API."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack, cast

from monkey.client.api.handle import Handle, is_id, refuse_unknown
from monkey.client.api.job import Job, as_numbers
from monkey.client.connection.client import Client
from monkey.client.reporter import Reporter
from monkey.client.submit.sweeping import extend_sweep, submit_sweep
from monkey.common.errors import UsageError
from monkey.spec.sweeps.options import ExtendKeywords, SweepKeywords
from monkey.spec.sweeps.plan import is_sweep

if TYPE_CHECKING:
    from monkey.spec.sweeps.options import SweepOptions
    from monkey.spec.views.results import ResultView
    from monkey.spec.views.sweeps import FullSweepView


class Sweep(Handle):
    """Many jobs as one. `Sweep("qra")` finds one by its id, its three letters or its name."""

    def __init__(self, id: str) -> None:
        self._client = Client()
        self.id: str = id if is_id("sweep", id) else self._client.get("thing", id=id)["id"]
        if not is_sweep(self.id):
            raise UsageError(f"{self.id} is a job, not a sweep.")

    def info(self) -> FullSweepView:
        """What `monkey info sweep --json` prints."""
        info: FullSweepView = self._client.get("thing", id=self.id)
        return info

    @property
    def jobs(self) -> list[Job]:
        """Its trials so far, in order."""
        return [Job(job_id) for job_id in self.info()["jobs"]]

    def results(self) -> list[dict[str, Any]]:
        """Each trial's `id`, `name`, `state`, `params` and `metrics`."""
        found: list[ResultView] = self._client.post("results", jobs=[self.id])["jobs"]
        return [{**each, "metrics": as_numbers(each["metrics"])} for each in found]

    def extend(self, params: Mapping[str, object] | None = None, **options: Unpack[ExtendKeywords]) -> list[Job]:
        """Add trials from its own snapshot, as `monkey sweep --extend` does, and return those that are made at once."""
        refuse_unknown(options, ExtendKeywords)
        given = cast("SweepOptions", {**options, "params": params or {}})
        return [Job(each) for each in extend_sweep(self._client, self.id, given, Reporter())["added"]]

    def best(self) -> Job | None:
        best = self.info()["best"]
        return Job(best["id"]) if best else None


def sweep(
    command: str | Sequence[object],
    params: Mapping[str, object] | None = None,
    **options: Unpack[SweepKeywords],
) -> Sweep:
    """Run a command once for each point, with `{name}` replaced. The keywords are the options of `monkey sweep`.

    Each of `params` is a list of values, or a string such as "0..4" or "loguniform(1e-4,1e-1)".
    """
    refuse_unknown(options, SweepKeywords)
    return Sweep(submit_sweep(command, {**options, "params": params or {}}, Reporter())["id"])
