"""Providers reach sites, and start, observe and stop launches there.

These names are for those who write one. Register its class under the entry-point group `monkey.providers`.
"""

from monkey.providers.connection import Transport
from monkey.providers.contract import Context, Gpu, Machine, Presence, Provider, Seen
from monkey.providers.machines import Host, MachineProvider

__all__ = ["Context", "Gpu", "Host", "Machine", "MachineProvider", "Presence", "Provider", "Seen", "Transport"]
