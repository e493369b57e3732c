import os
import signal
import subprocess

import pytest

from monkey.agent.runner import background

pytestmark = pytest.mark.skipif(not os.path.exists("/proc/uptime"), reason="containers are Linux")


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_a_containers_shell_waits_for_what_it_has_only_started(shell):
    line = background.in_a_container("(sleep 0.05; exit 3) > /dev/null 2>&1 & echo started")
    assert subprocess.run([shell, "-c", line], capture_output=True).returncode == 3


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_a_containers_shell_names_what_a_failed_command_leaves(shell):
    line = background.in_a_container("sleep 999 > /dev/null 2>&1 & echo $!; exit 4")
    done = subprocess.run([shell, "-c", line], capture_output=True, text=True)
    os.kill(int(done.stdout), signal.SIGKILL)
    assert done.returncode == 4 and "running, which was stopped" in done.stderr


def test_a_line_that_starts_nothing_in_the_background_stays_as_it_is():
    line = "a && b &> log 2>&1 |& c"
    assert background.in_a_container(line) == line
