"""Batch scripts, mounts and existing environments where there is no Slurm. On Slurm they are in test_slurm.py."""

import json

from tests.harness import files_in, until

TWO_TASKS = """\
#!/bin/bash -l
#SBATCH -J mine -p gpu --ntasks=2 --cpus-per-task=2 --chdir=sub -o logs/%x.out
set -e
module load cuda 2> /dev/null
test -d $SLURM_TMPDIR -a -f $SLURM_SUBMIT_DIR/job.sbatch -a $((SLURM_JOB_ID)) -gt 0
srun --cpu-bind none -l sh -c 'echo $SLURM_NTASKS $SLURM_CPUS_PER_TASK > task$SLURM_PROCID'
srun -N 1 -n 1 -w $(scontrol show hostnames $SLURM_JOB_NODELIST) echo "$1"
srun sh -c 'exit $((SLURM_PROCID * 7))'
"""


def test_a_batch_script_runs_as_on_a_cluster_of_one_node(monkey):
    monkey.write("sub/kept")
    monkey.write("job.sbatch", TWO_TASKS.replace("\n", "\r\n").encode())
    submitted = monkey("run", "./job.sbatch", "a b")
    assert "runs there as a plain job, without --partition." in submitted.stderr
    info = monkey.until_state(job := submitted.stdout.strip(), "failed")
    assert (info["name"], info["resources"]["cpus"], info["exit_code"]) == ("mine", 4, 7)
    assert files_in(monkey.output(job) / "sub") == {"task0": "2 2\n", "task1": "2 2\n", "logs/mine.out": "a b\n"}
    assert "override the #SBATCH lines" in monkey("run", "-p", "local", "sbatch", "-c9", "job.sbatch", status=2).stderr


def test_data_and_environments_that_are_there_are_used_in_place(monkey, tmp_path):
    for path, text in {
        "set/a": "cat",
        "envs/torch/conda-meta/state": json.dumps({"env_vars": {"OWN": "own"}}),
        "envs/torch/etc/conda/activate.d/a.sh": "export HOOK=hook",
        "venv/pyvenv.cfg": "",
    }.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    monkey.write("job.yml", "run: {use_env: torch}")
    line = "echo ${PATH%%:*} $VIRTUAL_ENV $OWN $HOOK $(cat d/a)"
    named = monkey.run("--mount", f"d={tmp_path}/set", line, env={"CONDA_ENVS_PATH": f"{tmp_path}/envs"})
    assert monkey.log(named) == f"{tmp_path}/envs/torch/bin own hook cat\n"
    by_path = f"monkey.run({line!r}, mount={{'d': '../set'}}, use_env='../venv')"
    said = monkey.python(f"import monkey; job = {by_path}; job.wait(); print(job.logs(), end='')")
    assert said == f"{tmp_path}/venv/bin {tmp_path}/venv cat\n"
    assert "--mount d=/scratch/set" in monkey("run", "--data", "d=/scratch/set", "true", status=2).stderr


def test_a_scripts_output_file_starts_empty_and_outlasts_a_pause(monkey):
    monkey.write("jobs/res.out", "stale\n")
    monkey.write("jobs/beside", "beside\n")
    lines = ["#SBATCH -o jobs/res.out", 'cat "$(dirname "$0")/beside"', "[ $MONKEY_ATTEMPT = 2 ] || exec sleep 600"]
    monkey.write("jobs/job.sh", "\r\n".join([*lines, "echo end", ""]).encode())
    monkey.until_logged(job := monkey.submit("bash", "jobs/job.sh"), "beside")
    monkey.act(job, "pause")
    monkey.until_state(job, "paused")
    monkey.act(job, "resume")
    monkey.until_state(job, "succeeded")
    assert files_in(monkey.output(job)) == {"jobs/res.out": "beside\nbeside\nend\n"}


def test_an_array_goes_on_after_five_failures_and_may_append(monkey):
    monkey.write("res.out", "kept\n")
    monkey.write("job.sh", "#SBATCH -a 1-6%1 -o res.out --open-mode=append\necho new; [ $SLURM_ARRAY_TASK_ID = 6 ]\n")
    monkey("run", "bash", "job.sh")
    (job,) = until(lambda: [each["id"] for each in monkey.jobs() if each["state"] == "succeeded"], "the sixth task")
    assert files_in(monkey.output(job)) == {"res.out": "kept\nnew\n"}


def test_an_environment_stays_active_until_the_job_asks_for_another(monkey, tmp_path):
    monkey.write(".venv/pyvenv.cfg")
    (tmp_path / ".bash_profile").write_text("PATH=/usr/bin:/bin\n")
    monkey.write("job.yml", "run: {env_type: pip}")
    monkey.write("job.sh", 'echo "${PATH%%:*}" "$VIRTUAL_ENV/bin" "$(readlink .venv)/bin"; source .venv/bin/activate')
    line = "bash -le job.sh && echo ${CONDA_SHLVL-none} ${CONDA_PREFIX-none} $CONDA_AUTO_ACTIVATE_BASE"
    job = monkey.run("--env", f"HOME={tmp_path}", line, env={"CONDA_SHLVL": "1", "CONDA_PREFIX": "/conda"})
    words = monkey.log(job).split()
    assert (len(set(words[:3])), words[3:]) == (1, ["none", "none", "false"])
    assert not (monkey.output(job) / ".venv").is_symlink()
