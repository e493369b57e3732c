"""The options of `monkey run`, and how they override job.yml."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import field, replace

from monkey.client.project.root import Project
from monkey.client.submit import existing
from monkey.client.submit.flags import Words, parsed, provider_names, words
from monkey.client.submit.slurm_flags import sbatch_of
from monkey.common import units
from monkey.common.errors import UsageError
from monkey.common.frozen import frozen
from monkey.spec.job import slurm
from monkey.spec.job.cloud import Cluster
from monkey.spec.job.config import Data, JobFile, Metrics, Resources, Resume, Run, checked_pattern, resume_words
from monkey.spec.job.paths import check_overlaps, project_path
from monkey.spec.job.submission import Revision

_LARGEST = 10**9


@frozen(kw_only=True)
class Options:
    provider: Words = ()
    instance: str | None = None
    cluster: str | os.PathLike[str] | None = None  # a name, or the path of a cluster.yml
    job_file: str | os.PathLike[str] | None = None
    name: str | None = None
    cpus: float | None = None
    memory: str | float | None = None  # a number is bytes
    gpus: str | int | None = None
    use_busy_gpus: bool = False
    nodes: int | None = None
    timeout: str | float | None = None  # a number is seconds
    retries: int | None = None
    priority: int = 0
    budget: float | None = None  # dollars
    env: Mapping[str, object] = field(default_factory=dict)
    secret: Words = ()
    persist: Words | bool = ()
    no_persist: bool = False
    fresh: bool | None = None
    resume_with: Words | None = None
    resume_from: str | None = None
    from_job: object = None  # a job, or the id of one
    data: Words = ()
    include: Words = ()
    mount: Words | Mapping[str, object] = ()
    use_env: str | os.PathLike[str] | None = None
    partition: str | None = None
    time: str | float | None = None  # a number is seconds
    sbatch: Words | Mapping[str, object] = ()
    batch: tuple[slurm.BatchScript, slurm.Sbatch] | None = None  # no flag: the command's script, and all that it asks
    after: Words = ()
    notify: Words = ()
    metric_pattern: Words = ()
    output_metrics: bool | None = None
    yes: bool = False


def apply(options: Options, project: Project) -> JobFile:
    settings = project.settings()
    env = {**settings.run.env, **{name: str(value) for name, value in options.env.items()}}
    secrets = tuple(dict.fromkeys([*settings.run.secrets, *words(options.secret)]))
    _check_names(env, secrets)
    _check(not any("\0" in value for value in env.values()), "--env", "a value holds a NUL byte")
    named = [] if isinstance(options.persist, bool) else words(options.persist)
    given = [parsed("--persist", lambda path: _in_project(project, path), path) for path in named]
    is_off = options.no_persist or options.persist is False
    _check(not (is_off and given), "--no-persist", "give this or --persist, not both")
    persist = tuple(dict.fromkeys([*settings.persist, *given]))
    resume = Resume(
        settings.resume.words if options.resume_with is None else _resume_words(options.resume_with),
        parsed("--resume-from", lambda glob: _glob(project, glob), options.resume_from)
        if options.resume_from
        else settings.resume.pattern,
    )
    data = {each.path: each for each in [*settings.data, *(_data(project, text) for text in words(options.data))]}
    for typed, source in existing.mounts(options.mount):
        path = parsed("--mount", lambda each: _in_project(project, each), typed)
        data[path] = Data(path, "mount", source)
    parsed("--data", lambda _: check_overlaps(data, persist), "")
    _check(options.retries is None or 0 <= options.retries < _LARGEST, "--retries", "give a count of 0 or more")
    _check(abs(options.priority) < _LARGEST, "--priority", "give a smaller number")
    timeout = (
        settings.timeout if options.timeout is None else parsed("--timeout", units.parse_duration, options.timeout)
    )
    _check(timeout is None or timeout > 0, "--timeout", "give a time longer than 0")
    run = _with_environment(options, settings.run)
    return replace(
        settings,
        name=options.name or settings.name,
        run=replace(run, env={name: env[name] for name in env if name not in secrets}, secrets=secrets),
        persist=persist,
        no_persist=is_off or (settings.no_persist and not given and options.persist is not True),
        resume=resume,
        data=tuple(data.values()),
        resources=_resources(options, settings.resources),
        unstated=tuple(name for name in settings.unstated if getattr(options, name) is None),
        timeout=timeout,
        budget=settings.budget if options.budget is None else checked_budget(options.budget),
        metrics=_metrics(options, settings.metrics),
        notify=tuple(map(_notify_target, words(options.notify) or settings.notify)),
        retries=settings.retries if options.retries is None else options.retries,
    )


def revision_of(options: Options, command: list[str] | None, checkpoint: int | None, priority: int | None) -> Revision:
    """What these options change of a job that is retried."""
    _check_names(options.env, ())
    asked = _resources(options, None) or Resources()
    return Revision(
        checkpoint=checkpoint,
        command=command,
        env={name: str(value) for name, value in options.env.items()},
        resume_with=None if options.resume_with is None else _resume_words(options.resume_with),
        resume_from=options.resume_from and parsed("--resume-from", project_path, options.resume_from),
        cpus=None if options.cpus is None else asked.cpus,
        memory=None if options.memory is None else asked.memory,
        gpus=None if options.gpus is None else (asked.gpus, asked.gpu_type),
        priority=priority,
        providers=provider_names(options.provider),
        instance=options.instance,
        timeout=None if options.timeout is None else parsed("--timeout", units.parse_duration, options.timeout),
        retries=options.retries,
        sbatch=sbatch_of(options),
    )


def _with_environment(options: Options, run: Run) -> Run:
    """Monkey builds no environment for a job that brings its own."""
    if use_env := run.use_env if options.use_env is None else existing.environment(options.use_env):
        return replace(run, use_env=use_env, env_type="none", env_file=None, image=None)
    is_own = options.batch and options.batch[0].has_environment and not run.env_type
    return replace(run, finds_env_file=False) if is_own else run


def _check_names(env: Iterable[str], secrets: Iterable[str]) -> None:
    for flag, names in (("--env", env), ("--secret", secrets)):
        for name in names:
            if "=" in name:  # not repeated, as what follows may be the secret
                raise UsageError(f"{flag} takes a variable's name. Export the value in your shell, and pass the name.")
            _check(re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII), flag, f"{name!r} is not a variable's name")


def _resume_words(given: Words) -> tuple[str, ...]:
    return parsed("--resume-with", resume_words, given) if isinstance(given, str) else tuple(words(given))


def _glob(project: Project, pattern: str) -> str:
    return _in_project(project, pattern) if "/" in pattern.rstrip("/") else project_path(pattern)


def included_paths(options: Options, project: Project) -> list[str]:
    paths = [parsed("--include", lambda path: _in_project(project, path), path) for path in words(options.include)]
    for path in paths:
        _check(os.path.exists(f"{project.root}/{path}"), "--include", f"there is no {path} in {project.root}")
    return paths


def cluster_of(options: Options, project: Project, settings: JobFile) -> Cluster | None:
    if not (options.cluster or settings.cluster):
        return None
    from monkey.client.machines.clusters import for_job

    return for_job(str(options.cluster or settings.cluster), "" if options.cluster else project.root)


def checked_budget(dollars: float | None) -> float | None:
    _check(dollars is None or 0 <= dollars < _LARGEST, "--budget", "give dollars, like 20 or 0.50")
    return dollars


def _resources(options: Options, resources: Resources | None) -> Resources | None:
    if options.cpus is not None:
        cpus = parsed("--cpus", float, options.cpus)
        _check(0 < cpus < _LARGEST, "--cpus", "give a number above 0")
        resources = replace(resources or Resources(), cpus=cpus)
    if options.memory is not None:
        size = options.memory
        memory = int(min(size, 2**62)) if isinstance(size, int | float) else parsed("--memory", units.parse_size, size)
        _check(0 <= memory < 2**62, "--memory", "give a size like 16G")
        resources = replace(resources or Resources(), memory=memory)
    if options.gpus is not None:
        count, kind = parsed("--gpus", units.parse_gpus, options.gpus)
        resources = replace(resources or Resources(), gpus=count, gpu_type=kind)
    if options.nodes is not None:
        _check(options.nodes > 0, "--nodes", "give a count of 1 or more")
        resources = replace(resources or Resources(), nodes=options.nodes)
    return resources


def _metrics(options: Options, metrics: Metrics) -> Metrics:
    patterns = tuple(parsed("--metric-pattern", checked_pattern, each) for each in words(options.metric_pattern))
    from_output = metrics.from_output or bool(patterns) if options.output_metrics is None else options.output_metrics
    return Metrics(from_output, patterns or metrics.patterns)


def _notify_target(text: str) -> str:
    """`$NAME` stands for a variable of this shell, which keeps a webhook's URL out of job.yml."""
    if re.fullmatch(r"\$\w+", text):
        _check(os.environ.get(text[1:]), "notify", f"{text} is not set in this shell; export it and submit again")
        text = os.environ[text[1:]]
    _check(text.strip() and "\0" not in text, "notify", "give a command or a URL")
    return text


def _data(project: Project, text: str) -> Data:
    path, _, source = text.partition("=")
    if source and not re.match(r"job:|\w+://", source):
        source = os.path.abspath(os.path.expanduser(source))
    return Data(parsed("--data", lambda each: _in_project(project, each), path), source=source or None)


def _in_project(project: Project, path: str) -> str:
    """On the command line a path starts from where the user stands."""
    full = os.path.normpath(os.path.join(project.root, project.workdir, path))
    inside = f"{full}/".startswith(f"{project.root.rstrip('/')}/") and not path.startswith("~")
    return project_path(os.path.relpath(full, project.root) if inside else path)


def _check(holds: object, flag: str, advice: str) -> None:
    if not holds:
        raise UsageError(f"{flag}: {advice}.")
