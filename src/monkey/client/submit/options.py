"""How the options of `monkey run` and `monkey retry` are checked, and merged with job.yml."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from typing import Any

from monkey.agent.storage.manifest import EMPTY
from monkey.client.project.root import Project
from monkey.client.submit import existing
from monkey.client.submit.flags import parsed, provider_names, words
from monkey.common.errors import UsageError
from monkey.spec.checks import port
from monkey.spec.job import slurm
from monkey.spec.job.cloud import Cluster
from monkey.spec.job.config import Data, JobFile, Metrics, Resources, Resume, Run, checked_pattern, resume_words
from monkey.spec.job.declaration import declared
from monkey.spec.job.labels import checked_tags
from monkey.spec.job.options import Changes, RetryOptions, RunOptions, Settings, Words
from monkey.spec.job.paths import check_overlaps, project_path
from monkey.spec.job.submission import Environment, JobSpec, Revision


def checked(options: Mapping[str, object], *names: str) -> dict[str, Any]:
    """Those of the named options that are given, each as its declared check returns it."""
    given = (name for name in names if options.get(name) is not None)
    return {name: declared(RunOptions)[name].checked(options[name]) for name in given}


def apply(options: RunOptions, project: Project, batch: slurm.Batch | None = None) -> JobFile:
    """The project's job.yml as it would read with the options written into it."""
    settings = project.settings()
    env = {**settings.run.env, **_env(options)}
    secrets = tuple(dict.fromkeys([*settings.run.secrets, *words(options.get("secrets"))]))
    _check_names("--secret", secrets)
    persist, no_persist = _persist(options, project, settings)
    data = {each.path: each for each in [*settings.data, *_data(options, project)]}
    parsed("--data", lambda _: check_overlaps(data, persist), "")
    run = _with_environment(options, settings.run, batch)
    ports = [parsed("--port", port, each) for each in words(options.get("ports"))]
    return replace(
        settings,
        **checked(options, *(each.name for each in fields(Settings))),
        name=options.get("name") or settings.name,
        run=replace(run, env={name: env[name] for name in env if name not in secrets}, secrets=secrets),
        persist=persist,
        no_persist=no_persist,
        resume=_resume(options, project, settings.resume),
        data=tuple(data.values()),
        resources=_resources(options, settings.resources),
        unstated=tuple(name for name in settings.unstated if options.get(name) is None),
        metrics=_metrics(options, settings.metrics),
        notify=tuple(map(_notify_target, words(options.get("notify")) or settings.notify)),
        tags=tuple(checked_tags([*settings.tags, *words(options.get("tags"))])),
        ports=tuple(dict.fromkeys([*settings.ports, *ports])),
    )


def spec_of(
    options: RunOptions, project: Project, settings: JobFile, environment: Environment, batch: slurm.Batch | None
) -> JobSpec:
    """The job as the core will get it, but for its files. `settings` is what `apply` gave."""
    return JobSpec(
        **{each.name: getattr(settings, each.name) for each in fields(Settings)},
        project=project.name(),
        origin=project.root,
        code=EMPTY,
        workdir=project.workdir,
        job_file=project.job_file,
        persist=settings.persist,
        no_persist=settings.no_persist,
        resume=settings.resume,
        start_from=str(job) if (job := options.get("from_job")) else None,
        environment=environment,
        env=settings.run.env,
        secrets=settings.run.secrets,
        setup=settings.run.setup,
        before=settings.run.before,
        use_env=settings.run.use_env,
        install=settings.install,
        resources=settings.resources,
        unstated=settings.unstated,
        roles=settings.roles,
        engine=settings.engine,
        may_spill=bool(options.get("yes")),
        providers=settings.providers,
        only_providers=provider_names(options.get("provider")),
        sbatch=batch.sbatch if batch else sbatch_of(options),
        batch_script=batch.script if batch else None,
        cluster=_cluster(options, project, settings),
        after=tuple(words(options.get("after"))),
        after_any=tuple(words(options.get("after_any"))),
        ports=settings.ports,
        in_job=str(job) if (job := options.get("in_job")) else None,
        metrics=settings.metrics,
    )


def revision_of(options: RetryOptions, command: list[str] | None = None, checkpoint: int | None = None) -> Revision:
    """What these options change of a job that is retried."""
    resume_with, resume_from = options.get("resume_with"), options.get("resume_from")
    mounts, use_env = existing.mounts(options.get("mount") or ()), options.get("use_env")
    return Revision(
        **checked(options, "cpus", "memory", "gpus", *(each.name for each in fields(Changes))),
        checkpoint=checkpoint,
        command=command,
        env=_env(options),
        resume_with=None if resume_with is None else _resume_words(resume_with),
        resume_from=resume_from and parsed("--resume-from", project_path, resume_from),
        providers=provider_names(options.get("provider")),
        instance=options.get("instance"),
        sbatch=sbatch_of(options),
        mounts={parsed("--mount", project_path, path): source for path, source in mounts},
        use_env=None if use_env is None else existing.environment(use_env),
    )


def sbatch_of(options: RetryOptions) -> slurm.Sbatch:
    """--sbatch, --partition and --time, as options of sbatch."""
    pairs: list[tuple[str, str | bool]]
    if isinstance(given := options.get("sbatch"), Mapping):
        pairs = [(name, value if isinstance(value, bool) else str(value)) for name, value in given.items()]
    else:
        typed = (each.partition("=") for each in words(given))
        pairs = [
            (name, {"true": True, "false": False}.get(value, value) if is_set else True)
            for name, is_set, value in typed
        ]
    found = parsed("--sbatch", lambda _: slurm.checked_options(pairs), "")
    if (partition := options.get("partition")) is not None:
        _check(partition.strip() and partition.isprintable(), "--partition", "give a name that `sinfo` lists")
        found["partition"] = partition
    if (time := options.get("time")) is not None:
        limit = parsed("--time", slurm.parse_limit, time) if isinstance(time, str) else time
        _check(0 < limit < 10**9, "--time", "give the limit of one allocation, like 4h or 1-12:00:00")
        found["time"] = slurm.minutes(limit)
    return found


