"""What a new job waits for: the jobs that its options name, and those whose outputs it takes."""

from dataclasses import replace

from monkey.common.errors import UsageError
from monkey.core.jobs.model import Requirements
from monkey.core.launches.registry import Registry
from monkey.core.store.job_store import JobStore
from monkey.spec.job.submission import JobOutput, JobSpec
from monkey.spec.sweeps import ranking
from monkey.spec.sweeps.plan import is_sweep


def resolved(store: JobStore, spec: JobSpec) -> JobSpec:
    """With full ids, and with all that it waits for in `after`.

    Unless an option says otherwise, a job whose output it takes must succeed, and a sweep whose best trial it takes
    need only end: one diverged trial does not spoil the others.
    """
    taken = {path: _source(store, each) for path, each in spec.outputs.items()}
    strict = store.resolve_all(spec.after)
    lenient = [*store.resolve_all(spec.after_any), *(each.job for each in taken.values() if each.is_best)]
    after = tuple(dict.fromkeys([*strict, *lenient, *(each.job for each in taken.values())]))
    after_any = tuple(each for each in after if each in lenient and each not in strict)
    return replace(spec, outputs=taken, after=after, after_any=after_any)


def _source(store: JobStore, given: JobOutput) -> JobOutput:
    found = store.resolve(given.job, sweeps=True)
    if is_sweep(found) and not given.is_best:
        raise UsageError(f"{found} is a sweep. For the output of its best trial, write best:{given.job}/{given.path}.")
    if given.is_best and not is_sweep(found):
        raise UsageError(f"{found} is a job, and `best:` takes a sweep. Write job:{given.job}/{given.path}.")
    return replace(given, job=found)


def notes(store: JobStore, registry: Registry, spec: JobSpec, needs: Requirements) -> list[str]:
    """On how a best trial will be chosen, and on what keeps an engine from queueing the job by itself."""
    said, judged = [], dict.fromkeys(each.job for each in spec.outputs.values() if each.is_best)
    for sweep_id in judged:
        if not (goal := store.sweep(sweep_id).plan.goal):
            said.append(f"{sweep_id} has no goal, so its best trial is chosen by what `monkey compare` ranks it by.")
        elif ranking.is_test(goal.metric):
            said.append(
                f"The goal of {sweep_id} is `{goal.metric}`, a test result. The best trial is chosen by it, so that "
                "result no longer says how good the trial is."
            )
    for sweep in filter(None, map(store.sweeps.get, spec.after)) if registry.chains(needs.places[0][0]) else ():
        if sweep.plan.space or (sweep.id in judged and not sweep.plan.goal):
            why = "TPE chooses its trials" if sweep.plan.space else "it has no goal"
            said.append(f"Only the core can start this after {sweep.id}, since {why}. Keep the core running.")
    return said
