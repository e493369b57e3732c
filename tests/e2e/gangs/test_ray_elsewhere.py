"""`engine: ray`, with real Ray on the other providers."""

import json

import pytest

from tests.e2e.clouds import on_both
from tests.e2e.clusters import kube_and_monkey, kube_provider, slurm_and_monkey
from tests.e2e.hosts import lab_and_monkey
from tests.e2e.rays import SLOWLY, check_tunnel, finish, found_by, start, traces, with_driver
from tests.lab import IMAGE, require
from tests.lab.frameworks import give_frameworks

pytestmark = [pytest.mark.soak, pytest.mark.timeout(1200)]

# The lab's small image borrows from its machine what Ray needs.
BORROWED = {"frameworks": "/opt/frameworks", "tools": "/opt/tools"}
FINDING_THEM = {"PYTHONPATH": "/opt/frameworks", "LD_LIBRARY_PATH": "/opt/tools", "PATH": "/usr/bin:/opt/tools"}


def lend(machine):
    give_frameworks(machine)
    names = ("stdc++", "gcc_s", "tinfo", "rt", "dl", "pthread", "util")
    libraries = " ".join(f"/usr/lib/*-gnu/lib{name}.so.?" for name in names)
    machine.run(f"mkdir /opt/tools && cp /usr/bin/bash {libraries} /opt/tools", root=True)


def test_on_slurm(tmp_path):
    require("frameworks")
    with slurm_and_monkey(tmp_path) as (lab, monkey):
        for node in lab.nodes.values():
            give_frameworks(node)
        job = start(with_driver(monkey), "--nodes", 2, "--memory", "2G", "--gpus", 1)
        found = found_by(monkey, job)
        assert {host for _, host in found["places"]} == {"n1", "n2"}
        assert [offer["GPU"] for offer in found["offers"]] == [1, 1]
        check_tunnel(monkey, job, nodes=2)
        finish(monkey, job)
        assert [traces(node) for node in lab.nodes.values()] == ["", ""]


@pytest.mark.xdist_group("clouds")
@on_both()
def test_on_a_cloud(cloud):
    require("frameworks")
    cloud.lab.on_boot = give_frameworks
    cloud.use(idle_timeout="20s")
    monkey = with_driver(cloud.monkey)
    job = start(monkey, "--nodes", 2)
    assert {host for _, host in found_by(monkey, job)["places"]} == {cloud.host(name).name for name in cloud.made()}
    check_tunnel(monkey, job, nodes=2)
    finish(monkey, job)
    cloud.until_none_left()


def test_on_kubernetes(tmp_path):
    require("frameworks")
    with kube_and_monkey(tmp_path) as (lab, monkey):
        lend(lab.node)
        volumes = [{"name": name, "hostPath": {"path": path}} for name, path in BORROWED.items()]
        mounts = [{"name": name, "mountPath": path} for name, path in BORROWED.items()]
        template = {"spec": {"volumes": volumes, "containers": [{"name": "job", "volumeMounts": mounts}]}}
        monkey.set_providers(kube_provider(lab, pod_template=template))
        settings = {"engine": "ray", "grace": "2m", "run": {"env": FINDING_THEM}}
        with_driver(monkey).write("job.yml", json.dumps(settings))
        job = start(monkey, "--nodes", 2, "--cpus", 0.5, "--persist", "saved")
        places = found_by(monkey, job)["places"]
        assert len({host for _, host in places}) == 2
        check_tunnel(monkey, job, nodes=2)
        check_that_it_saves_when_cancelled(monkey, job, places)


def check_that_it_saves_when_cancelled(monkey, job, places):
    monkey("cancel", job)
    monkey.until_state(job, "cancelled", **SLOWLY)
    assert json.loads((monkey.output(job) / "saved/last").read_text()) == places


def test_in_docker(tmp_path):
    require("frameworks")
    require("containers")
    with lab_and_monkey(tmp_path) as (lab, monkey):
        for host in lab.hosts.values():
            lend(host)
            host.start_docker()
        run = {"env_type": "docker", "image": IMAGE, "env": FINDING_THEM}
        data = [{"path": name, "type": "mount", "source": path} for name, path in BORROWED.items()]
        with_driver(monkey).write("job.yml", json.dumps({"engine": "ray", "grace": "2m", "run": run, "data": data}))
        job = start(monkey, "--nodes", 2, "--persist", "saved")
        places = found_by(monkey, job)["places"]
        assert [rank for rank, _ in places] == [0, 1]
        assert [len(host.run("docker ps --quiet").stdout.split()) for host in lab.hosts.values()] == [1, 1]
        check_tunnel(monkey, job, nodes=2)
        check_that_it_saves_when_cancelled(monkey, job, places)
        assert [host.run("docker ps --all --quiet").stdout for host in lab.hosts.values()] == ["", ""]
