"""The server as the driver sees it: something that takes updates, fails, and comes back with some state."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import ray

from monkey import MonkeyError
from monkey.train.driver.backlog import Update
from monkey.train.driver.calls import Actor, Actors, Calls
from monkey.train.servers.server import Server
from monkey.train.settings import Plan
from monkey.train.state import Held

_MOST_SPARES = 2
_MOST_CRASHES = 6


class Listener(Protocol):
    def failed(self, killed_at: float | None) -> None:
        """The server that took the updates is gone. `killed_at` is for a death that was asked for."""

    def recovered(self, state: Held) -> None:
        """A server takes updates again, from this state."""

    def restarted(self) -> None:
        """A server that failed has been replaced."""

    def fallback(self) -> Held:
        """The best state that is left when no server has one."""


@dataclass(frozen=True)
class Context:
    plan: Plan
    actors: Actors
    calls: Calls
    listener: Listener


class Service(ABC):
    """The driver applies updates through this, and each way to recover is a subclass.

    It replaces a server that dies, and raises MonkeyError if several in a row die without making an update.
    """

    def __init__(self, context: Context, kind: type) -> None:
        self._plan, self._actors, self._calls = context.plan, context.actors, context.calls
        self._listener, self._kind = context.listener, kind
        self._leader: Actor | None = None
        self._call: Any = None
        self._is_hurried = False
        self._crashes = 0  # since the last update
        self._killed: dict[Actor, float] = {}
        # Started ahead, so that an outage lasts as long as was asked, and not that plus the import of PyTorch.
        self._kills_left = self._plan.kills.times + len(self._plan.kills.server_at_steps)
        self._spares = [self._actors.start(kind) for _ in range(min(self._kills_left, _MOST_SPARES))]

    @property
    def is_up(self) -> bool:
        return self._leader is not None

    @property
    def is_free(self) -> bool:
        return self.is_up and self._call is None

    @property
    def is_being_killed(self) -> bool:
        return self._leader in self._killed

    @property
    @abstractmethod
    def is_whole(self) -> bool:
        """Whether every server that there should be is at work."""

    @abstractmethod
    def poll(self) -> None:
        """Called often, to do what is due."""

    @abstractmethod
    def _died(self, server: Actor) -> None:
        """May be told more than once."""

    def hurry(self) -> None:
        """The run is over but for what the server still has to give, so one that was killed stays down no longer."""
        self._is_hurried = True

    def zookeeper_traffic(self) -> tuple[int, int]:
        return 0, 0

    def apply(self, update: Update, weight: float, base: Held, whole: bool, done: Callable[[Held], None]) -> None:
        self._ask("apply", done, weight, whole, *(part.argument for part in update.parts))

    def ask_state(self, done: Callable[[Held], None]) -> None:
        self._ask("state", done)

    def kill(self) -> None:
        victim = self._leader
        assert victim
        self._killed[victim] = time.monotonic()
        self._kills_left -= 1
        self._actors.kill(victim, lambda: self._died(victim))

    def _ask(self, method: str, done: Callable[[Held], None], *arguments: object) -> None:
        leader = self._leader
        assert leader

        def answered(answer: Held) -> None:
            self._call = None
            if answer.value is None:  # from a head that has been deposed
                self._lose_leader()
            else:
                self._crashes = 0
                done(answer)

        call = getattr(leader.handle, method).remote(*arguments)
        self._call = self._calls.expect(call, answered, lambda: self._died(leader))

    def _lose_leader(self) -> None:
        assert self._leader
        killed_at = self._killed.get(self._leader)
        self._calls.forget(self._call)
        self._leader = self._call = None
        self._listener.failed(killed_at)

    def _note_death(self, server: Actor) -> float:
        """Returns when to replace it."""
        self._actors.end(server)
        self._crashes += server not in self._killed
        if self._crashes == _MOST_CRASHES:
            raise MonkeyError(f"{_MOST_CRASHES} servers died without an update. Is there memory for the optimiser?")
        return self._killed[server] + self._plan.kills.down if server in self._killed else 0

    def _take_spare(self) -> Actor:
        spare = self._spares.pop(0) if self._spares else self._actors.start(self._kind)
        if self._kills_left and not self._spares:
            self._spares.append(self._actors.start(self._kind))
        return spare


class Lone(Service):
    """One server. Its successor starts from the fallback: nothing, a checkpoint, or all that was acknowledged."""

    def __init__(self, context: Context) -> None:
        super().__init__(context, Server)
        self._start(self._actors.start(Server))

    @property
    def is_whole(self) -> bool:
        return self._leader is not None

    def poll(self) -> None:
        if self._restart_at is not None and (self._is_hurried or time.monotonic() >= self._restart_at):
            self._start(self._take_spare())

    def _start(self, server: Actor) -> None:
        self._restart_at: float | None = None
        state = self._listener.fallback()
        if state.reference is None:
            state = Held(state.value, ray.put(state.value))

        def loaded(_: Held) -> None:
            self._leader = server
            self._listener.restarted()
            self._listener.recovered(state)

        self._calls.expect(server.handle.load.remote(state.reference), loaded, lambda: self._died(server))

    def _died(self, server: Actor) -> None:
        if not server.is_alive:
            return
        self._restart_at = self._note_death(server)
        if server is self._leader:
            self._lose_leader()


class Stateless(Lone):
    """The state goes in with each update and comes out with its answer, so to take the answer is to commit."""

    def apply(self, update: Update, weight: float, base: Held, whole: bool, done: Callable[[Held], None]) -> None:
        self._ask("advance", done, base.argument, weight, *(part.argument for part in update.parts))
