"""`monkey run`: what the job is given, and what its user is told."""

import json
import os
import re
import signal
import sys

import pytest

from tests.harness import files_in, read_until

ECHO = "import json, sys; print(json.dumps(sys.argv[1:]))"


def test_several_words_are_an_exact_argv(warm):
    warm.write("a.py", ECHO)
    words = ["{'k':1}", "a b", "", "$HOME", "-p", "x", "-f", "--", "--help", "two\nlines", "é", os.fsdecode(b"\xff")]
    job = warm.run("python", "a.py", *words)
    assert re.fullmatch(r"monkey-\d\d-\d\d-\d\d-\d+-[a-z]{3}", job)
    assert json.loads(warm.log(job)) == words
    shown = warm.json("info", "job", job[-3:])
    assert (shown["id"], shown["name"], shown["argv"][2:]) == (job, "a", words)
    assert job.encode() in warm("list", "jobs", text=False).stdout
    assert b"a.py" in warm("info", "job", job, text=False).stdout


def test_one_word_is_a_shell_line_and_its_files_are_output(warm):
    job = warm.run("echo hi > o.txt; false | true")
    assert files_in(warm.output(job)) == {"o.txt": "hi\n"}
    assert not (warm.project / "o.txt").exists()


def test_names_and_variables_need_not_be_utf8(warm):
    odd = os.fsdecode(b"caf\xe9 d'or")
    warm.write(f"{odd}/{odd}.txt", "in\n")
    line = 'cat *.txt; printf %s "$A$B"; echo out > "$A"'
    job = warm.run("--name", odd, "--env", f"A={odd}", line, cwd=odd, env={"B": odd})
    assert warm("logs", job, text=False).stdout == b"in\n" + os.fsencode(odd) * 2
    folder = os.fsdecode(warm("output", job, text=False).stdout).strip()
    assert files_in(folder) == {odd: "out\n"}
    assert job.encode() in warm("list", "jobs", text=False).stdout
    assert "not found" in warm.info(warm.run(odd, "x", state="failed"))["reason"]
    warm("info", "job", job, text=False)


def test_the_foreground_streams_and_exits_as_the_command_did(warm):
    done = warm("run", "-f", "echo out; echo err >&2; exit 7", status=7)
    assert done.stdout == "out\nerr\n"
    assert "exited with status 7" in done.stderr
    job = json.loads(warm("run", "-f", "--json", "echo chatter").stdout)
    assert (job["state"], job["exit_code"], job["provider"], job["instance"]) == ("succeeded", 0, "local", "localhost")
    assert {"name", "project", "command", "reason", "params", "metrics"} < set(job)
    assert job["created_at"] <= job["started_at"] <= job["ended_at"]
    assert [(each["number"], each["outcome"]) for each in job["attempts"]] == [(1, "succeeded")]


def test_ctrl_c_in_the_foreground_leaves_the_job_running(warm):
    gate = warm.gate()
    client = warm.start("run", "-f", f"echo up; {gate.wait}")
    read_until(client.stdout, b"up\n")
    client.send_signal(signal.SIGINT)
    said = client.communicate()[1].decode()
    assert client.returncode == 130 and "runs on" in said
    gate.open()
    warm.until_state(said.split()[0], "succeeded")


def test_a_job_has_the_environment_of_its_own_shell(warm):
    warm.write("job.yml", "run: {env: {A: file, B: 012}}")
    warm.run("true", env={"EARLIER": "1"})
    line = 'echo "$A $B $C ${EARLIER-unset} $MONKEY_ATTEMPT $PYTHONUNBUFFERED $MONKEY_JOB_ID"; cat'
    job = warm.run("--env", "A=x=y", line, env={"C": "shell"})
    assert warm.log(job) == f"x=y 012 shell unset 1 1 {job}\n"


def test_a_command_that_cannot_start_says_why(warm):
    warm.write("plain.sh", "echo hi")
    warm.write("dos.sh", b"#!/bin/sh\r\necho hi\r\n", 0o755)
    for command, status, why in [
        (["no-such-program", "x"], 127, "no-such-program: command not found"),
        (["no-such-program"], 127, "command not found"),
        (["./plain.sh", "x"], 126, "chmod +x"),
        (["./dos.sh", "x"], 127, "CRLF"),
    ]:
        assert why in warm("run", "-f", *command, status=status).stderr


@pytest.mark.parametrize(
    ("words", "why"),
    [
        (["run"], "no command"),
        (["run", "--cpus", "5", "true"], "localhost has 4 CPUs"),
        (["run", "--memory", "900T", "true"], "of memory"),
        (["run", "--gpus", "99", "true"], "GPU"),
        (["run", "-p", "lokal", "true"], "local"),
        (["run", "-i", "nowhere", "true"], "no instance 'nowhere'"),
        (["run", "--after", "zz9", "true"], "no job 'zz9'"),
        (["run", "--data", "absent", "true"], "absent"),
        (["run", "--secret", "NOT_SET", "true"], "NOT_SET is not set"),
        (["run", "-jf", "absent.yml", "true"], "absent.yml"),
        (["run", "-jf", "bad.yml", "true"], "bad.yml:2"),
        (["logs", "zz9"], "no job 'zz9'"),
        (["cancel", "monkey-00-00-00-1-abc"], "no job"),
        (["info", "provider", "lokal"], "local"),
    ],
)
def test_a_mistake_exits_2_with_a_reason_and_submits_nothing(warm, words, why):
    warm.write("bad.yml", "name: x\npersit: [output]\n")
    before = len(warm.jobs())
    done = warm(*words, status=2)
    assert why in done.stderr and not done.stdout
    assert len(warm.jobs()) == before


