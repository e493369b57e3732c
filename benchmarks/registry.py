"""The benchmarks by name. Each takes a `Bench` and yields rows of the table."""

from collections.abc import Callable, Iterator

from benchmarks import (
    bucket,
    clusters,
    commands,
    data,
    files,
    interactive,
    memory,
    metrics,
    remote,
    scale,
    shared,
    start,
    sweep,
    table,
    threads,
    throughput,
    web,
)
from benchmarks.bench import Bench
from benchmarks.report import Row

BENCHMARKS: dict[str, Callable[[Bench], Iterator[Row]]] = {
    "start": start.measure,
    "commands": commands.measure,
    "throughput": throughput.measure,
    "queue": scale.long_queue,
    "fleet": scale.fleet,
    "sweep": sweep.measure,
    "table": table.measure,
    "threads": threads.measure,
    "metrics": metrics.measure,
    "reading": metrics.reading,
    "web": web.measure,
    "data": data.measure,
    "files": files.measure,
    "ssh-files": files.over_ssh,
    "idle": memory.idle,
    "memory": memory.moving_here,
    "ssh-start": remote.start,
    "ssh-data": remote.data,
    "ssh-preempt": remote.preempt,
    "ssh-memory": memory.moving_over_ssh,
    "ssh-interactive": interactive.measure,
    "gang": remote.gang,
    "bucket": bucket.measure,
    "slurm": clusters.slurm,
    "kubernetes": clusters.kubernetes,
    "shared": shared.measure,
}
