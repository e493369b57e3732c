"""`monkey top`, and the figures of `monkey info`. Those of GPUs on local and SSH machines are in test_gpus.py."""

import signal
import sys

import pytest

from tests.e2e.hosts import lab_and_monkey
from tests.e2e.providers import test_contract as places
from tests.harness import is_alive, until
from tests.lab import FakeGpus
from tests.terminals import Session

soak = pytest.mark.soak

WORKS = ("python3", "-c", "held = b'x' * (100 << 20)\nwhile True: pass")


def until_measured(monkey, *jobs):
    """The rows, once each shows the work."""

    def measured():
        rows = monkey.json("top", *jobs)
        return all(row["cpus"] and (row["memory"] or 0) > 100 << 20 for row in rows) and rows

    rows = until(measured, "figures", timeout=200, explain=lambda: monkey("top", *jobs).stdout + monkey.story())
    assert all(row["cpus"] < 1.3 and row["memory"] < 200 << 20 for row in rows), rows
    return rows


def test_top_follows_a_job_at_a_terminal_and_info_has_even_a_brief_peak(monkey):
    assert monkey("top").stdout == "No job is running.\n" and monkey.json("top") == []
    job = monkey.submit("--name", "worker", "--memory", "1G", *WORKS)
    brief = monkey.run(sys.executable, "-c", "b'x' * (300 << 20)")
    assert 300 << 20 < monkey.info(brief)["peak_memory"] < 400 << 20 and monkey.info(brief)["mean_gpu_use"] is None
    assert "Peak memory" in (story := monkey("info", brief).stdout) and "GPU" not in story
    with Session(monkey, "top") as terminal:
        terminal.expect("M/1G")
        (row,) = until_measured(monkey)
        assert (row["id"], row["gpus"], row["caveat"]) == (job, [], None) and "worker" in terminal.text()
        monkey("cancel", job)
        terminal.until(lambda: terminal.text() == "No job is running.")
        terminal.process.send_signal(signal.SIGINT)
        assert terminal.wait() == 130
    assert "nope" in monkey("top", "nope", status=2).stderr


@soak
def test_a_sweep_stands_for_its_running_trials(monkey):
    monkey.set_providers({"name": "local", "cpus": 3})
    monkey.submit("sleep 600")
    sweep = monkey.sweep("-P", "n=1..3", "sleep 60{n}")
    until(lambda: len(monkey.json("top")) == 3)
    assert [row["id"] for row in monkey.json("top", sweep["id"])] == sweep["jobs"][:2]


@soak
def test_a_stuck_nvidia_smi_costs_only_the_figures_of_gpus(monkey, tmp_path):
    gpus, started = FakeGpus(tmp_path / "bin", ["Tesla T4"]), monkey.gate("started")
    monkey.env["PATH"] = f"{gpus.folder}:{monkey.env['PATH']}"
    hang = f"#!/bin/sh\necho $$ >> {tmp_path}/stuck; exec sleep 600\n"
    monkey.write("hang", hang)
    monkey.write("t.py", WORKS[-1])
    line = (
        f"cat hang > {gpus.folder}/nvidia-smi; python3 t.py & until [ -e {started.path} ]; do sleep 0.1; done; kill $!"
    )
    job = monkey.submit("--gpus", 1, line)
    (row,) = until_measured(monkey, job)
    assert row["gpus"] == []
    first = int((tmp_path / "stuck").read_text().split()[0])
    started.open()
    info = monkey.until_state(job, "succeeded")
    assert info["mean_gpu_use"] is None and "left" not in monkey("logs", job).stderr and not is_alive(first)


@soak
def test_each_member_of_a_gang_has_a_row(tmp_path):
    with lab_and_monkey(tmp_path, hosts=2) as (_, monkey):
        rows = until_measured(monkey, monkey.submit("--nodes", 2, *WORKS))
        assert [row["rank"] for row in rows] == [0, 1] and {row["host"] for row in rows} == {"h1", "h2"}


@soak
@pytest.mark.parametrize(
    "where", [places.slurm_on_netfs, places.kubernetes, places.kubernetes_with_no_volume, places.gcp]
)
def test_engines_and_clouds_tell_of_use_and_refuse_a_share(where, tmp_path):
    with where(tmp_path) as place:
        monkey = place.monkey
        monkey.set_providers(place.settings)
        assert "cannot share a GPU" in monkey("run", "--gpus", 0.5, "true", status=2).stderr
        until_measured(monkey, job := monkey.submit(*WORKS))
        monkey("cancel", job)
        assert monkey.until_state(job, "cancelled")["peak_memory"] > 100 << 20


@soak
def test_on_slurm_a_job_shows_the_gpu_cpus_and_memory_that_it_was_given(tmp_path):
    with places.slurm_and_monkey(tmp_path) as (lab, monkey):
        lab.nodes["n2"].hold_gpu(1)
        jobs = [monkey.submit("--gpus", "t4:1", "echo has $CUDA_VISIBLE_DEVICES; sleep 600") for _ in range(2)]
        rows = until(lambda: all(row["gpus"] for row in monkey.json("top", *jobs)) and monkey.json("top", *jobs))
        shown = {monkey.log(row["id"]): [(gpu["index"], gpu["use"]) for gpu in row["gpus"]] for row in rows}
        assert shown == {"has 0\n": [(0, 0)], "has 1\n": [(1, 97)]}
        monkey.cancel_unfinished()
        (row,) = until_measured(monkey, monkey.submit("--sbatch", "cpus-per-task=2", "--sbatch", "mem=300M", *WORKS))
        assert (row["cpus_reserved"], row["memory_reserved"]) == (2, 300 << 20)
        monkey.cancel_unfinished()
