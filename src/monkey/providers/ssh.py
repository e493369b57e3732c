"""Machines that the user has a login on."""

from typing import Any

from monkey.providers.connection import Transport
from monkey.providers.contract import Context
from monkey.providers.machines import Host, MachineProvider
from monkey.providers.openssh import OpenSsh
from monkey.spec.provider import ProviderSpec


class SshProvider(MachineProvider):
    def __init__(self, spec: ProviderSpec, context: Context) -> None:
        self.ssh = OpenSsh(context.home, spec.name, spec.options.get("ssh_config"))
        self.hosts: dict[str, dict[str, Any]] = {each["host"]: each for each in spec.options.get("hosts", [])}
        super().__init__(spec, context)

    def host_names(self) -> list[str]:
        return list(self.hosts)

    def host(self, name: str) -> Host:
        settings = {**self.spec.options, **self.hosts.get(name, {})}
        # Under the core's id, so that two cores with one login never touch each other's jobs.
        site = f"{settings.get('path', '~/.monkey-site')}/{self.context.core_id}"
        transport = Transport(lambda: self.ssh.shell(name), site, settings.get("python", "python3"), self.ssh.refusal)
        return Host(transport, settings.get("cpus"), settings.get("memory"), settings.get("gpus"))
