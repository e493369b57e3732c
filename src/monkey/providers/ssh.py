"""Machines that the user has a login on."""

import contextlib
import os
from typing import Any

from monkey.agent import files
from monkey.providers.base.machines import Host, MachineProvider
from monkey.providers.contract import Context
from monkey.providers.transport.connection import Transport
from monkey.providers.transport.openssh import OpenSsh
from monkey.spec.providers.inventory import load_inventory
from monkey.spec.providers.provider import ProviderSpec


class SshProvider(MachineProvider):
    """Runs jobs on the hosts that providers.yml or an inventory lists, through the system's `ssh`."""

    def __init__(self, spec: ProviderSpec, context: Context) -> None:
        options = spec.options
        self._listed: dict[str, dict[str, Any]] = {}
        if "inventory" in options:
            self._listed = load_inventory(context.home.locate(options["inventory"]), options.get("group"))
        for each in options.get("hosts", []):
            self._listed[each["host"]] = {**self._listed.get(each["host"], {}), **each}
        self._ever = _remember(context.home.join("hosts", f"{spec.name}.json"), self._listed)
        super().__init__(spec, context)

    def host_names(self) -> list[str]:
        return list(self._listed)

    def host(self, name: str) -> Host:
        home, settings = self.context.home, {**self.spec.options, **self._ever.get(name, {})}
        config = ["-F", home.locate(settings["ssh_config"])] if "ssh_config" in settings else []
        options = (*config, *settings.get("ssh_options", ()))
        timeout = int(min(10, max(4, self.lost_after)))
        ssh = OpenSsh(home, self.spec.name, settings.get("address", name), options, timeout)
        # Under the core's id, so that two cores with one login never touch each other's jobs.
        site = f"{settings.get('path', '~/.monkey-site')}/{self.context.core_id}"
        python = settings.get("python", "python3")
        transport = Transport(ssh.shell, site, python, ssh.refusal, ssh, before=self.spec.before)
        return Host(transport, settings.get("cpus"), settings.get("memory"), settings.get("gpus"))


def _remember(path: str, listed: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """Every host ever listed. One that is taken off the list may still hold a job, at an address or path of its own."""
    past = files.read_json(path) or {}
    ever = {**past.get("hosts", {}), **listed}
    if ever != past.get("hosts"):
        with contextlib.suppress(OSError):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            files.write_json(path, {"v": 1, "hosts": ever}, durable=False)
    return ever
