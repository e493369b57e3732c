"""Jobs on the test lab's real Slurm and Kubernetes."""

import json
import time
import uuid
from collections.abc import Callable, Iterator

from benchmarks.bench import CLOCK, Bench, directly, duration, time_start
from benchmarks.report import Figure, Row
from tests.e2e.clusters import kube_provider, slurm_provider
from tests.harness import Monkey, until
from tests.lab import KubeLab, SlurmLab


def slurm(bench: Bench) -> Iterator[Row]:
    with bench.monkey_in(SlurmLab, "slurm") as monkey:
        lab = monkey.lab
        monkey.set_providers(slurm_provider(lab, poll="30s"))
        # Slurm starts jobs on its own beat, so each submit meets it at another moment.
        _, *rounds = [
            (_after(number, lambda: time_start(monkey).first_instruction), _after(number, lambda: _sbatch(monkey)))
            for number in range(1 + bench.pick(11, 2))
        ]
        ours, bare = map(Figure, zip(*rounds, strict=True))
        yield Row("Slurm: monkey run, to first instruction", ours, {"sbatch": bare}, bare.median + 1, "sbatch + 1 s")

        lab.login.run("scontrol update partition=main state=down", root=True)
        count = bench.pick(1000, 20)
        array = ["sbatch", f"--array=0-{count - 1}", "--wrap=true"]
        ours = Figure([_hand_over(monkey, count) for _ in range(bench.pick(3, 1))])
        bare = Figure([duration(directly, monkey, *array) for _ in range(bench.pick(3, 1))])
        yield Row(f"Slurm: a sweep of {count:,} trials in its queue", ours, {"sbatch --array": bare}, 5)


def _after(number: int, measure: Callable[[], float]) -> float:
    time.sleep(1 + number * 0.37 % 1)
    return measure()


def _sbatch(monkey: Monkey) -> float:
    """As the user whom Monkey logs in as, and with no ssh in between."""
    path, began = monkey.lab.shared / uuid.uuid4().hex, time.time()
    monkey.lab.login.run(f"sbatch --output={path} --wrap='{' '.join(CLOCK)}'")
    return float(until(lambda: path.exists() and path.read_text())) - began


def _hand_over(monkey: Monkey, count: int) -> float:
    """Slurm keeps a time of submission in whole seconds, so its log of that request is watched instead."""
    log = monkey.lab.login.path("/var/log/slurmctld.log")
    before, began = log.read_text().count("_slurm_rpc_submit_batch_job"), time.perf_counter()
    sweep = monkey("sweep", "-P", f"n=1..{count}", "echo {n}").stdout.strip()
    took = 0.0
    while len(monkey.lab.login.run("squeue --noheader --array").stdout.splitlines()) < count:
        while (calls := log.read_text().count("_slurm_rpc_submit_batch_job")) == before:
            time.sleep(0.02)
        before, took = calls, time.perf_counter() - began
    took = took or time.perf_counter() - began
    monkey("cancel", sweep)
    until(lambda: not monkey.lab.login.run("squeue --noheader").stdout, "the queue to empty")
    return took


def kubernetes(bench: Bench) -> Iterator[Row]:
    with bench.monkey_in(KubeLab, "kubernetes") as monkey:
        monkey.set_providers(kube_provider(monkey.lab))
        _, *rounds = [
            (_after(number, lambda: _submit(monkey)), _after(number, lambda: _apply(monkey)))
            for number in range(1 + bench.pick(7, 2))
        ]
    ours, bare = map(Figure, zip(*rounds, strict=True))
    work = "Kubernetes: monkey run, to first instruction"
    yield Row(work, ours, {"kubectl apply": bare}, bare.median + 1, "kubectl apply + 1 s")


def _submit(monkey: Monkey) -> float:
    """BusyBox's `date` has no fractions, so the clock is a file's."""
    name, began = uuid.uuid4().hex, time.time()
    monkey.run("touch", f"/shared/{name}")
    return (monkey.lab.volume / name).stat().st_mtime - began


def _apply(monkey: Monkey) -> float:
    lab, name = monkey.lab, f"bare-{uuid.uuid4().hex}"
    container = {"name": "job", "image": "localhost/python:lab", "command": ["touch", f"/shared/{name}"]}
    pod = {
        "restartPolicy": "Never",
        "containers": [{**container, "volumeMounts": [{"name": "shared", "mountPath": "/shared"}]}],
        "volumes": [{"name": "shared", "persistentVolumeClaim": {"claimName": lab.claim}}],
    }
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": {"template": {"spec": pod}}}
    began = time.time()
    lab.kubectl("apply -f -", input=json.dumps(job))
    until((lab.volume / name).exists)
    lab.kubectl(f"delete job {name}")
    return (lab.volume / name).stat().st_mtime - began
