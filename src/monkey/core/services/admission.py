"""Checks a submission, and either accepts it for good or refuses it with the reason."""

import asyncio
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from monkey.agent.runner import masking
from monkey.agent.storage import manifest
from monkey.common.errors import MonkeyError, UsageError
from monkey.core.app import Core
from monkey.core.auth import rights
from monkey.core.auth.team import Caller
from monkey.core.billing import spending
from monkey.core.jobs import lifecycle
from monkey.core.jobs.model import FINAL, Allocation, Job, Requirements, State
from monkey.core.launches import orders
from monkey.core.results import outputs
from monkey.core.scheduler import footprint, placement
from monkey.core.services import bounds, buckets, default_gpu, slurm_requests
from monkey.core.store.db.rows import Details
from monkey.core.store.secrets import Confidential
from monkey.providers.contract import Machine
from monkey.spec.job.config import Resources
from monkey.spec.job.gpu_rules import VISIBLE
from monkey.spec.job.params import command_params
from monkey.spec.job.submission import JobSpec
from monkey.spec.yaml.value import suggest

_LARGEST_GANG = 512
_WAIT_FOR_MACHINES = 3  # seconds, for those that have yet to say what they have


async def check(
    core: Core, caller: Caller, spec: JobSpec, confidential: Confidential | None
) -> tuple[JobSpec, Requirements, list[str]]:
    """The spec with full ids in it, what it needs, and notes for its user. A dry run has nothing confidential."""
    bounds.check_spec(spec)
    _refuse_the_unreasonable(spec)
    slurm_requests.check(spec)
    resolve = core.engine.resolve
    taken = {path: replace(each, job=resolve(each.job)) for path, each in spec.outputs.items()}
    after = [*(resolve(each, sweeps=True) for each in spec.after), *(each.job for each in taken.values())]
    spec = replace(spec, outputs=taken, after=tuple(dict.fromkeys(after)))
    if confidential:
        rights.vet_notices(caller, confidential.notify)
        use_ssh_agent(core, (confidential.shell or {}).get("SSH_AUTH_SOCK"))
    needs = await needs_of(core, spec, caller.name)
    rights.vet_job(core, caller, spec, needs)
    notes = spending.notes_on(core, needs)
    notes += slurm_requests.notes(spec, core.registry.get(needs.places[0][0]).spec)
    if spec.cluster and not needs.terms.cluster:
        notes.append(f"-p or -i sends it elsewhere, so it does not use {spec.cluster.name or 'a cluster of its own'}.")
    if confidential:
        notes += await buckets.check(core, spec.downloads, confidential)
    if spec.start_from and not spec.start:
        spec = await _with_start(core, spec, resolve(spec.start_from), is_dry=not confidential)
    return spec, needs, notes


async def _with_start(core: Core, spec: JobSpec, job_id: str, *, is_dry: bool) -> JobSpec:
    if (state := core.engine.job(job_id).state) not in (*FINAL, State.PAUSED):
        raise UsageError(f"{job_id} is {state}, so its files may still change. Wait for it, or `monkey pause` it.")
    async with core.keeping_store():
        return replace(spec, start_from=job_id, start=None if is_dry else await outputs.as_start(core, job_id))


def require_snapshots(core: Core, digests: Iterable[str]) -> None:
    try:
        is_whole = all(core.site.store.has_tree(manifest.checked_digest(each)) for each in digests)
    except manifest.BadManifest as error:
        raise UsageError(f"The request is damaged: {error}.") from None
    if not is_whole:
        raise MonkeyError(f"The job's files are not in {core.site.store.path}. Try again.")


def _request_of(caller: Caller, request: str) -> str:
    """So that nobody's request is taken for a repeat of another's."""
    return f"{caller.name}/{request}"


def details_of(
    core: Core, caller: Caller, request: str, name: str, command: list[str], spec: JobSpec, confidential: Confidential
) -> Details:
    bounds.check_job(request, command, spec)
    require_snapshots(core, spec.snapshots())
    if secrets := confidential.named_secrets():
        command = [masking.conceal(word, secrets) for word in command]
        spec = replace(spec, env={name: masking.conceal(text, secrets) for name, text in spec.env.items()})
    private, request = core.secret_store.put(confidential), _request_of(caller, request)
    return Details(
        name, spec.project, caller.name, command, core.engine.add_spec(spec), private, request, command_params(command)
    )


