"""The work that every contender gets, and how it is timed."""

import os
import select
import shlex
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass, field

JOBS = 1000
TRIVIAL = ["sh", "-c", "true"]
_TIMEOUT = 120


def call(*argv: object, input: str = "") -> str:
    done = subprocess.run(list(map(str, argv)), input=input, capture_output=True, text=True, timeout=_TIMEOUT)
    if done.returncode:
        raise RuntimeError(f"`{shlex.join(done.args)}` exited {done.returncode}: {(done.stdout + done.stderr)[-500:]}")
    return done.stdout


def serve(*argv: object, is_up: Callable[[], bool]) -> None:
    """It ends with the box."""
    server = subprocess.Popen(list(map(str, argv)), start_new_session=True)
    until(lambda: server.poll() is not None or is_up(), 0.1)
    if server.returncode is not None:
        raise RuntimeError(f"its server exited {server.returncode}")


def until(condition: Callable[[], object], every: float) -> None:
    deadline = time.monotonic() + _TIMEOUT
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"nothing happened in {_TIMEOUT} s")
        time.sleep(every)


class Stopwatch:
    """`command` is a job that says when it ran, through a FIFO, so that nothing has to poll."""

    def __init__(self) -> None:
        path = os.path.abspath(f"{os.environ['BENCH_SHARED']}/clock-{os.urandom(4).hex()}")
        os.mkfifo(path)
        self._fifo = os.open(path, os.O_RDWR)
        self.command = ["sh", "-c", f"date +%s.%N > {shlex.quote(path)}"]

    def read(self) -> float:
        if not select.select([self._fifo], [], [], _TIMEOUT)[0]:
            raise TimeoutError(f"a job did not start in {_TIMEOUT} s")
        return float(os.read(self._fifo, 100))


@dataclass
class Results:
    quick: bool
    version: str = ""
    bulk: list[dict] = field(default_factory=list)
    samples: dict[str, list[float]] = field(default_factory=dict)  # seconds

    def time_bulk(self, how: str, run: Callable[[int], float | None], jobs: int = JOBS, times: int = 3) -> None:
        """`run` sees that so many jobs succeed. It may return when the last one ended, if it can only hear late."""
        jobs, baseline = (4, 20) if self.quick else (jobs, JOBS)
        ours, xargs, deadline = [], [], time.monotonic() + 25
        for _ in range(1 if self.quick else times):
            xargs.append(_timed(lambda: call("xargs", "-P2", "-n1", *TRIVIAL, input="x\n" * baseline)) / baseline)
            began = time.time()
            ours.append(((run(jobs) or time.time()) - began) / jobs)
            if time.monotonic() > deadline:
                break
        self.bulk.append({"how": how, "jobs": jobs, "each": ours, "xargs": xargs})

    def time_start(self, name: str, submit: Callable[[list[str]], Callable[[], object]], rest: float = 0.1) -> None:
        """`submit` returns a way to wait for the job's end."""
        watch = Stopwatch()

        def once() -> float:
            began = time.time()
            wait = submit(watch.command)
            taken = watch.read() - began
            wait()
            time.sleep(rest)
            return taken

        self._repeat(name, once, seconds=4)

    def time_commands(self, help: list[str], listing: list[str]) -> None:
        self._repeat("help", lambda: _timed(lambda: call(*help)), seconds=2)
        self._repeat("list", lambda: _timed(lambda: call(*listing)), seconds=2)

    def _repeat(self, name: str, measure: Callable[[], float], seconds: float) -> None:
        """From 3 to 21 times, as fit in `seconds`. The first may be cold, which a median can bear."""
        deadline, samples = time.monotonic() + seconds, [measure()]
        while not self.quick and (len(samples) < 3 or (len(samples) < 21 and time.monotonic() < deadline)):
            samples.append(measure())
        self.samples[name] = samples


def _timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began
