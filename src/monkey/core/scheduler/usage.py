"""What launches hold, on each machine and on each provider."""

from collections import defaultdict
from dataclasses import dataclass, field

from monkey.core.jobs.model import Allocation


@dataclass
class Use:
    jobs: int = 0
    cpus: float = 0
    memory: int = 0
    gpus: list[int] = field(default_factory=list)


@dataclass
class Share:
    """What one user's launches hold on one provider."""

    cpus: float = 0
    gpus: int = 0
    last_start: int = 0  # in the order of all starts


class Usage:
    def __init__(self) -> None:
        self._uses: defaultdict[tuple[str, str | None], Use] = defaultdict(Use)
        self.shares: defaultdict[tuple[str, str], Share] = defaultdict(Share)  # by owner and provider
        self._starts = 0
        # Gangs whose members an engine places one by one, and has yet to place all of: the job and its provider.
        self.forming: dict[str, str] = {}

    def of(self, provider: str, instance: str | None = None) -> Use:
        """With no instance, of the whole provider."""
        return self._uses[provider, instance]

    def note_start(self, grant: Allocation) -> None:
        self._starts += 1
        self.shares[grant.owner, grant.provider].last_start = self._starts

    def count_all(self, grant: Allocation, sign: int) -> None:
        for each in (grant, *grant.peers):
            self.count(each, sign)

    def count(self, grant: Allocation, sign: int, *, live: bool = True) -> None:
        """A launch that was given up holds its machine still, but no longer counts against its provider's limits."""
        if live:
            share = self.shares[grant.owner, grant.provider]
            share.cpus = round(share.cpus + sign * grant.cpus, 6)
            share.gpus += sign * len(grant.gpus)
        for instance in (grant.instance, None) if live else (grant.instance,):
            use = self.of(grant.provider, instance)
            use.jobs += sign if instance is not None or not grant.rank else 0
            use.cpus = round(use.cpus + sign * grant.cpus, 6)
            use.memory += sign * grant.memory
            for index in grant.gpus:
                use.gpus.append(index) if sign > 0 else use.gpus.remove(index)
