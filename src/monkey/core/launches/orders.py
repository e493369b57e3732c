"""Turns a job and its launch into the order that a site gets."""

import os
from typing import Any, cast

from monkey.agent.site.order import Order
from monkey.agent.site.order_parts import BatchScript, Gang, Software
from monkey.core.jobs import gangs
from monkey.core.jobs.details import Details
from monkey.core.jobs.model import Job, Launch
from monkey.providers.contract import Machine
from monkey.providers.loading import capabilities_of
from monkey.spec.job import gpu_command
from monkey.spec.job.config import Resume, Role
from monkey.spec.job.gpu_rules import VISIBLE
from monkey.spec.job.submission import Environment, JobSpec
from monkey.spec.providers.provider import ProviderSpec
from monkey.spec.sweeps import template

_LOCAL_COPY_LIMIT = 64 << 20  # here a copy of results guards against no loss


def compose(
    job: Job, launch: Launch, details: Details, spec: JobSpec, provider: ProviderSpec, machine: Machine
) -> Order:
    """Changes nothing, so `--dry-run` shows what a real run sends."""
    at_home = machine.facts.get("is_home", False)
    environment = Environment() if at_home and spec.environment.remote_only else spec.environment
    mounts = {path: each if isinstance(each, str) else each[provider.name] for path, each in spec.mounts.items()}
    if at_home and environment.type == "none":
        linked = {path: os.path.join(spec.origin, path) for path in spec.local_environments}
        mounts |= {path: source for path, source in linked.items() if os.path.isdir(source)}
    built_code = spec.extras.built_code if at_home and environment.type == "none" else None
    command, resume = _command(launch.allocation.rank, details, spec), spec.resume
    role = _roles_by_rank(spec)[launch.allocation.rank] if spec.roles else None
    if role and role.command and "{resume}" not in " ".join(command):
        resume = Resume()  # the words are for the job's own command
    command = template.with_resume_place(command) if resume.words else command
    gpus = () if machine.engine else launch.allocation.gpus
    hide_gpus = bool(machine.gpus or machine.facts.get("has_gpus")) and not launch.allocation.gpus
    uuids = {gpu.index: gpu.uuid for gpu in machine.gpus}
    return Order(
        launch=launch.name,
        job=job.id,
        attempt=launch.attempt,
        command=gpu_command.without_bound(command) if gpus or (hide_gpus and not machine.engine) else command,
        shell=len(command) == 1,
        code=built_code or spec.code,
        submitted_code=spec.code,
        commit=spec.commit,
        dirty=spec.dirty,
        repositories=spec.extras.repositories,
        folders=list(spec.extras.folders),
        left_out={path: kind for path, kind in spec.extras.left_out.items() if not (built_code and kind == "build")},
        workdir=spec.workdir,
        origin=spec.origin,
        libraries=spec.libraries.sent,
        local_libraries=spec.libraries.local if at_home else {},
        editable_sites=list(spec.libraries.search.sites) if at_home else [],
        persist=list(spec.persist),
        no_persist=spec.no_persist,
        seed=spec.seed,
        start=spec.start,
        resume_with=[template.fill(word, details.point) for word in resume.words],
        resume_from=resume.pattern and template.fill(resume.pattern, details.point),
        copy_limit=_LOCAL_COPY_LIMIT if at_home else provider.fetch_limit,
        checkpoint=job.checkpoint,
        data=dict(spec.data),
        downloads=spec.downloads,
        downloaded={path: digest for each in job.attempts for path, digest in each.downloads.items()},
        mounts=mounts,
        env_type=environment.type,
        env_file=environment.file,
        env_is_found=environment.is_found or environment.remote_only,
        image=environment.image,
        # It has bounded the choice of GPUs, and a container numbers those anew.
        env={key: template.fill(text, details.point) for key, text in spec.env.items() if key != VISIBLE or not gpus},
        setup=list(spec.setup),
        before=[*provider.before, *spec.before],
        cpus=launch.allocation.cpus,
        cpus_given="cpus" not in spec.unstated or bool(role and "cpus" in role.resources),
        memory=launch.allocation.memory,
        gpus={str(index): uuids.get(index, "") for index in gpus},
        gpu_share=launch.allocation.gpu_share,
        use_busy_gpus=spec.gpu_rules.use_busy or bool(launch.allocation.within),
        hide_gpus=hide_gpus,
        timeout=None if job.timeout is None else max(0, job.timeout - job.time_used),
        **spec.for_runner(),
        gpu_names=[gpu.name for gpu in machine.gpus if gpu.index in launch.allocation.gpus],
        output_metrics=spec.metrics.from_output,
        metric_patterns=list(spec.metrics.patterns),
        pins=cast(Software, spec.pins),
        local_environments=list(spec.local_environments),
        name=details.name,
        follows=bool(job.after),
        ports=list(spec.ports),
        idle_timeout=spec.idle_timeout,
        within=launch.allocation.within,
        use_env=spec.use_env,
        batch_script=cast(BatchScript, {**vars(spec.batch_script), "sweep": job.sweep} if spec.batch_script else {}),
        rank=launch.allocation.rank,
        gang=_gang(job, launch, spec) if job.needs.is_gang or spec.engine else {},
        ray=spec.engine == "ray",
        **(_for_engine(job, launch, spec, provider, machine) if machine.engine else {}),
    )


def _roles_by_rank(spec: JobSpec) -> list[Role]:
    return [role for role in spec.roles for _ in range(role.count)]


def _command(rank: int, details: Details, spec: JobSpec) -> list[str]:
    own = _roles_by_rank(spec)[rank].command if spec.roles else ()
    return template.fill_command(own, details.point) if own else details.command


def _gang(job: Job, launch: Launch, spec: JobSpec) -> Gang:
    lead, roles = gangs.lead_of(job, launch), _roles_by_rank(spec)
    launches = [each.name for each in (lead, *gangs.peers(job, lead))]
    is_led = spec.engine or job.needs.is_shell  # It ends when rank 0 does.
    services = range(1, len(launches)) if is_led else [rank for rank, role in enumerate(roles) if role.serves]
    return {"launches": launches, "roles": [role.name for role in roles], "services": list(services)}


def _for_engine(job: Job, launch: Launch, spec: JobSpec, provider: ProviderSpec, machine: Machine) -> dict[str, Any]:
    chosen = next((choice.options for choice in spec.providers if choice.name == provider.name), {})
    members = job.needs.members
    request = {
        **chosen,
        "gpus": members[launch.allocation.rank].gpus,
        "gpu_type": members[launch.allocation.rank].gpu_type,
    }
    return {
        "engine": machine.engine,
        "request": {**request, "members": list(map(vars, members)), "options": spec.sbatch}
        if capabilities_of(provider).chaining
        else request,
        "secrets": list(spec.secrets),
        "interruptions": job.interruptions,
        "max_interruptions": job.max_interruptions,
        "runs_once": job.needs.runs_once,
        "is_last_try": job.failures >= job.retries,
        "sweep": job.sweep,
    }
