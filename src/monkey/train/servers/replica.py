"""A member of the chain. The head applies an update, and answers only when its new state has reached the tail."""

import time
from typing import Any

import ray
from ray.exceptions import ActorDiedError, ActorUnavailableError, GetTimeoutError, ObjectLostError, OutOfMemoryError

from monkey.train.process import ASIDE, Usage, own_usage
from monkey.train.servers.fence import Fence
from monkey.train.servers.membership import Meeting, Membership
from monkey.train.servers.server import Server
from monkey.train.settings import Plan, Task
from monkey.train.state import Gradient, State

_GLANCE = 0.05  # seconds between looks at the view, while another member is silent


class Replica(Server):
    """Its methods answer None, or False, to say that the head in question has been deposed."""

    def __init__(self, task: Task, plan: Plan) -> None:
        super().__init__(task, plan)
        self._interval = plan.strategy.replication_interval
        self._name = ray.get_runtime_context().get_actor_name()
        self._fence = Fence()
        self._epoch = -1  # of its own term as head
        self._peers: dict[str, Any] = {}
        self._membership: Membership | None = None

    @ray.method(concurrency_group=ASIDE)
    def usage(self) -> Usage:
        return own_usage(self._membership.reads, self._membership.writes) if self._membership else own_usage()

    def join(self, meeting: Meeting, state: State) -> None:
        """The state comes first: a member may be made head at any moment."""
        self.load(state)
        self._membership = Membership(meeting, self._name)
        self._membership.refresh()

    def lead(self, least_step: int) -> State | int | None:
        """Takes over, or answers with its step if that is too old.

        The rest of the chain gets this state, and with it the epoch that shuts the old head out.
        """
        self._chain.refresh()
        view = self._chain.view
        if view.head != self._name or not self._fence.admits(view.epoch, view):
            return None
        if self._learner.step < least_step:
            return self._learner.step
        self._epoch = view.epoch
        return self.state() if self._copy_down() else None

    def update(self, weight: float, whole: bool, *gradients: Gradient) -> State | None:
        if not self._is_head():
            return None
        state = self.apply(weight, whole, *gradients)
        if state.step % self._interval == 0 and not self._copy_down():
            return None
        return state if self._is_head() else None

    def replicate(self, epoch: int, step: int, boxed: list[Any]) -> bool:
        """The state is a reference in a list, which Ray leaves as it is, so one copy serves the whole chain."""
        while self._fence.admits_copy(epoch, step, self._chain.view):
            if not ray.wait(boxed, timeout=_GLANCE)[0]:  # the head owns it, and may have gone silent
                continue
            try:
                state = ray.get(boxed[0])
            except ObjectLostError:  # it died with the head
                return False
            self.load(state)
            return self._pass_on(epoch, step, boxed)
        return False

    @property
    def _chain(self) -> Membership:
        assert self._membership
        return self._membership

    def _is_head(self) -> bool:
        view = self._chain.view
        return self._chain.is_connected and view.head == self._name and self._fence.admits(self._epoch, view)

    def _copy_down(self) -> bool:
        return self._pass_on(self._epoch, self._learner.step, [ray.put(self.state())])

    def _pass_on(self, epoch: int, step: int, boxed: list[Any]) -> bool:
        for name in self._chain.view.after(self._name):
            if (answer := self._send(name, epoch, step, boxed)) is not None:
                return answer
        # The end of the chain vouches for the update, which one who has lost its own place cannot.
        view = self._chain.view
        return self._name in view.names and self._fence.admits(epoch, view)

    def _send(self, name: str, *arguments: object) -> bool | None:
        """None if it is dead, or ZooKeeper has dropped it. Until then it may be the next head, so it is waited for."""
        call = None
        while name in self._chain.view.after(self._name):
            try:
                if name not in self._peers:
                    self._peers[name] = ray.get_actor(name)
            except ValueError:
                return None
            try:
                call = call or self._peers[name].replicate.remote(*arguments)
                return ray.get(call, timeout=_GLANCE)
            except GetTimeoutError:
                continue
            except ActorUnavailableError:
                call = None
                time.sleep(_GLANCE)
            except (ActorDiedError, OutOfMemoryError):
                return None
        return None
