"""Providers reach sites, and start, observe and stop launches there.

These names are for those who write one. Register its class under the entry-point group `monkey.providers`.
"""

from monkey.agent.site.order import Order, Private
from monkey.providers.base.machines import Host, MachineProvider
from monkey.providers.contract import (
    Capabilities,
    Context,
    Ending,
    Gpu,
    Machine,
    MemberReport,
    NotSent,
    Presence,
    Provider,
    Seen,
    Trouble,
    Unreachable,
)
from monkey.providers.transport.connection import Transport
from monkey.providers.transport.link import Link
from monkey.spec.providers.provider import ProviderSpec

__all__ = [
    "Capabilities",
    "Context",
    "Ending",
    "Gpu",
    "Host",
    "Link",
    "Machine",
    "MachineProvider",
    "MemberReport",
    "NotSent",
    "Order",
    "Presence",
    "Private",
    "Provider",
    "ProviderSpec",
    "Seen",
    "Transport",
    "Trouble",
    "Unreachable",
]
