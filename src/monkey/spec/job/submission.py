"""What a client hands to the core: a job's frozen inputs."""

from dataclasses import field, fields, replace
from typing import Any, Literal, TypeVar

from monkey.common.errors import UsageError
from monkey.common.frozen import frozen
from monkey.spec.job import slurm
from monkey.spec.job.cloud import Cluster
from monkey.spec.job.config import EnvType, Metrics, ProviderChoice, Resources, Resume, Role
from monkey.spec.job.declaration import declared
from monkey.spec.job.gpu_rules import VISIBLE, GpuRules
from monkey.spec.job.libraries import Libraries
from monkey.spec.job.options import Changes, RunOptions, Settings
from monkey.spec.job.paths import check_overlaps

T = TypeVar("T")


@frozen()
class Environment:
    type: EnvType = "none"
    file: str | None = None
    image: str | None = None
    remote_only: bool = False  # it was found, not asked for, so a local job uses the shell's instead
    is_found: bool = field(default=False, compare=False)  # as `remote_only`, but also with a core on another machine


@frozen()
class JobOutput:
    job: str
    path: str
    is_best: bool = False  # `job` is a sweep, and the output is that of its best trial


@frozen()
class Extras:
    """What a job gets of its project besides the code snapshot, and what it does not."""

    repositories: dict[str, str] = field(default_factory=dict)  # a folder: a snapshot of the `.git` that it gets
    built_code: str | None = None  # the code with its in-place builds, for a job that uses the shell's environment
    folders: tuple[str, ...] = ()  # that git ignores, and that are made empty
    included: tuple[str, ...] = ()  # by --include
    taken: tuple[str, ...] = ()  # sent as code though git ignores them
    private_files: dict[str, str] = field(default_factory=dict)  # kept with the secrets: each one's topic in `Answers`
    staying: tuple[str, ...] = ()  # those of them that were not let off the submitting machine
    left_out: dict[str, str] = field(default_factory=dict)  # path: its kind

    def snapshots(self) -> list[str]:
        return [*self.repositories.values(), *filter(None, [self.built_code])]


@frozen()
class LatestCode:
    code: str
    commit: str | None
    dirty: bool
    environment: Environment
    local_environments: tuple[str, ...]
    libraries: Libraries = field(default_factory=Libraries)
    extras: Extras = field(default_factory=Extras)

    def snapshots(self) -> list[str]:
        return [self.code, *self.libraries.snapshots(), *self.extras.snapshots()]


@frozen()
class Revision(Changes):
    """What a retry changes. All else stays as it was."""

    checkpoint: int | None = None
    command: list[str] | None = None
    env: dict[str, str] = field(default_factory=dict)
    resume_with: tuple[str, ...] | None = None
    resume_from: str | None = None
    cpus: float | None = None
    memory: int | None = None
    gpus: tuple[int | float, str | None] | None = None  # a count or a share, and a type
    providers: tuple[str, ...] = ()
    instance: str | None = None
    sbatch: slurm.Sbatch = field(default_factory=dict)
    mounts: dict[str, str] = field(default_factory=dict)  # Each takes the place of any data at its path.
    use_env: str | None = None

    @property
    def changes_what_runs(self) -> bool:
        return bool(self.command or self.env or self.resume_with or self.mounts or self.use_env)

    @property
    def changes_where_it_runs(self) -> bool:
        is_placed = self.providers or self.instance or VISIBLE in self.env
        return bool(is_placed) or {self.cpus, self.memory, self.gpus, self.priority} != {None}


