"""Every option of a job, each declared once.

To add one, give it an entry in `RunOptions` and a field of the same name in `Settings`. It then has its flag in `run`
and `sweep`, its Python keyword, its key in job.yml and its rows in the reference, and its checked value reaches the
core as a field of the job's `JobSpec`. If `retry` takes it too, the entry goes in `RetryOptions`, and `Changes` gets a
field as well. A key with no flag is declared on its field in `Settings`.

An option that has no field in `Settings` is merged with job.yml by hand, in `client/submit/options.py`.
"""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Annotated, TypedDict

from monkey.common.frozen import frozen
from monkey.spec.checks import count, duration, gpus_or_share, integer, number, positive, size
from monkey.spec.job.declaration import Option

Words = str | Sequence[str]
Path = str | PathLike[str]


# fmt: off
class RetryOptions(TypedDict, total=False):
    """The options that `monkey retry` can change, as they are given. None means that one is not given."""

    provider: Annotated[Words | None, Option(
        "-p --provider NAME[,NAME]", "The providers where it may run, the preferred one first.",
        key="providers", repeats=True)]
    instance: Annotated[str | None, Option(
        "-i --instance HOST", "Run on this machine only.")]
    cpus: Annotated[float | None, Option(
        "--cpus N", "The CPUs to reserve, which may be a fraction. This also sets the size of thread pools.",
        default="1", key="resources.cpus", check=positive(number))]
    memory: Annotated[str | float | None, Option(
        "--memory SIZE", "The memory to reserve, like 16G.",
        default="none", key="resources.memory", check=size)]
    gpus: Annotated[str | float | None, Option(
        "--gpus [TYPE:]N", "The GPUs to reserve, like 2 or a100:2, or 0 for none. A number like 0.25 or 1/3 is a "
        "share of one GPU, on a local or SSH machine.",
        default="one for a project that uses a GPU framework, where that costs nothing",
        key="resources.gpus", check=gpus_or_share)]
    timeout: Annotated[str | float | None, Option(
        "--timeout TIME", "Fail after this much running time over all attempts, like 2h. A timeout is not retried.",
        default="unlimited", key="timeout", check=positive(duration))]
    retries: Annotated[int | None, Option(
        "--retries N", "Make this many further attempts if the command, or the build of its environment, fails.",
        default="0", key="retries", check=count)]
    priority: Annotated[int | None, Option(
        "--priority N", "Among your own jobs, a higher one goes first. It never stops a running job.",
        default="0", check=integer)]
    env: Annotated[Mapping[str, object] | None, Option(
        "--env K=V", "Set a variable in the job. It is stored and shown with the job.",
        key="run.env", repeats=True)]
    resume_with: Annotated[Words | None, Option(
        "--resume-with ARGS", "Add these words to the command when it starts with a saved model. `{checkpoint}` "
        "stands for the model's path.",
        key="resume.with")]
    resume_from: Annotated[str | None, Option(
        "--resume-from GLOB", "Count the files that match this as saved models. The newest match wins.",
        key="resume.from")]
    partition: Annotated[str | None, Option(
        "--partition NAME", "Use this partition of a Slurm cluster.")]
    time: Annotated[str | float | None, Option(
        "--time TIME", "The time limit of one Slurm allocation, like 4h. A longer job resumes in the next.")]
    sbatch: Annotated[Words | Mapping[str, object] | None, Option(
        "--sbatch KEY=VALUE", "Pass any other option to sbatch, like account=lab. It adds to those of job.yml.",
        repeats=True)]
    mount: Annotated[Words | Mapping[str, object] | None, Option(
        "--mount PATH=SOURCE", "Link PATH to data that is already on the machine, at SOURCE. Nothing is copied.",
        key="data", repeats=True)]
    use_env: Annotated[Path | None, Option(
        "--use-env NAME|PATH", "Use a conda or virtual environment that is already on the machine, by its name or its "
        "full path. None is built.",
        key="run.use_env")]
    yes: Annotated[bool | None, Option(
        "-y --yes", "Agree to take more than 1G as code, and to spill from a free provider to a paid one.")]


