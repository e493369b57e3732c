"""What launches hold, on each machine and on each provider."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from fractions import Fraction

from monkey.core.jobs.model import Allocation, Job


def exactly(gpu_share: float) -> Fraction:
    """So that three thirds, or ten tenths, make one."""
    return Fraction(gpu_share).limit_denominator(1000)


@dataclass
class Use:
    jobs: int = 0
    cpus: float = 0
    memory: int = 0
    gpus: list[int] = field(default_factory=list)  # A shared one is here once.
    parts: dict[tuple[str, int], Fraction] = field(default_factory=dict)  # taken of those, by instance and index

    def count_gpus(self, allocation: Allocation, sign: int) -> None:
        for index in allocation.gpus:
            if allocation.gpu_share < 1:
                before = self.parts.pop((allocation.instance, index), Fraction())
                if after := before + sign * exactly(allocation.gpu_share):
                    self.parts[allocation.instance, index] = after
                if before and after:
                    continue
            self.gpus.append(index) if sign > 0 else self.gpus.remove(index)


@dataclass
class Share:
    """What one user's launches hold on one provider."""

    cpus: float = 0
    gpus: float = 0
    last_start: int = 0  # in the order of all starts


class Usage:
    """What all open launches hold. `SchedulerState` keeps it in step with the jobs, and placement counts on a draft."""

    def __init__(self, base: "Usage | None" = None) -> None:
        self._base = base
        self._uses: dict[tuple[str, str | None], Use] = {}
        self.shares: defaultdict[tuple[str, str], Share] = defaultdict(Share)  # by owner and provider
        self._starts = 0
        # Gangs whose members an engine places one by one, and has yet to place all of: the job and its provider.
        self.forming: dict[str, str] = {}
        self.shells: dict[str, Job] = {}  # those that are active, by id

    def of(self, provider: str, instance: str | None = None) -> Use:
        """With no instance, of the whole provider."""
        if (provider, instance) not in self._uses:
            known = self._base and self._base._uses.get((provider, instance))
            copy = replace(known, gpus=list(known.gpus), parts=dict(known.parts)) if known else Use()
            self._uses[provider, instance] = copy
        return self._uses[provider, instance]

    def draft(self) -> "Usage":
        """A copy. Each machine's use is copied when it is first asked for, since most are of machines long gone."""
        draft = Usage(self)
        draft.shares |= {key: replace(share) for key, share in self.shares.items()}
        draft._starts, draft.forming, draft.shells = self._starts, dict(self.forming), self.shells
        return draft

    def note_start(self, allocation: Allocation) -> None:
        self._starts += 1
        self.shares[allocation.owner, allocation.provider].last_start = self._starts

    def count_all(self, allocation: Allocation, sign: int) -> None:
        for each in (allocation, *allocation.peers):
            self.count(each, sign)

    def count(self, allocation: Allocation, sign: int, *, live: bool = True) -> None:
        """A launch that was given up holds its machine still, but no longer counts against its provider's limits."""
        if allocation.within:
            return
        if live:
            share = self.shares[allocation.owner, allocation.provider]
            share.cpus = round(share.cpus + sign * allocation.cpus, 6)
            share.gpus = round(share.gpus + sign * len(allocation.gpus) * round(allocation.gpu_share, 6), 6)
        for instance in (allocation.instance, None) if live else (allocation.instance,):
            use = self.of(allocation.provider, instance)
            use.jobs += sign if instance is not None or not allocation.rank else 0
            use.cpus = round(use.cpus + sign * allocation.cpus, 6)
            use.memory += sign * allocation.memory
            use.count_gpus(allocation, sign)
