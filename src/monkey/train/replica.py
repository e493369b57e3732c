"""A member of the chain. The head applies an update, and answers only when its new state has reached the tail."""

from typing import Any

import ray
from ray.exceptions import ObjectLostError, RayError

from monkey.train.fence import Fence
from monkey.train.membership import Meeting, Membership
from monkey.train.process import ASIDE, Usage, own_usage
from monkey.train.server import Server
from monkey.train.settings import Plan, Task
from monkey.train.state import Gradient, State

_GLANCE = 0.05  # seconds between looks at the view, while a successor is silent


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

    def lead(self) -> State | None:
        """Takes over. The rest of the chain gets this state, and with it the epoch that shuts the old head out."""
        self._chain.refresh()
        view = self._chain.view
        if view.head != self._name or not self._fence.admits(view.epoch, view):
            return None
        self._epoch = view.epoch
        state = self.state()
        return state if self._pass_on(self._epoch, ray.put(state)) else None

    def update(self, weight: float, whole: bool, *gradients: Gradient) -> State | None:
        if not self._is_head():
            return None
        state = self.apply(weight, whole, *gradients)
        if state.step % self._interval == 0 and not self._pass_on(self._epoch, ray.put(self.state())):
            return None
        return state if self._is_head() else None

    def replicate(self, epoch: int, boxed: list[Any]) -> bool:
        """The state is a reference in a list, which Ray leaves as it is, so one copy serves the whole chain."""
        if not self._fence.admits(epoch, self._chain.view):
            return False
        try:
            self.load(ray.get(boxed[0]))
        except ObjectLostError:  # it died with the head
            return False
        return self._pass_on(epoch, boxed[0])

    @property
    def _chain(self) -> Membership:
        assert self._membership
        return self._membership

    def _is_head(self) -> bool:
        view = self._chain.view
        return self._chain.is_connected and view.head == self._name and self._fence.admits(self._epoch, view)

    def _pass_on(self, epoch: int, state: Any) -> bool:
        """To the next member that answers. A silent one is waited for until ZooKeeper drops it."""
        for name in self._chain.view.after(self._name):
            try:
                if name not in self._peers:
                    self._peers[name] = ray.get_actor(name)
                call = self._peers[name].replicate.remote(epoch, [state])
                while name in self._chain.view.after(self._name):
                    if ray.wait([call], timeout=_GLANCE)[0]:
                        return ray.get(call)
            except (RayError, ValueError):  # dead, before or after it was looked up
                continue
        # The end of the chain vouches for the update, which one who has lost its own place cannot.
        view = self._chain.view
        return self._name in view.names and self._fence.admits(epoch, view)
