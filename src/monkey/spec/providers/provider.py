"""One entry of providers.yml, as a value."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class ProviderSpec:
    name: str
    type: str
    max_jobs: int | None = None
    max_gpus: int | None = None
    before: tuple[str, ...] = ()
    # The keys particular to the type: plain JSON values, with durations in seconds and sizes in bytes.
    options: dict[str, Any] = field(default_factory=dict)

    def site_of(self, instance: str) -> object:
        """The settings that say where an instance's files are. None for a host that is no longer listed."""
        hosts = {each["host"]: each for each in self.options.get("hosts", ())} if self.type == "ssh" else {}
        if hosts and instance not in hosts and "inventory" not in self.options:
            return None
        settings = {**self.options, **hosts.get(instance, {})}
        return self.type, *(settings.get(key) for key in ("path", "namespace", "volume"))

    @property
    def fetch_limit(self) -> int:
        """Larger outputs and logs stay at their site until they are asked for."""
        return int(self.options.get("fetch_limit", 1 << 30))
