"""Logs are bytes, of any size, and secrets are in none of Monkey's own records."""

import contextlib
import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.harness import read_until, until


def test_following_shows_a_line_that_has_not_ended(warm):
    gate = warm.gate()
    job = warm.submit(rf"printf '1%%\r2%%\r'; {gate.wait}; printf '\377\0end' > /dev/stderr")
    controller = warm.start("logs", "-f", job)
    assert read_until(controller.stdout, b"2%\r") == b"1%\r2%\r"
    gate.open()
    assert controller.communicate()[0] == b"\xff\0end" and controller.returncode == 0
    assert warm("logs", job, text=False).stdout == b"1%\r2%\r\xff\0end"


def flood(monkey, size):
    job = monkey.submit(f"yes 123456789 | head -c {size}; echo last; exit 1")
    assert monkey.until_state(job, "failed", timeout=1800)["exit_code"] == 1
    assert monkey("logs", job, "--tail", 2).stdout == "123456789\nlast\n"
    reader = monkey.start("logs", job)
    assert int(subprocess.check_output(["wc", "-c"], stdin=reader.stdout)) == size + 5
    impatient = monkey.start("logs", job)
    impatient.stdout.close()
    assert impatient.wait() == 0 and b"pipe" not in impatient.stderr.read().lower()
    return job


def test_a_large_log(warm):
    warm("rm", flood(warm, 30_000_000))


@contextlib.contextmanager
def flat_memory(monkey):
    """No process of the home may pass 150 MB meanwhile."""
    peaks, over = [], []

    def sample():
        for process in monkey.processes():
            with contextlib.suppress(psutil.Error):
                peaks.append(process.memory_info().rss)
        return over

    with ThreadPoolExecutor() as pool:
        sampling = pool.submit(until, sample, timeout=3600)
        try:
            yield
        finally:
            over.append(True)
    assert sampling.result() and max(peaks) < 150e6


@pytest.mark.soak
def test_a_10_gb_log_takes_no_memory(monkey):
    with flat_memory(monkey):
        monkey("rm", flood(monkey, 10_000_000_000))


@pytest.mark.soak
def test_a_10_gb_output_takes_no_memory(monkey):
    with flat_memory(monkey):
        job = monkey.submit("yes | head -c 10000000000 > large")
        monkey.until_state(job, "succeeded", timeout=1800)
        fetched = monkey.output(job) / "large"
    assert fetched.stat().st_size == 10_000_000_000
    fetched.unlink()
    monkey("rm", job)
    monkey("gc")


def test_a_secret_reaches_its_job_and_nothing_else(monkey):
    canary, gate = f"canary-{os.urandom(8).hex()}", monkey.gate()
    line = f'printf %s "$TOKEN" | wc -c; {gate.wait}'
    done = monkey("run", "--secret", "TOKEN", line, env={"TOKEN": canary})  # this also starts the core
    job = done.stdout.strip()
    monkey.until_logged(job, str(len(canary)))
    shown = [done.stderr, monkey("info", "job", job).stdout, json.dumps([monkey.info(job), monkey.jobs()])]
    shown += [str(psutil.Process(pid).environ()) for pid in (monkey.core_pid(), monkey.agent_pid())]
    shown += [subprocess.check_output(["ps", "-Aww", "-o", "args"], errors="replace"), monkey.log(monkey.run("env"))]
    assert not [text for text in shown if canary in text]

    def holders():
        found = []
        for folder, _, names in os.walk(monkey.home):
            for path in (f"{folder}/{name}" for name in names):
                with contextlib.suppress(FileNotFoundError):
                    if os.path.isfile(path) and canary.encode() in monkey.home.joinpath(path).read_bytes():
                        found.append((os.path.relpath(path, monkey.home), os.stat(path).st_mode & 0o777))
        return found

    assert holders() and all("private" in path and mode == 0o600 for path, mode in holders())
    gate.open()
    monkey.until_state(job, "succeeded")
    monkey("rm", job)
    assert not holders()


def test_a_secret_that_the_shell_put_into_the_command_is_stored_by_its_name(warm):
    words = ["--secret", "TOKEN", "--env", "URL=me:hunter2hunter2", "sh", "-c", 'test "$URL" = "me:$0" -a $0 = $TOKEN']
    info = warm.info(warm.run(*words, "hunter2hunter2", env={"TOKEN": "hunter2hunter2"}))
    assert info["argv"][-1] == "***TOKEN***" and "hunter2" not in json.dumps(info)
    job = warm.run("--secret", "TOKEN", 'test "$LATER" = "$TOKEN"', env={"TOKEN": "hunter2hunter2"}, state="failed")
    warm("retry", job, "--env", "LATER=hunter2hunter2")
    assert "hunter2" not in json.dumps(warm.until_state(job, "succeeded"))
