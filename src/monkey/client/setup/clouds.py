"""Adding a cloud, and ordering a machine from one. The core makes every call to the cloud itself."""

import os
from collections.abc import Callable
from typing import Any

from monkey.client.connection.client import Client
from monkey.client.submit.flags import listed, parsed
from monkey.common import units
from monkey.common.home import Home
from monkey.spec.job.cloud import VARIABLES, MachineRequest
from monkey.spec.job.config import Resources
from monkey.spec.job.job_file import checked_installable
from monkey.spec.providers.providers_edit import Entry, read_entry, written_entry

_OF_FILES = ("_FILE", "_CREDENTIALS", "_CONFIG", "_BUNDLE")
_WISHED = ("machine_type", "zone", "disk_size", "disk_type", "base_image", "spot", "spot_price")


def defaults(entry: Entry) -> dict[str, str]:
    found: dict[str, str] = Client().post("clouds/defaults", **draft(entry))
    return found


def set_up(entry: Entry, say: Callable[[str], None]) -> None:
    """A new entry gets its defaults written in, so that they stay what they were when its bucket was made."""
    found, written = defaults(entry), written_entry(Home.default().providers_file, entry["name"], entry["type"])
    if written is None or not written.keys() <= entry.keys():
        entry |= {key: value for key, value in found.items() if value and key not in entry}
    say(f"Setting up {entry['name']} in {found['region']}.")
    for line in Client().post("clouds/set-up", **draft(entry)):
        say(line)


def draft(entry: Entry) -> dict[str, Any]:
    environ = {
        name: os.path.abspath(os.path.expanduser(value)) if name.endswith(_OF_FILES) and value else value
        for name, value in os.environ.items()
        if name.startswith(VARIABLES)
    }
    return {"spec": read_entry(entry), "environ": environ}


def purchase(flags: dict[str, Any]) -> dict[str, Any]:
    """From the flags of `monkey create instance`."""
    given = {key: str(flags[key]) for key in _WISHED if flags[key] is not None}
    install = [parsed("--install", checked_installable, name) for name in listed(flags["install"])]
    memory, gpus = (
        parsed("--memory", units.parse_size, flags["memory"]),
        parsed("--gpus", units.parse_gpus, flags["gpus"]),
    )
    return {
        "wish": MachineRequest.of(read_entry({"name": "aws", **given}).options, install),
        "resources": Resources(flags["cpus"], memory, *gpus),
        "idle_timeout": parsed("--idle-timeout", units.parse_duration, flags["idle_timeout"]),
    }
