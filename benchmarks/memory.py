"""Resident memory at rest, and its peak while a large file or log passes through."""

import contextlib
import re
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil

from benchmarks.bench import Bench, directly, finish, time_start
from benchmarks.report import GB, MB, Bytes, Row, Share, size
from tests.harness import Monkey

_ROLES = ("core", "agent", "runner", "client")
_NOISE = 10 * MB


def idle(bench: Bench) -> Iterator[Row]:
    with bench.monkey() as monkey:
        for _ in range(bench.pick(20, 1)):
            time_start(monkey)
        time.sleep(bench.pick(5, 1))
        found = list(_processes(monkey))
        assert sorted(role for role, _ in found) == ["agent", "core"], found
        processes = [psutil.Process(pid) for _, pid in found]
        share = cpu_share(processes, bench.pick(20, 1))
        held = [each.memory_full_info() for each in processes]
        bare = directly(monkey, sys.executable, "-c", "print(open('/proc/self/status').read())")
    baseline = {"a bare Python": Bytes([_kernel_figure(bare, "VmRSS")])}
    yield Row("an idle core and agent: resident memory", Bytes([sum(each.rss for each in held)]), baseline, 80 * MB)
    yield Row("the same, with shared pages counted once", Bytes([sum(each.pss for each in held)]), {}, 80 * MB)
    yield Row("an idle core and agent: CPU", share, {}, 0.01)


def moving_here(bench: Bench) -> Iterator[Row]:
    return _moving(bench, hosts=0)


def moving_over_ssh(bench: Bench) -> Iterator[Row]:
    return _moving(bench, hosts=1)


def _moving(bench: Bench, hosts: int) -> Iterator[Row]:
    amounts = bench.pick((100 * MB, 10 * GB), (10 * MB, 50 * MB))
    for kind, moves in (("file", [_send_data, _fetch_output]), ("log", [_read_log])):
        small, large = Counter(), Counter()
        for peaks, amount in zip((small, large), amounts, strict=True):
            for move in moves:  # each in a new home, which keeps the disk needed to a few copies
                with bench.monkey(hosts) as monkey, watching(monkey, peaks):
                    move(monkey, ["-p", "lab" if hosts else "local"], amount)
        for role in _ROLES:
            assert small[role] and large[role], f"no {role} was seen"
            work = f"{'ssh: ' * hosts}peak memory of the {role}, {size(amounts[1])} {kind}"
            baseline = {f"with {size(amounts[0])}": Bytes([small[role]])}
            yield Row(work, Bytes([large[role]]), baseline, small[role] + _NOISE, f"+ {size(_NOISE)}")


def _send_data(monkey: Monkey, options: list[str], amount: int) -> None:
    with monkey.write("data/large").open("wb") as file:
        file.truncate(amount)
    finish(monkey, monkey.submit(*options, "--data", "data", f"test $(wc -c < data/large) -eq {amount}"))


def _fetch_output(monkey: Monkey, options: list[str], amount: int) -> None:
    job = monkey.submit(*options, f"head -c {amount} /dev/zero > large")
    finish(monkey, job)
    assert (monkey.output(job) / "large").stat().st_size == amount


def _read_log(monkey: Monkey, options: list[str], amount: int) -> None:
    line = f"yes 'step 1000, loss 0.123' | head -c {amount}; sleep 1"
    client = monkey.start("run", "-f", *options, line, stderr=subprocess.DEVNULL)
    assert sum(map(len, iter(lambda: client.stdout.read(1 << 20), b""))) == amount
    assert client.wait() == 0


@contextlib.contextmanager
def watching(monkey: Monkey, peaks: Counter, every: float = 0.02) -> Iterator[None]:
    """Raise `peaks` to the kernel's high-water mark of the largest process in each role."""
    done = threading.Event()

    def look() -> None:
        for role, pid in _processes(monkey):
            peaks[role] = max(peaks[role], peak_memory(pid))

    watcher = threading.Thread(target=_repeat_until, args=(look, done, every))
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
    look()


def _repeat_until(work: Callable[[], None], done: threading.Event, every: float) -> None:
    while not done.wait(every):
        work()


def _processes(monkey: Monkey) -> Iterator[tuple[str, int]]:
    remote = monkey.lab.hosts["h1"].processes() if monkey.lab else []
    for pid in [each.pid for each in [*monkey.processes(), *remote]]:
        with contextlib.suppress(psutil.Error):
            if role := _role(psutil.Process(pid), monkey.argv()[-1]):
                yield role, pid


def _role(process: psutil.Process, program: str) -> str | None:
    argv = process.cmdline()
    if "monkey.core" in argv:
        return "core"
    if "monkey-agent" in argv:  # a runner is a fork of the agent
        return "runner" if process.parent().cmdline() == argv else "agent"
    return "client" if program in argv[:2] else None


def cpu_share(processes: list[psutil.Process], seconds: float) -> Share:
    def used() -> float:
        return sum(sum(each.cpu_times()[:2]) for each in processes)

    before, began = used(), time.monotonic()
    time.sleep(seconds)
    return Share([(used() - before) / (time.monotonic() - began)])


def peak_memory(pid: int) -> int:
    return _kernel_figure(_status(pid), "VmHWM")


def _status(pid: int) -> str:
    try:
        return Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return ""


def _kernel_figure(status: str, name: str) -> int:
    """0 for a process that has ended."""
    found = re.search(rf"{name}:\s*(\d+) kB", status)
    return int(found[1]) * 1024 if found else 0
