"""The points that charts draw: metrics of one job or of many, and a job's use of its machine."""

import functools
import math
import statistics
from collections import defaultdict
from collections.abc import Iterable
from typing import Annotated, Any, NotRequired, TypedDict

from fastapi import APIRouter, Query, Response

from monkey.agent import files
from monkey.agent.metrics.batch import read_lines
from monkey.agent.site.layout import Site
from monkey.core import curves
from monkey.core.api.common import Given, NamedJob, answer
from monkey.core.jobs.model import Job, Outcome
from monkey.core.results.usage import paths_at_home
from monkey.core.store.job_store import JobStore
from monkey.providers.transport.connection import in_thread
from monkey.spec.job.provenance import provenance
from monkey.spec.sweeps.ranking import COUNTERS
from monkey.web.compare.filters import LARGEST

router = APIRouter()

MOST_OVERLAID = 50
MOST_CHARTS = 24
_POINTS = 800
_OVERLAID_POINTS = 300
_UNITS = {"CPU": "cores", "GPU": "%"}

Stream = tuple[str, int]  # a path and its size, which together say whether it has changed


class Mark(TypedDict):
    x: float
    text: str


class Line(TypedDict):
    key: str
    x: list[float]
    y: list[float | None]
    marks: list[Mark]
    source: NotRequired[str]


def metric_streams(site: Site, job: Job) -> tuple[Stream, ...]:
    return tuple((path, files.size_of(path)) for path in curves.paths_of(site, job))


def usage_streams(site: Site, job: Job) -> dict[tuple[int, int], Stream]:
    """By attempt and rank."""
    return {key: (path, size) for key, path in paths_at_home(site, job).items() if (size := files.size_of(path))}


def worth_drawing(names: Iterable[str], first: str | None) -> list[str]:
    """A counter would be drawn against itself."""
    return sorted((name for name in names if name == first or name not in COUNTERS), key=lambda name: name != first)


@router.get("/data/curves")
async def metrics(
    store: Given[JobStore],
    site: Given[Site],
    job: Annotated[list[str], Query(max_length=MOST_OVERLAID)],
    name: Annotated[list[str], Query(max_length=MOST_CHARTS)],
) -> Response:
    """A chart for each name, with a line for each job."""
    found = [(each, metric_streams(site, each), _breaks(site, each)) for each, _ in store.history.jobs(job)]
    points = _POINTS if len(found) <= 10 else _OVERLAID_POINTS

    def gather() -> Response:
        charts: dict[str, list[Line]] = {each: [] for each in name}
        for each, streams, breaks in found:
            for metric, (x, y, ends, source) in _thinned(streams, tuple(name), points).items():
                marks: list[Mark] = [
                    {"x": ends.get(path, x[0]), "text": text + "; the curve starts after it" * (path not in ends)}
                    for path, text in breaks.items()
                ]
                charts[metric].append({"key": each.id, "x": x, "y": y, "marks": marks, "source": source})
        return answer([{"title": metric, "lines": lines} for metric, lines in charts.items() if lines])

    return await in_thread(gather)


def _breaks(site: Site, job: Job) -> dict[str, str]:
    """What cut each attempt short, by the path of its metrics."""
    return {
        site.launch(each.launch).stream_path(each.number, 0, "metrics"): f"attempt {each.number}: {each.reason}"
        for each in job.attempts
        if each.outcome is Outcome.INTERRUPTED or (each.outcome and each is not job.attempts[-1] and each.reason)
    }


@functools.lru_cache(2 * MOST_OVERLAID)
def _thinned(streams: tuple[Stream, ...], names: tuple[str, ...], points: int) -> dict[str, tuple[Any, ...]]:
    """Steps, values with None for what cannot be drawn, where each attempt ended, and where it all came from."""
    found = {}
    for name, curve in curves.read_curves([path for path, _ in streams], names).items():
        kept = curves.thinned(curve, points)
        values = [y if abs(y := curve.values[index]) < LARGEST else None for index in kept]
        source = provenance(curve.source, curve.origin, curve.line)
        found[name] = ([curve.steps[index] for index in kept], values, curve.ends, source)
    return found


@router.get("/data/usage")
async def usage(job: NamedJob, site: Given[Site]) -> Response:
    streams = usage_streams(site, job)
    marks: list[Mark] = [
        {"x": each.ended_at, "text": f"attempt {each.number}: {each.reason}"}
        for each in job.attempts[:-1]
        if each.ended_at and each.started_at
    ]
    return await in_thread(lambda: answer(_usage_charts(streams, marks)))


def _usage_charts(streams: dict[tuple[int, int], Stream], marks: list[Mark]) -> list[dict[str, object]]:
    lines: defaultdict[str, dict[str, Line]] = defaultdict(dict)
    several = any(rank for _, rank in streams)
    for (_, rank), (path, _) in streams.items():
        node = f"rank {rank}" if several else ""
        samples: defaultdict[tuple[str, str], list[tuple[float, float]]] = defaultdict(list)
        for sample, _ in read_lines(path):
            values = {("CPU", node): sample.get("cpus"), ("Memory", node): sample.get("memory")}
            for index, (busy, memory) in sample.get("gpus", {}).items():
                gpu = f"{node} GPU {index}".strip()
                values |= {("GPU", gpu): busy, ("GPU memory", gpu): memory}
            for key, value in values.items():
                if value is not None:
                    samples[key].append((sample["at"], value))
        for (title, label), points in samples.items():
            line = lines[title].setdefault(label, {"key": label, "x": [], "y": [], "marks": marks})
            step = math.ceil(len(points) / _OVERLAID_POINTS)
            summary = max if title not in _UNITS else statistics.fmean  # it is the peak that runs out of memory
            for start in range(0, len(points), step):
                line["x"].append(points[start][0])
                line["y"].append(round(summary([value for _, value in points[start : start + step]]), 3))
            line["x"].append(points[-1][0])
            line["y"].append(None)  # a gap until the next attempt
    return [
        {"title": title, "unit": _UNITS.get(title, "bytes"), "lines": list(each.values())}
        for title, each in lines.items()
    ]
