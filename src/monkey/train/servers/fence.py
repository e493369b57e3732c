"""The rules of the chain, apart from ZooKeeper and Ray: who leads, who is next, and whose word no longer counts."""

from dataclasses import dataclass


@dataclass(frozen=True)
class View:
    """The members from head to tail, each with the number that ZooKeeper gave it."""

    members: tuple[tuple[int, str], ...] = ()

    @property
    def names(self) -> list[str]:
        return [name for _, name in self.members]

    @property
    def head(self) -> str | None:
        return self.members[0][1] if self.members else None

    @property
    def epoch(self) -> int:
        """The head's number. Numbers only grow and members join at the tail, so each head's is above the last's."""
        return self.members[0][0] if self.members else -1

    def after(self, name: str) -> list[str]:
        return self.names[self.names.index(name) + 1 :] if name in self.names else []


class Fence:
    """Lets through only the newest head that this member has heard of, from ZooKeeper or from that head itself."""

    def __init__(self) -> None:
        self._epoch = -1
        self._newest = -1, -1

    def admits(self, epoch: int, view: View) -> bool:
        self._epoch = max(self._epoch, view.epoch, epoch)
        return epoch == self._epoch

    def admits_copy(self, epoch: int, step: int, view: View) -> bool:
        """A member that was frozen passes on an old copy when it wakes. Only a new head may turn the steps back."""
        if not self.admits(epoch, view) or (epoch, step) < self._newest:
            return False
        self._newest = epoch, step
        return True
