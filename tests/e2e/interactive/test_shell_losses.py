"""A shell and its jobs when Slurm or Kubernetes takes the resources, and shells in a cloud and in an image."""

import pytest

from tests.e2e.clouds import SAVES_AT_THE_END, on_both
from tests.e2e.clusters import kube_and_monkey, kube_provider, outcomes, slurm_and_monkey, solo_provider, stepper
from tests.e2e.hosts import lab_and_monkey
from tests.e2e.providers.test_kubernetes import of_job, running_pod
from tests.e2e.providers.test_slurm import slurm_id
from tests.e2e.shells import Shell
from tests.harness import files_in
from tests.lab import IMAGE, require
from tests.terminals import Session

pytestmark = pytest.mark.soak


def lose_a_shell(monkey, gate, take_away, *options):
    """Returns the shell's reason and the job's steps. `gate` is a file as the test sees it, and as jobs do."""
    ours, theirs = gate
    with Shell(monkey, *options) as shell:
        shell.run("echo by hand > note")
        monkey.until(shell.id, lambda info: info["checkpoint"], "a checkpoint")
        job = monkey.submit("--in", shell.id, "--persist", "saved", stepper(theirs))
        monkey.until_logged(job, "attempt 1")
        take_away(shell.id, job)
        assert shell.wait() != 0
    monkey.until_logged(job, "attempt 2")
    ours.touch()
    assert outcomes(monkey.until_state(job, "succeeded")) == ["interrupted", "succeeded"]
    assert files_in(monkey.output(shell.id)) == {"note": "by hand\n"}
    return monkey.info(shell.id)["reason"], files_in(monkey.output(job))["saved/steps"].split()


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    with slurm_and_monkey(tmp_path_factory.mktemp("slurm")) as found:
        yield found


@pytest.mark.parametrize("how", ["time limit", "preempted", "cancelled", "lost"])
def test_slurm_takes_the_allocation(slurm, how):
    lab, monkey = slurm

    def take_away(shell, job):
        assert job not in lab.login.run("squeue --format=%j").stdout
        if how == "time limit":
            lab.login.run(f"scancel --batch --signal=USR1 {slurm_id(lab, shell)}")
        elif how == "preempted":
            lab.login.run("sbatch --partition=urgent --gres=gpu:t4:1 --output=/dev/null --wrap=true")
        elif how == "cancelled":
            lab.login.run(f"scancel {slurm_id(lab, shell)}")
        else:
            lab.nodes["n2"].kill()
            lab.login.run("scontrol update nodename=n2 state=down reason=test", root=True)
            lab.nodes["n2"].boot()

    gate = lab.shared / how.replace(" ", "-")
    limit = ["--time", "1m"] * (how == "time limit")
    reason, steps = lose_a_shell(monkey, (gate, gate), take_away, "--gpus", "t4:2", *limit)
    assert how in reason or (how == "lost" and "node" in reason)
    assert steps == (["1", "2"] if how == "lost" else ["1", "warned", "2"])


def test_a_shell_of_two_nodes_lasts_while_either_is_in_use(slurm):
    lab, monkey = slurm
    gate = lab.shared / "second-node"
    with Shell(monkey, "--nodes", "2", "--follow", "--idle-timeout", "20s") as shell:
        assert shell.run("srun hostname | sort | xargs") == "n1 n2"
        assert "has several machines" in monkey("run", "--in", shell.id, "true", status=2).stderr
        with Session(monkey, "shell", shell.id, "--rank", "1", env={"SHELL": "/bin/bash"}) as second:
            second.expect(f"({shell.id[-3:]}) ")
            monkey.write("new", "followed")
            second.type(f"until cat new; do sleep 1; done; until [ -e {gate} ]; do sleep 1; done; hostname > note\r")
            second.expect("followed")
            with Shell(monkey, "--idle-timeout", "25s") as longer:
                longer.expect("it was idle for 25s")
            assert monkey.info(shell.id)["state"] == "running"
            gate.touch()
            second.expect("gives its resources back")
        shell.expect("it was idle for 20s")
    monkey.until_state(shell.id, "succeeded")
    assert list(files_in(monkey.output(shell.id)).values()) == ["n2\n"]


def test_kubernetes_evicts_the_pod(tmp_path):
    with kube_and_monkey(tmp_path) as (lab, monkey):

        def take_away(shell, job):
            assert not of_job(lab, job)
            lab.evict(running_pod(lab, shell))

        for provider in (kube_provider(lab), solo_provider(lab)):
            monkey.set_providers(provider)
            gate = lab.volume / provider["name"], f"/shared/{provider['name']}"
            reason, steps = lose_a_shell(monkey, gate, take_away)
            assert "evicted" in reason and steps == ["1", "warned", "2"]


@on_both()
def test_in_a_cloud_the_shell_pays_and_its_jobs_need_no_machine(cloud):
    monkey = cloud.monkey
    with Shell(monkey) as shell:
        job = monkey.submit("--in", shell.id, SAVES_AT_THE_END)
        monkey.until_logged(job, "up 1")
        (machine,) = cloud.made()
        cloud.release(machine)
        assert not monkey.until_state(job, "succeeded")["cost"]
        assert shell.leave() == 0
    assert monkey.until_state(shell.id, "succeeded")["cost"] > 0


def test_a_shell_in_an_image_with_no_bash_follows_takes_jobs_and_falls_idle(tmp_path):
    require("containers")
    with lab_and_monkey(tmp_path, hosts=1) as (lab, monkey):
        lab.hosts["h1"].start_docker()
        monkey.write("job.yml", f"run: {{env_type: docker, image: '{IMAGE}'}}\n")
        with Shell(monkey, "--follow", "--idle-timeout", "20s") as shell:
            monkey.write("new.py", "print('followed')")
            shell.until_prints("python3 new.py 2> /dev/null", "followed")
            assert monkey.log(monkey.run("--in", shell.id, "python3", "new.py")) == "followed\n"
            shell.run("echo by hand > note")
            shell.expect("it was idle for 20s")
        monkey.until_state(shell.id, "succeeded")
        assert files_in(monkey.output(shell.id)) == {"note": "by hand\n"}
