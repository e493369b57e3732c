"""Providers and their machines as users see them in JSON."""

from dataclasses import dataclass
from typing import cast

from monkey.core.auth.rights import Rights
from monkey.core.launches.registry import Registry
from monkey.core.store.job_store import JobStore
from monkey.providers.contract import Machine
from monkey.spec.views.machines import GpuView, InstanceView, ProviderView


@dataclass(eq=False)
class MachineViews:
    """Builds the views of providers and machines as they were last heard of. It asks none of them."""

    _store: JobStore
    _registry: Registry
    _rights: Rights

    def instance(self, provider: str, machine: Machine) -> InstanceView:
        use = self._store.usage.of(provider, machine.name)
        gpus = [
            cast(GpuView, {**vars(gpu), "free": not gpu.busy and gpu.index not in use.gpus}) for gpu in machine.gpus
        ]
        facts = machine.facts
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
            "load": facts.get("load"),
            "disk_free": facts.get("disk_free"),
            "python": facts.get("python"),
            "system": facts.get("system"),
            "site": facts.get("site"),
            "agent_pid": None if machine.trouble else machine.facts.get("pid"),
            "address": None,
            "machine_type": None,
            "zone": None,
            "spot": None,
            "price": None,
            "cost": None,
            "cluster": None,
            "role": None,
            **cast(InstanceView, facts.get("rental", {})),
        }

    def provider(self, name: str) -> ProviderView:
        provider = self._registry.current[name]
        spec, provisioner = provider.spec, self._registry.provisioner(name)
        account = provisioner.status() if provisioner else None
        return {
            "name": name,
            "type": spec.type,
            "reason": self._rights.why_off(spec) or (account.trouble if account else None),
            "jobs": self._store.usage.of(name).jobs,
            "max_jobs": spec.max_jobs,
            "max_gpus": spec.max_gpus,
            "max_instances": account.max_instances if account else None,
            "budget": account.budget if account else None,
            "spent": account.spent if account else None,
            "price": account.price if account else None,
            "before": spec.before,
            "settings": spec.options,
            "instances": [self.instance(name, machine) for machine in provider.machines()],
        }

    def providers(self) -> list[ProviderView]:
        return [self.provider(name) for name in self._registry.current]

    def places(self) -> dict[str, list[str]]:
        """The providers that take jobs, and their machines."""
        usable = {name: each for name, each in self._registry.current.items() if not self._rights.why_off(each.spec)}
        return {name: [machine.name for machine in each.machines()] for name, each in usable.items()}
