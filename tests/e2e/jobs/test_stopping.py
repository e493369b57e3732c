"""There is one way to stop, and it leaves nothing running."""

import sys

from tests.harness import files_in, is_alive

# In one write: an unbuffered `print` makes two, and another process's pid could come between them.
LEAVE = 'import os; os.setsid(); os.write(1, b"%d\\n" % os.getpid()); os.execv("/bin/sleep", ["sleep", "999"])'
ESCAPE = f"{sys.executable} -c '{LEAVE}'"


def pids_of(monkey, job, count):
    monkey.until(job, lambda _: len(monkey.log(job).split()) == count, "its pids")
    return [int(word) for word in monkey.log(job).split()]


def test_cancel_ends_every_descendant_before_the_slot_is_freed(warm):
    warm.write("job.yml", "grace: 1s")
    job = warm.submit("--cpus", 4, f"touch early; {ESCAPE} & (trap '' TERM; env -i {ESCAPE} &) ; wait")
    pids = pids_of(warm, job, 2)
    following = warm.submit(f"! kill -0 {pids[0]} && ! kill -0 {pids[1]}")
    queued = warm.submit("--cpus", 4, "true")
    assert [each["id"] for each in warm.json("cancel", queued, job)] == [queued, job]
    warm.until_state(following, "succeeded")
    assert warm.until_state(queued, "cancelled")["attempts"] == []
    assert warm.until_state(job, "cancelled")["attempts"][0]["outcome"] == "cancelled"
    assert files_in(warm.output(job)) == {"early": ""}
    warm("cancel", job)
    warm("wait", job, status=1)


def test_what_a_finished_command_left_behind_is_ended(warm):
    gate = warm.gate()
    job = warm.submit(f"{ESCAPE} & sleep 1.1; {gate.wait}")
    (pid,) = pids_of(warm, job, 1)
    gate.open()
    warm.until_state(job, "succeeded")
    assert not is_alive(pid)


def test_a_timeout_warns_then_fails_even_if_the_command_exits_0(warm):
    job = warm.run("--timeout", "1s", "--retries", 3, "trap 'echo bye; exit 0' TERM; sleep 999 & wait", state="failed")
    info = warm.info(job)
    assert "timeout of 1s" in info["reason"] and len(info["attempts"]) == 1
    assert warm.log(job) == "bye\n"


def test_a_job_that_exits_0_when_interrupted_is_resumed(warm):
    line = "cat out/saved && exit; trap 'echo kept > out/saved; exit 0' TERM; echo up; sleep 999 & wait"
    job = warm.submit("--persist", "out", line)
    warm.until_logged(job, "up\n")
    warm("pause", job)
    warm.until_state(job, "paused")
    assert files_in(warm.output(job)) == {"out/saved": "kept\n"}
    warm("resume", job)
    attempts = warm.until_state(job, "succeeded")["attempts"]
    assert [each["outcome"] for each in attempts] == ["interrupted", "succeeded"]
    assert warm.log(job).endswith("kept\n")
