"""Checkpoints, and every way that a job on this machine is interrupted and goes on."""

import json
import os
import sys
import textwrap

import pytest

from monkey.agent.site.layout import Site
from monkey.agent.storage import trees
from tests.harness import Monkey, until

pytestmark = pytest.mark.xdist_group("interruptions")

# The first attempt does what a test says and then idles. A later one shows what it was given.
SCRIPT = """
import json, os, signal, sys, time
from pathlib import Path

def save(name, text):
    Path("out", name).write_text(text)

def wait_for_gate():
    while not os.path.exists(os.environ["GATE"]):
        time.sleep(0.02)

if os.environ["MONKEY_ATTEMPT"] != "1":
    print("restored", json.dumps({{each.name: each.read_text() for each in Path("out").iterdir() if each.is_file()}}))
    sys.exit()
{first}
print("idle")
time.sleep(600)
"""
SAVES_ON_SIGTERM = """
    def leave(*_):
        time.sleep(0.3)
        save("state", "saved")
        sys.exit(0)
    signal.signal(signal.SIGTERM, leave)
"""


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Monkey(tmp_path_factory.mktemp("interruptions")) as monkey:
        monkey.set_providers({"name": "local", "cpus": 8})
        yield monkey


@pytest.fixture
def monkey(shared, tmp_path):
    """One core for all, and a project for each."""
    shared.project = tmp_path / "project"
    shared.gate = tmp_path / "gate"
    shared.env["GATE"] = str(shared.gate)
    configure(shared)
    return shared


def configure(monkey, **settings):
    monkey.write("job.yml", json.dumps({"persist": ["out"], "checkpoint_every": "1h", **settings}))


def start(monkey, first, command=("python", "job.py"), **settings):
    configure(monkey, **settings)
    monkey.write("job.py", SCRIPT.format(first=textwrap.dedent(first)))
    return monkey.submit(*command)


def restored(monkey, job):
    monkey.until_state(job, "succeeded")
    return json.loads(monkey.log(job).rpartition("restored ")[2].splitlines()[0])


def interrupt(monkey, job, *how):
    monkey.until_logged(job, "idle")
    monkey("preempt", job, *how)
    return restored(monkey, job)


def checkpoints(monkey, job):
    return Site(str(monkey.home / "site")).checkpoints(job)


def until_committed(monkey, job, name, condition=lambda text: True):
    def holds(info):
        try:
            found = info["checkpoint"] and trees.read(checkpoints(monkey, job).store, info["checkpoint"], f"out/{name}")
        except FileNotFoundError:  # replaced meanwhile
            return False
        return found and condition(found.decode())

    monkey.until(job, holds, f"a checkpoint with {name}")


def test_a_hard_preemption_resumes_from_the_periodic_checkpoint(monkey):
    job = start(monkey, textwrap.dedent(SAVES_ON_SIGTERM) + "save('state', 'periodic')", checkpoint_every="0.1s")
    until_committed(monkey, job, "state")
    assert interrupt(monkey, job, "--hard") == {"state": "periodic"}
    first, second = monkey.info(job)["attempts"]
    assert (first["outcome"], second["outcome"]) == ("interrupted", "succeeded")
    assert "no warning" in first["reason"]


def test_a_file_that_is_held_open_keeps_the_whole_set_back(monkey):
    first = """
        save("model", "1"); save("optimizer", "1")
        wait_for_gate()
        file = open("out/optimizer", "w")
        file.write("half of 2"); file.flush()
        save("model", "2")
        time.sleep(1)
    """
    job = start(monkey, first, checkpoint_every="0.1s")
    until_committed(monkey, job, "optimizer")
    monkey.gate.touch()
    assert interrupt(monkey, job, "--hard") == {"model": "1", "optimizer": "1"}


def test_a_set_that_keeps_changing_is_never_committed_in_between(monkey):
    first = """
        save("model", "0"); save("optimizer", "0")
        wait_for_gate()
        busy = open("out/model", "r+")  # or a stall of this process would be a quiet moment
        for step in range(1, 10**9):
            save("model", str(step)); time.sleep(0.002); save("optimizer", str(step))
            if step == 300:
                print("idle")
    """
    job = start(monkey, first, checkpoint_every="0.1s")
    until_committed(monkey, job, "optimizer")
    monkey.gate.touch()
    assert interrupt(monkey, job, "--hard") == {"model": "0", "optimizer": "0"}


