"""One run on a Ray that is up: its parts put together, and its result."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from functools import partial

import ray

from monkey import UsageError
from monkey.train.driver.checkpoints import Checkpoint, Disk
from monkey.train.driver.loop import Driver
from monkey.train.results import Result, Sample
from monkey.train.servers.service import Context, Lone, Service, Stateless
from monkey.train.servers.zookeeper import private_zookeeper
from monkey.train.settings import Plan, Task
from monkey.train.workers.evaluator import Evaluator

_IDLE_WORKER = 150 << 20  # bytes; less than PyTorch and Ray take to be imported


def run(
    task: Task,
    plan: Plan,
    start: Checkpoint,
    disk: Disk | None,
    evaluator: Evaluator,
    zookeeper: str | None,
    listeners: list[Callable[[Sample], None]],
) -> Result:
    _check_room(plan, ray.cluster_resources())
    with _service_for(plan, zookeeper) as make_service:
        with contextlib.closing(Driver(task, plan, start, disk, evaluator)) as driver:
            driver.sampler.listeners = listeners
            driver.assemble(make_service)
            with _warned(driver):
                driver.train()
                driver.save()
            if driver.signal:
                raise KeyboardInterrupt if driver.signal == signal.SIGINT else SystemExit(128 + driver.signal)
            driver.take_last_sample()
        return _result(plan, start, driver, evaluator)


def _check_room(plan: Plan, resources: dict[str, float]) -> None:
    if plan.gpus * plan.workers > (gpus := resources.get("GPU", 0)):
        raise UsageError(f"{plan.workers} workers with {plan.gpus:g} GPUs each need more than Ray's {gpus:g}.")
    if plan.workers > (most := max(1, resources["memory"] // _IDLE_WORKER)):
        raise UsageError(f"Ray's memory would not hold {plan.workers} workers, even idle. Ask for {most:.0f} at most.")


@contextlib.contextmanager
def _service_for(plan: Plan, zookeeper: str | None) -> Iterator[Callable[[Context], Service]]:
    if plan.strategy.recovery != "chain":
        yield Stateless if plan.strategy.recovery == "stateless" else Lone
        return
    from monkey.train.servers.chain import Chain  # only this needs kazoo
    from monkey.train.servers.membership import Meeting, Membership

    host = ray.util.get_node_ip_address()
    with contextlib.nullcontext(zookeeper) if zookeeper else private_zookeeper(host) as address:
        meeting = Meeting(address)
        with contextlib.closing(Membership(meeting)) as membership:
            try:
                yield partial(Chain, meeting=meeting, membership=membership)
            finally:
                membership.clear()


@contextlib.contextmanager
def _warned(driver: Driver) -> Iterator[None]:
    """SIGTERM is how a job hears that it is being preempted. It and the first Ctrl-C wait for a checkpoint."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def note(number: int, _: object) -> None:
        driver.signal = number
        signal.signal(signal.SIGINT, before[signal.SIGINT])

    before = {number: signal.getsignal(number) or signal.SIG_DFL for number in (signal.SIGINT, signal.SIGTERM)}
    for number in before:
        signal.signal(number, note)
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _result(plan: Plan, start: Checkpoint, driver: Driver, evaluator: Evaluator) -> Result:
    stats, timeline = driver.stats, driver.sampler.timeline
    score = evaluator.examine(driver.state.value)
    spans = [(outage.start, outage.end) for outage in stats.outages]
    for outage, span in zip(stats.outages, spans, strict=True):
        outage.worker_busy = stats.busy(span)
    return Result(
        model=evaluator.model,
        experiment=plan.experiment,
        consistency=plan.strategy.consistency,
        recovery=plan.strategy.recovery,
        workers=plan.workers,
        seed=plan.seed,
        seconds=driver.seconds,
        steps=stats.step,
        resumed_from_step=start.state.step or None,
        final_accuracy=score.accuracy,
        final_loss=score.loss,
        kills=sum(outage.injected for outage in stats.outages),
        worker_deaths=driver.pool.deaths,
        updates_applied=stats.updates_applied,
        updates_lost=stats.updates_lost,
        stall_seconds=[outage.end - outage.start for outage in stats.outages if outage.injected],
        gradients_computed=stats.gradients_computed,
        gradients_applied=stats.gradients_applied,
        gradients_lost=stats.gradients_lost,
        backlog_peak=driver.feed.backlog.peak,
        backlog_peak_bytes=driver.feed.backlog.peak_bytes,
        zookeeper_reads=timeline[-1].zookeeper_reads,
        zookeeper_writes=timeline[-1].zookeeper_writes,
        worker_busy=stats.busy((0, driver.seconds)),
        worker_busy_before=stats.busy((0, spans[0][0] if spans else driver.seconds)),
        worker_busy_during=stats.busy(*spans),
        cpu_seconds=timeline[-1].cpu_seconds,
        peak_memory_bytes=max(sample.memory_bytes for sample in timeline),
        outages=stats.outages,
        timeline=timeline,
    )
