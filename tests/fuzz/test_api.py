"""Generated requests get an answer or a clear refusal, and leave the core well."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.lab import require
from tests.lab.process import ENV

# Its own network and its own processes, all of which end with it.
APART = ["unshare", "--net", "--pid", "--fork", "--kill-child", "sh", "-ec", 'ip link set lo up; exec "$@"', "-"]


def fuzz(monkey, *options):
    require("ssh")
    monkey.set_providers({"name": "lab", "type": "ssh", "hosts": ["h1"]})
    env = {**ENV, "HOME": str(monkey.project), "AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true"}
    argv = [
        *APART,
        sys.executable,
        Path(__file__).with_name("run.py"),
        monkey.home,
        "--seed",
        "1",
        "--no-shrink",
        *options,
    ]
    done = subprocess.run(argv, cwd=monkey.project, env=env, capture_output=True, text=True, errors="replace")
    log = (monkey.home / "monkey.log").read_text()
    assert done.returncode == 0, done.stdout + done.stderr + log[-5000:]
    assert "Traceback" not in log, log[log.index("Traceback") :][:5000]
    assert int(re.search(r"jobs: (\d+)", done.stdout)[1]) > 4  # some of its submits got through


def test_a_few_generated_requests(monkey):
    what_users_send = "^/v1/(jobs?|sweeps|actions/.*|reruns|results|streams?|web)$"
    fuzz(monkey, "--phases", "fuzzing", "--max-examples", "12", "--include-path-regex", what_users_send)


@pytest.mark.soak
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_many_generated_requests(monkey, request, database):
    if database == "postgresql":
        from monkey.common.home import Home
        from monkey.core.backup import moving

        moving.use(Home(str(monkey.home)), request.getfixturevalue("postgres").new_database())
    fuzz(monkey, "--phases", "coverage,fuzzing", "--max-examples", "40")
