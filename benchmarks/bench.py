"""What every benchmark uses: a throwaway home and project, and clocks."""

import compileall
import contextlib
import importlib
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

from benchmarks.report import MB, Figure
from monkey.client.api.waiting import wait_for
from monkey.client.connection.client import Client
from monkey.common.home import Home
from tests.harness import Monkey
from tests.lab import SshLab, missing
from tests.lab.base import Lab

T = TypeVar("T")

CLOCK = ["date", "+%s.%N"]  # a job whose first instruction says when it ran


class Skipped(Exception):
    """The benchmark cannot run on this computer, and this is why."""


class Start(NamedTuple):
    """Seconds from starting `monkey run`."""

    returned: float
    first_instruction: float


@dataclass(frozen=True)
class Bench:
    quick: bool
    keep: Path | None = None

    def pick(self, full: T, quick: T) -> T:
        return quick if self.quick else full

    def repeat(self, measure: Callable[[], float], times: int = 21) -> Figure:
        """The first call warms up, and is not counted."""
        return Figure([measure() for _ in range(1 + self.pick(times, 2))][1:])

    @contextlib.contextmanager
    def folder(self, name: str) -> Iterator[Path]:
        """For what is slow to make. With `keep`, it is as the last run left it."""
        with tempfile.TemporaryDirectory(prefix="monkey-bench-") as scratch:
            folder = Path(self.keep or scratch, name).resolve()
            folder.mkdir(parents=True, exist_ok=True)
            yield folder

    @contextlib.contextmanager
    def monkey(self, hosts: int = 0, **ssh_settings: object) -> Iterator[Monkey]:
        """A new home and a small git project. `local` has two slots; `hosts` adds the ssh provider `lab`."""
        if hosts and (reason := missing("ssh")):
            raise Skipped(reason)
        with contextlib.ExitStack() as stack:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="monkey-bench-"))
            lab = stack.enter_context(SshLab(hosts)) if hosts else None
            monkey = stack.enter_context(Monkey(folder, lab))
            providers = [{"name": "local", "type": "local", "cpus": 2}]
            if lab:
                reach = {"hosts": list(lab.hosts), "ssh_config": lab.ssh_config}
                providers.append({"name": "lab", "type": "ssh", **reach, **ssh_settings})
            monkey.set_providers(*providers)
            _make_project(monkey)
            yield monkey

    @contextlib.contextmanager
    def monkey_in(self, kind: type[Lab], part: str) -> Iterator[Monkey]:
        """The same project, on the laptop of another kind of lab, and no provider yet."""
        if reason := missing(part):
            raise Skipped(reason)
        with (
            tempfile.TemporaryDirectory(prefix="monkey-bench-") as folder,
            kind() as lab,
            Monkey(folder, lab) as monkey,
        ):
            _make_project(monkey)
            yield monkey


def _make_project(monkey: Monkey) -> None:
    monkey.write("job.yml", "name: bench\nproject_name: bench\nresources: {cpus: 1}\n")
    monkey.write(".gitignore", "/data\n")
    for number in range(20):
        monkey.write(f"package/module_{number}.py", f"VALUE = {number}\n" * 200)
    git = ["git", "-c", "user.name=Bench", "-c", "user.email=bench@example.invalid", "-c", "commit.gpgsign=false"]
    for words in (["init"], ["add", "."], ["commit", "--no-verify", "-m", "Start"]):
        subprocess.run([*git, *words], cwd=monkey.project, check=True, capture_output=True)


def compile_monkey() -> None:
    """As an install would."""
    for package in ("monkey", "monkeycli"):
        compileall.compile_dir(Path(importlib.import_module(package).__file__).parent, quiet=1)


def need(program: str) -> None:
    if not shutil.which(program):
        raise Skipped(f"{program} is not installed")


def directly(monkey: Monkey, *argv: object, input: str = "") -> str:
    """Run a baseline where Monkey's own commands run, and return what it prints."""
    words = [*monkey.prefix, *map(str, argv)]
    how = {"cwd": monkey.project, "env": monkey.env, "input": input, "text": True}
    return subprocess.run(words, stdout=subprocess.PIPE, check=True, **how).stdout


def duration(work: Callable[..., object], *arguments: object, **keywords: object) -> float:
    began = time.perf_counter()
    work(*arguments, **keywords)
    return time.perf_counter() - began


def finish(monkey: Monkey, job: str) -> None:
    """Wait for success in one blocking request: polling would take the CPU from what is being measured."""
    (ended,) = wait_for(Client(Home(str(monkey.home)), autostart=False), [job], timeout=3600)
    assert ended["state"] == "succeeded", f"{job} is {ended['state']}: {ended['reason']}{monkey.story()}"


def time_start(monkey: Monkey, *options: str) -> Start:
    began = time.time()
    job = monkey.submit(*options, *CLOCK)
    returned = time.time()
    finish(monkey, job)
    return Start(returned - began, float(monkey.log(job)) - began)


def time_direct_start(monkey: Monkey, *through: object) -> float:
    began = time.time()
    return float(directly(monkey, *through, *CLOCK)) - began


def make_dataset(monkey: Monkey, files: int) -> list[Path]:
    """`data/`, of random files of 1 MB, at rest: files written a moment ago are never trusted to a stat cache."""
    paths = [monkey.write(f"data/{number:04}.bin", os.urandom(MB)) for number in range(files)]
    os.sync()
    time.sleep(3)
    return paths
