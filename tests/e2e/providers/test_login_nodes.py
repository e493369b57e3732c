"""Monkey itself on two hosts whose home is on a network file system, with caches and locks of their own."""

import json
import sys
import sysconfig
from pathlib import Path

import pytest
import sqlalchemy

import monkey as package
from tests.harness import until
from tests.lab import SshLab, require

pytestmark = pytest.mark.soak

FOLDERS = {
    "python": sys.base_prefix,
    "packages": Path(sqlalchemy.__file__).resolve().parents[1],
    "src": Path(package.__file__).parents[1],
}
MONKEY = (
    "mkdir -p p; cd p; LD_LIBRARY_PATH=/opt/python/lib PYTHONPATH=/opt/src:/opt/packages "
    f"/opt/python/bin/python{sysconfig.get_python_version()} -m monkey"
)


def test_the_core_moves_and_a_local_job_is_not_run_twice():
    require("netfs")
    with SshLab(2, netfs=3) as lab:
        for host in lab.hosts.values():
            host.kill()
            for name, folder in FOLDERS.items():
                host.mount(Path(folder), f"/opt/{name}", readonly=True)
            host.boot()

        def on(host, words, check=True):
            return lab.hosts[host].run(f"{MONKEY} {words}", check=check)

        def info(host, job):
            return json.loads(on(host, f"info job {job} --json").stdout)

        job = on(
            "h1", "run 'hostname; until ls ~ | grep -q gate; do sleep 0.2; done; echo done > result'"
        ).stdout.strip()
        until(lambda: on("h1", f"logs {job}").stdout == "h1\n", "the job to start")
        assert "lives on h1" in on("h2", "list jobs", check=False).stderr
        assert "is on h1" in on("h2", "core status").stdout

        on("h2", "core stop")
        assert on("h2", "run -f hostname").stdout == "h2\n"
        assert "lives on h2" in on("h1", "list jobs", check=False).stderr
        assert "another machine" in until(lambda: info("h2", job)["reason"], "the core to miss the job")
        lab.hosts["h1"].run("touch gate")
        on("h2", f"wait {job} --timeout 90s")
        assert (on("h2", f"logs {job}").stdout, len(info("h2", job)["attempts"])) == ("h1\n", 1)

        on("h2", "core stop")
        assert len(json.loads(on("h1", "list jobs --json").stdout)) == 2
