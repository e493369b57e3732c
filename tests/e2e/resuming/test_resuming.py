"""Scripts that know nothing of Monkey, under default settings."""

import contextlib
import json
import os
import textwrap

import pytest

from tests.harness import files_in

pytestmark = pytest.mark.xdist_group("resuming")

PRELUDE = """
import json, os, pickle, signal, sqlite3, sys, time
from pathlib import Path

attempt = int(os.environ["MONKEY_ATTEMPT"])

def idle():
    print("idle", attempt)
    time.sleep(600)

def gate():
    while not os.path.exists(sys.argv[1]):
        time.sleep(0.02)
"""


@pytest.fixture
def monkey(warm):
    return warm


def start(monkey, script, *options):
    monkey.write("job.py", PRELUDE + textwrap.dedent(script))
    return monkey.submit(*options, "python", "job.py", monkey.gate().path)


def interrupt(monkey, job, *how, attempt=1):
    monkey.until_logged(job, f"idle {attempt}")
    monkey("preempt", job, *how)


def last_line(monkey, job):
    monkey.until_state(job, "succeeded")
    return monkey.log(job).splitlines()[-1]


def until_checkpoint(monkey, job, number):
    monkey.until(job, lambda info: any(each["number"] >= number for each in info["checkpoints"]), "a checkpoint")


def test_the_next_attempt_finds_the_folder_as_it_was_left_at_the_same_path(monkey):
    monkey.write("todo/a")
    monkey.write("settings", "submitted")
    script = """
        if attempt == 1:
            os.remove("todo/a"); os.mkdir("empty"); os.symlink("settings", "link")
            Path("settings").write_text("edited"); Path("where").write_text(os.getcwd())
            history, database = open("history.csv", "w", buffering=1), sqlite3.connect("study.db")
            history.write("1,0.5\\n"); database.execute("CREATE TABLE trials AS SELECT 7"); database.commit()
            idle()
        trials = sqlite3.connect("study.db").execute("SELECT * FROM trials").fetchall()
        same = Path("where").read_text() == os.getcwd()
        print(os.listdir("todo"), os.listdir("empty"), Path("link").read_text(), same, trials, *open("history.csv"))
    """
    interrupt(monkey, job := start(monkey, script))
    monkey.until_state(job, "succeeded")
    assert "[] [] edited True [(7,)] 1,0.5" in monkey.log(job)
    assert "resuming" not in monkey("logs", job).stderr


def test_with_no_persist_each_attempt_starts_clean_and_keeps_its_outputs(monkey):
    script = """
        print(sorted(os.listdir()))
        Path("same").write_text(str(attempt)); Path(f"own{attempt}").touch()
        sys.exit(attempt == 1)
    """
    job = start(monkey, script, "--no-persist", "--retries", 1)
    assert last_line(monkey, job) == "['job.py']"
    fetched = monkey.json("output", job)
    assert (files_in(fetched["path"]), fetched["earlier"]) == ({"same": "2", "own1": "", "own2": ""}, {"own1": 1})
    assert files_in(monkey.output(job, "--attempt", 1)) == {"same": "1", "own1": ""}


def test_outputs_have_what_persist_left_out_but_not_what_the_job_deleted(monkey):
    script = """
        Path(f"out/step{attempt}").touch(); Path("last.pt").write_text(str(attempt))
        if attempt == 1:
            Path("best.pt").write_text("best"); sys.exit(1)
        os.remove("out/step1")
    """
    job = start(monkey, script, "--persist", "out", "--persist", "last.pt", "--retries", 1)
    monkey.until_state(job, "succeeded")
    monkey("gc")
    assert "From attempt 1: best.pt" in monkey("output", job).stderr
    assert files_in(monkey.output(job)) == {"out/step2": "", "last.pt": "2", "best.pt": "best"}
    assert monkey.log(monkey.run("--data", f"in=job:{job}", "ls in/")).split() == ["job.py", "last.pt", "out"]


