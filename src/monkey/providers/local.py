"""The core's own machine. Its site is the one that results are brought home to, so no file has to travel."""

import math
import sys

from monkey.providers.base.machines import Host, MachineProvider
from monkey.providers.contract import Capabilities, Context
from monkey.providers.transport.connection import HERE, Transport
from monkey.spec.providers.provider import ProviderSpec


class LocalProvider(MachineProvider):
    """Runs jobs on the core's own machine, through an agent that is a child of the core."""

    @staticmethod
    def capabilities(spec: ProviderSpec) -> Capabilities:
        return Capabilities(runs_on_core=True)

    def __init__(self, spec: ProviderSpec, context: Context) -> None:
        super().__init__(spec, context)
        # A job that runs on another host of a shared home will write its result here, so it is never run twice.
        self.lost_after = math.inf

    def host_names(self) -> list[str]:
        return ["localhost"]

    def host(self, name: str) -> Host:
        options = self.spec.options
        transport = Transport(lambda: HERE, self.context.home.site, sys.executable)
        return Host(transport, options.get("cpus"), options.get("memory"), options.get("gpus"))