def test_a_dry_run_tells_the_plan_and_stores_nothing(warm):
    warm.write("train.py", "12345")
    warm.write("data/a", "123")
    before = len(warm.jobs()), sorted((warm.home / "site/store").rglob("*"))
    words = ["--data", "data", "--cpus", "2", "--secret", "TOKEN", "--timeout", "2h", "python", "train.py"]
    told = warm("run", "--dry-run", *words, env={"TOKEN": "canary"}).stdout
    assert "python train.py" in told and "2 CPUs" in told and "canary" not in told
    plan = json.loads(warm("run", "--dry-run", "--json", *words, env={"TOKEN": "canary"}).stdout)
    assert (plan["code"], plan["data"]) == ({"files": 1, "size": 5}, {"data": {"files": 1, "size": 3}})
    assert (len(warm.jobs()), sorted((warm.home / "site/store").rglob("*"))) == before


def test_retries_are_bounded_and_logs_keep_attempts_apart(warm):
    job = warm.run("--retries", 1, 'echo "try $MONKEY_ATTEMPT"; [ $MONKEY_ATTEMPT = 3 ]', state="failed")
    assert "exited with status 1" in warm("wait", job, status=1).stderr
    warm("retry", job)
    warm("wait", job)
    done = warm("logs", job)
    assert done.stdout == "try 1\ntry 2\ntry 3\n" and "attempt 3" in done.stderr
    assert warm("logs", job, "--attempt", 2).stdout == "try 2\n"
    assert warm.json("logs", job, "--tail", 2) == {"id": job, "log": "try 2\ntry 3\n", "state": "succeeded"}
    assert "no log for attempt 4" in warm("logs", job, "--attempt", 4, status=2).stderr
    assert "cannot be retried" in warm("retry", job, status=1).stderr


def test_retry_revives_a_chain_that_passes_outputs_on(warm):
    first = warm.submit('mkdir -p "o [1]"; echo $MONKEY_ATTEMPT > "o [1]/n"; [ $MONKEY_ATTEMPT = 2 ]')
    second = warm.submit("--data", f"in=job:{first[-3:]}/o [1]", "--data", f"all=job:{first}", "cat in/n all/*/n")
    third = warm.submit("--after", second, "true")
    assert warm.until_reason(second, f"{first}, which failed")["state"] == "queued"
    assert "Timed out" in warm("wait", third, "--timeout", "0s", status=1).stderr
    assert f"{second} runs after" in warm("rm", first, status=1).stderr
    warm("retry", first)
    assert [job["state"] for job in warm.json("wait", first, second, third)] == ["succeeded"] * 3
    assert warm.log(second) == "2\n2\n"
    lacking = warm.run("--data", f"in=job:{first}/absent", "true", state="failed")
    assert "has no output `absent`" in warm.info(lacking)["reason"]


def test_a_job_starts_in_a_folder_whose_name_begins_with_a_tilde(warm):
    warm.write("job.yml")
    warm.write("~old/note", "here\n")
    assert warm.log(warm.run("cat", "note", cwd="~old")) == "here\n"


def test_the_python_api(warm):
    warm.write("a.py", ECHO)
    gate = warm.gate()
    warm.python(f"""
        import pytest, monkey
        from monkeycli import MonkeyCLI

        job = monkey.run([{sys.executable!r}, "a.py", 1, "a b"], cpus=0.5, name="api", env={{"N": 1}}, budget=2)
        assert (job.wait(), job.logs(), job.metrics()) == ("succeeded", '["1", "a b"]\\n', {{}})
        assert monkey.Job(job.id[-3:]) == job and (job.info()["name"], job.info()["budget"]) == ("api", 2)

        line = MonkeyCLI().run(f"--after {{job}} --env 'W=h i' echo $W > o.txt; false | true")
        assert line.wait() == "succeeded" and (line.output() / "o.txt").read_text() == "h i\\n"
        assert line.output("elsewhere", exclude="*.txt").name == "elsewhere"

        held = monkey.run({"echo up; " + gate.wait!r}, after=[job, line])
        assert next(held.stream_logs()) == b"up\\n"
        with pytest.raises(TimeoutError):
            held.wait(0)
        held.cancel()
        assert held.wait("1m") == "cancelled"
        with pytest.raises(monkey.UsageError, match="4 CPUs"):
            monkey.run("true", cpus=99)
    """)


def test_lists_filter_and_ids_complete(warm):
    warm.write("job.yml", "project_name: listed")
    good, bad = warm.run("true"), warm.run("--name", "\x1b[2Jx", "false", state="failed")

    def listed(*words):
        return [job["id"] for job in warm.json("list", "jobs", "--project", "listed", *words)]

    assert listed("-p", "local") == [bad, good]
    assert (listed("-n", 1), listed("--state", "succeeded,queued"), listed("-p", "other")) == ([bad], [good], [])
    status, table = warm.in_terminal("list", "jobs", "--project", "listed")
    assert table.split()[:7] == ["ID", "NAME", "STATUS", "CREATED", "ELAPSED", "RUNTIME", "COMMAND"]
    assert status == 0 and "\x1b[2J" not in table
    assert [job["id"] for job in warm.json("info", "job", good, bad)] == [good, bad]
    assert "localhost" in warm("list", "instances").stdout
    assert "local" in warm("list", "providers").stdout
    assert "localhost" in warm("info", "provider", "local").stdout
    typing = {"_MONKEY_COMPLETE": "bash_complete", "COMP_WORDS": f"monkey logs {good[:-1]}", "COMP_CWORD": "2"}
    assert warm(env=typing).stdout == f"plain,{good}\n"
