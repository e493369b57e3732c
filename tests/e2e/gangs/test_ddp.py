"""The DDP example, with real PyTorch under an unchanged `torchrun`."""

import re
import shutil
from pathlib import Path

import pytest
import yaml

from tests.e2e.clusters import slurm_and_monkey
from tests.e2e.hosts import lab_and_monkey
from tests.lab import require
from tests.lab.frameworks import give_frameworks

pytestmark = [pytest.mark.soak, pytest.mark.timeout(1800)]

EXAMPLE = Path(__file__).parents[3] / "examples/ddp"
SLOWLY = {"timeout": 600}


def copy_example(monkey, machines):
    """Less its environment: the machines have PyTorch, and their mirror does not."""
    for machine in machines:
        give_frameworks(machine)
    shutil.copy(EXAMPLE / "train.py", monkey.project)
    settings = yaml.safe_load((EXAMPLE / "job.yml").read_text())
    del settings["run"]
    monkey.write("job.yml", yaml.safe_dump(settings))


def said(monkey, job, pattern):
    return re.findall(pattern, monkey("logs", job).stdout)


def weights_of(monkey, job):
    monkey.until_state(job, "succeeded", **SLOWLY)
    ends = dict(said(monkey, job, r"rank (\d) ends with weights (\w+)"))
    assert ends == {"0": ends["0"], "1": ends["0"]}  # each saw half of the data, so they agree only if they talked
    assert (monkey.output(job) / "model.pt").exists()
    return ends["0"]


def check_that_a_killed_member_changes_nothing(monkey, machines, kill_member):
    expected = weights_of(monkey, monkey.submit("torchrun", "train.py", "--pause", 0))

    job = monkey.submit("torchrun", "train.py", "--pause", 2)
    monkey.until_logged(job, "saved epoch 3,", **SLOWLY)
    monkey.until(job, lambda info: info["checkpoint"], "a checkpoint")
    (victim,) = [m for m in machines if m.run("grep -lxz MONKEY_NODE_RANK=1 /proc/*/environ", check=False).stdout]
    kill_member(victim)

    assert weights_of(monkey, job) == expected
    assert len(monkey.info(job)["attempts"]) == 2
    starts = sorted(map(int, said(monkey, job, r"of 2 starts after epoch (\d+)")))
    assert starts[:2] == [0, 0]
    assert 0 < starts[2] == starts[3] < 20


def test_on_ssh_hosts(tmp_path):
    require("frameworks")
    with lab_and_monkey(tmp_path) as (lab, monkey):
        copy_example(monkey, lab.hosts.values())
        check_that_a_killed_member_changes_nothing(monkey, lab.hosts.values(), lambda host: host.boot())


def test_on_slurm(tmp_path):
    require("frameworks")
    with slurm_and_monkey(tmp_path) as (lab, monkey):

        def fail(node):
            node.kill()
            lab.login.run(f"scontrol update nodename={node.name} state=down reason=test", root=True)
            node.boot()
            lab.login.run(f"scontrol update nodename={node.name} state=resume", root=True)

        copy_example(monkey, lab.nodes.values())
        check_that_a_killed_member_changes_nothing(monkey, lab.nodes.values(), fail)
