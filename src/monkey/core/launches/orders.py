"""Turns a job and its launch into the order that a site gets."""

import glob
import os
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

from monkey.agent.runner.masking import reveal
from monkey.agent.site.order import Order, Private
from monkey.agent.site.order_parts import BatchScript, Gang, Software
from monkey.agent.storage import trees
from monkey.common.answers import Answers
from monkey.common.errors import MonkeyError
from monkey.core.jobs import gangs
from monkey.core.jobs.model import Job, Launch
from monkey.core.launches import cpu_share, earlier_log, installer
from monkey.core.results import outputs
from monkey.core.services import buckets
from monkey.core.store.db.rows import Details
from monkey.core.store.secrets import Confidential
from monkey.providers.contract import Machine, NotSent, Trouble
from monkey.providers.transport.batching import Shared
from monkey.providers.transport.connection import in_thread
from monkey.spec.job import gpu_command
from monkey.spec.job.config import Resume, Role
from monkey.spec.job.gpu_rules import VISIBLE
from monkey.spec.job.submission import Environment, JobOutput, JobSpec
from monkey.spec.providers.provider import ProviderSpec
from monkey.spec.sweeps import template

if TYPE_CHECKING:
    from monkey.core.app import Core

_LOCAL_COPY_LIMIT = 64 << 20  # here a copy of results guards against no loss
_installers: Shared[str | None] = Shared()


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
    command, resume = _command(launch.grant.rank, details, spec), spec.resume
    role = _roles_by_rank(spec)[launch.grant.rank] if spec.roles else None
    if role and role.command and "{resume}" not in " ".join(command):
        resume = Resume()  # the words are for the job's own command
    command = template.with_resume_place(command) if resume.words else command
    gpus = () if machine.engine else launch.grant.gpus
    uuids = {gpu.index: gpu.uuid for gpu in machine.gpus}
    return Order(
        launch=launch.name,
        job=job.id,
        attempt=launch.attempt,
        command=gpu_command.without_bound(command) if gpus else command,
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
        cpus=launch.grant.cpus,
        cpus_given="cpus" not in spec.unstated or bool(role and "cpus" in role.resources),
        memory=launch.grant.memory,
        gpus={str(index): uuids.get(index, "") for index in gpus},
        use_busy_gpus=spec.gpu_rules.use_busy,
        hide_gpus=bool(machine.gpus or machine.facts.get("has_gpus")) and not launch.grant.gpus,
        timeout=None if job.timeout is None else max(0, job.timeout - job.time_used),
        **spec.for_runner(),
        gpu_names=[gpu.name for gpu in machine.gpus if gpu.index in launch.grant.gpus],
        output_metrics=spec.metrics.from_output,
        metric_patterns=list(spec.metrics.patterns),
        pins=cast(Software, spec.pins),
        local_environments=list(spec.local_environments),
        name=details.name,
        use_env=spec.use_env,
        batch_script=cast(BatchScript, {**vars(spec.batch_script), "sweep": job.sweep} if spec.batch_script else {}),
        rank=launch.grant.rank,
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
    services = range(1, len(launches)) if spec.engine else [rank for rank, role in enumerate(roles) if role.serves]
    return {"launches": launches, "roles": [role.name for role in roles], "services": list(services)}


def _for_engine(job: Job, launch: Launch, spec: JobSpec, provider: ProviderSpec, machine: Machine) -> dict[str, Any]:
    chosen = next((choice.options for choice in spec.providers if choice.name == provider.name), {})
    members = job.needs.members
    request = {**chosen, "gpus": members[launch.grant.rank].gpus, "gpu_type": members[launch.grant.rank].gpu_type}
    return {
        "engine": machine.engine,
        "request": {**request, "members": list(map(vars, members)), "options": spec.sbatch}
        if machine.chains
        else request,
        "secrets": list(spec.secrets),
        "interruptions": job.interruptions,
        "max_interruptions": job.max_interruptions,
        "runs_once": job.needs.runs_once,
        "sweep": job.sweep,
    }


async def prepare(core: "Core", job: Job, launch: Launch) -> tuple[Order, Private]:
    """The order, with all that it names in the home site's store. Raises MonkeyError if there can never be one."""
    details = core.db.details(job.id)
    spec = core.db.spec(details.spec)
    provider = core.registry.get(launch.grant.provider)
    machine = next((each for each in provider.machines() if each.engine or each.name == launch.grant.instance), None)
    if not machine:
        raise MonkeyError(f"{launch.grant.instance} left providers.yml as the job was starting; `monkey retry` it")
    if machine.trouble or (launch.grant.gpus and not machine.known):
        raise NotSent(machine.trouble or f"waiting to hear of the GPUs of {machine.name}")
    stored = core.secret_store.get(details.private)
    if not stored:
        raise MonkeyError(
            f"its secrets and shell variables are gone from {core.secret_store.folder}; `monkey rerun` it"
        )
    order = compose(job, launch, details, spec, provider.spec, machine)
    typed_secrets = stored.named_secrets()
    order.command = [reveal(word, typed_secrets) for word in order.command]
    order.env = {name: reveal(text, typed_secrets) for name, text in order.env.items()}
    if job.output and job.output.provider and not (job.checkpoint or spec.persist or spec.no_persist):
        await _start_from_outputs(core, job, launch, order)
    if job.attempts and order.batch_script.get("logs"):
        order.batch_script |= await in_thread(lambda: earlier_log.snapshot_of(core.site, job))
    controller = core.sweeps.controllers.get(job.sweep or "")
    if not machine.engine:
        usage, plan = core.engine.ledger.usage, controller.sweep.plan if controller else None
        order.sharing = cpu_share.expected(job, launch.grant, machine, usage, plan, len(provider.machines()))
    order.watched = bool(controller and controller.sweep.plan.pruner)
    order.goal = controller.sweep.plan.goal.metric if controller and controller.sweep.plan.goal else ""
    if controller and not controller.sweep.plan.space and core.engine.ledger.throttles(job):
        order.at_once = controller.gate.limit
    if (leads := core.engine.ledger.leads(job, provider.spec.name)) is None:
        raise Trouble("a job that it runs after has left the queue")  # and this launch is being recalled
    order.after = leads
    order.versions = await buckets.versions(core, spec.downloads, stored)
    for path, source in spec.outputs.items():
        if source.job in leads:
            order.outputs[path] = [source.job, source.path]
        else:
            order.data[path] = await _other_jobs_output(core, path, source)
    if order.env_type in ("pip", "uv") and not machine.facts.get("has_pip"):
        python = machine.facts.get("python", "3.8")  # a pod's is not known yet
        order.installer = await _installers.run(
            python, lambda: in_thread(lambda: installer.pip_for(core.site, python, stored.shell))
        )
    at_home = machine.facts.get("is_home", False)
    files = _files_for(core, spec, stored, at_home)
    topics = spec.extras.private_files
    order.private_files = {path: topics.get(path, "settings") for path in files}
    order.left_out |= {path: topic for path, topic in topics.items() if path not in files}
    masked = replace(stored, files=files).keys_in_files()
    return order, Private(stored.secrets, stored.shell if at_home else None, files, masked)


def _files_for(core: "Core", spec: JobSpec, stored: Confidential, at_home: bool) -> dict[str, str]:
    """The user may have answered since the submit, or changed their mind."""
    if at_home or not stored.files:
        return stored.files
    answers = Answers(core.home, spec.origin)

    def may_leave(path: str) -> bool:
        answer = answers.get(spec.extras.private_files.get(path, "env"))
        return path not in spec.extras.staying if answer is None else answer

    return {path: content for path, content in stored.files.items() if may_leave(path)}


async def _start_from_outputs(core: "Core", job: Job, launch: Launch, order: Order) -> None:
    """Results that were too large for a checkpoint stayed at their site, and travel only if the job goes elsewhere."""
    assert job.output
    is_there = (job.output.provider, job.output.instance) == (launch.grant.provider, launch.grant.instance)
    if is_there and job.output.is_away:  # what has been purged there may be at home, or else is found to be lost
        is_there = await outputs.site_of(core, job.output).call("is_whole", snapshot=job.output.snapshot)
    order.start, order.start_is_own = job.output.snapshot if is_there else await outputs.as_start(core, job.id), True


async def _other_jobs_output(core: "Core", path: str, source: JobOutput) -> str:
    include = ["/" + glob.escape(source.path)] if source.path != "." else []
    snapshot, _ = await outputs.fetch(core, source.job, include, [], outputs.LAST)
    if not (found := trees.extract(core.site.store, snapshot, source.path, os.path.basename(path))):
        raise MonkeyError(f"{source.job} has no output `{source.path}`; `monkey output {source.job}` shows what it has")
    return found