class RunOptions(RetryOptions, total=False):
    """The options of `monkey run`, which are the keywords of `monkey.run`. They override job.yml."""

    cluster: Annotated[Path | None, Option(
        "--cluster NAME|FILE", "Run on the cluster of this name, or on one of the job's own that this cluster.yml "
        "describes.",
        key="cluster")]
    job_file: Annotated[Path | None, Option(
        "-jf --job-file --job_file PATH", "Use this file in place of the nearest job.yml. Its folder is the project.",
        is_path=True)]
    name: Annotated[str | None, Option(
        "--name NAME", "A name for the job, which any command takes in place of its id.",
        default="the script's name", key="name")]
    tags: Annotated[Words | None, Option(
        "--tag TAG", "Tag the job, to find it again with `monkey list jobs --tag`. The flag adds to the key.",
        key="tags", repeats=True)]
    tty: Annotated[bool | None, Option(
        "-t --tty", "Run the command on a terminal, as a debugger needs. `monkey attach` comes back to it.",
        to_runner=True)]
    ports: Annotated[int | str | Sequence[int | str] | None, Option(
        "--port PORT", "Carry this port of the job to the same port on this machine, at 127.0.0.1.",
        key="ports", repeats=True)]
    in_job: Annotated[object, Option(  # This is a job, or the id of one.
        "--in JOB", "Run at once on the resources that this shell holds. If it loses them, the job queues for the "
        "like.")]
    use_busy_gpus: Annotated[bool | None, Option(
        "--use-busy-gpus", "If no GPU is free, share one that another process holds.")]
    nodes: Annotated[int | None, Option(
        "--nodes N", "Run the command on this many machines at once, each with the job's resources.",
        default="1", key="resources.nodes", check=positive(count))]
    budget: Annotated[float | None, Option(
        "--budget DOLLARS", "Checkpoint and pause once the job has cost this much. In a sweep the flag is for all "
        "trials together, and the key is for each.",
        key="budget", check=number)]
    secrets: Annotated[Words | None, Option(
        "--secret K", "Pass a variable of this shell. Monkey keeps the value in owner-only files, and masks it in all "
        "that it shows.",
        key="run.secrets", repeats=True)]
    persist: Annotated[Words | bool | None, Option(
        "--persist PATH", "Restore only this folder or file after an interruption.",
        default="all that the job writes", key="persist", repeats=True, is_path=True)]
    no_persist: Annotated[bool | None, Option(
        "--no-persist", "Restore nothing, so that every attempt starts from the submitted files alone.")]
    fresh: Annotated[bool | None, Option(
        "--fresh/--no-fresh", "Start the `persist` folders empty, or with what they hold now.")]
    from_job: Annotated[object, Option(  # This is a job, or the id of one.
        "--from JOB", "Start with a writable copy of the files that this finished or paused job wrote.")]
    data: Annotated[Words | None, Option(
        "--data PATH[=SOURCE]", "Give the job data at PATH, which no job can change for another. It comes from that "
        "path itself, another path, a URL, job:JOB/SUBPATH or best:SWEEP/SUBPATH.",
        key="data", repeats=True, is_path=True)]
    include: Annotated[Words | None, Option(
        "--include PATH", "Send this file or folder as code, though git ignores it or it is a key.",
        repeats=True, is_path=True)]
    after: Annotated[object, Option(  # This is a job, a sweep, the id of one, or a list of these.
        "--after JOB", "Wait until that job has succeeded. If it fails this one stays queued, so retrying it revives "
        "the chain.",
        repeats=True)]
    after_any: Annotated[object, Option(
        "--after-any JOB", "Wait until that job or sweep has ended, whether it succeeded, failed or was cancelled.",
        repeats=True)]
    notify: Annotated[Words | None, Option(
        "--notify TARGET", "Run this command, or post to this URL, at the end. The flag replaces the key.",
        key="notify", repeats=True)]
    metric_pattern: Annotated[Words | None, Option(
        "--metric-pattern REGEX", "Take metrics from the output by such patterns alone. Each named group is a metric, "
        "and one named `step` is the step. Two plain groups are a name and a value. The flag replaces the key.",
        key="metrics.pattern", repeats=True)]
    output_metrics: Annotated[bool | None, Option(
        "--output-metrics/--no-output-metrics", "Whether to look for metrics such as `loss: 0.3` in the output.",
        default="true", key="metrics.from_output")]


@frozen(kw_only=True)
class Settings:
    """The checked values of the options that go to the core as they are: from the flag, else job.yml, else these.

    `JobFile` and `JobSpec` both have these fields. Each needs a default, so that jobs stored without it still open.
    """

    instance: str | None = None
    timeout: float | None = None
    retries: int = 0
    priority: int = 0
    budget: float | None = None
    tty: bool = False
    max_interruptions: Annotated[int, Option(
        "", "The interruptions allowed in a row with no progress. One more fails the job.",
        default="20", key="max_interruptions", check=count)] = 20
    checkpoint_every: Annotated[float, Option(
        "", "The least time between two checkpoints. One is taken after each save.",
        default="1s", key="checkpoint_every", check=positive(duration), to_runner=True)] = 1
    grace: Annotated[float, Option(
        "", "The time between SIGTERM and SIGKILL when the job is stopped.",
        default="30s", key="grace", check=duration, to_runner=True)] = 30
# fmt: on


@frozen(kw_only=True)
class Changes:
    """The `Settings` that a retry can replace. None leaves one as it was."""

    timeout: float | None = None
    retries: int | None = None
    priority: int | None = None
