"""Jobs as users see them in JSON."""

import time
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, cast, overload

from monkey.agent.metrics.batch import read_lines
from monkey.agent.site.layout import Site
from monkey.common.tables import command_line
from monkey.core.billing.cost_tracker import CostTracker
from monkey.core.jobs.details import Details
from monkey.core.jobs.model import ANY_GPU, FINAL, Attempt, Checkpoint, Job, Outcome, State
from monkey.core.launches.registry import Registry
from monkey.core.results import usage
from monkey.core.results.best_trials import choices_of
from monkey.core.results.outputs import last_saved
from monkey.core.store.job_store import JobStore
from monkey.spec.job.submission import JobOutput, JobSpec
from monkey.spec.sweeps import template
from monkey.spec.views.jobs import (
    AttemptView,
    CheckpointView,
    EnvironmentView,
    FullJobView,
    JobView,
    Origin,
    ResourcesView,
    SearchView,
    TakenView,
)


@overload
def moment(epoch: float) -> str: ...
@overload
def moment(epoch: None) -> None: ...
def moment(epoch: float | None) -> str | None:
    return datetime.fromtimestamp(epoch, UTC).isoformat(timespec="milliseconds") if epoch else None


def origin_of(spec: JobSpec) -> Origin:
    return {
        "folder": spec.origin,
        "job_file": spec.job_file,
        "not_code": spec.not_code(),
        "libraries": {
            "folders": sorted({*spec.libraries.sent, *spec.libraries.local}),
            "search": cast(SearchView, vars(spec.libraries.search)),
        },
        "included": spec.extras.included,
        "taken": spec.extras.taken,
        "staying": {path: spec.extras.private_files[path] for path in spec.extras.staying},
    }


