from dataclasses import replace

import pytest

from monkey.client import batch
from monkey.client.project.root import find_project
from monkey.client.submit import environment, existing
from monkey.client.submit.options import apply, revision_of
from monkey.common.errors import UsageError
from monkey.core.services import slurm_requests
from monkey.spec.job.config import Run
from monkey.spec.job.options import RunOptions
from monkey.spec.job.submission import JobSpec
from monkey.spec.providers.provider import ProviderSpec

GIGABYTE = 1 << 30


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "project/sub").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "project"


def expand(text, command=("sbatch", "job.sh"), **flags):
    with open("job.sh", "w", newline="") as file:
        file.write(text)
    return batch.expand(list(command), RunOptions(**flags))


def spec_of(expanded):
    script, sbatch = expanded.batch.script, expanded.batch.sbatch
    return JobSpec("p", "/p", "", batch_script=script, sbatch=sbatch)


@pytest.mark.parametrize(
    ("typed", "run"),
    [
        (["bash", "-o", "pipefail", "job.sh", "-c"], ["bash", "-o", "pipefail", "job.sh", "-c"]),
        (["./job.sh", "a b"], ["bash", "-l", "./job.sh", "a b"]),
        (["sbatch", "--parsable", "-p", "gpu", "job.sh", "-p", "x"], ["bash", "-l", "job.sh", "-p", "x"]),
        (["sbatch --comment='a; b' job.sh"], ["bash", "-l", "job.sh"]),
    ],
)
def test_each_way_to_start_a_script_reads_its_lines(typed, run):
    found = expand("#!/bin/bash -l\n\n# about it\n#SBATCH -c 3\ntrue\n#SBATCH -c 9\n", typed)
    assert (found.command, found.options["cpus"], found.options["name"], found.notes) == (run, 3, "job", ())


def test_other_commands_stay_as_they_are_and_a_script_within_one_is_named():
    assert expand("true\n#SBATCH -c 3\n", ["bash", "job.sh"]) == batch.Expanded(["bash", "job.sh"], RunOptions())
    assert expand("#SBATCH -c 3\n", ["cat", "job.sh"]) == batch.Expanded(["cat", "job.sh"], RunOptions())
    found = expand("#SBATCH -c 3\n", ["make && bash job.sh"])
    assert found.options == RunOptions() and "#SBATCH lines of job.sh are not used" in found.notes[0]


@pytest.mark.parametrize(("kind", "option"), [("afterok", "after"), ("afterany", "after_any")])
def test_a_dependency_waits_for_monkeys_jobs(kind, option):
    options = expand(f"#SBATCH --dependency={kind}:sxj:qra\n").options
    assert {name: options[name] for name in ("after", "after_any") if options[name]} == {option: ["sxj", "qra"]}


def test_options_are_read_as_sbatch_reads_them():
    lines = ["-N1 -t1200 -qfast # it's quick", '--part gpu --constraint="a100|h100"', "--exclusive --nice", "--site x"]
    assert expand("".join(f"#SBATCH {line}\n" for line in lines)).batch.sbatch == {
        "nodes": "1",
        "time": "1200",
        "qos": "fast",
        "partition": "gpu",
        "constraint": "a100|h100",
        "exclusive": True,
        "nice": True,
        "site": "x",
    }


@pytest.mark.parametrize(
    ("line", "share"),
    [
        ("-p gpu", (None, None, None, 1, 0)),
        ("-n 4 --mem-per-cpu=1G", (4, 4 * GIGABYTE, None, 1, 4)),
        ("-n4 --ntasks-per-node=2 -c3 --gpus-per-task=l40s:1 --mem-per-gpu=1024", (6, 2 * GIGABYTE, "l40s:2", 2, 2)),
        ("-N 2 -G 4 --cpus-per-gpu 5 --mem=2GB", (10, 2 * GIGABYTE, ":2", 2, 0)),
        ("--gres=tmp:9G,gpu:a100", (None, None, "a100:1", 1, 0)),
    ],
)
def test_what_a_script_asks_of_each_machine(line, share):
    found = expand(f"#SBATCH {line}\n")
    options, script = found.options, found.batch.script
    assert (options["cpus"], options["memory"], options["gpus"], script.nodes, script.tasks) == share


