"""What a job that does nothing asks of a cluster's shared file system."""

import time
from collections.abc import Iterator

from benchmarks.bench import Bench, Skipped
from benchmarks.report import Figure, Row
from tests.e2e.clusters import slurm_provider
from tests.lab import SlurmLab, missing
from tests.lab.tracing import path_calls


class Rate(Figure):
    show = staticmethod("{:.2f} a second".format)


def measure(bench: Bench) -> Iterator[Row]:
    if reason := missing("netfs"):
        raise Skipped(reason)
    with bench.monkey_in(lambda: SlurmLab(netfs=30), "slurm") as monkey:
        monkey.set_providers(slurm_provider(monkey.lab, poll="30s"))
        monkey.until_state(job := monkey.submit("sleep", "3600"), "running")
        node = monkey.lab.nodes[monkey.info(job)["attempts"][0]["node"]]
        time.sleep(10)
        on_node, _ = _rates(node, monkey.lab.login, bench.pick(60, 10))
        yield Row("A job that has slept for 10 s: path calls on its node", Rate([on_node]), {}, 1)
        if not bench.quick:
            time.sleep(110)
            on_node, on_login = _rates(node, monkey.lab.login, 240)
            parts = {"its node": Rate([on_node]), "the login node": Rate([on_login])}
            yield Row("The same after 3 minutes, on all nodes", Rate([on_node + on_login]), parts, 1)


def _rates(node, login, seconds: float) -> tuple[float, float]:
    with path_calls(node) as on_node, path_calls(login) as on_login:
        time.sleep(seconds)
    return len(on_node) / seconds, len(on_login) / seconds