async def submit(
    core: Core,
    caller: Caller,
    request: str,
    name: str,
    command: list[str],
    spec: JobSpec,
    confidential: Confidential,
    params: Mapping[str, Any] | None = None,
) -> tuple[str, list[str]]:
    """Returns the job's id once it is durable. The same `request` again returns the same id."""
    spec, needs, notes = await check(core, caller, spec, confidential)
    job_id = core.engine.pending_request(key := _request_of(caller, request)) or core.db.id_for_request(key)
    if not job_id:
        details, counter, now = (
            details_of(core, caller, request, name, command, spec, confidential),
            core.engine.counter,
            time.time(),
        )
        job_id = counter.next_id("monkey", now)
        job = Job.of(spec, job_id, counter.serial, needs, now, notifies=bool(confidential.notify))
        core.engine.admit([(job, replace(details, params=params) if params else details)])
    await core.engine.written()
    return job_id, notes


async def dry_run(core: Core, caller: Caller, name: str, command: list[str], spec: JobSpec) -> dict[str, Any]:
    spec, needs, notes = await check(core, caller, spec, None)
    if needs.gpu_rules.default == "undecided":
        return await _gpu_offer(core, spec, needs)
    needs = default_gpu.at_first_place(needs, core.registry.pools())
    job = Job.of(spec, "monkey-dry-run", 0, needs, time.time())
    plan: dict[str, Any] = {"name": name, "command": command, "notes": notes, "after": spec.after}
    plan["resources"] = vars(job.needs.resources)
    for provider_name, machine in _candidates(core, job.needs):
        provider = core.registry.get(provider_name)
        if machine.connecting:
            await provider.refresh()
        lead, *peers = (
            Allocation(provider_name, machine.name, each.cpus, each.memory, rank=rank)
            for rank, each in enumerate(needs.members)
        )
        job = lifecycle.placed(job, replace(lead, peers=tuple(peers)))
        order = orders.compose(job, job.launches[-1], Details(name, "", "", command, ""), spec, provider.spec, machine)
        shown = ("workdir", "persist", "mounts", "env_type", "env_file", "image", "env", "setup", "before", "timeout")
        plan |= {key: getattr(order, key) for key in (*shown, "no_persist", "resume_with", "use_env")}
        return {**plan, "provider": provider_name, "instance": machine.name, "plan": provider.plan(machine.name, order)}
    return {**plan, "provider": None, "instance": None, "plan": "It would wait: none of its machines answers now."}


async def _gpu_offer(core: Core, spec: JobSpec, needs: Requirements) -> dict[str, Any]:
    deadline = time.monotonic() + _WAIT_FOR_MACHINES
    while True:
        offer = default_gpu.offer(needs, core.registry.pools(), core.engine.ledger.usage)
        if not offer["is_early"] or any(each["gpus"] for each in offer["machines"]) or time.monotonic() > deadline:
            break
        await asyncio.sleep(0.005)
    return {**offer, "on_request": [name for name in offer["on_request"] if not _settings_name_gpus(core, spec, name)]}


def _settings_name_gpus(core: Core, spec: JobSpec, provider: str) -> bool:
    """Slurm's can be asked for as options of sbatch: the provider's, job.yml's or the run's own."""
    settings = [core.registry.get(provider).spec.options, *(c.options for c in spec.providers if c.name == provider)]
    options = [each for given in (*settings, {"sbatch": spec.sbatch}) for each in given.get("sbatch", {}).items()]
    return any(name.startswith("gpus") or (name == "gres" and "gpu" in str(value)) for name, value in options)


def _candidates(core: Core, needs: Requirements) -> Iterator[tuple[str, Machine]]:
    if cluster := needs.terms.cluster:
        yield str(cluster.provider), Machine(f"a machine of {cluster.name or 'its own cluster'}")
    for place in needs.places:
        for provider, machine in placement.could_run(replace(needs, places=(place,)), core.registry.pools()):
            if place[1] or not machine.facts.get("rental", {}).get("cluster"):
                yield provider, machine
        cloud = core.registry.cloud(place[0])
        if cloud and (sample := cloud.sample(needs.terms.wish_for(place[0]), needs.resources)):
            yield place[0], sample


