"""Jobs, machines and providers as users see them in JSON."""

import time
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from sqlalchemy import ColumnElement, or_

from monkey.agent.metrics.batch import read_lines
from monkey.common.tables import command_line
from monkey.core.auth import rights
from monkey.core.jobs.model import ANY_GPU, FINAL, Attempt, Checkpoint, Job, Outcome, State
from monkey.core.results.outputs import last_saved
from monkey.core.store.db.rows import Details
from monkey.core.store.db.schema import jobs
from monkey.providers.contract import Machine

if TYPE_CHECKING:
    from monkey.core.app import Core

View = dict[str, Any]


def moment(epoch: float | None) -> str | None:
    return datetime.fromtimestamp(epoch, UTC).isoformat(timespec="milliseconds") if epoch else None


def job_view(core: "Core", job: Job, details: Details) -> View:
    now, last = time.time(), job.last_launch and job.last_launch.grant
    attempts = [_attempt_view(core, job, attempt, now) for attempt in job.attempts]
    reason = core.engine.ledger.reason(job)
    return {
        "id": job.id,
        "name": details.name,
        "project": details.project,
        "owner": details.owner,
        "command": command_line(details.command),
        "argv": details.command if len(details.command) > 1 else None,
        "state": job.state.value,
        "reason": reason if job.state in FINAL else core.engine.trouble or reason,
        "exit_code": job.exit_code,
        "provider": last and last.provider,
        "instance": last and last.instance,
        "created_at": moment(job.created_at),
        "started_at": next((attempt["started_at"] for attempt in attempts if attempt["started_at"]), None),
        "ended_at": moment(job.ended_at),
        "elapsed": round((job.ended_at or now) - job.created_at, 3),
        "runtime": round(sum(attempt["runtime"] for attempt in attempts), 3),
        "cost": core.costs.cost(job),
        "budget": job.needs.terms.budget,
        "sweep": job.sweep,
        "params": details.params,
        "metrics": details.metrics,
        "attempts": attempts,
        "output_instance": job.output.instance if job.output and job.output.is_away else None,
        "output_warning": _output_warning(core, job),
    }


def _output_warning(core: "Core", job: Job) -> str | None:
    if not (job.output and job.output.provider and job.output.is_away) or job.live:
        return None
    if job.output.lost:
        story = f"some of its outputs are lost: {job.output.instance} had the only copy; `monkey output` gets the rest"
        saved = last_saved(job)
        return f"{story}, and with `--checkpoint {saved.number}` what it had saved" if saved else story
    place = "in the bucket" if core.registry.cloud(job.output.provider) else f"on {job.output.instance}"
    return f"its large outputs have only one copy, {place}; `monkey output` fetches them"


def _attempt_view(core: "Core", job: Job, attempt: Attempt, now: float) -> View:
    grant = job.launch(attempt.launch).grant
    running = attempt.started_at and not attempt.outcome
    return {
        "number": attempt.number,
        "provider": grant.provider,
        "instance": grant.instance,
        "node": (attempt.members[0].host or None)
        if attempt.members and core.registry.has_engine(grant.provider)
        else None,
        "gpus": [index for index in grant.gpus if index != ANY_GPU],
        "members": [
            {
                "rank": each.rank,
                "instance": job.launch_of(attempt, each.rank).grant.instance,
                "host": each.host,
                "exit_code": each.exit_code,
            }
            for each in (attempt.members if job.needs.is_gang else ())
        ],
        "output_size": attempt.output and attempt.output.size,
        "started_over": attempt.started_over,
        "outcome": attempt.outcome,
        "reason": attempt.reason,
        "exit_code": attempt.members[0].exit_code if attempt.members else None,
        "started_at": moment(attempt.started_at),
        "ended_at": moment(attempt.ended_at),
        "runtime": round(max(0, now - (attempt.started_at or now)) if running else attempt.runtime, 3),
    }


def full_job_view(core: "Core", job_id: str) -> View:
    job, details = core.engine.job(job_id), core.db.details(job_id)
    spec = core.db.spec(details.spec)
    return {
        **job_view(core, job, details),
        "folder": spec.origin,
        "workdir": spec.workdir,
        "snapshot": spec.code,
        "earlier_code": spec.earlier_code,
        "job_file": spec.job_file,
        "not_code": spec.not_code(),
        "libraries": spec.libraries.shown(),
        **spec.extras.shown(),
        "rerun_of": spec.rerun_of,
        "ran_with": ran_with(core, job),
        "commit": spec.commit,
        "dirty": spec.dirty,
        "resources": vars(job.resources),
        "roles": {role.name: role.count for role in spec.roles},
        "engine": spec.engine,
        "priority": job.needs.priority,
        "providers": [name for name, _ in job.needs.places],
        "after": job.after,
        "timeout": job.timeout,
        "retries": job.retries,
        "environment": vars(spec.environment),
        "use_env": spec.use_env,
        "mounts": spec.mounts,
        "sbatch": {name: value for name, value in spec.sbatch.items() if value},
        "env": spec.env,
        "secrets": spec.secrets,
        "persist": spec.persist,
        "no_persist": spec.no_persist,
        "resume_with": spec.resume.words,
        "resume_from": spec.resume.pattern,
        "started_from": spec.start_from,
        "warning": _warning(job),
        "checkpoints": [_checkpoint_view(job, each) for each in job.checkpoints],
        "data": [*spec.data, *spec.downloads, *spec.outputs, *spec.mounts],
        "checkpoint": job.checkpoint,
        "output_size": job.output and job.output.size,
    }