def test_a_stop_lets_a_save_end_first(monkey):
    script = """
        if attempt == 1:
            with open("model.pt", "w") as file:
                file.write("first half, "); file.flush()
                print("idle 1"); gate()
                file.write("second half")
            Path("optimizer.pt").write_text("too")
            time.sleep(600)
        print(Path("model.pt").read_text(), Path("optimizer.pt").read_text())
    """
    interrupt(monkey, job := start(monkey, script))
    assert monkey.info(job)["state"] == "stopping"
    monkey.gate().open()
    assert last_line(monkey, job) == "first half, second half too"


def test_a_job_that_ends_while_a_stop_waits_for_its_save_has_succeeded(monkey):
    job = start(monkey, "with open('model.pt', 'w') as file: file.write('weights'); print('idle 1'); gate()")
    interrupt(monkey, job)
    monkey.gate().open()
    assert len(monkey.until_state(job, "succeeded")["attempts"]) == 1


@pytest.mark.parametrize("ending", ["raise MemoryError", "sys.exit(3)", "os.kill(os.getpid(), 9)"])
def test_a_save_that_is_cut_short_gives_way_to_the_last_whole_one(monkey, ending):
    script = f"""
        if attempt == 1:
            Path("last.pkl").write_bytes(pickle.dumps(["whole", bytes(9000)])); gate()
            with open("last.pkl", "wb") as file:
                file.write(pickle.dumps(["torn", bytes(9000)])[:-20]); file.flush()
                {ending}
        print(pickle.loads(Path("last.pkl").read_bytes())[0])
    """
    until_checkpoint(monkey, job := start(monkey, script), 1)
    monkey.gate().open()
    monkey.until_state(job, "failed")
    assert "whole" in files_in(monkey.output(job))["last.pkl"]
    monkey("retry", job)
    assert last_line(monkey, job) == "whole"


def test_a_first_save_that_is_cut_short_is_marked_and_not_restored(monkey):
    script = """
        if attempt == 1:
            file = open("last.pt", "wb"); file.write(bytes(100)); file.flush(); idle()
        print(os.listdir())
    """
    job = start(monkey, script)
    monkey.until_logged(job, "idle")
    assert files_in(monkey.output(job)) == {}
    interrupt(monkey, job, "--hard")
    assert last_line(monkey, job) == "['job.py']"
    assert list(files_in(monkey.output(job, "--attempt", 1))) == ["last.pt.partial"]


def test_it_falls_back_to_the_checkpoint_before_if_the_last_does_not_load(monkey):
    script = """
        if attempt == 1:
            Path("model.pt").write_text("good"); gate(); Path("model.pt").write_text("evil"); idle()
        assert Path("model.pt").read_text() == "good"
    """
    until_checkpoint(monkey, job := start(monkey, script), 1)
    monkey.gate().open()
    interrupt(monkey, job)
    attempts = monkey.until_state(job, "succeeded")["attempts"]
    assert [each["outcome"] for each in attempts] == ["interrupted", "failed", "succeeded"]
    assert "falls back to checkpoint 1" in attempts[1]["reason"]


TRAINER = """
    first = json.loads(Path(sys.argv[3]).read_text()) if sys.argv[2:3] == ["--resume"] else 0
    for step in range(first + 1, first + 4):
        print(f"step: {step} loss: {1 / step}")
    Path("ckpt.pt").write_text(json.dumps(step) + " " * attempt)
    print("reached", step)
    if not os.path.exists(sys.argv[1]):
        idle()
"""


