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


def test_output_keeps_what_the_user_has_edited_and_says_so(warm):
    job = warm.run("echo results > report.md")
    folder, beside = warm.output(job), f"report.{job[-3:]}.md"
    (folder / "report.md").write_text("my notes")
    assert f"Kept your version of report.md (the job's is {beside})" in warm("output", job).stderr
    assert files_in(folder) == {"report.md": "my notes", beside: "results\n"}
