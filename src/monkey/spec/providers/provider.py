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

    @property
    def fetch_limit(self) -> int:
        """Larger outputs and logs stay at their site until they are asked for."""
        return int(self.options.get("fetch_limit", 1 << 30))
