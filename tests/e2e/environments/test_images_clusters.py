"""A Dockerfile that the core builds and pushes, and that a real Slurm's Apptainer and a real Kubernetes pull."""

import json

import pytest

from tests.e2e.clusters import kube_and_monkey, kube_provider, slurm_and_monkey, slurm_provider
from tests.lab import IMAGE, require
from tests.lab.images import PLATFORM, Registry, install_apptainer, install_laptop_podman

pytestmark = pytest.mark.soak  # each starts a cluster of its own

TRAINER = """
    import os, signal, sys, time
    def leave(*_):
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # a second one would be fatal
        time.sleep(0.5)
        import decimal  # the image must still be there
        open("out/state", "w").write("saved")
        sys.exit(0)
    signal.signal(signal.SIGTERM, leave)
    print(open("/twice").read(), os.environ["SLURM_JOB_ID"], os.environ["CUDA_VISIBLE_DEVICES"], "idle")
    time.sleep(600)
"""


def test_the_login_node_pulls_for_offline_nodes_and_a_preempted_job_saves(tmp_path):
    require("images")
    with slurm_and_monkey(tmp_path) as (lab, monkey):
        registry = Registry(lab)
        install_laptop_podman(lab)
        for machine in (lab.login, *lab.nodes.values()):
            install_apptainer(machine)
        for node in lab.nodes.values():
            registry.hide_from(node)
        monkey.env |= lab.env
        monkey.set_providers(slurm_provider(lab, registry=f"{registry.address}/team", platform=PLATFORM))
        monkey.write("Dockerfile", f"FROM {IMAGE}\nCOPY wanted /\n")
        monkey.write("wanted", "a")
        monkey.write("train.py", TRAINER)
        run = {"env_type": "docker", "setup": ["cat /wanted /wanted > /twice"]}
        monkey.write("job.yml", json.dumps({"run": run, "persist": ["out"]}))
        job = monkey.submit("-p", "hpc", "--gpus", "t4:2", "python", "train.py")
        monkey.until_logged(job, "idle")
        number = lab.login.run("squeue --noheader --format %A").stdout.strip()
        assert monkey.log(job) == f"aa {number} 0,1 idle\n"
        assert f"\n{lab.login.address} " in registry.log

        lab.login.run(f"scontrol requeue {number}")  # as preemption does, this signals every process of the job
        monkey.until(job, lambda info: info["checkpoint"], "a checkpoint")
        monkey("cancel", job)
        monkey.until_state(job, "cancelled")
        assert (monkey.output(job) / "out/state").read_text() == "saved"


def test_a_pod_pulls_what_the_core_pushed_and_an_edit_to_the_code_builds_nothing(tmp_path):
    require("images")
    with kube_and_monkey(tmp_path) as (lab, monkey):
        registry = Registry(lab)
        install_laptop_podman(lab)
        monkey.env |= lab.env
        monkey.set_providers(kube_provider(lab, registry=f"{registry.address}/team", platform=PLATFORM))
        monkey.write("Dockerfile", f"FROM {IMAGE}\nCOPY wanted /\n")
        monkey.write("job.yml", "run: {env_type: docker}")
        for wanted, code, pushes in [("a", "1", 1), ("a", "2", 1), ("b", "2", 2)]:
            monkey.write("wanted", wanted)
            monkey.write("code", code)
            assert monkey.log(monkey.run("-p", "k8s", "cat", "/wanted", "code")) == wanted + code
            assert registry.log.count('"PUT /v2/team/monkey-env/manifests/') == pushes
        assert f"\n{lab.node.address} " in registry.log