def test_growing_logs_do_not_keep_a_checkpoint_back(monkey):
    first = """
        logs = [open("out/history", "a", buffering=1), open("out/train.log", "w", buffering=1)]
        save("model", "1")
        print("idle")
        while True:
            for log in logs:
                log.write("line\\n")
            time.sleep(0.002)
    """
    job = start(monkey, first, checkpoint_every="0.1s")
    until_committed(monkey, job, "train.log")
    found = interrupt(monkey, job, "--hard")
    assert found["model"] == "1"
    assert set(found["history"].split()) == set(found["train.log"].split()) == {"line"}


def test_old_checkpoints_are_pruned(monkey):
    first = """
        import monkey
        for step in range(10):
            save("model", str(step))
            assert monkey.checkpoint()
    """
    job = start(monkey, first)
    until_committed(monkey, job, "model", lambda text: text == "9")
    blobs = monkey.home / "site/checkpoints" / job / "blobs"
    until(lambda: len(list(blobs.glob("*/*"))) <= 4, "the pruning")  # two for the launch, two for the core
    monkey("cancel", job)


def test_the_newest_file_and_folder_are_still_the_newest(monkey):
    monkey.write(
        "job.py",
        """
        import os, sys, monkey
        if os.environ["MONKEY_ATTEMPT"] == "1":
            for name, time in [("b", 1000), ("c", 2000), ("a", 3000)]:
                os.mkdir(f"out/{name}")
                open(f"out/{name}/model", "w").close()
                os.utime(f"out/{name}/model", (time, time))
            sys.exit(monkey.checkpoint())
        print([(os.path.getmtime(f"out/{name}"), os.path.getmtime(f"out/{name}/model")) for name in "abc"])
        """,
    )
    job = monkey.run("--retries", 1, "python", "job.py")
    assert monkey.log(job) == "[(3000.0, 3000.0), (1000.0, 1000.0), (2000.0, 2000.0)]\n"


@pytest.mark.parametrize("python", ["python", os.path.realpath(sys.executable)], ids=["installed", "bare"])
def test_a_job_names_its_own_checkpoints(monkey, python):
    first = """
        import monkey
        print("has the API:", hasattr(monkey, "run"))
        save("state", "named")
        assert monkey.checkpoint()
        save("state", "later")
        time.sleep(0.5)
    """
    job = start(monkey, first, (python, "job.py"), checkpoint_every="0.1s")
    assert interrupt(monkey, job, "--hard") == {"state": "named"}
    assert f"has the API: {python == 'python'}" in monkey.log(job)


def test_a_crash_between_named_checkpoints_is_not_one(monkey):
    first = """
        import monkey
        save("state", "named")
        monkey.checkpoint()
        save("state", "half")
        raise MemoryError
    """
    assert restored(monkey, start(monkey, first, retries=1)) == {"state": "named"}


def test_checkpoint_is_harmless_outside_a_job_or_with_nothing_persisted(monkey):
    code = "import monkey; print(monkey.checkpoint())"
    assert monkey.python(code) == "False\n"
    configure(monkey, persist=False)
    assert monkey.log(monkey.run("python", "-c", code)) == "False\n"


def test_the_users_own_sitecustomize_and_monkey_module_still_load(monkey):
    monkey.write("lib/sitecustomize.py", "print('mine ran'); MINE = True")
    monkey.write("lib/monkey.py", "MINE = True")
    code = "import monkey, sitecustomize; print(monkey.MINE, sitecustomize.MINE)"
    job = monkey.run("--env", "PYTHONPATH=lib", os.path.realpath(sys.executable), "-c", code)
    assert monkey.log(job) == "mine ran\nTrue True\n"


@pytest.mark.parametrize(
    "command", [("python", "job.py"), ("cd . && python job.py; echo done",), ("python job.py | tee log",)], ids=repr
)
def test_a_job_that_saves_on_sigterm_and_exits_0_is_resumed(monkey, command):
    job = start(monkey, SAVES_ON_SIGTERM, command)
    assert interrupt(monkey, job) == {"state": "saved"}
    assert [attempt["outcome"] for attempt in monkey.info(job)["attempts"]] == ["interrupted", "succeeded"]


