"""Monkey on the lab's laptop, with a real Slurm or Kubernetes to send jobs to."""

import contextlib

from tests.harness import Monkey
from tests.lab import SlurmLab, require


def slurm_provider(lab, **settings):
    return {"name": "hpc", "type": "slurm", "host": "login", "ssh_config": lab.ssh_config, "poll": "1s", **settings}


@contextlib.contextmanager
def slurm_and_monkey(folder, **how):
    require("sacct" if how.get("accounting") else "slurm")
    with SlurmLab(**how) as lab, Monkey(folder, lab) as monkey:
        monkey.set_providers(slurm_provider(lab))
        yield lab, monkey
