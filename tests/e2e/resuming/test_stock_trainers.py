"""The projects in examples/resuming, on the real libraries: no interruption changes their weights or their result."""

import contextlib
import functools
import re
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.e2e.clusters import slurm_provider
from tests.e2e.hosts import provider
from tests.harness import Monkey, until
from tests.lab import SlurmLab, SshLab, require
from tests.lab.frameworks import give_frameworks

pytestmark = [pytest.mark.xdist_group("stock_trainers"), pytest.mark.timeout(1200)]

SLOWLY = {"timeout": 400}
PAST_THE_BEST = 5  # By this epoch, the models that overfit have their best weights behind them.


@dataclass(frozen=True)
class Example:
    name: str
    pause: str = "--pause={}"
    epochs: str = "--epochs={}"

    @property
    def folder(self):
        return Path(__file__).parents[3] / "examples/resuming" / self.name

    @property
    def words(self):
        """What its docstring says to type after `monkey run`."""
        return shlex.split(re.search(r"^monkey run (.*)", (self.folder / "train.py").read_text(), re.M)[1])

    @property
    def is_gang(self):
        return "--nodes" in self.words


LIGHTNING = Example("lightning", pause="pause={}", epochs="trainer.max_epochs={}")
EXAMPLES = [Example("pytorch"), Example("huggingface"), LIGHTNING, Example("sharded")]

# What a person would pass to go on, as a shell finds it.
NEWEST = {
    "pytorch": "checkpoint.pt",
    "huggingface": "$(ls -dv output/checkpoint-* | tail -1)",
    "lightning": "checkpoints/last.ckpt",
    "sharded": "$(ls -dv checkpoints/* | tail -1)",
}

each_example = pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)


def equip(machines):
    for machine in machines:
        # PyTorch's threads spin as they wait for each other, which on a busy computer takes minutes.
        machine.write("/usr/local/bin/python", '#!/bin/sh\nOMP_NUM_THREADS=1 exec python3 "$@"\n')
        machine.path("/usr/local/bin/python").chmod(0o755)
        give_frameworks(machine)


@pytest.fixture(scope="module")
def lab():
    require("frameworks")
    with SshLab(2) as lab:
        equip(lab.hosts.values())
        yield lab


@pytest.fixture(scope="module")
def slurm(lab):
    require("slurm")
    with SlurmLab(within=lab) as slurm:
        equip(slurm.nodes.values())
        yield slurm


@contextlib.contextmanager
def monkey_with(example, folder, lab, *providers):
    """Its project lacks requirements.txt: the machines have the libraries, and their mirror does not."""
    with Monkey(folder, lab) as monkey:
        monkey.set_providers(*providers)
        copy(example, monkey.project)
        try:
            yield monkey
        finally:
            monkey.cancel_unfinished("--force")


def copy(example, folder):
    shutil.copytree(example.folder, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("requirements.txt"))


def results_in(log):
    found = dict(re.findall(r"(final weights|best weights|test_loss:) (.*)", log))
    assert {"final weights", "test_loss:"} <= set(found), log
    return found


def starts_in(log):
    return [int(epoch) for epoch in re.findall(r"starting after epoch (\d+)", log)]


def last_save_in(log):
    """Of the latest start."""
    return max(map(int, re.findall(r"saved epoch (\d+)", log.rpartition("starting after")[2])), default=0)


def by_hand(host, example, name):
    """A shell line that runs a new copy of the example on the host, with no Monkey."""
    copy(example, host.home / name)
    host.run(f"chown -R {host.user} /home/{host.user}/{name}", root=True)
    launcher = "torchrun --standalone --nproc-per-node 2" if example.is_gang else "python"
    return f"cd {name} && exec {launcher} train.py"


def uninterrupted(host, example, epochs):
    line = by_hand(host, example, f"{example.name}-{epochs}")
    return results_in(host.run(f"{line} {example.epochs.format(epochs)} {example.pause.format(0)}").stdout)


def restarted(host, example):
    """Stopped with Ctrl-C, and started again in the same folder."""
    name = f"{example.name}-restarted"
    line, log = by_hand(host, example, name), host.home / f"{name}.log"
    first = f"echo $$ > {name}.pid; {line} {example.pause.format(2)}"
    host.run(f": > {log.name}; setsid --fork sh -c {shlex.quote(first)} >> {log.name} 2>&1 < /dev/null")
    until(lambda: last_save_in(log.read_text()) >= PAST_THE_BEST, "some epochs", explain=log.read_text, **SLOWLY)
    host.run(f"kill -INT -$(cat {name}.pid)")
    until(lambda: host.run(f"kill -0 -$(cat {name}.pid)", check=False).returncode, "it to stop", explain=log.read_text)

    resume = example.words[example.words.index("--resume-with") + 1].format(checkpoint=NEWEST[example.name])
    said = host.run(f"{line} {resume} {example.pause.format(0)}").stdout
    assert min(starts_in(said)) >= PAST_THE_BEST
    return results_in(said)


@pytest.fixture(scope="module")
def expected(lab):
    """Gives an example's results when it is stopped and restarted by hand."""
    return functools.cache(functools.partial(restarted, lab.hosts["h1"]))


