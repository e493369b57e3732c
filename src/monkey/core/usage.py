"""What launches hold, on each machine and on each provider."""

from collections import defaultdict
from dataclasses import dataclass, field

from monkey.core.model import Grant


@dataclass
class Use:
    jobs: int = 0
    cpus: float = 0
    memory: int = 0
    gpus: list[int] = field(default_factory=list)


class Usage:
    def __init__(self) -> None:
        self._uses: defaultdict[tuple[str, str | None], Use] = defaultdict(Use)

    def of(self, provider: str, instance: str | None = None) -> Use:
        """With no instance, of the whole provider."""
        return self._uses[provider, instance]

    def count(self, grant: Grant, sign: int, *, live: bool = True) -> None:
        """A launch that was given up holds its machine still, but no longer counts against its provider's limits."""
        for instance in (grant.instance, None) if live else (grant.instance,):
            use = self.of(grant.provider, instance)
            use.jobs += sign
            use.cpus = round(use.cpus + sign * grant.cpus, 6)
            use.memory += sign * grant.memory
            for index in grant.gpus:
                use.gpus.append(index) if sign > 0 else use.gpus.remove(index)
