"""Providers reach sites, and start, observe and stop launches there.

These names are for those who write one. Register its class under the entry-point group `monkey.providers`. A cloud
needs less than that: see `monkey.providers.cloud`.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from monkey.agent.site.order import Order, Private
    from monkey.providers.base.machines import Host, MachineProvider
    from monkey.providers.contract import (
        Capabilities,
        Context,
        Ending,
        Finding,
        Gpu,
        Machine,
        MemberReport,
        Presence,
        Provider,
        Seen,
    )
    from monkey.providers.errors import NotSent, Trouble, Unreachable
    from monkey.providers.transport.connection import Transport
    from monkey.providers.transport.link import Link
    from monkey.spec.providers.provider import ProviderSpec

__all__ = [
    "Capabilities",
    "Context",
    "Ending",
    "Finding",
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


def __getattr__(name: str) -> object:
    """The command reads a cloud's declaration from below this package, and must not load the transport for that."""
    for module in ("contract", "base.machines") if name in __all__ else ():
        if found := vars(importlib.import_module(f"{__name__}.{module}")).get(name):
            return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
