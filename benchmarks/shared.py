"""What a job that does nothing asks of a cluster's shared file system."""

import contextlib
import time
from collections.abc import Iterator

from benchmarks.bench import Bench, Skipped
from benchmarks.report import Figure, Row
from tests.e2e.clusters import slurm_provider
from tests.harness import until
from tests.lab import SlurmLab, missing
from tests.lab.tracing import path_calls

JOBS = 8  # all that the lab's nodes have room for


class Rate(Figure):
    show = staticmethod("{:.2f} a second".format)


def measure(bench: Bench) -> Iterator[Row]:
    if reason := missing("netfs"):
        raise Skipped(reason)
    with bench.monkey_in(lambda: SlurmLab(netfs=30), "slurm") as monkey:
        lab = monkey.lab
        monkey.set_providers(slurm_provider(lab, poll="30s"))
        monkey("sweep", "-P", f"n=1..{JOBS}", "sleep 3600 # {n}")
        until(lambda: [job["state"] for job in monkey.jobs()] == ["running"] * JOBS, "all trials to run")
        time.sleep(10)
        on_nodes, _ = _rates(lab, bench.pick(60, 10))
        yield Row("Path calls of a job that has slept for 10 s, on its node", Rate([on_nodes]), {}, 1)
        if not bench.quick:
            time.sleep(110)
            on_nodes, on_login = _rates(lab, 180)
            parts = {"its node": Rate([on_nodes]), "its share of the login node's": Rate([on_login])}
            yield Row(
                f"The same after 3 minutes, on all nodes, as one of {JOBS}", Rate([on_nodes + on_login]), parts, 1
            )


def _rates(lab: SlurmLab, seconds: float) -> tuple[float, float]:
    """For each job, on the compute nodes and on the login node."""
    with contextlib.ExitStack() as tracing:
        on_login, *on_nodes = [tracing.enter_context(path_calls(each)) for each in (lab.login, *lab.nodes.values())]
        time.sleep(seconds)
    return sum(map(len, on_nodes)) / seconds / JOBS, len(on_login) / seconds / JOBS