def test_flags_win_over_sbatchs_own_and_those_over_the_lines_and_those_over_job_yml(project):
    (project / "job.yml").write_text("resources: {cpus: 7, memory: 3G, nodes: 5}")
    text = "#SBATCH -J mine -N4 -c2 --gres=gpu:1,tmp:9G -p a -A a -t 5 --export=ALL,X=1,Y=1\n"
    typed = ["sbatch", "-pb", "-Ab", "job.sh"]
    found = expand(text, typed, gpus="3", nodes=2, partition="c", time="2h", env={"Y": 2})
    asked = {"nodes": "2", "cpus-per-task": "2", "gres": "tmp:9G", "partition": "c", "account": "b", "time": "120"}
    assert found.batch.sbatch == asked
    settings = apply(found.options, find_project(), found.batch)
    assert (settings.name, settings.run.env) == ("mine", {"X": "1", "Y": "2"})
    assert [getattr(settings.resources, key) for key in ("cpus", "memory", "gpus", "nodes")] == [2, 3 * GIGABYTE, 3, 1]


def test_a_retry_overrides_the_lines_too():
    revision = revision_of(RunOptions(memory="9G", time="1-00"))
    spec = spec_of(expand("#SBATCH --mem-per-cpu=1G -t 5 -A lab\n")).revised(revision)
    assert (spec.sbatch, spec.resources.memory) == ({"account": "lab", "time": "1440"}, 9 * GIGABYTE)


def test_a_script_travels_as_text_only_if_the_snapshot_has_no_clean_one(project):
    assert expand("\ufeff#!/bin/sh\r\n#SBATCH -c 2\r\nls\r\n").batch.script.text == "#!/bin/sh\n#SBATCH -c 2\nls\n"
    found = expand("ls\n", ["sbatch", str(project / "job.sh")])
    assert (found.command, found.batch.script.text) == (["bash", "job.sh"], None)
    (project.parent / "far.sh").write_text("ls\n")
    assert expand("", ["sbatch", "../far.sh"]).batch.script.text == "ls\n"


@pytest.mark.parametrize(
    ("line", "is_built"),
    [
        ("module load cuda # conda activate x", True),
        ("source .venv/bin/activate", True),
        ("module load conda; conda activate torch", False),
        ("source $SCRATCH/venv/bin/activate", False),
        ("srun apptainer exec x.sif ls", False),
        ("python -V; if true; then conda activate torch; fi; python t.py", False),
        ("srun -n 2 conda run -n torch python t.py", False),
        ("X=1 /opt/envs/torch/bin/python t.py", False),
        ('source "$(dirname "$0")/env.sh"; python t.py', False),
        ("bash -c 'conda activate torch && python t.py'", False),
        ("python prepare.py && conda run -n torch python t.py", True),
        ("conda run -n torch python t.py; torchrun t.py", True),
        ("$VIRTUAL_ENV/bin/python t.py", True),
        ("echo conda activate torch", True),
    ],
)
def test_no_environment_is_built_for_a_script_that_has_its_own(line, is_built, project):
    (project / "env.sh").write_text('eval "$(conda shell.bash hook)"\nconda activate torch\n')
    (project / "requirements.txt").touch()
    assert (environment.choose(str(project), Run(), command=[line]).type == "pip") == is_built
    assert environment.choose(str(project), Run(env_type="pip"), command=[line]).file
    found = expand(f"{line}\n")
    assert apply(found.options, find_project(), found.batch).run.finds_env_file == is_built


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("cd /scratch/me/run\n", "changes to /scratch/me/run"),
        ("#SBATCH -D /scratch\n", "starts in the job's own copy"),
        ("trap 'echo; sbatch job.sh' USR1\n", "calls sbatch"),
        ("#SBATCH -a 1-9%1\n", "leave out --array"),
    ],
)
def test_what_would_leave_the_jobs_folder_is_named(text, note):
    (said,) = expand(text).notes
    assert note in said


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("-c two", "whole number"),
        ("--mem=lots", "like 4000M"),
        ("-J my run", "job.sh:1: 'run' is no option"),
        ("--array=9-1", "like 0-9"),
        ("--array=0-999999999", "trials"),
        ("-d afterok:123", "--after"),
        ("--signal=NONE", "B:USR1@120"),
        ("-M a,b", "one Slurm cluster"),
        ("hetjob", "heterogeneous"),
        ("--time", "needs a value"),
    ],
)
def test_a_line_that_cannot_be_kept_is_refused(line, words):
    with pytest.raises(UsageError, match=words):
        expand(f"#SBATCH {line}\n")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"time": "30"}, "30m"),
        ({"sbatch": "output=x"}, "Monkey sets"),
        ({"sbatch": {"comment": "a\nb"}}, "line break"),
        ({"partition": ""}, "sinfo"),
        ({"mount": "/scratch/imagenet"}, "imagenet=/scratch/imagenet"),
        ({"mount": "d=scratch/x"}, "full path"),
        ({"use_env": "envs/x"}, "full path"),
    ],
)
def test_a_bad_flag_is_refused(flags, words):
    with pytest.raises(UsageError, match=words):
        apply(expand("true\n", **flags).options, find_project())