class Run:
    """An example as a job. After each interruption it checks where the training goes on."""

    def __init__(self, monkey, *words):
        self.monkey = monkey
        self.job = monkey.submit(*words)
        self.started = 0
        assert self._next_start() == 0

    def log(self):
        return self.monkey.log(self.job, rank=0)

    def _until(self, condition, what):
        def holds():
            state, log = self.monkey.info(self.job)["state"], self.log()
            assert condition(log) or state not in ("succeeded", "failed"), f"it ended before {what}\n{self.story()}"
            return condition(log) and log

        return until(holds, what, explain=self.story, **SLOWLY)

    def story(self):
        return self.monkey("info", self.job).stdout + self.monkey.log(self.job)[-5000:]

    def _next_start(self):
        self.started += 1
        self.epoch = starts_in(self._until(lambda log: len(starts_in(log)) >= self.started, "a start"))[-1]
        return self.epoch

    def interrupt(self, how, planned=True):
        """An unplanned stop may lose the last saves, so it comes a few epochs later and is allowed to."""
        floor = max(self.epoch + 1, PAST_THE_BEST)
        enough = floor if planned else floor + 2
        saved = last_save_in(self._until(lambda log: last_save_in(log) >= enough, f"epoch {enough}"))
        how()
        assert self._next_start() >= (saved if planned else floor), self.story()

    def pause(self):
        self.monkey("pause", self.job)
        self.monkey.until_state(self.job, "paused", **SLOWLY)
        self.monkey("resume", self.job)

    def preempt(self):
        self.monkey("preempt", self.job)

    def kill(self):
        self.monkey("preempt", "--hard", self.job)

    def move(self, *where):
        self.monkey("move", self.job, *where)

    def results(self):
        info = self.monkey.until_state(self.job, "succeeded", **SLOWLY)
        assert len(info["attempts"]) == self.started, self.story()
        return results_in(self.log())


@pytest.mark.soak_on("sharded", "huggingface")
@each_example
def test_a_preemption_changes_nothing(example, lab, tmp_path):
    """Kept short: it hurries once it has resumed, and the soak tests show that a restart by hand equals no restart."""
    words, epochs = example.words, 16
    words[words.index("--resume-with") + 1] += " " + example.pause.format(0)
    with monkey_with(example, tmp_path, lab, provider(lab)) as monkey:
        run = Run(monkey, *words, example.epochs.format(epochs), example.pause.format(1.5))
        run.interrupt(run.preempt)
        assert run.results() == uninterrupted(lab.hosts["h1"], example, epochs)


@pytest.mark.soak
@each_example
def test_a_restart_by_hand_equals_no_restart(example, lab, expected):
    assert expected(example) == uninterrupted(lab.hosts["h1"], example, 30)


@pytest.mark.soak
@each_example
def test_a_pause_and_both_preemptions_change_nothing(example, lab, expected, tmp_path):
    with monkey_with(example, tmp_path, lab, provider(lab)) as monkey:
        run = Run(monkey, *example.words, example.pause.format(2))
        run.interrupt(run.pause)
        run.interrupt(run.kill, planned=False)
        run.interrupt(run.preempt)
        assert run.results() == expected(example)


@pytest.mark.soak
@each_example
def test_a_move_between_hosts_changes_nothing(example, expected, tmp_path):
    with SshLab(4 if example.is_gang else 2) as lab:
        equip(lab.hosts.values())
        halves = [provider(lab, hosts=["h1", "h2"]), provider(lab, name="annex", hosts=["h3", "h4"])]
        with monkey_with(example, tmp_path, lab, *halves[: 2 if example.is_gang else 1]) as monkey:
            here, there = (["-p", "lab"], ["-p", "annex"]) if example.is_gang else (["-i", "h1"], ["-i", "h2"])
            run = Run(monkey, *here, *example.words, example.pause.format(2))
            run.interrupt(lambda: run.move(*there))
            assert run.results() == expected(example)
            assert len({attempt["instance"] for attempt in monkey.info(run.job)["attempts"]}) == 2


@pytest.mark.soak
@each_example
def test_slurms_requeues_change_nothing(example, lab, slurm, expected, tmp_path):
    with monkey_with(example, tmp_path, lab, slurm_provider(slurm, time="1h")) as monkey:
        run = Run(monkey, *example.words, example.pause.format(2))
        (number,) = slurm.login.run("squeue --noheader --states=running --format=%i").stdout.split()
        run.interrupt(lambda: slurm.login.run(f"scancel --batch --signal=USR1 {number}"))  # The time limit is near.
        run.interrupt(lambda: slurm.login.run(f"scontrol requeue {number}"))
        assert run.results() == expected(example)


@pytest.mark.soak
def test_lightning_keeps_its_best_on_a_move_from_a_host_to_slurm(lab, slurm, expected, tmp_path):
    providers = provider(lab), slurm_provider(slurm, path="~/scratch/monkey")
    with monkey_with(LIGHTNING, tmp_path, lab, *providers) as monkey:
        run = Run(monkey, "-p", "lab", *LIGHTNING.words, LIGHTNING.pause.format(2))
        run.interrupt(lambda: run.move("-p", "hpc"))
        run.interrupt(run.preempt)  # What it saved there must serve too.
        assert run.results() == expected(LIGHTNING)
        assert [attempt["provider"] for attempt in monkey.info(run.job)["attempts"]] == ["lab", "hpc", "hpc"]
        assert "scratch/monkey" in run.log()
        assert (monkey.output(run.job) / "checkpoints/best.ckpt").exists()
