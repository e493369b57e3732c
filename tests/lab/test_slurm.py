"""Slurm runs jobs, from the login host and from the laptop."""

import pytest

from tests.lab import SlurmLab, require, wait_for

pytestmark = pytest.mark.soak  # no provider uses this lab yet


def test_jobs_run_on_the_nodes():
    require("slurm")
    with SlurmLab() as lab:
        job = "sbatch --gres=gpu:t4:2 -o gpu.out --wrap 'echo $(whoami)@$(hostname) $CUDA_VISIBLE_DEVICES'"
        lab.run(f"ssh -F {lab.ssh_config} login sh", input=job)
        lab.run(f"cd {lab.shared} && sbatch --nodes=2 -o both.out --wrap 'srun hostname | sort'")
        wait_for(lambda: not lab.run("squeue --noheader").stdout, "the jobs to end")
        assert (lab.home / "gpu.out").read_text() == "labuser@n2 0,1\n"
        assert (lab.shared / "both.out").read_text() == "n1\nn2\n"
        assert "disabled" in lab.login.run("sacct", check=False).stderr


def test_accounting_remembers_jobs():
    require("sacct")
    with SlurmLab(accounting=True) as lab:
        lab.login.run("sbatch --wrap 'exit 3'")
        wait_for(lambda: lab.login.run("sacct -nXP -o state,exitcode").stdout == "FAILED|3:0\n", "the job's record")
