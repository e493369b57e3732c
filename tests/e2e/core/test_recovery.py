"""Whatever is killed, an accepted job ends, its command runs once and its log is whole."""

import random
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.harness import files_in, is_alive, kill, read_until, until

STREAM = """
import os, monkey
number = 0
while not os.path.exists({enough!r}):
    job = monkey.run(f"echo {{number}} >> {ran}; seq 2000; echo {{number}} > o")
    print(job, number)
    number += 1
    if number % 3 == 0:
        job.wait()
"""


@pytest.mark.parametrize("kills", [8, pytest.param(300, marks=pytest.mark.soak)])
def test_killing_core_and_agent_under_a_stream_of_submits(monkey, kills):
    ran, enough, chance = monkey.project.parent / "ran", monkey.gate("enough"), random.Random()
    ran.touch()
    counter = f"n=0; until [ -e {enough.path} ]; do n=$((n+1)); echo $n; sleep 0.05; done; echo end $n"
    counting = monkey.submit(counter)
    controller = monkey.start("logs", "-f", counting)
    log = monkey.home / "monkey.log"
    with ThreadPoolExecutor() as pool:
        stream = pool.submit(monkey.python, STREAM.format(enough=str(enough.path), ran=ran))
        followed = pool.submit(controller.communicate)
        try:
            for turn in range(kills):
                # Each change of a job is logged, so a random count of lines is a random point in some job's life.
                core, agent = monkey.core_pid() or monkey.json("core", "start")["pid"], until(monkey.agent_pid)
                lines = log.read_text().count("\n") + chance.randint(1, 9)
                until(lambda: log.read_text().count("\n") >= lines or stream.done())  # noqa: B023
                for pid in [[core], [agent], [agent, core], [agent]][turn % 4]:
                    kill(pid)
        finally:
            enough.open()
    accepted = dict(line.split() for line in stream.result().splitlines())
    monkey("wait", counting, *accepted)
    assert {job["id"]: len(job["attempts"]) for job in monkey.jobs()} == dict.fromkeys([counting, *accepted], 1)
    assert sorted(ran.read_text().split()) == sorted(accepted.values())
    assert {monkey.log(job) for job in accepted} == {"".join(f"{n}\n" for n in range(1, 2001))}
    *counted, _, last = followed.result()[0].split()
    assert controller.returncode == 0 and list(map(int, counted)) == list(range(1, int(last) + 1))


FAULT_INJECTOR = """
import os, sys

def die_once(name):
    if not os.path.exists(flag := os.path.join(os.environ["MONKEY_HOME"], name)):
        open(flag, "w").close()
        os.kill(os.getpid(), 9)

if "monkey.core" in sys.orig_argv:
    try:
        from monkey.core.services.admission import Admission
        from monkey.providers.base.machines import MachineProvider
    except Exception as error:  # Python would go on without the faults, and the test would fail far from the cause.
        sys.exit(f"The faults could not be injected: {error!r}")

    def around(real, before, after):
        async def wrapped(*arguments):
            before and die_once(before)
            result = await real(*arguments)
            after and die_once(after)
            return result
        return wrapped

    Admission.submit = around(Admission.submit, None, "before the reply")
    MachineProvider.start = around(MachineProvider.start, "before the start", "after the start")
"""


def test_the_core_dies_before_its_reply_and_on_both_sides_of_a_start(monkey):
    monkey.write("hook/sitecustomize.py", FAULT_INJECTOR)
    monkey.env["PYTHONPATH"] = str(monkey.project / "hook")
    ran = monkey.project.parent / "ran"
    monkey("run", "-f", f"echo once >> {ran}")
    # The death before the reply may fall in the middle of the start, and so take the place of the one after it.
    assert (monkey.home / "before the reply").exists() and (monkey.home / "before the start").exists()
    assert [len(job["attempts"]) for job in monkey.jobs()] == [1] and ran.read_text() == "once\n"


def test_a_killed_runners_processes_are_ended_before_the_job_runs_again(warm):
    pid_file = warm.project.parent / "pid"
    second = f"exec ps -o stat= -p $(cat {pid_file}) -p $$"
    job = warm.submit(f"[ $MONKEY_ATTEMPT = 2 ] && {second}; echo $$ > {pid_file}; echo up; exec sleep 999")
    controller = warm.start("logs", "-f", job)
    read_until(controller.stdout, b"up\n")
    command = int(pid_file.read_text())
    kill(psutil.Process(command).ppid())
    attempts = warm.until_state(job, "succeeded")["attempts"]
    assert [each["outcome"] for each in attempts] == ["interrupted", "succeeded"]
    assert "runner" in attempts[0]["reason"] and not is_alive(command)
    states = controller.communicate()[0].split()
    assert len([state for state in states if not state.startswith(b"Z")]) == 1


@pytest.mark.parametrize("is_start_lost", [False, True])
def test_an_attempt_that_a_power_failure_ended_adds_nothing_to_the_outputs(monkey, is_start_lost):
    """Neither its half-written save, nor the code that was laid out for it."""
    monkey.write("notes.txt", "submitted")
    first = "echo begun; sleep 999" if is_start_lost else "printf 'PK\\3\\4' > last.pt; echo begun; sleep 999"
    job = monkey.submit(f"if [ $MONKEY_ATTEMPT = 1 ]; then {first}; fi; echo whole > last.pt")
    monkey.until_logged(job, "begun")
    monkey.cut_power()
    if is_start_lost:
        (record,) = monkey.home.glob("site/launches/*/*.record")
        record.write_bytes(b"\n".join(line for line in record.read_bytes().split(b"\n") if b"started_at" not in line))
    monkey("wait", job)
    assert files_in(monkey.output(job)) == {"last.pt": "whole\n"}


def test_a_job_whose_order_was_lost_with_the_power_starts_again_in_a_clean_folder(monkey):
    gate = monkey.gate()
    # A checkpoint would rightly bring the litter back.
    job = monkey.submit("--no-persist", f"test ! -e litter && touch litter && echo begun && {gate.wait}")
    until(lambda: "begun" in monkey.log(job))
    monkey.cut_power()
    (order,) = monkey.home.glob("site/launches/*/order.json")
    order.write_bytes(b"")
    gate.open()
    monkey("wait", job)
