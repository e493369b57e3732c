"""Run one contender's driver in a box of its own, then watch what it left running."""

import contextlib
import json
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from benchmarks.bench import Bench, Skipped, T
from benchmarks.peers.drivers.clocks import Results
from tests.harness import Monkey
from tests.lab import Lab, LabError, SlurmLab
from tests.lab.paths import CACHE
from tests.lab.process import ENV

NAMES = {
    "monkey": "Monkey",
    "task-spooler": "task-spooler",
    "hyperqueue": "HyperQueue",
    "submitit": "submitit",
    "slurm": "Slurm",
    "ray": "Ray Jobs",
    "dstack": "dstack",
    "skypilot": "SkyPilot",
}
_WITH_NO_PYTHON_OF_THEIR_OWN = ("monkey", "task-spooler", "slurm")
_QUIETLY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this keeps it from looking for a route out
    "SKYPILOT_DISABLE_USAGE_COLLECTION": "1",
    "DSTACK_DEFAULT_CREDS_DISABLED": "1",
    "GPUHUNT_CATALOG_URL": "http://127.0.0.1:9",  # dstack's price lists, which it thus never holds in memory
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ACCESS_KEY_ID": "dummy",
    "AWS_SECRET_ACCESS_KEY": "dummy",
    "NO_GCE_CHECK": "true",
    "DO_NOT_TRACK": "1",
}
_TIMEOUT = 300


@dataclass
class Idle:
    processes: int
    resident: int
    proportional: int  # with each shared page divided among those that share it
    load: float  # of one core


@dataclass
class Outcome:
    name: str
    results: Results = field(default_factory=lambda: Results(quick=False))
    idle: Idle | None = None
    trouble: str = ""


def run(name: str, bench: Bench) -> Outcome:
    outcome = Outcome(NAMES[name])
    python = Path(sys.executable) if name in _WITH_NO_PYTHON_OF_THEIR_OWN else CACHE / f"peers/{name}/bin/python"
    if (failed := CACHE / f"peers/{name}.failed").exists():
        outcome.trouble = f"could not be installed: {_last_line(failed.read_text())}"
    elif not python.exists():
        outcome.trouble = "is not installed: run `make bench-peers`"
    else:
        try:
            with bench.monkey_in(*((SlurmLab, "slurm") if name == "slurm" else (Lab, "ssh"))) as place:
                place.set_providers({"name": "local", "type": "local", "cpus": 2})
                already = {each.pid for each in place.lab.processes()}
                _drive(name, python, place, outcome, bench.quick)
                if not outcome.trouble:
                    outcome.idle = _at_rest(place.lab, already, bench.quick)
        except (Skipped, LabError, subprocess.TimeoutExpired) as error:
            outcome.trouble = f"could not be run: {_last_line(str(error))}"
    return outcome


def _drive(name: str, python: Path, place: Monkey, outcome: Outcome, quick: bool) -> None:
    home, log = place.home.parent, place.home.parent / "driver.log"
    env = {
        **ENV,
        **_QUIETLY,
        "PATH": f"{python.parent}:{ENV['PATH']}",
        "PYTHONPATH": str(Path(__file__).parents[2]),
        "HOME": str(home),
        "TMPDIR": str(home),
        "MONKEY_HOME": str(place.home),
        "BENCH_SHARED": str(getattr(place.lab, "shared", home)),
    }
    driver = ["-m", "benchmarks.peers.drivers", f"on_{name.replace('-', '_')}", home / "results", *["--quick"] * quick]
    with log.open("w") as said:
        how = {"stdin": subprocess.DEVNULL, "stdout": said, "stderr": said, "timeout": _TIMEOUT}
        done = subprocess.run([*place.prefix, python, *driver], cwd=place.project, env=env, **how)
    with contextlib.suppress(FileNotFoundError):
        outcome.results = Results(**json.loads((home / "results").read_text()))
    if done.returncode:
        print(log.read_text()[-3000:], file=sys.stderr)
        outcome.trouble = f"failed: {_last_line(log.read_text())}"


def _at_rest(lab: Lab, already: set[int], quick: bool) -> Idle:
    def servers() -> list[int]:
        if isinstance(lab, SlurmLab):  # the controller and the one node that was used
            found = [*lab.login.processes(root=True), *lab.nodes["n1"].processes(root=True)]
            return [each.pid for each in found if each.command.startswith(("slurm", "munged"))]
        return [each.pid for each in lab.processes() if each.pid not in already]

    def load(seconds: float) -> float:
        before = _cpu_times(servers())
        time.sleep(seconds)
        return sum(used - before.get(pid, 0) for pid, used in _cpu_times(servers()).items()) / seconds

    for _ in range(1 if quick else 8):  # until it has tidied up after the work
        if load(1.5) < 0.15:
            break
    used = load(1 if quick else 5)
    memory = list(_of_each(servers(), psutil.Process.memory_full_info).values())
    return Idle(len(memory), sum(each.rss for each in memory), sum(each.pss for each in memory), used)


def _cpu_times(pids: list[int]) -> dict[int, float]:
    return _of_each(pids, lambda process: process.cpu_times().user + process.cpu_times().system)


def _of_each(pids: list[int], ask: Callable[[psutil.Process], T]) -> dict[int, T]:
    answers = {}
    for pid in pids:
        with contextlib.suppress(psutil.NoSuchProcess):
            answers[pid] = ask(psutil.Process(pid))
    return answers


def _last_line(text: str) -> str:
    return (text.strip().splitlines() or ["it said nothing"])[-1][:200]