@dataclass(eq=False)
class JobViews:
    """Builds the views of jobs that the API, the dashboard and notices share. It changes nothing."""

    _store: JobStore
    _registry: Registry
    _site: Site
    _costs: CostTracker

    def brief(self, job: Job, details: Details) -> JobView:
        now, last = time.time(), job.last_launch and job.last_launch.allocation
        attempts = [self._attempt_view(job, attempt, now) for attempt in job.attempts]
        reason = self._store.reason(job)
        return {
            "id": job.id,
            "name": details.name,
            "project": details.project,
            "owner": details.owner,
            "tags": details.tags,
            "note": details.note,
            "command": command_line(details.command),
            "argv": details.command if len(details.command) > 1 else None,
            "state": job.state.value,
            "reason": reason if job.state in FINAL else self._store.trouble or reason,
            "pruned": job.pruned and job.state is State.CANCELLED,
            "exit_code": job.exit_code,
            "provider": last.provider if last else None,
            "instance": last.instance if last else None,
            "created_at": moment(job.created_at),
            "started_at": next((attempt["started_at"] for attempt in attempts if attempt["started_at"]), None),
            "ended_at": moment(job.ended_at),
            "elapsed": round((job.ended_at or now) - job.created_at, 3),
            "runtime": round(sum(attempt["runtime"] for attempt in attempts), 3),
            "cost": self._costs.cost(job),
            "budget": job.needs.terms.budget,
            "sweep": job.sweep,
            "params": details.params,
            "metrics": details.metrics,
            "attempts": attempts,
            "output_instance": job.output.instance if job.output and job.output.is_away else None,
            "output_warning": self._output_warning(job),
        }

    def _output_warning(self, job: Job) -> str | None:
        if not (job.output and job.output.provider and job.output.is_away) or job.live:
            return None
        if job.output.lost:
            story = (
                f"some of its outputs are lost: {job.output.instance} had the only copy; `monkey output` gets the rest"
            )
            saved = last_saved(job)
            return f"{story}, and with `--checkpoint {saved.number}` what it had saved" if saved else story
        place = (
            "in the bucket"
            if self._registry.capabilities(job.output.provider).makes_machines
            else f"on {job.output.instance}"
        )
        return f"its large outputs have only one copy, {place}; `monkey output` fetches them"

    def _attempt_view(self, job: Job, attempt: Attempt, now: float) -> AttemptView:
        allocation = job.launch(attempt.launch).allocation
        running = attempt.started_at and not attempt.outcome
        return {
            "number": attempt.number,
            "provider": allocation.provider,
            "instance": allocation.instance,
            "node": (attempt.members[0].host or None)
            if attempt.members and self._registry.capabilities(allocation.provider).engine
            else None,
            "gpus": [index for index in allocation.gpus if index != ANY_GPU],
            "members": [
                {
                    "rank": each.rank,
                    "instance": job.launch_of(attempt, each.rank).allocation.instance,
                    "host": each.host,
                    "exit_code": each.exit_code,
                }
                for each in (attempt.members if job.needs.is_gang else ())
            ],
            "output_size": attempt.output.size if attempt.output else None,
            "culprit_rank": attempt.culprit_rank,
            "started_over": attempt.started_over,
            "outcome": attempt.outcome,
            "reason": attempt.reason,
            "exit_code": attempt.members[0].exit_code if attempt.members else None,
            "started_at": moment(attempt.started_at),
            "ended_at": moment(attempt.ended_at),
            "runtime": round(max(0, now - (attempt.started_at or now)) if running else attempt.runtime, 3),
        }

    def full(self, job_id: str) -> FullJobView:
        job, details = self._store.job(job_id), self._store.details(job_id)
        spec = self._store.spec(details.spec)
        return {
            **self.brief(job, details),
            **origin_of(spec),
            **usage.summary(self._site, job),
            "workdir": spec.workdir,
            "snapshot": spec.code,
            "earlier_code": spec.earlier_code,
            "rerun_of": spec.rerun_of,
            "in_job": spec.in_job,
            "idle_timeout": spec.idle_timeout,
            "follows": spec.follows,
            "ran_with": self.ran_with(job),
            "commit": spec.commit,
            "dirty": spec.dirty,
            "resources": cast(ResourcesView, vars(job.resources)),
            "roles": {role.name: role.count for role in spec.roles},
            "engine": spec.engine,
            "priority": job.needs.priority,
            "providers": [name for name, _ in job.needs.places],
            "after": job.after,
            "after_any": job.after_any,
            "timeout": job.timeout,
            "retries": job.retries,
            "environment": cast(EnvironmentView, vars(spec.environment)),
            "use_env": spec.use_env,
            "mounts": spec.mounts,
            "tty": spec.tty,
            "ports": spec.ports,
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
            "taken_from": self._taken_from(job, spec),
            "checkpoint": job.checkpoint,
            "output_size": job.output.size if job.output else None,
        }

    def _taken_from(self, job: Job, spec: JobSpec) -> dict[str, TakenView]:
        choices = choices_of(self._site, job) if spec.outputs else {}
        views: dict[str, TakenView] = {}
        for path, source in spec.outputs.items():
            views[path] = {"job": source.job, "path": source.path, "best_of": None, "metric": None}
            if source.is_best:
                trial, metric = (choice["trial"], choice["metric"]) if (choice := choices.get(path)) else (None, None)
                views[path] |= {"job": trial, "best_of": source.job, "metric": metric}
        return views

    def ran_with(self, job: Job) -> dict[str, Any]:
        """Of the attempt that succeeded, or else of the last that started."""
        for attempt in sorted(job.attempts, key=lambda each: (each.outcome is not Outcome.SUCCEEDED, -each.number)):
            path = self._site.launch(attempt.launch).stream_path(attempt.number, 0, "runtime")
            lines = (line for line, _ in read_lines(path) if "deleted" not in line)
            if facts := {key: value for line in lines for key, value in line.items() if key not in ("v", "choices")}:
                return facts
        return {}

    def of_job(self, job_id: str) -> JobView:
        return self.brief(self._store.job(job_id), self._store.details(job_id))

    def of_jobs(self, job_ids: list[str]) -> list[JobView]:
        """In the order given."""
        return self.of_stored(self._store.history.jobs(job_ids))

    def of_stored(self, stored: list[tuple[Job, Details]]) -> list[JobView]:
        return [self.brief(self._store.active.get(job.id, job), details) for job, details in stored]

    def as_it_ran(self, job_id: str) -> JobSpec:
        """With a trial's values in its variables, and in its roles' commands, and with the best trials that it took."""
        details = self._store.details(job_id)
        spec = self._store.spec(details.spec)
        env = {name: template.fill(text, details.point) for name, text in spec.env.items()}
        roles = tuple(
            replace(role, command=tuple(template.fill_command(role.command, details.point))) if role.command else role
            for role in spec.roles
        )
        choices = choices_of(self._site, self._store.job(job_id)) if spec.outputs else {}
        chosen = {path: JobOutput(choice["trial"], spec.outputs[path].path) for path, choice in choices.items()}
        return replace(spec, env=env, roles=roles, outputs=spec.outputs | chosen)


def _checkpoint_view(job: Job, checkpoint: Checkpoint) -> CheckpointView:
    return {
        "number": checkpoint.number,
        "attempt": checkpoint.attempt,
        "snapshot": checkpoint.snapshot,
        "size": checkpoint.size,
        "model": checkpoint.model,
        "rejected": checkpoint.rejected,
        "taken_at": moment(checkpoint.at),
        "current": checkpoint.snapshot == job.checkpoint,
    }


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