def _checkpoint_view(job: Job, checkpoint: Checkpoint) -> View:
    shown = {key: getattr(checkpoint, key) for key in ("number", "attempt", "snapshot", "size", "model", "rejected")}
    return {**shown, "taken_at": moment(checkpoint.at), "current": checkpoint.snapshot == job.checkpoint}


def _warning(job: Job) -> str | None:
    if not (attempt := next((each for each in reversed(job.attempts) if each.started_over), None)):
        return None
    story = f"Attempt {attempt.number} started over, though it had a saved model."
    remedy = "If the command needs a flag to resume, give that with --resume-with."
    if not (before := next((each for each in reversed(job.checkpoints) if each.attempt < attempt.number), None)):
        fetch = f" `monkey output {job.id} --attempt {attempt.number - 1}` has the earlier model."
        return f"{story} {remedy}{fetch * (attempt.number > 1)}"
    kept = f"Checkpoint {before.number} keeps the earlier model: `monkey output {job.id} --checkpoint {before.number}`."
    again = f"`monkey retry {job.id} --checkpoint {before.number} --resume-with ARGS` goes on from it"
    when = "" if job.state in FINAL else ", after `monkey cancel`"
    return f"{story} {remedy} {kept}" + ("" if job.state is State.SUCCEEDED else f" {again}{when}.")


def ran_with(core: "Core", job: Job) -> dict[str, Any]:
    """Of the attempt that succeeded, or else of the last that started."""
    for attempt in sorted(job.attempts, key=lambda each: (each.outcome is not Outcome.SUCCEEDED, -each.number)):
        path = core.site.launch(attempt.launch).stream_path(attempt.number, 0, "runtime")
        if facts := {key: value for line, _ in read_lines(path) for key, value in line.items() if key != "v"}:
            return facts
    return {}


def of_jobs(core: "Core", job_ids: list[str]) -> list[View]:
    """In the order given."""
    live, found = core.engine.ledger.jobs, {}
    for start in range(0, len(job_ids), 5000):
        for job, details in core.db.find(jobs.c.id.in_(job_ids[start : start + 5000])):
            found[job.id] = job_view(core, live.get(job.id, job), details)
    return [found[job_id] for job_id in job_ids if job_id in found]


def job_list(
    core: "Core",
    *,
    limit: int | None,
    states: list[str],
    providers: list[str],
    project: str | None = None,
    owner: str | None = None,
) -> list[View]:
    conditions: list[ColumnElement[bool]] = [jobs.c.state.in_(states)] if states else []
    conditions += [jobs.c.project == project] if project else []
    conditions += [jobs.c.owner == owner] if owner else []
    if providers:  # where it last ran, or where it may if it has yet to
        waits = [
            jobs.c.provider.is_(None) & jobs.c.needs.contains(f'["{name}",', autoescape=True) for name in providers
        ]
        conditions.append(or_(jobs.c.provider.in_(providers), *waits))
    live = core.engine.ledger.jobs
    return [job_view(core, live.get(job.id, job), details) for job, details in core.db.find(*conditions, limit=limit)]


def instance_view(core: "Core", provider: str, machine: Machine) -> View:
    use = core.engine.ledger.usage.of(provider, machine.name)
    gpus = [{**vars(gpu), "free": not gpu.busy and gpu.index not in use.gpus} for gpu in machine.gpus]
    return {
        "name": machine.name,
        "provider": provider,
        "state": "unreachable" if machine.trouble else "busy" if use.jobs else "idle",
        "reason": machine.trouble or machine.facts.get("gpu_trouble"),
        "engine": machine.engine,
        "jobs": use.jobs,
        "cpus": machine.cpus,
        "cpus_free": max(0, machine.cpus - use.cpus),
        "memory": machine.memory,
        "memory_free": max(0, machine.memory - use.memory),
        "gpus": gpus,
        "gpus_free": sum(gpu["free"] for gpu in gpus),
        **{key: machine.facts.get(key) for key in ("load", "disk_free", "python", "system", "site")},
        "agent_pid": None if machine.trouble else machine.facts.get("pid"),
        **dict.fromkeys(("address", "machine_type", "zone", "spot", "price", "cost", "cluster", "role")),
        **machine.facts.get("rental", {}),
    }


def provider_view(core: "Core", name: str) -> View:
    provider = core.registry.current[name]
    spec, cloud = provider.spec, core.registry.cloud(name)
    return {
        "name": name,
        "type": spec.type,
        "reason": rights.why_off(core, spec) or (cloud and cloud.trouble),
        "jobs": core.engine.ledger.usage.of(name).jobs,
        "max_jobs": spec.max_jobs,
        "max_gpus": spec.max_gpus,
        "max_instances": cloud and cloud.provisioner.max_instances,
        "budget": cloud and cloud.provisioner.budget,
        "spent": cloud and cloud.book.spent(),
        "price": cloud and cloud.book.rate(),
        "before": spec.before,
        "settings": spec.options,
        "instances": [instance_view(core, name, machine) for machine in provider.machines()],
    }
