"""A full disk is explained, loses nothing, and can be left by Monkey's own commands."""

import contextlib
import os
import shutil
import subprocess

import pytest

from tests.harness import Monkey, files_in


@pytest.fixture
def cramped(tmp_path):
    """A home on a disk of 32M."""
    monkey = Monkey(tmp_path)
    mount = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", monkey.home], capture_output=True)
    if mount.returncode:
        pytest.skip("mounting a small tmpfs takes root on Linux")
    try:
        with monkey:
            monkey.set_providers({"name": "local", "cpus": 4})
            yield monkey
    finally:
        subprocess.run(["umount", "--lazy", monkey.home], check=True)


def fill(monkey):
    filler = monkey.home / "filler"
    with open(filler, "ab", buffering=0) as file, contextlib.suppress(OSError):
        while file.write(bytes(1 << 16)):
            pass
    return filler


def test_at_submit_while_running_and_at_collection(cramped):
    cramped.write("large", os.urandom(40 << 20))
    assert "is full, so nothing was submitted" in cramped("run", "true", status=1).stderr
    (cramped.project / "large").unlink()
    gate = cramped.gate()
    talking = cramped.submit(f"{gate.wait}; seq 100000")
    ending = cramped.submit(f"echo result > o; echo up; {gate.wait}")
    for job in (talking, ending):  # a change of state on a full disk would free some of the ballast
        cramped.until_state(job, "running")
    cramped.until_logged(ending, "up")
    cramped.until(ending, lambda _: (cramped.home / "ballast").exists())

    filler = fill(cramped)
    (cramped.home / "ballast").rename(cramped.home / "held")
    assert "full" in cramped("run", "true", status=1).stderr
    gate.open()
    for job in (talking, ending):
        cramped.until_reason(job, "full")
    cramped("gc")  # the remedy that the messages name
    filler.unlink()
    cramped("wait", talking, ending)
    assert cramped.log(talking).split() == [str(n) for n in range(1, 100001)]
    assert files_in(cramped.output(ending)) == {"o": "result\n"}
    assert [len(job["attempts"]) for job in cramped.jobs()] == [1, 1]


@pytest.mark.parametrize("line", ["yes", "yes > large"])
def test_a_job_that_filled_the_disk_can_be_cancelled_and_removed(cramped, line):
    gate = cramped.gate()
    job = cramped.submit(f"{gate.wait}; {line}; sleep 999")
    cramped.until(job, lambda _: (cramped.home / "ballast").exists())
    gate.open()
    cramped.until(job, lambda _: shutil.disk_usage(cramped.home).free < 1 << 20)
    cramped("core", "stop")
    fill(cramped)
    cramped("cancel", job)
    cramped.until_state(job, "cancelled")
    cramped("rm", job)
    cramped("gc")
    cramped.run("head -c 8000000 /dev/zero > o")