def test_resume_with_is_given_the_jobs_own_model_and_never_a_submitted_one(monkey):
    monkey.write("left-by-a-try.pt", "100")
    monkey.write("job.yml", "max_interruptions: 0\nresume: {with: '--resume {checkpoint}'}")
    interrupt(monkey, job := start(monkey, TRAINER))
    monkey.until_logged(job, "idle 2")
    monkey.gate().open()
    interrupt(monkey, job, attempt=2)
    assert last_line(monkey, job) == "reached 9"
    assert "resuming from `ckpt.pt`" in monkey("logs", job).stderr
    assert monkey.info(job)["warning"] is None

    further = monkey.run("--from", job, "python", "job.py", monkey.gate().path)
    assert last_line(monkey, further) == "reached 12"
    assert files_in(monkey.output(job))["ckpt.pt"].strip() == "9"


@pytest.mark.parametrize("options", [[], ["--no-output-metrics"]], ids=["by its steps", "by what it reads"])
def test_a_job_that_starts_over_is_told_so_earns_no_attempts_and_can_be_mended(monkey, options):
    monkey.write("job.yml", "max_interruptions: 0")
    interrupt(monkey, job := start(monkey, TRAINER, *options))
    interrupt(monkey, job, attempt=2)
    info = monkey.until_state(job, "failed")
    assert "with no progress" in info["reason"]
    assert "Attempt 2 started over" in monkey("info", job).stdout
    assert "--checkpoint 1 --resume-with" in info["warning"]
    assert files_in(monkey.output(job, "--checkpoint", 1)) == {"ckpt.pt": "3 "}
    assert "no checkpoint 7" in monkey("retry", job, "--checkpoint", 7, status=2).stderr
    monkey.gate().open()
    monkey("retry", job, "--checkpoint", 1, "--resume-with", "--resume {checkpoint}")
    assert last_line(monkey, job) == "reached 6"


@pytest.mark.parametrize(
    ("writes", "goes_on"),
    [
        ("open('train.log', 'a').write('line\\n')", False),
        ("Path(f'results-{time.time_ns()}.json').write_text('[]')", False),
        ("os.makedirs(run := f'runs/{time.time_ns() // 1000}'); Path(run, 'model.pt').write_text('1')", False),
        ("[Path(os.urandom(8).hex() + '.pkl').write_text('1') for _ in range(2)]", True),
        ("Path(f'shard{len(os.listdir())}.csv').write_text('1')", True),
        ("Path('n').write_text(Path('n').read_text() + '.' if attempt > 1 else '.')", True),
    ],
)
def test_only_progress_earns_more_attempts(monkey, writes, goes_on):
    monkey.write("job.yml", "max_interruptions: 0")
    job = start(monkey, f"{writes}\nif attempt < 3: idle()")
    for attempt in (1, 2):
        is_there = lambda info: info["state"] == "failed" or f"idle {attempt}" in monkey.log(job)  # noqa: B023, E731
        if monkey.until(job, is_there)["state"] != "failed":
            monkey("preempt", job)
    monkey.until_state(job, "succeeded" if goes_on else "failed")


def test_steps_that_begin_anew_in_each_epoch_are_no_start_over(monkey):
    monkey.write("job.yml", "max_interruptions: 0")
    script = """
        epoch = int(Path("last.pt").read_text()) + 1 if attempt > 1 else 0
        for step in range(3):
            print(f"epoch {epoch} step {step * 100} loss: {1 / (1 + epoch + step)}")
        Path("last.pt").write_text(str(epoch))
        if attempt < 3:
            idle()
    """
    job = start(monkey, script)
    for attempt in (1, 2):
        interrupt(monkey, job, attempt=attempt)
    assert monkey.until_state(job, "succeeded")["warning"] is None


def test_results_and_the_list_of_them_agree_and_half_a_record_is_dropped(monkey):
    script = """
        os.makedirs("out/42", exist_ok=True)
        if attempt == 1:
            done = open("done.jsonl", "a", buffering=1)
            for name in "abc":
                Path(f"out/42/{name}.txt").write_text(name); print(json.dumps(name), file=done)
            done.write('"cu'); done.flush(); idle()
        print([json.loads(line) for line in open("done.jsonl")], sorted(os.listdir("out/42")))
    """
    interrupt(monkey, job := start(monkey, script), "--hard")
    assert last_line(monkey, job) == "['a', 'b', 'c'] ['a.txt', 'b.txt', 'c.txt']"


