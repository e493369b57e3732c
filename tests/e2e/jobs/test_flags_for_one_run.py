"""--partition, --time, --sbatch, --mount and --use-env in a sweep, a dry run, a retry and a rerun."""

import pytest

from monkey.client.submit.options import sbatch_of
from monkey.common.errors import UsageError
from tests.e2e.clusters import slurm_and_monkey


def test_a_retry_can_mount_data_and_use_an_environment_and_a_rerun_keeps_those(monkey, tmp_path):
    for path in ("set/a", "venv/pyvenv.cfg"):
        (tmp_path / path).parent.mkdir()
        (tmp_path / path).write_text("mounted\n")
    monkey.write("d/a", "copied\n")
    assert "Try --mount data=/scratch/x." in monkey("run", "--mount", "/data=/scratch/x", "true", status=2).stderr
    monkey.env["PATH"] = f"{monkey.write('bin/sbatch', mode=0o755).parent}:{monkey.env['PATH']}"  # as on a login node
    job = monkey.run("-p", "local", "--data", "d", 'cat d/a; test "${VIRTUAL_ENV##*/}" = venv', state="failed")
    assert "overlaps" in monkey("retry", job, "--mount", f"d/a={tmp_path}/set", status=2).stderr
    said = monkey("retry", job, "--mount", f"d={tmp_path}/set", "--use-env", tmp_path / "venv", "--time", "1h").stderr
    assert "local is no Slurm cluster, so the job runs there without --time" in said
    monkey.until_state(job, "succeeded")
    again = monkey.until_state(monkey("rerun", job).stdout.strip(), "succeeded")
    assert (monkey.log(job), monkey.log(again["id"])) == ("copied\nmounted\n", "mounted\n")
    assert again["sbatch"] == {"time": "60"}


@pytest.mark.soak
def test_slurm_gets_them_over_job_yml_from_a_sweep_python_a_retry_and_a_rerun(tmp_path):
    comment = """it's "$(x)" #1 \\ 100%"""
    says = "echo $SLURM_JOB_PARTITION; scontrol show job $SLURM_JOB_ID"
    with slurm_and_monkey(tmp_path, conf="PartitionName=other Nodes=ALL") as (_, monkey):
        monkey.write("job.yml", "providers: [{name: hpc, partition: main, time: 2h, sbatch: {nice: 5, comment: no}}]")
        flags = ["--partition", "other", "--time", "10m", "--sbatch", f"comment={comment}"]
        plan = monkey("sweep", "--dry-run", *flags, "-P", "n=1,2", ": {n}").stdout
        assert all(f"#SBATCH --{each}\n" in plan for each in ("partition=other", "time=10", "nice=5"))
        sweep = monkey.sweep(*flags, "-P", "n=1,2", f": {{n}}; {says}")
        keywords = f"partition='other', time='10m', sbatch={{'comment': {comment!r}}}"
        by_python = monkey.python(f"import monkey; print(monkey.run({says!r}, {keywords}).id)").strip()
        retried = monkey.run("test $SLURM_JOB_PARTITION = other && " + f"{{ {says}; }}", state="failed")
        monkey("retry", retried, *flags)
        for job in (*sweep["jobs"], by_python, retried, monkey("rerun", sweep["jobs"][0]).stdout.strip()):
            monkey.until_state(job, "succeeded")
            assert all(each in monkey.log(job) for each in ("other\n", "TimeLimit=00:10:00", "Nice=5", comment))


@pytest.mark.parametrize("given", ["output=x", "out=x", "--job_name=x", "arr=0-3"])
def test_what_monkey_tells_sbatch_itself_is_refused_however_it_is_spelt(given):
    with pytest.raises(UsageError, match="Monkey sets sbatch's --"):
        sbatch_of({"sbatch": given})
