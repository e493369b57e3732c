"""All that a job writes comes home, and nothing of the user's is lost to it."""

from tests.harness import files_in


def test_what_a_job_writes_above_its_project_is_resumed_and_comes_home(warm):
    gate = warm.gate()
    write = "mkdir ../results ../empty; echo 1 > ../results/model; echo 2 > ../../../far"
    log = "printf 'step,loss\\n1,0.5\\n2,0.25\\n' > ../results/metrics.csv"
    job = warm.submit(f"cat ../results/model ../../../far 2> /dev/null && {log} && exit; {write}; echo up; {gate.wait}")
    warm.until_logged(job, "up")
    written = {"__parent__/results/model": "1\n", "__parent__/__parent__/__parent__/far": "2\n"}
    assert files_in(warm.output(job)) == written
    warm.act(job, "preempt")
    assert warm.until_state(job, "succeeded")["metrics"] == {"loss": 0.25}
    assert warm.log(job) == "up\n1\n2\n"
    folder = warm.output(job, "--exclude", "*.csv", "--to", "last")
    assert files_in(folder) == written and not (folder / "__parent__/empty").exists()


def test_a_file_that_is_written_again_with_the_same_bytes_is_an_output(warm):
    for name in ("shards/1", "shards/2", "read"):
        warm.write(name, "same\n")
    gate = warm.gate()
    first = f"echo same > shards/1; chmod u+r read; echo up; {gate.wait}"
    job = warm.submit(f"if [ $MONKEY_ATTEMPT = 1 ]; then {first}; else echo same | tee shards/2 shards/3; fi")
    warm.until_logged(job, "up")
    warm.act(job, "preempt")
    warm.until_state(job, "succeeded")
    assert sorted(files_in(warm.output(job))) == ["shards/1", "shards/2", "shards/3"]


def test_the_next_job_sees_a_folder_as_the_first_left_it(warm):
    for name in ("shards/kept", "shards/old", "shards/stale/1", "raw/kept", "raw/old"):
        warm.write(name, "given\n")
    first = warm.submit("--data", "raw", "rm -r shards/old shards/stale raw/old; echo new | tee shards/new raw/new")
    paths = {"shards": "shards", "raw": "raw", "kept": "shards/kept"}
    data = [word for name, path in paths.items() for word in ("--data", f"in/{name}=job:{first}/{path}")]
    show = "cat in/kept; for each in in/shards in/raw; do ls $each; done"
    assert warm.log(warm.run(*data, show)).split() == ["given", "kept", "new", "kept", "new"]

    for stream in warm.home.glob(f"site/logs/{first}*/*runtime*"):  # Earlier releases recorded no deletions.
        stream.write_text("".join(line for line in stream.read_text().splitlines(True) if "deleted" not in line))
    assert warm.log(warm.run(*data[:2], "ls in/shards")) == "new\n"


def test_output_keeps_what_the_user_has_edited_and_says_so(warm):
    job = warm.run("echo results > report.md")
    folder, beside = warm.output(job), f"report.{job[-3:]}.md"
    (folder / "report.md").write_text("my notes")
    assert f"Kept your version of report.md (the job's is {beside})" in warm("output", job).stderr
    assert files_in(folder) == {"report.md": "my notes", beside: "results\n"}
