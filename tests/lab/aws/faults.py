"""What a test has asked to go wrong."""

import contextlib
import math
import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from tests.lab.aws.protocol import Hangup, Refusal

_ACTIONS = {"create": "RunInstances", "delete": "TerminateInstances", "list": "DescribeInstances"}
_REFUSALS = {
    "capacity": ("InsufficientInstanceCapacity", "We currently do not have sufficient capacity in this zone", 500),
    "quota": ("VcpuLimitExceeded", "You have requested more vCPU capacity than your current vCPU limit of 0", 400),
    "throttle": ("RequestLimitExceeded", "Request limit exceeded", 503),
    "denied": ("UnauthorizedOperation", "You are not authorized to perform this operation", 403),
    "error": ("InternalError", "An internal error has occurred", 500),
}


@dataclass
class Fault:
    action: str
    when: str  # "before", "launch" (of a request that its token has not answered), or "after"
    strike: Callable[[], None]
    times: float = 1
    only: dict = field(default_factory=dict)
    fired: int = 0


class Hold:
    def __init__(self) -> None:
        self._reached, self.released = threading.Event(), threading.Event()

    def reached(self) -> bool:
        return self._reached.is_set()

    def park(self) -> None:
        self._reached.set()
        self.released.wait()


class Faults:
    def __init__(self) -> None:
        self._faults: list[Fault] = []
        self._lock = threading.Lock()

    def fail(self, op: str, kind: str | Refusal, times: int | None = 1, **only) -> Fault:
        """`op` may also be any action's name, and `kind` any refusal."""
        error = kind if isinstance(kind, Refusal) else Hangup() if kind == "lost_reply" else Refusal(*_REFUSALS[kind])

        def strike() -> None:
            raise error

        when = {"lost_reply": "after", "capacity": "launch", "quota": "launch"}.get(kind, "before")
        only = {name: value for name, value in only.items() if value is not None}
        self._faults.append(Fault(_ACTIONS.get(op, op), when, strike, math.inf if times is None else times, only))
        return self._faults[-1]

    @contextlib.contextmanager
    def hold(self, op: str, when: str = "before"):
        hold = Hold()
        fault = Fault(_ACTIONS.get(op, op), when, hold.park)
        self._faults.insert(0, fault)
        try:
            yield hold
        finally:
            fault.times = 0
            hold.released.set()

    def fire(self, action: str, when: str, facts: dict) -> None:
        with self._lock:
            due = (each for each in self._faults if (each.action, each.when) == (action, when))
            fault = next((each for each in due if each.fired < each.times and each.only.items() <= facts.items()), None)
            if fault:
                fault.fired += 1
        if fault:
            fault.strike()

    def clear(self) -> None:
        self._faults = []
