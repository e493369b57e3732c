"""Adding a cloud, and ordering a machine from one. The core makes every call to the cloud itself."""

import os
from collections.abc import Callable
from typing import Any

from monkey.client.connection.client import Client
from monkey.client.submit.flags import listed, parsed
from monkey.common import units
from monkey.common.home import Home
from monkey.spec.job.cloud import MachineRequest
from monkey.spec.job.config import Resources
from monkey.spec.job.job_file import checked_installable
from monkey.spec.providers.clouds import cloud_of, cloud_types
from monkey.spec.providers.providers_edit import Entry, read_entry, written_entry

_OF_FILES = ("_FILE", "_CREDENTIALS", "_CONFIG", "_BUNDLE")
_REQUESTED = ("machine_type", "zone", "disk_size", "disk_type", "base_image", "spot", "spot_price")


def defaults(entry: Entry) -> dict[str, str]:
    found: dict[str, str] = perform("defaults", entry, entry["type"])
    return found


def set_up(entry: Entry, say: Callable[[str], None]) -> None:
    """A new entry gets its defaults written in, so that they stay what they were when its bucket was made."""
    found, written = defaults(entry), written_entry(Home.default().providers_file, entry["name"], entry["type"])
    if written is None or not written.keys() <= entry.keys():
        entry |= {key: value for key, value in found.items() if value and key not in entry}
    say(f"Setting up {entry['name']}{f' in {region}' if (region := found.get('region')) else ''}.")
    for line in perform("set-up", entry, entry["type"]):
        say(line)


def perform(action: str, entry: Entry, cloud: str | None = None, **arguments: object) -> Any:
    """Have the core take a step of the set-up. It gets this shell's variables for that cloud."""
    environ = {
        name: os.path.abspath(os.path.expanduser(value)) if name.endswith(_OF_FILES) and value else value
        for name, value in (cloud_of(cloud).variables_in(os.environ) if cloud else {}).items()
    }
    return Client().post(f"set-up/{action}", spec=read_entry(entry), environ=environ, arguments=arguments)


def purchase(flags: dict[str, Any]) -> dict[str, object]:
    """From the flags of `monkey create instance`."""
    given = {key: str(flags[key]) for key in _REQUESTED if flags[key] is not None}
    install = [parsed("--install", checked_installable, name) for name in listed(flags["install"])]
    memory, gpus = (
        parsed("--memory", units.parse_size, flags["memory"]),
        parsed("--gpus", units.parse_gpus, flags["gpus"]),
    )
    return {
        "machine": MachineRequest.of(read_entry({"name": next(iter(cloud_types())), **given}).options, install),
        "resources": Resources(flags["cpus"], memory, *gpus),
        "idle_timeout": parsed("--idle-timeout", units.parse_duration, flags["idle_timeout"]),
    }