async def needs_of(core: Core, spec: JobSpec, owner: str = "") -> Requirements:
    core.registry.reload_or_refuse()
    terms = spending.terms_of(spec)
    if spec.cluster:
        from monkey.core.services import clusters

        if cluster := clusters.chosen(spec, core.registry.pools(), owner):
            spec, terms = replace(spec, only_providers=(str(cluster.provider),)), replace(terms, cluster=cluster)
    places = _places(core, spec)
    resources = spec.resources or Resources()
    roles = tuple(replace(resources, **role.resources, nodes=role.count) for role in spec.roles)
    default = spec.gpu_rules.default if "gpus" in spec.unstated else "none"  # a retry may have named them since
    rules = replace(spec.gpu_rules, default=default, env_bound=spec.env.get(VISIBLE))
    needs = Requirements(
        tuple(places), resources, spec.priority, terms=terms, roles=roles, owner=owner, gpu_rules=rules
    )
    needs = replace(needs, disk=footprint.whole(core.site.store, spec))
    allocation = spec.batch_script.nodes if spec.batch_script else 1
    needs = replace(needs, allocation=allocation, runs_once=bool(spec.sbatch.get("no-requeue")))
    await spending.learn_prices(core, needs)
    deadline = time.monotonic() + _WAIT_FOR_MACHINES
    while not any(placement.could_run(needs, pools := core.registry.pools())) and time.monotonic() < deadline:
        if not any(machine.connecting for name, _ in places if name in pools for machine in pools[name].machines):
            break
        await asyncio.sleep(0.005)
    if why := placement.impossible(needs, pools):
        raise UsageError(
            f"{why[0].upper()}{why[1:]}. Ask for less, or see `monkey list instances`.{slurm_requests.advice(spec)}"
        )
    return needs


def owners_of(core: Core, instance: str, providers: Iterable[str]) -> list[str]:
    """Those of the providers that have a machine of that name."""
    hosts = {name: [each.name for each in core.registry.current[name].machines()] for name in providers}
    if owners := [name for name in hosts if instance in hosts[name]]:
        return owners
    known = [host for each in hosts.values() for host in each]
    raise UsageError(f"There is no instance {instance!r} for this job; {suggest(instance, known)}")


def _places(core: Core, spec: JobSpec) -> list[tuple[str, str | None]]:
    known = core.registry.current
    listed = {choice.name: choice.options for choice in spec.providers}
    for name in spec.only_providers:
        if name not in known:
            raise UsageError(f"There is no provider {name!r}; {suggest(name, known)}")
    names = list(spec.only_providers) or [name for name in listed if name in known]
    if listed and not names:
        raise UsageError(
            f"job.yml allows only {', '.join(listed)}, and this core has {', '.join(known)}. "
            "Choose one with -p, or add a provider with `monkey provider add`."
        )
    if spec.instance:
        names = owners_of(core, spec.instance, names or known)
    off = {name: why for name, each in known.items() if (why := rights.why_off(core, each.spec))}
    if not (allowed := [name for name in names or known if name not in off]):
        raise UsageError(f"{off[next(iter(names or known))]}. Choose another with -p; see `monkey list providers`.")
    names = slurm_requests.narrowed(spec, [known[name].spec for name in allowed], is_listed=bool(names))
    for path, source in spec.mounts.items():
        if isinstance(source, dict):
            names = [name for name in names if name in source]
            if not names:
                raise UsageError(f"The mount `{path}` is only on {', '.join(source)}. Choose one of those with -p.")
    return [(name, spec.instance or listed.get(name, {}).get("instance")) for name in dict.fromkeys(names)]


def _refuse_the_unreasonable(spec: JobSpec) -> None:
    if spec.roles and spec.resources and spec.resources.nodes > 1:
        raise UsageError("job.yml has `roles`, each with its own `count`. Leave out `nodes`, or the roles.")
    if (sum(role.count for role in spec.roles) or (spec.resources or Resources()).nodes) > _LARGEST_GANG:
        raise UsageError(f"A job can have {_LARGEST_GANG} members at most. Ask for fewer.")
    for path, url in spec.downloads.items():
        if not url.startswith(("http://", "https://", "s3://", "gs://")):
            raise UsageError(
                f"Monkey cannot fetch `{path}` from {url}. Give a path, or an https://, s3:// or gs:// URL."
            )


def use_ssh_agent(core: Core, address: str | None) -> None:
    """The core outlives the login that started it, and with that its ssh agent; a newer shell has a live one."""
    if address and address != os.environ.get("SSH_AUTH_SOCK") and os.path.exists(address):
        os.environ["SSH_AUTH_SOCK"] = address
        for provider in core.registry.current.values():
            for machine in provider.machines():
                provider.site(machine.name).redial()
