"""What a job's end tells: its error, with no secret in it, and what its command left running."""

import json

from tests.harness import Monkey, files_in, is_alive
from tests.lab import SshLab, require


def test_a_failure_gives_its_exception_and_no_secret_is_shown(monkey):
    secret, heard = "hunter2hunter2", monkey.project.parent / "heard"
    run = {"secrets": ["TOKEN"], "before": ["set -x", "true --token $TOKEN"]}
    monkey.write("job.yml", json.dumps({"run": run, "notify": f"cat > {heard}.part; mv {heard}.part {heard}"}))
    monkey.write(
        "train.py",
        """\
        import os, monkey
        token = os.environ["TOKEN"]
        for letter in f"using {token}\\n":
            os.write(1, letter.encode())
        monkey.log({f"loss/{token}": 1})
        raise ValueError(f"{token} was refused")
        """,
    )
    job = monkey.run("python", "train.py", state="failed", env={"TOKEN": secret})
    info = monkey.until(job, lambda _: heard.exists(), "its notice")
    assert info["reason"] == "the command exited with status 1: ValueError: *** was refused"
    assert list(info["metrics"]) == ["loss/***"]
    logs = monkey.start("logs", job).communicate()
    assert logs[0].startswith(b"using ***\n") and b"+ true --token ***\n" in logs[1]
    assert "ValueError: *** was refused" in heard.read_text()
    assert secret not in f"{logs} {info} {heard.read_text()}"


def test_a_command_that_ends_at_once_lasts_as_long_as_what_it_started(warm):
    gate = warm.gate()
    job = warm.submit(f"nohup sh -c '{gate.wait}; echo done > result; echo ERROR: late; exit 3' &")
    warm.until_reason(job, "the job waits for `sh -c until")
    gate.open()
    assert warm.until_state(job, "failed")["reason"] == "the command exited with status 3: ERROR: late"
    assert files_in(warm.output(job)) == {"result": "done\n"}


def test_a_server_or_what_set_up_started_is_not_waited_for(warm):
    warm.write("tensorboard", "#!/usr/bin/env python3\nimport time; time.sleep(999)", mode=0o755)
    warm.write("job.yml", json.dumps({"run": {"before": ["sleep 999 > /dev/null 2>&1 &"]}}))
    job = warm.run("./tensorboard & echo $!")
    assert warm.info(job)["reason"] is None
    assert not is_alive(int(warm.log(job)))


def test_what_a_longer_command_left_running_is_stopped_and_named(warm):
    job = warm.run("sleep 999 & echo $!; sleep 1.1")
    pid = int(warm.log(job))
    assert f"left `sleep 999` (pid {pid}) running, which was stopped" in warm.info(job)["reason"]
    assert not is_alive(pid)


def test_a_process_that_cannot_be_killed_is_named_and_holds_neither_its_job_nor_its_machine(tmp_path):
    require("ssh")
    with SshLab(hosts=1) as lab, Monkey(tmp_path, lab) as monkey:
        lab.hosts["h1"].run("install -m 4755 /usr/bin/setpriv /usr/local/bin/as-root", root=True)
        monkey.set_providers(
            {"name": "lab", "type": "ssh", "hosts": ["h1"], "ssh_config": lab.ssh_config, "max_jobs": 1}
        )
        sudo = "as-root --reuid=0"
        left = monkey.submit(f"{sudo} sh -c 'while echo chatter; do sleep 0.01; done; sleep 999' & echo kept > result")
        stuck = monkey.submit(f"exec {sudo} sh -c 'echo up; sleep 999'")
        assert "could not be stopped, since it is another user's" in monkey.until_state(left, "succeeded")["reason"]
        assert files_in(monkey.output(left)) == {"result": "kept\n"}
        monkey.until_logged(stuck, "up")
        monkey.act(stuck, "cancel")
        assert "`sh -c echo up; sleep 999` (pid" in monkey.until_state(stuck, "cancelled")["reason"]