def included_paths(options: RunOptions, project: Project) -> list[str]:
    paths = [_in_project("--include", project, path) for path in words(options.get("include"))]
    for path in paths:
        _check(os.path.exists(f"{project.root}/{path}"), "--include", f"there is no {path} in {project.root}")
    return paths


def _env(options: RetryOptions) -> dict[str, str]:
    env = {name: str(value) for name, value in (options.get("env") or {}).items()}
    _check_names("--env", env)
    _check(not any("\0" in value for value in env.values()), "--env", "a value holds a NUL byte")
    return env


def _check_names(flag: str, names: Iterable[str]) -> None:
    for name in names:
        if "=" in name:  # The name is not repeated, as what follows may be the secret.
            raise UsageError(f"{flag} takes a variable's name. Export the value in your shell, and pass the name.")
        _check(re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII), flag, f"{name!r} is not a variable's name")


def _with_environment(options: RunOptions, run: Run, batch: slurm.Batch | None) -> Run:
    """Monkey builds no environment for a job that brings its own."""
    given = options.get("use_env")
    if use_env := run.use_env if given is None else existing.environment(given):
        return replace(run, use_env=use_env, env_type="none", env_file=None, image=None)
    is_own = batch and batch.script.has_environment and not run.env_type
    return replace(run, finds_env_file=False) if is_own else run


def _persist(options: RunOptions, project: Project, settings: JobFile) -> tuple[tuple[str, ...], bool]:
    """The paths that are restored, and whether nothing is."""
    given = options.get("persist")
    paths = [] if isinstance(given, bool) else [_in_project("--persist", project, path) for path in words(given)]
    is_off = bool(options.get("no_persist")) or given is False
    _check(not (is_off and paths), "--no-persist", "give this or --persist, not both")
    return tuple(dict.fromkeys([*settings.persist, *paths])), is_off or (settings.no_persist and not given)


def _resume(options: RunOptions, project: Project, resume: Resume) -> Resume:
    if (given := options.get("resume_with")) is not None:
        resume = replace(resume, words=_resume_words(given))
    if glob := options.get("resume_from"):
        is_path = "/" in str(glob).rstrip("/")  # A bare name matches at any depth.
        found = _in_project("--resume-from", project, glob) if is_path else parsed("--resume-from", project_path, glob)
        resume = replace(resume, pattern=found)
    return resume


def _resume_words(given: Words) -> tuple[str, ...]:
    return parsed("--resume-with", resume_words, given) if isinstance(given, str) else tuple(words(given))


def _cluster(options: RunOptions, project: Project, settings: JobFile) -> Cluster | None:
    given = options.get("cluster")
    if not (given or settings.cluster):
        return None
    from monkey.client.machines.clusters import for_job

    return for_job(str(given or settings.cluster), "" if given else project.root)


def _resources(options: RunOptions, resources: Resources | None) -> Resources | None:
    asked = checked(options, "cpus", "memory", "gpus", "nodes")
    if "gpus" in asked:
        asked["gpus"], asked["gpu_type"] = asked["gpus"]
    return replace(resources or Resources(), **asked) if asked else resources


def _metrics(options: RunOptions, metrics: Metrics) -> Metrics:
    patterns = tuple(parsed("--metric-pattern", checked_pattern, each) for each in words(options.get("metric_pattern")))
    given = options.get("output_metrics")
    return Metrics(metrics.from_output or bool(patterns) if given is None else given, patterns or metrics.patterns)


def _notify_target(text: str) -> str:
    """`$NAME` stands for a variable of this shell, which keeps a webhook's URL out of job.yml."""
    if re.fullmatch(r"\$\w+", text):
        _check(os.environ.get(text[1:]), "notify", f"{text} is not set in this shell; export it and submit again")
        text = os.environ[text[1:]]
    _check(text.strip() and "\0" not in text, "notify", "give a command or a URL")
    return text


def _data(options: RunOptions, project: Project) -> Iterable[Data]:
    for path, _, source in (text.partition("=") for text in words(options.get("data"))):
        if source and not re.match(r"job:|best:|\w+://", source):
            source = os.path.abspath(os.path.expanduser(source))
        yield Data(_in_project("--data", project, path), source=source or None)
    for path, source in existing.mounts(options.get("mount") or ()):
        if os.path.isabs(path) and not any(each.startswith(project.root) for each in (path, source)):
            example = f"{os.path.basename(path.rstrip('/')) or 'data'}={source}"
            raise UsageError(f"--mount makes a link in the job's folder, and not at {path}. Try --mount {example}.")
        yield Data(_in_project("--mount", project, path), "mount", source)


def _in_project(flag: str, project: Project, path: str) -> str:
    """On the command line a path starts from where the user stands."""
    full = os.path.normpath(os.path.join(project.root, project.workdir, path))
    inside = f"{full}/".startswith(f"{project.root.rstrip('/')}/") and not str(path).startswith("~")
    return parsed(flag, project_path, os.path.relpath(full, project.root) if inside else path)


def _check(holds: object, flag: str, advice: str) -> None:
    if not holds:
        raise UsageError(f"{flag}: {advice}.")
