"""What a local job takes from the shell that submitted it, and what it leaves to others."""

import os

from tests.harness import is_alive, until


def test_a_core_that_a_job_starts_outlives_that_job(monkey):
    gate, inner = monkey.gate(), monkey.gate("inner")
    driver = monkey.submit(f"{gate.wait}; monkey run '{inner.wait}' && monkey core status --json > {gate.path}.core")
    monkey.until_state(driver, "running")
    monkey("core", "stop")
    gate.open()
    core = until(monkey.core_pid, "the driver to start a core")
    monkey.until_state(driver, "succeeded")
    inner.open()
    assert len(monkey.until_state(monkey.jobs()[0]["id"], "succeeded")["attempts"]) == 1
    assert is_alive(core)


def test_umask_and_search_path_are_the_submitting_shells(warm, tmp_path):
    warm.write("bin/tool", "#!/bin/sh\necho first $(umask)", mode=0o755)
    (tmp_path / "link").symlink_to(warm.project)
    gate = warm.gate()
    path = f"{tmp_path}/link/bin{os.pathsep}{warm.env['PATH']}"
    job = warm.submit(f"{gate.wait}; tool", env={"PATH": path}, umask=0o002)
    warm.write("bin/tool", "#!/bin/sh\necho edited")
    gate.open()
    warm.until_state(job, "succeeded")
    assert warm.log(job) == "first 0002\n"


def test_a_full_path_that_stays_the_users_own_folder_gets_a_note(warm):
    script = warm.write("s.sh")
    assert "may change" in warm("run", "--dry-run", "sh", script, warm.project).stderr
    # The job has its own copy of a file that was submitted.
    assert "may change" not in warm("run", "--dry-run", "sh", script, warm.write("in.csv", "1,2")).stderr
    assert "may change" not in warm("run", "--dry-run", "/bin/sh", "./s.sh").stderr


def test_a_job_can_be_retried_after_the_one_before_it_is_removed(warm):
    first, gate = warm.run("true"), warm.gate()
    second = warm.run("--after", first, "test", "-e", gate.path, state="failed")
    warm("rm", first)
    gate.open()
    warm("retry", second)
    warm.until_state(second, "succeeded")