def test_a_tilde_that_the_shell_expanded_still_means_the_other_machines_home(project, monkeypatch):
    monkeypatch.setenv("HOME", str(project))
    assert existing.mounts({"a": project / "there", "b": "sub"}) == [("a", "~/there"), ("b", f"{project}/sub")]
    assert (existing.environment(project / "venv"), existing.environment("sub")) == ("~/venv", "sub")


def test_a_job_that_needs_slurm_goes_there(monkeypatch):
    local, hpc = ProviderSpec("local", "local"), ProviderSpec("hpc", "slurm")
    typed, plain, wide = (
        spec_of(expand(f"#SBATCH -N{nodes}\n", [word, "job.sh"]))
        for word, nodes in (("sbatch", 1), ("bash", 1), ("bash", 2))
    )
    chosen = [slurm_requests.narrowed(spec, [local, hpc], is_listed=False) for spec in (typed, plain, wide)]
    assert chosen == [["hpc"], ["local"], ["hpc"]]
    with pytest.raises(UsageError, match="--nodes 1"):
        slurm_requests.narrowed(wide, [local], is_listed=True)
    monkeypatch.setattr("shutil.which", lambda name: f"/usr/bin/{name}")
    with pytest.raises(UsageError, match="provider add slurm"):
        slurm_requests.narrowed(typed, [local], is_listed=False)
    assert slurm_requests.narrowed(replace(typed, only_providers=("local",)), [local], is_listed=True) == ["local"]


def test_a_comma_in_quotes_is_part_of_an_exported_value():
    assert expand('#SBATCH --export=ALL,A="x,y",B=3\n').options["env"] == {"A": "x,y", "B": "3"}
    assert expand('#SBATCH --export="ALL,A=1,B=3"\n').options["env"] == {"A": "1", "B": "3"}
    assert expand("", ["sbatch", "--export=ALL,A=1,2,B=it's", "job.sh"]).options["env"] == {"A": "1,2", "B": "it's"}


def test_a_full_path_for_data_is_answered_with_the_mount(project):
    with pytest.raises(UsageError, match="--mount imagenet=/sets/imagenet"):
        apply(RunOptions(data=["/sets/imagenet"]), find_project())
    (project / "job.yml").write_text("data: [{path: /sets/imagenet}]")
    with pytest.raises(UsageError, match="type: mount, source: /sets/imagenet"):
        find_project().settings()
