"""The core's own machine. Its site is the one that results are brought home to, so no file has to travel."""

import sys

from monkey.providers.connection import HERE, Transport
from monkey.providers.machines import Host, MachineProvider


class LocalProvider(MachineProvider):
    def host_names(self) -> list[str]:
        return ["localhost"]

    def host(self, name: str) -> Host:
        options = self.spec.options
        transport = Transport(lambda: HERE, self.context.home.site, sys.executable)
        return Host(transport, options.get("cpus"), options.get("memory"), options.get("gpus"))
