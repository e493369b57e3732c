"""Commands and the Python API against a core that is frozen."""

import os
import signal

import pytest

from tests.e2e.teams import join
from tests.harness import is_alive, read_until

# They sit out the real limits. tests/unit/client/connection/test_watch.py has short ones.
pytestmark = pytest.mark.soak


def test_commands_give_up_on_a_suspended_core_and_stop_ends_it(monkey):
    gate = monkey.gate()
    job = monkey.submit(f"echo up; {gate.wait}; echo through")
    controller = monkey.start("logs", "-f", job)
    read_until(controller.stdout, b"up\n")
    os.kill(core := monkey.core_pid(), signal.SIGSTOP)
    commands = [controller, monkey.start("core", "status"), monkey.start("run", "true")]
    asking = f"import monkey\ntry: monkey.Job({job!r}).wait()\nexcept monkey.MonkeyError as error: print(error)"
    said = [monkey.python(asking), *(each.communicate()[1].decode() for each in commands)]
    assert [each.returncode for each in commands] == [1, 1, 1]
    for each in said:
        assert f"process {core}" in each and "suspended" in each and "`monkey core stop` ends it" in each
    assert ["may still do what was asked" in each for each in said] == [False, False, False, True]

    assert "killed" in monkey("core", "stop").stderr
    assert not is_alive(core)
    gate.open()
    monkey("wait", job)
    assert (monkey.log(job), len(monkey.info(job)["attempts"])) == ("up\nthrough\n", 1)


def test_a_teams_core(monkey, tmp_path):
    monkey("core", "start", "--listen", "127.0.0.1:0", "--allow-local")
    with join(monkey, "ann", tmp_path) as ann:
        job = ann.submit("echo up; sleep 600")
        controller, shell = ann.start("logs", "-f", job), ann.start("ssh", job, "echo in; sleep 600")
        read_until(controller.stdout, b"up\n")
        read_until(shell.stdout, b"in\n")
        os.kill(core := monkey.core_pid(), signal.SIGSTOP)
        patient = ann.start("list", "jobs")
        read_until(patient.stderr, b"Still waiting.\n")
        os.kill(core, signal.SIGCONT)
        assert job in patient.communicate()[0].decode()

        os.kill(core, signal.SIGSTOP)
        for command in (controller, shell, ann.start("list", "jobs")):
            assert "`monkey core stop` on its machine" in command.communicate()[1].decode()
            assert command.returncode