@frozen()
class JobSpec(Settings):
    """All of a job but its command, so that the trials of a sweep can share one. Snapshots are named by their digests.

    The client builds it, and the core checks it and stores it as JSON. Each new field needs a default, so that the
    specs of an older version still open.
    """

    project: str
    origin: str  # the project's folder on the submitting machine
    code: str
    workdir: str = "."
    commit: str | None = None
    dirty: bool = False
    persist: tuple[str, ...] = ()  # with none, all that it writes
    no_persist: bool = False
    resume: Resume = field(default_factory=Resume)
    start_from: str | None = None  # the job whose files it starts with
    start: str | None = None  # those files
    seed: str | None = None  # the persisted folders as submitted
    data: dict[str, str] = field(default_factory=dict)  # path: a snapshot with one entry
    downloads: dict[str, str] = field(default_factory=dict)  # path: URL
    outputs: dict[str, JobOutput] = field(default_factory=dict)
    mounts: dict[str, str | dict[str, str]] = field(default_factory=dict)  # path: its source, or one for each provider
    local_environments: tuple[str, ...] = ()  # left out of the code, and linked into a job that uses the shell's
    libraries: Libraries = field(default_factory=Libraries)
    extras: Extras = field(default_factory=Extras)
    environment: Environment = field(default_factory=Environment)
    env: dict[str, str] = field(default_factory=dict)
    secrets: tuple[str, ...] = ()  # names only
    setup: tuple[str, ...] = ()
    before: tuple[str, ...] = ()
    install: tuple[str, ...] = ()
    resources: Resources | None = None
    unstated: tuple[str, ...] = ()  # which of `cpus` and `gpus` the user left open
    gpu_rules: GpuRules = field(default_factory=GpuRules)
    may_spill: bool = False  # from a free provider to a paid one
    providers: tuple[ProviderChoice, ...] = ()  # as job.yml lists them; those that the core lacks are passed over
    only_providers: tuple[str, ...] = ()  # from -p; each must exist
    sbatch: slurm.Sbatch = field(default_factory=dict)  # of this run, for whichever Slurm cluster gets it
    batch_script: slurm.BatchScript | None = None
    use_env: str | None = None
    cluster: Cluster | None = None
    after: tuple[str, ...] = ()  # The core adds all else that it waits for.
    after_any: tuple[str, ...] = ()  # These need only end.
    ports: tuple[int, ...] = ()
    in_job: str | None = None  # the shell whose resources it runs on
    idle_timeout: float | None = None  # Only a shell has one.
    follows: bool = False  # a shell's folder follows the project's edits
    metrics: Metrics = field(default_factory=Metrics)
    roles: tuple[Role, ...] = ()
    engine: Literal["ray"] | None = None
    job_file: str | None = None
    data_sources: tuple[str, ...] = ()  # where in the project its data was taken from
    earlier_code: tuple[str, ...] = ()  # that wrote the checkpoint which a retry with newer code resumed from
    attempt_code: tuple[str, ...] = ()  # of each attempt, in order, up to the last retry with newer code
    rerun_of: str | None = None
    pins: dict[str, Any] = field(default_factory=dict)  # what that job recorded of its environment
    v: Literal[1] = 1

    def for_runner(self) -> dict[str, Any]:
        """The settings that are declared to reach the runner, as keywords for its `Order`."""
        return {name: getattr(self, name) for name, each in declared(RunOptions, Settings).items() if each.to_runner}

    def not_code(self) -> list[str]:
        return [*self.persist, *self.data, *self.downloads, *self.outputs, *self.mounts, *self.data_sources]

    def with_code(self, latest: LatestCode, *, attempts: int, remember: bool) -> "JobSpec":
        earlier = (*self.earlier_code, self.code) if remember and self.code != latest.code else self.earlier_code
        ran = (*self.attempt_code, *[self.code] * (attempts - len(self.attempt_code)))
        if self.use_env or (
            self.batch_script and self.batch_script.has_environment and self.environment.type == "none"
        ):
            latest = replace(latest, environment=self.environment)
        return replace(self, **vars(latest), earlier_code=earlier, attempt_code=ran, pins={})

    def revised(self, revision: Revision) -> "JobSpec":
        def given(**values: Any) -> dict[str, Any]:
            return {name: value for name, value in values.items() if value is not None}

        asked = given(cpus=revision.cpus, memory=revision.memory)
        asked |= {"gpus": revision.gpus[0], "gpu_type": revision.gpus[1]} if revision.gpus else {}
        sbatch = slurm.without(self.sbatch, cpus="cpus" in asked, memory="memory" in asked, gpus="gpus" in asked)
        return replace(
            self._with_existing(revision),
            sbatch=slurm.merged(sbatch, revision.sbatch),
            env={**self.env, **revision.env},
            resume=replace(self.resume, **given(words=revision.resume_with, pattern=revision.resume_from)),
            resources=replace(self.resources or Resources(), **asked) if asked else self.resources,
            unstated=tuple(name for name in self.unstated if name not in asked),
            **given(**{each.name: getattr(revision, each.name) for each in fields(Changes)}),
        )

    def _with_existing(self, revision: Revision) -> "JobSpec":
        """With the data and the environment that the revision says are already on the machine."""

        def unmounted(data: dict[str, T]) -> dict[str, T]:
            return {path: source for path, source in data.items() if path not in revision.mounts}

        spec = replace(self, environment=Environment(), use_env=revision.use_env, pins={}) if revision.use_env else self
        data, downloads, outputs = unmounted(self.data), unmounted(self.downloads), unmounted(self.outputs)
        mounts = {**self.mounts, **revision.mounts}
        try:
            check_overlaps([*data, *downloads, *outputs, *mounts] if revision.mounts else [], self.persist)
        except ValueError as error:
            raise UsageError(f"--mount: {error}.") from None
        return replace(spec, data=data, downloads=downloads, outputs=outputs, mounts=mounts)

    def snapshots(self) -> list[str]:
        code = [self.code, *self.earlier_code, *self.attempt_code, *self.libraries.snapshots()]
        return [*code, *self.extras.snapshots(), *self.data.values(), *filter(None, [self.seed, self.start])]
