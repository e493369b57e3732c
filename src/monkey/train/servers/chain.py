"""The chain as the driver sees it: it sends updates to whoever ZooKeeper says is head, and replaces the dead."""

import time
from collections.abc import Callable

from monkey import MonkeyError
from monkey.train.driver.backlog import Update
from monkey.train.driver.calls import Actor, ignore
from monkey.train.servers.membership import Meeting, Membership
from monkey.train.servers.replica import Replica
from monkey.train.servers.service import Context, Service
from monkey.train.state import Held

_LENGTH = 3
_RETRY = 0.02  # seconds between offers of the lead
_ABSENCE = 30  # seconds for which a member that lost its place may come back, before it is replaced
_SILENCE = 120  # seconds without ZooKeeper after which the run is given up


class Chain(Service):
    def __init__(self, context: Context, meeting: Meeting, membership: Membership) -> None:
        super().__init__(context, Replica)
        self._meeting, self._membership = meeting, membership
        self._members: dict[str, Actor] = {}
        self._absent: dict[Actor, float] = {}
        self._vacancies: list[float] = []  # when each is to be filled
        self._candidate: Actor | None = None
        self._next_offer = 0.0
        self._epoch = -1
        self._copied_step = 0  # the last that went down the chain
        self._behind: dict[Actor, int] = {}
        self._heard_at = time.monotonic()
        for _ in range(_LENGTH):
            self._join(self._actors.start(Replica), self._listener.fallback())

    @property
    def is_whole(self) -> bool:
        return self._leader is not None and len(self._present()) == _LENGTH

    def zookeeper_traffic(self) -> tuple[int, int]:
        return self._membership.reads, self._membership.writes

    def apply(self, update: Update, weight: float, base: Held, whole: bool, done: Callable[[Held], None]) -> None:
        def acknowledged(state: Held) -> None:
            if state.value.step % self._plan.strategy.replication_interval == 0:
                self._copied_step = state.value.step
            done(state)

        self._ask("update", acknowledged, weight, whole, *(part.argument for part in update.parts))

    def poll(self) -> None:
        now, view = time.monotonic(), self._membership.view
        if self._membership.is_connected:
            self._heard_at = now
        elif now > self._heard_at + _SILENCE:
            raise MonkeyError(f"The ZooKeeper at {self._meeting.hosts} has been out of reach for {_SILENCE} s.")
        if view.epoch != self._epoch:
            self._epoch = view.epoch
            self._withdraw_offer()
            if self._leader:
                self._lose_leader()
        head = self._members.get(view.head or "")
        if head and not self._leader and not self._candidate and now >= self._next_offer:
            self._offer_lead(head)
        self._check_members(now)
        if self._vacancies and (now >= min(self._vacancies) or (self._is_hurried and not self._members)):
            self._fill_vacancy()

    def _present(self) -> list[Actor]:
        return [self._members[name] for name in self._membership.view.names if name in self._members]

    def _offer_lead(self, head: Actor) -> None:
        def answered(state: Held) -> None:
            self._candidate = self._call = None
            self._next_offer = time.monotonic() + _RETRY
            if isinstance(state.value, int):
                self._pass_over(head, state.value)
            elif state.value is not None:
                self._leader, self._copied_step = head, state.value.step
                self._behind.clear()
                self._listener.recovered(state)

        self._candidate = head
        self._call = self._calls.expect(head.handle.lead.remote(self._copied_step), answered, lambda: self._died(head))

    def _pass_over(self, head: Actor, step: int) -> None:
        """It missed updates while it was away. It goes to the tail, unless nobody alive has more."""
        self._behind[head] = step
        if all(member in self._behind for member in self._members.values()):
            self._copied_step = max(self._behind[member] for member in self._members.values())
        if step < self._copied_step:
            self._membership.evict(head.name)

    def _withdraw_offer(self) -> None:
        if self._candidate:
            self._calls.forget(self._call)
            self._candidate = self._call = None

    def _check_members(self, now: float) -> None:
        present = self._present()
        for member in list(self._members.values()):
            if member in present:
                self._absent.pop(member, None)
            elif member not in self._absent:
                self._absent[member] = now
                self._probe(member)
            elif present and now > self._absent[member] + _ABSENCE:
                self._died(member)

    def _probe(self, member: Actor) -> None:
        self._calls.expect(member.handle.ready.remote(), ignore, lambda: self._died(member))

    def _fill_vacancy(self) -> None:
        """The new tail copies the old one. If all have died, the chain begins again from the fallback."""
        present = self._present()
        if self._members and not present:
            return  # those who have the state may yet come back
        self._vacancies.remove(min(self._vacancies))
        newcomer = self._take_spare()
        if not present:
            return self._join(newcomer, self._listener.fallback())

        def copy_tail(_: Held | None = None) -> None:
            # Not before the newcomer is ready, or the copy would be seconds old.
            if not (present := self._present()):
                self._spares.insert(0, newcomer)
                return self._vacancies.append(0)
            tail = present[-1]

            def died() -> None:
                self._died(tail)
                copy_tail()

            self._calls.expect(tail.handle.state.remote(), lambda state: self._join(newcomer, state), died)

        self._calls.expect(newcomer.handle.ready.remote(), copy_tail, lambda: self._died(newcomer))

    def _join(self, newcomer: Actor, state: Held) -> None:
        def joined(_: Held) -> None:
            self._members[newcomer.name] = newcomer
            self._listener.restarted()

        call = newcomer.handle.join.remote(self._meeting, state.argument)
        self._calls.expect(call, joined, lambda: self._died(newcomer))

    def _died(self, server: Actor) -> None:
        if not server.is_alive:
            return
        self._membership.evict(server.name)
        self._vacancies.append(self._note_death(server))
        self._members.pop(server.name, None)
        self._absent.pop(server, None)
        if server is self._candidate:
            self._withdraw_offer()
        if server is self._leader:
            self._lose_leader()