@pytest.mark.parametrize("command", [("python", "job.py"), ("python job.py; echo done",)], ids=repr)
def test_a_job_that_dies_of_sigterm_keeps_its_last_save(monkey, command):
    assert interrupt(monkey, start(monkey, "save('state', 'finished')", command)) == {"state": "finished"}


def test_a_job_that_outlasts_its_grace_gets_no_final_checkpoint(monkey):
    first = "signal.signal(signal.SIGTERM, lambda *_: save('state', 'half'))"
    assert interrupt(monkey, start(monkey, first, grace="0.5s")) == {}


def test_pause_and_resume_use_nothing_up(monkey):
    job = start(monkey, SAVES_ON_SIGTERM, max_interruptions=0)
    monkey.until_logged(job, "idle")
    monkey("pause", job)
    assert "monkey resume" in monkey.until_state(job, "paused")["reason"]
    assert (monkey.output(job) / "out/state").read_text() == "saved"
    monkey("resume", job)
    assert restored(monkey, job) == {"state": "saved"}


def test_retry_goes_on_from_where_it_failed(monkey):
    job = start(monkey, "save('state', 'failed'); sys.exit(3)")
    assert monkey.until_state(job, "failed")["exit_code"] == 3
    monkey("retry", job)
    assert restored(monkey, job) == {"state": "failed"}


def test_retry_goes_on_from_where_it_was_cancelled(monkey):
    job = start(monkey, SAVES_ON_SIGTERM)
    monkey.until_logged(job, "idle")
    monkey("cancel", job)
    monkey.until_state(job, "cancelled")
    monkey("retry", job)
    assert restored(monkey, job) == {"state": "saved"}


def preempt_each(monkey, job, attempts):
    for number in attempts:
        monkey.until_logged(job, f"attempt {number}")
        monkey.until_state(job, "running")
        monkey("preempt", job, "--hard")


def test_interruptions_with_no_progress_are_bounded(monkey):
    configure(monkey, max_interruptions=1)
    job = monkey.submit("echo attempt $MONKEY_ATTEMPT; sleep 600")
    preempt_each(monkey, job, [1, 2])
    assert "interrupted 2 times in a row" in monkey.until_state(job, "failed")["reason"]


def test_an_interruption_after_a_new_checkpoint_is_free(monkey):
    configure(monkey, max_interruptions=0)
    save = "echo $MONKEY_ATTEMPT >> out/seen; python -c 'import monkey; monkey.checkpoint()'"
    job = monkey.submit(f"{save}; echo attempt $MONKEY_ATTEMPT; test $MONKEY_ATTEMPT = 3 || sleep 600")
    preempt_each(monkey, job, [1, 2])
    monkey.until_state(job, "succeeded")
    assert (monkey.output(job) / "out/seen").read_text() == "1\n2\n3\n"


def test_the_timeout_counts_all_attempts(monkey):
    job = monkey.submit("--timeout", "3s", "--retries", 9, "sleep 2; exit 1")
    info = monkey.until_state(job, "failed")
    assert "timeout of 3s" in info["reason"]
    assert len(info["attempts"]) <= 2


def test_a_persist_folder_is_sent_along_unless_fresh(monkey):
    monkey.write("out/seed", "from home")
    seeded = monkey("run", "cat out/seed; echo changed > out/seed")
    assert "--fresh" in seeded.stderr
    monkey.until_state(seeded.stdout.strip(), "succeeded")
    assert monkey.log(seeded.stdout.strip()) == "from home"
    assert monkey.log(monkey.run("--fresh", "ls -A out && echo empty")) == "empty\n"
    assert (monkey.project / "out/seed").read_text() == "from home"


def test_a_checkpoint_replaces_the_seed(monkey):
    monkey.write("out/seed", "from home")
    assert interrupt(monkey, start(monkey, "pass"), "--hard") == {"seed": "from home"}
    replaced = textwrap.dedent(SAVES_ON_SIGTERM) + "os.remove('out/seed')"
    assert interrupt(monkey, start(monkey, replaced)) == {"state": "saved"}
