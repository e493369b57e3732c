"""Lightning starts a process for each device of a member, on the real library."""

import re
import sys

import pytest

from tests.e2e.clusters import slurm_provider
from tests.harness import Monkey
from tests.lab import SlurmLab, require
from tests.lab.frameworks import give_frameworks
from tests.lab.paths import CACHE

pytestmark = pytest.mark.timeout(900)

TRAIN = """
    import datetime, os, sys
    at_first = os.environ.get("LOCAL_RANK")
    import lightning, torch
    from lightning.pytorch.utilities import rank_zero_only

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(4, 1)
        def training_step(self, batch, index):
            return self.layer(batch).pow(2).mean()
        def test_step(self, batch, index):
            pass
        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.01)

    rank_zero_only(print)("only once")
    ddp = lightning.pytorch.strategies.DDPStrategy(timeout=datetime.timedelta(seconds=200))
    quiet = dict(logger=False, enable_checkpointing=False, enable_progress_bar=False)
    trainer = lightning.Trainer(devices=2, num_nodes=int(sys.argv[1]), strategy=ddp, max_epochs=1, **quiet)
    model, data = Model(), torch.utils.data.DataLoader(torch.rand(32, 4), batch_size=2)
    trainer.fit(model, data)
    trainer.test(model, data)
    ranks = f"{trainer.global_rank}/{trainer.world_size} {os.environ.get('RANK')} {at_first}"
    os.write(1, f"done {ranks}\\n".encode())
"""
ALL_FOUR = ["0/4 0 0", "1/4 1 1", "2/4 2 0", "3/4 3 1"]


def ranks(monkey, *words, members, **how):
    monkey.write("train.py", TRAIN)
    job = monkey.until_state(monkey.submit(*words, "train.py", members, **how), "succeeded", timeout=600)["id"]
    log = "".join(monkey.log(job, rank) for rank in range(members))
    assert log.count("only once") == 1
    return sorted(re.findall(r"done (.*)", log))


@pytest.mark.soak
def test_two_devices_on_each_of_two_members(monkey):
    require("frameworks")
    monkey.write("job.yml", "roles: {worker: 2}")
    assert ranks(monkey, sys.executable, members=2, env={"PYTHONPATH": str(CACHE / "frameworks")}) == ALL_FOUR


@pytest.mark.soak
def test_two_devices_on_slurm(tmp_path):
    require("frameworks")
    require("slurm")
    with SlurmLab() as lab, Monkey(tmp_path, lab) as monkey:
        for node in lab.nodes.values():
            give_frameworks(node)
        monkey.set_providers(slurm_provider(lab))
        assert ranks(monkey, "--nodes", 2, "python3", members=2) == ALL_FOUR
        assert [each[:3] for each in ranks(monkey, "python3", members=1)] == ["0/2", "1/2"]


def test_only_a_members_own_process_is_told_to_start_the_others(warm):
    """A stand-in with Lightning's rule, since the real one takes too long to import for every run of the tests."""
    warm.write(
        "lightning/fabric/plugins/environments/lightning.py",
        """
        import os
        class LightningEnvironment:
            creates_processes_externally = property(lambda _: "LOCAL_RANK" in os.environ)
            def set_global_rank(self, rank): pass
        """,
    )
    warm.write(
        "show.py",
        """
        import os
        from lightning.fabric.plugins.environments.lightning import LightningEnvironment
        print(LightningEnvironment().creates_processes_externally, os.environ["LOCAL_RANK"], os.environ["RANK"])
        """,
    )
    warm.write("job.yml", "roles: {worker: 2}")
    job = warm.run("python show.py; LOCAL_RANK=1 WORLD_SIZE=4 python show.py; LOCAL_WORLD_SIZE=1 python show.py")
    assert warm.log(job, 1).splitlines() == ["False 0 1", "True 1 3", "True 0 1"]
