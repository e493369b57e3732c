"""Works out what a job needs and where it may run, and refuses one that no machine could run."""

import asyncio
import os
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from monkey.agent.site.layout import Site
from monkey.common.errors import UsageError
from monkey.core.auth.rights import Rights
from monkey.core.billing import spending
from monkey.core.jobs.model import Requirements
from monkey.core.launches.registry import Registry
from monkey.core.scheduler import clusters, fit, footprint, placement
from monkey.core.services import slurm_requests
from monkey.spec.job.config import ProviderChoice, Resources
from monkey.spec.job.gpu_rules import VISIBLE
from monkey.spec.job.submission import JobSpec
from monkey.spec.yaml.value import suggest

WAIT_FOR_MACHINES = 3  # This many seconds are given to those that have yet to say what they have.


@dataclass(eq=False)
class RequirementsResolver:
    """Used for a submit, a move, a retry and a rerun alike. It raises UsageError with what to change."""

    _registry: Registry
    _site: Site
    _rights: Rights

    async def needs_of(self, spec: JobSpec, owner: str = "") -> Requirements:
        self._registry.reload_or_refuse()
        terms = spending.terms_of(spec)
        if cluster := clusters.chosen(spec, self._registry.pools(), owner):
            spec, terms = replace(spec, only_providers=(str(cluster.provider),)), replace(terms, cluster=cluster)
        places = self._places(spec)
        resources = spec.resources or Resources()
        roles = tuple(replace(resources, **role.resources, nodes=role.count) for role in spec.roles)
        default = spec.gpu_rules.default if "gpus" in spec.unstated else "none"  # a retry may have named them since
        rules = replace(spec.gpu_rules, default=default, env_bound=spec.env.get(VISIBLE))
        needs = Requirements(
            tuple(places), resources, spec.priority, terms=terms, roles=roles, owner=owner, gpu_rules=rules
        )
        needs = replace(needs, disk=footprint.whole(self._site.store, spec))
        allocation = spec.batch_script.nodes if spec.batch_script else 1
        is_shell = spec.idle_timeout is not None  # Nobody would be there to use it after a wait in the queue.
        needs = replace(needs, allocation=allocation, runs_once=is_shell or bool(spec.sbatch.get("no-requeue")))
        needs = replace(needs, is_shell=is_shell, within=spec.in_job)
        if needs.shares_gpus and not any(fit.can_share(self._registry.capabilities(name)) for name, _ in places):
            raise UsageError(
                f"{places[0][0]} cannot share a GPU between jobs, as only local and SSH machines do. "
                "Ask for a whole one with --gpus 1, or choose another provider with -p."
            )
        await spending.learn_prices(self._registry, needs)
        deadline = time.monotonic() + WAIT_FOR_MACHINES
        while not any(placement.could_run(needs, pools := self._registry.pools())) and time.monotonic() < deadline:
            if not any(machine.connecting for name, _ in places if name in pools for machine in pools[name].machines):
                break
            await asyncio.sleep(0.005)
        if why := placement.impossible(needs, pools):
            raise UsageError(
                f"{why[0].upper()}{why[1:]}. Ask for less, or see `monkey list instances`.{slurm_requests.advice(spec)}"
            )
        return needs

    def owners_of(self, instance: str, providers: Iterable[str]) -> list[str]:
        """Those of the providers that have a machine of that name."""
        hosts = {name: [each.name for each in self._registry.current[name].machines()] for name in providers}
        if owners := [name for name in hosts if instance in hosts[name]]:
            return owners
        known = [host for each in hosts.values() for host in each]
        raise UsageError(f"There is no instance {instance!r} for this job; {suggest(instance, known)}")

    def _places(self, spec: JobSpec) -> list[tuple[str, str | None]]:
        known = self._registry.current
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
            names = self.owners_of(spec.instance, names or known)
        off = {name: why for name, each in known.items() if (why := self._rights.why_off(each.spec))}
        if not (allowed := [name for name in names or known if name not in off]):
            raise UsageError(f"{off[next(iter(names or known))]}. Choose another with -p; see `monkey list providers`.")
        names = slurm_requests.narrowed(spec, [known[name].spec for name in allowed], is_listed=bool(names))
        for path, source in spec.mounts.items():
            if isinstance(source, dict):
                names = [name for name in names if name in source]
                if not names:
                    raise UsageError(f"The mount `{path}` is only on {', '.join(source)}. Choose one of those with -p.")
        return [(name, spec.instance or listed.get(name, {}).get("instance")) for name in dict.fromkeys(names)]


def use_ssh_agent(registry: Registry, address: str | None) -> None:
    """The core outlives the login that started it, and with that its ssh agent; a newer shell has a live one."""
    if address and address != os.environ.get("SSH_AUTH_SOCK") and os.path.exists(address):
        os.environ["SSH_AUTH_SOCK"] = address
        for provider in registry.current.values():
            for machine in provider.machines():
                provider.site(machine.name).redial()


def sent_to(spec: JobSpec, providers: tuple[str, ...], instance: str | None) -> JobSpec:
    return replace(spec, cluster=None, providers=(), only_providers=providers, instance=instance, in_job=None)


def kept_at(spec: JobSpec, places: Mapping[str, str | None]) -> JobSpec:
    """For a job that may have been moved since it was submitted. What job.yml asks of each provider still holds."""
    own = {choice.name: choice.options for choice in spec.providers}
    choices = tuple(ProviderChoice(name, {**own.get(name, {}), "instance": at}) for name, at in places.items())
    insists = spec.only_providers and (spec.sbatch or spec.batch_script)  # With -p, such a job may stay off Slurm.
    return replace(spec, providers=choices, only_providers=tuple(places) if insists else (), instance=None)
