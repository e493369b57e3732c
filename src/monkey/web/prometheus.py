"""`/metrics`. No label holds free text, but for a bounded number of running jobs' names and metrics."""

import itertools
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from fastapi import APIRouter, Response
from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.exposition import generate_latest

from monkey import __version__
from monkey.core.api.common import Given
from monkey.core.jobs.model import Outcome, State
from monkey.core.launches.reconciler import Reconciler
from monkey.core.launches.registry import Registry
from monkey.core.results.machine_views import MachineViews
from monkey.core.store.job_store import JobStore
from monkey.core.store.text import storable
from monkey.spec.sweeps import ranking
from monkey.web.totals import BUCKETS, CAUSES, Key, Totals

router = APIRouter()

MOST_JOBS = 100
MOST_METRICS = 20  # of each

Samples = Iterable[tuple[Any, ...]]  # the labels' values, then the number


@router.get("/metrics")
async def metrics(
    store: Given[JobStore],
    registry: Given[Registry],
    reconciler: Given[Reconciler],
    machine_views: Given[MachineViews],
    totals: Given[Totals],
) -> Response:
    families = [
        _gauge("info", "The core's version.", "version", [(__version__, 1)]),
        *_queue(store, registry),
        *_machines(machine_views.providers()),
        *_history(totals.current(), registry.current),
        *_running(store, reconciler),
    ]
    return Response(generate_latest(_Collected(families)), media_type="text/plain; version=0.0.4")


class _Collected(list[Metric]):
    def collect(self) -> Iterable[Metric]:
        return self


def _gauge(name: str, meaning: str, labels: str, samples: Samples) -> Metric:
    family = GaugeMetricFamily(f"monkey_{name}", meaning, labels=labels.split())
    for *values, number in samples:
        if number is not None:
            family.add_metric([str(storable(value))[:100] for value in values], number)
    return family


def _queue(store: JobStore, registry: Registry) -> Iterator[Metric]:
    counts, now = store.history.counts(), time.time()
    yield _gauge("jobs", "Stored jobs in each state.", "state", ((each.value, counts.get(each, 0)) for each in State))
    lengths, oldest = Counter(dict.fromkeys(registry.current, 0)), dict.fromkeys(registry.current, now)
    for job in store.active.values():
        if job.state is State.QUEUED:
            provider = job.live.allocation.provider if job.live else job.needs.places[0][0]
            lengths[provider] += 1
            since = (job.attempts and job.attempts[-1].ended_at) or job.created_at
            oldest[provider] = min(oldest.get(provider, now), since)
    yield _gauge("queue_jobs", "Queued jobs, by the provider that they prefer.", "provider", lengths.items())
    waits = ((provider, now - since) for provider, since in oldest.items())
    yield _gauge("queue_oldest_seconds", "The longest wait of a job that is queued now.", "provider", waits)


def _machines(providers: Sequence[Mapping[str, Any]]) -> Iterator[Metric]:
    def of_each(key: str) -> Samples:
        return ((each["name"], each[key]) for each in providers)

    def by_use(total: Any, free: str) -> Iterator[tuple[str, str, float]]:
        for provider in providers:
            reached = [each for each in provider["instances"] if each["state"] != "unreachable"]
            unused = sum(each[free] for each in reached)
            yield provider["name"], "free", unused
            yield provider["name"], "used", sum(map(total, reached)) - unused

    states = Counter({(each["name"], state): 0 for each in providers for state in ("idle", "busy", "unreachable")})
    states.update((each["name"], machine["state"]) for each in providers for machine in each["instances"])
    yield _gauge("provider_jobs", "Jobs that hold a place on the provider.", "provider", of_each("jobs"))
    yield _gauge("machines", "Machines in each state.", "provider state", ((*key, n) for key, n in states.items()))
    yield _gauge("cpus", "CPUs of machines that answer.", "provider state", by_use(lambda m: m["cpus"], "cpus_free"))
    gpus = by_use(lambda machine: len(machine["gpus"]), "gpus_free")
    yield _gauge("gpus", "GPUs of machines that answer; other people's count as used.", "provider state", gpus)
    spent, price = ([(name, number or 0) for name, number in of_each(key)] for key in ("spent", "price"))
    yield _gauge("spent_dollars", "Estimated cost so far.", "provider", spent)
    yield _gauge("price_dollars_per_hour", "Estimated price of the machines that exist now.", "provider", price)
    yield _gauge("budget_dollars", "The budget, where there is one.", "provider", of_each("budget"))


def _history(counts: Counter[Key], current: Iterable[str]) -> Iterator[Metric]:
    ended = CounterMetricFamily("monkey_attempts", "Attempts that have ended.", labels=["provider", "outcome"])
    interrupted = CounterMetricFamily("monkey_interruptions", "Interrupted attempts.", labels=["provider", "cause"])
    latency = HistogramMetricFamily(
        "monkey_start_latency_seconds", "From a job's submit to its command's first start.", labels=["provider"]
    )
    for provider in sorted({*current, *(name for _, name, _ in counts)}):
        for outcome in Outcome:
            ended.add_metric([provider, outcome.value], counts["ended", provider, outcome.value])
        for cause in CAUSES:
            interrupted.add_metric([provider, cause], counts["interrupted", provider, cause])
        within = itertools.accumulate(counts["started", provider, str(index)] for index in range(len(BUCKETS) + 1))
        bounds = [*(str(float(bound)) for bound in BUCKETS), "+Inf"]
        latency.add_metric([provider], list(zip(bounds, within, strict=True)), counts["waited", provider, ""] / 1000)
    yield from (ended, interrupted, latency)


def _running(store: JobStore, reconciler: Reconciler) -> Iterator[Metric]:
    """The oldest jobs keep their series, so that a stream of short ones makes few."""
    live = reconciler.open_launches()
    running = sorted({(job.serial, job.id) for job, _ in live if job.state is State.RUNNING})
    samples: dict[tuple[str, str, str], float] = {}
    left_out = 0
    for index, job in enumerate(each for each in store.history.results_of([i for _, i in running]) if each["metrics"]):
        kept = list(job["metrics"].items())[: MOST_METRICS if index < MOST_JOBS else 0]
        left_out += len(job["metrics"]) - len(kept)
        samples |= {(job["id"], job["name"], name[:100]): ranking.number(value) for name, value in kept}
    latest = ((*labels, value) for labels, value in samples.items())
    yield _gauge("job_metric", "The latest value of a running job's metric.", "id name metric", latest)
    yield _gauge("job_metrics_left_out", "Running jobs' metrics beyond the limits.", "", [(left_out,)])
