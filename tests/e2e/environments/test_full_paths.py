"""A full path to an input means the job's copy. What the job writes there reaches the user's folder safely."""

import pytest

from tests.harness import Monkey, files_in


@pytest.fixture(scope="module")
def _one_at_a_time(tmp_path_factory):
    with Monkey(tmp_path_factory.mktemp("full-paths")) as monkey:
        monkey.set_providers({"name": "local", "type": "local", "cpus": 1})
        yield monkey


@pytest.fixture
def queue(_one_at_a_time, tmp_path):
    """Its jobs wait until `hold` is opened, and then run in turn."""
    monkey = _one_at_a_time
    monkey.project = tmp_path / "my project"
    monkey.project.mkdir()
    monkey.hold = monkey.gate(tmp_path.name)
    monkey.submit(monkey.hold.wait)
    yield monkey
    monkey.cancel_unfinished()


pytestmark = pytest.mark.xdist_group("full-paths")


def test_inputs_are_frozen_and_trials_share_the_files_that_they_write(queue):
    project = queue.project
    queue.write(".gitignore", "data/")
    inputs = [queue.write(path, "submitted ") for path in ("my c.json", "data/x", "sets/y")]
    table, best, made = queue.write("table.csv", "head\n"), queue.write("best.json", "none"), project / "sets/z"
    queue.write("more/rows")
    empty, scores = queue.write("empty.csv"), queue.write("scores.json", "0")
    queue.write(
        "t.sh",
        """
        cat "$1" "$2/x" "$3/y"
        echo same | tee -a "$4" "$8" >> "$6"
        echo $MONKEY_JOB_ID | tee "$3/y" "$3/z" > "$5"
        echo $(($(cat "$7") + 1)) > count; cat count > "$7"
        """,
    )
    paths = (inputs[0], project / "data", project / "sets", table, best, empty, scores, new := project / "more/new.csv")
    jobs = [queue.submit("--data", "sets", "--data", "more", "sh", "t.sh", *paths) for _ in range(2)]
    reader = queue.submit("--after", jobs[1], "sh", "-c", 'cat "$0"; cp "$1/y" "$1/copy"', best, project / "sets")
    for each in inputs[:2]:
        each.write_text("edited")
    queue.hold.open()
    queue.until_state(reader, "succeeded")
    for job in jobs:
        assert queue.log(job) == "submitted " * 3
        assert files_in(queue.output(job)).items() >= {"table.csv": "head\nsame\n", "best.json": f"{job}\n"}.items()
    assert [each.read_text() for each in (table, scores)] == ["head\nsame\nsame\n", "2\n"]
    assert empty.read_text() == new.read_text() == "same\nsame\n"
    assert {each.read_text() for each in (best, inputs[2], made)} == {queue.log(reader)} == {f"{jobs[1]}\n"}
    assert files_in(queue.output(reader)) == {"sets/copy": f"{jobs[1]}\n"}
    assert f"replaced the `best.json` that {jobs[0]} wrote" in queue("logs", jobs[1]).stderr
    assert not (project / "monkey-output/replaced").exists()


def test_an_edit_and_a_file_that_the_job_never_had_are_kept(queue):
    queue.write(".gitignore", "*.log\n*.out\nlocal.ini")
    before = {"c.json": "1", "same.json": "1", "local.ini": "1", "a.log": "weeks\n", "a.out": "weeks\n"}
    folder = queue.project / "first"
    for name, text in before.items():
        queue.write(f"first/{name}", text, mode=0o640)
    script = 'for f in c.json local.ini a.log a.out; do echo job >> "$1/$f"; done; printf 1 > "$1/same.json"'
    queue.write("t.sh", script)
    job = queue.submit("sh", "t.sh", folder)
    for name in ("c.json", "same.json"):
        (folder / name).write_text("edited")
    queue.submit("true")  # The store now has the edit too, but only until this job is removed.
    queue.hold.open()
    queue.until_state(job, "succeeded")
    written = {"local.ini": "1job\n", "a.log": "weeks\njob\n", "a.out": "job\n"}
    assert files_in(folder) == {"c.json": "edited", "same.json": "edited", **written}
    assert {each.stat().st_mode & 0o777 for each in folder.iterdir()} == {0o640}
    assert files_in(queue.project / "monkey-output/replaced") == {f"{job}.1/first/a.out": "weeks\n"}
    told = queue("logs", job).stderr
    assert "c.json has changed since the submit, so it stays" in told
    assert "same.json" not in told


def test_a_job_that_resumes_adds_each_of_its_lines_once(queue):
    table, gate = queue.write("table.csv", "head\n"), queue.gate("resumed")
    queue.write("t.sh", f'echo "a$MONKEY_ATTEMPT" >> "$1"; echo saved > model.pt; echo ready; {gate.wait}')
    job = queue.submit("sh", "t.sh", table)
    other = queue.submit("sh", "-c", 'echo b >> "$0"', table)
    queue.hold.open()
    queue.until_logged(job, "ready")
    queue("pause", job)
    queue.until_state(other, "succeeded")
    gate.open()
    queue("resume", job)
    queue.until_state(job, "succeeded")
    assert files_in(queue.output(job))["table.csv"] == "head\na1\na2\n"
    assert table.read_text() == "head\na1\nb\na2\n"


def test_a_path_may_have_spaces_commas_and_variables(queue):
    project = queue.project
    inputs = [queue.write(path, "submitted ") for path in ("a b.json", "c d.json", "e f.json", "conf/n_1.json")]
    queue.write(
        "t.sh",
        f"""
        N=1; cat "{project}/a b.json" '{project}/c d.json' "${{1#*=}}" "{project}/conf/n_$N.json"
        mkdir "$3"; echo made > "$3/model"
        """,
    )
    job = queue.submit("sh", "t.sh", f"--config={inputs[2]}", "--out", project / "run (1),lr=0.1")
    for each in inputs:
        each.write_text("edited")
    queue.hold.open()
    queue.until_state(job, "succeeded")
    assert queue.log(job) == "submitted " * 4
    assert files_in(queue.output(job)) == {"run (1),lr=0.1/model": "made\n"}
    assert (project / "run (1),lr=0.1/model").exists()


def test_a_folder_that_the_job_got_empty_means_the_users_own(queue):
    queue.write(".gitignore", "runs/")
    queue.write("runs/mine/model.pt", "trained")
    queue.write("t.sh", f'cat "{queue.project}/runs/mine"/*')
    queue.hold.open()
    assert queue.log(queue.run("sh t.sh")) == "trained"
