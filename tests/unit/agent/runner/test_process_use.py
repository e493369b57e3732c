import subprocess
import sys

import pytest

from monkey.agent.runner.process_use import CpuClock, Held, of_container


def seconds_in(*samples):
    """A sample has a process's own time and its children's, by pid. Each process is the parent of the next."""
    clock = CpuClock()
    return [clock.advance({pid: Held(pid - 1, *times, 0, 0) for pid, times in each.items()}) for each in samples]


def test_a_process_that_ends_takes_nothing_from_the_others_time_and_counts_once():
    before = {1: (10, 0), 2: (50, 0)}
    assert seconds_in(before, {1: (12, 0)}) == [60, 2]
    assert seconds_in(before, {1: (12, 51)}, {1: (12, 54)}) == [60, 3, 3]


def test_a_child_that_is_waited_for_long_after_its_end_counts_once():
    before, unwaited = {1: (1, 0), 2: (2, 0), 3: (3600, 0)}, {1: (1, 0), 2: (2, 0)}
    assert seconds_in(before, unwaited, unwaited, {1: (1, 0), 2: (2, 3601)}) == [3603, 0, 0, 1]
    assert seconds_in(before, unwaited, {1: (1, 3604)}) == [3603, 0, 2]
    assert seconds_in(before, {1: (1, 0)}, {1: (1, 3604)}) == [3603, 0, 2]


def test_a_small_command_is_not_given_the_size_of_the_runner_that_forked_it():
    program = """
import os, subprocess, sys
from monkey.agent.runner.process_use import largest_so_far
if os.fork():  # As a runner is made. Until then, this process has the peak of the test's own.
    sys.exit(os.wait()[1])
held = b"x" * (80 << 20)
subprocess.run(["true"])
print(largest_so_far())
subprocess.run([sys.executable, "-c", "b'x' * (400 << 20)"])
print(largest_so_far() // (100 << 20))
"""
    assert subprocess.check_output([sys.executable, "-c", program]).split() == [b"0", b"4"]


@pytest.mark.parametrize(
    ("said", "figures"),
    [
        ("150.25% 1.5GiB / 7.6GiB", (1.5, 3 << 29)),
        ("0.00% 512kB / 8.2GB", (0, 512_000)),
        ("0.00% 0B / 0B", (None, None)),
        ("-- -- / --", (None, None)),
    ],
)
def test_a_container_that_is_out_of_sight_is_measured_by_its_engine(tmp_path, said, figures):
    (engine := tmp_path / "docker").write_text(f"#!/bin/sh\necho '{said}'\n")
    engine.chmod(0o755)
    assert of_container(str(engine), "name") == figures
