"""Says what a submit would do, and changes nothing."""

import asyncio
import time
from collections.abc import Iterator
from dataclasses import replace

from monkey.core.jobs import lifecycle
from monkey.core.jobs.details import Details
from monkey.core.jobs.model import Allocation, Job, Requirements
from monkey.core.launches import orders
from monkey.core.launches.registry import Registry
from monkey.core.scheduler import default_gpu, placement
from monkey.core.store.job_store import JobStore
from monkey.providers.contract import Machine
from monkey.spec.job.submission import JobSpec

_TO_SURVEY = 60  # seconds; a machine that is out of reach or fails stops being waited for long before that


async def describe(
    store: JobStore, registry: Registry, name: str, command: list[str], spec: JobSpec, needs: Requirements
) -> dict[str, object]:
    if needs.gpu_rules.default == "undecided":
        return await _gpu_offer(store, registry, spec, needs)
    needs = default_gpu.at_first_place(needs, registry.pools())
    job = Job.of(spec, "monkey-dry-run", 0, needs, time.time())
    plan: dict[str, object] = {"name": name, "command": command, "after": spec.after}
    plan["resources"] = vars(job.needs.resources)
    for provider_name, machine in _candidates(registry, job.needs):
        provider = registry.get(provider_name)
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
        how = f"It would start in the shell {needs.within}." if needs.within else provider.plan(machine.name, order)
        return {**plan, "provider": provider_name, "instance": machine.name, "plan": how}
    return {**plan, "provider": None, "instance": None, "plan": "It would wait: none of its machines answers now."}


async def _gpu_offer(store: JobStore, registry: Registry, spec: JobSpec, needs: Requirements) -> dict[str, object]:
    deadline = time.monotonic() + _TO_SURVEY
    while True:
        offer = default_gpu.offer(needs, registry.pools(), store.usage)
        if not offer["is_early"] or any(each["gpus"] for each in offer["machines"]) or time.monotonic() > deadline:
            break
        await asyncio.sleep(0.005)
    return {
        **offer,
        "on_request": [name for name in offer["on_request"] if not _settings_name_gpus(registry, spec, name)],
    }


def _settings_name_gpus(registry: Registry, spec: JobSpec, provider: str) -> bool:
    """Slurm's can be asked for as options of sbatch: the provider's, job.yml's or the run's own."""
    settings = [registry.get(provider).spec.options, *(c.options for c in spec.providers if c.name == provider)]
    options = [each for given in (*settings, {"sbatch": spec.sbatch}) for each in given.get("sbatch", {}).items()]
    return any(name.startswith("gpus") or (name == "gres" and "gpu" in str(value)) for name, value in options)


def _candidates(registry: Registry, needs: Requirements) -> Iterator[tuple[str, Machine]]:
    if cluster := needs.terms.cluster:
        yield str(cluster.provider), Machine(f"a machine of {cluster.name or 'its own cluster'}")
    for place in needs.places:
        for provider, machine in placement.could_run(replace(needs, places=(place,)), registry.pools()):
            if place[1] or not machine.facts.get("rental", {}).get("cluster"):
                yield provider, machine
        provisioner = None if needs.shares_gpus else registry.provisioner(place[0])
        if provisioner and (sample := provisioner.market().sample(needs.terms.request_for(place[0]), needs.resources)):
            yield place[0], sample