@pytest.mark.parametrize("target", ["'model.pt'", "'model.tmp'"])
def test_a_stop_finds_the_moment_between_saves_that_come_back_to_back(monkey, target):
    script = f"""
        if attempt == 2:
            sys.exit(print("loaded", *Path("model.pt").read_text().split()))
        for step in range(1, 10**6):
            with open({target}, "w") as file:
                print(step, file=file, flush=True); time.sleep(0.2); print(step, file=file)
            os.replace({target}, "model.pt")
            print("saved", step, "idle 1" * (step == 5))
    """
    interrupt(monkey, job := start(monkey, script))
    _, first, second = last_line(monkey, job).split()
    assert first == second
    assert int(first) >= int(monkey.log(job).rpartition("saved ")[2].split()[0])


def test_retry_takes_other_resources_variables_and_another_command(monkey):
    monkey.write("job.sh", "touch state; echo $(cat state) $NOTE $2; echo 1 > state; test $2 = 32")
    job = monkey.run("sh", "job.sh", "--batch", "64", state="failed")
    assert "CPU" in monkey("retry", job, "--cpus", 999, status=2).stderr
    command = ["sh", "job.sh", "--batch", "32"]
    monkey("retry", job, "--cpus", 2, "--memory", "1G", "--env", "NOTE=hi", "--timeout", "1h", "--", *command)
    assert last_line(monkey, job) == "1 hi 32"
    info = monkey.info(job)
    assert (info["resources"]["cpus"], info["timeout"], info["params"]["batch"]) == (2, 3600, "32")


def test_a_sweep_refuses_a_saved_model_in_a_persist_folder(monkey):
    sweep = ["--persist", "out", "-P", "n=1,2", "echo {n} $(ls out)"]
    monkey.write("out/.gitkeep")
    monkey("sweep", "--dry-run", *sweep)
    monkey.write("out/last.pt", "trained")
    assert "--fresh" in (refusal := monkey("sweep", *sweep, status=2).stderr) and "--no-fresh" in refusal
    for flag, seen in (("--fresh", "1"), ("--no-fresh", "1 last.pt")):
        assert last_line(monkey, monkey.json("info", monkey("sweep", flag, *sweep).stdout.strip())["jobs"][0]) == seen


def test_large_results_are_not_copied_while_the_job_runs_and_are_there_for_the_next_attempt(monkey):
    script = """
        if attempt == 1:
            Path("features.dat").write_bytes(bytes(70 << 20)); time.sleep(2); idle()
        print(os.path.getsize("features.dat") >> 20)
    """
    job = start(monkey, script)
    monkey.until_logged(job, "idle")
    assert not (monkey.home / "site/checkpoints" / job).exists()
    interrupt(monkey, job, "--hard")
    assert last_line(monkey, job) == "70"
    copies = set()
    for folder, _, names in os.walk(monkey.home / "site"):  # which passes over what is freed meanwhile
        with contextlib.suppress(FileNotFoundError):
            found = [os.lstat(f"{folder}/{name}") for name in names if "/blobs/" in folder]
            copies |= {each.st_ino for each in found if each.st_size == 70 << 20}
    assert len(copies) == 1


def test_the_python_api_has_the_same(monkey):
    script = """
        import json, monkey
        first = monkey.run("echo 1 > model.pt; exit 1")
        first.wait()
        first.retry("echo 2 >> model.pt", cpus=2)
        first.wait()
        second = monkey.run(["cat", "/dev/null"], from_job=first, resume_with="{checkpoint}")
        second.wait()
        print(json.dumps([(first.output(attempt=1) / "model.pt").read_text(), second.logs()]))
    """
    assert json.loads(monkey.python(script)) == ["1\n", "1\n2\n"]
