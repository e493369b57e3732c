"""What a test has asked to go wrong, and a record of all that was called."""

import threading
from collections import defaultdict, deque
from collections.abc import Callable
from typing import NamedTuple

from tests.lab.gcp.web import Hangup, Refusal


class Call(NamedTuple):
    method: str  # its id in the discovery document, such as "compute.instances.insert"
    params: dict[str, str]
    body: dict | None


class Faults:
    def __init__(self) -> None:
        self.calls: list[Call] = []
        self._before: dict[str, deque[Callable[[], None]]] = defaultdict(deque)
        self._after: dict[str, deque[Callable[[], None]]] = defaultdict(deque)
        self._lock = threading.Lock()

    def refuse(self, method: str, status: int = 503, reason: str = "backendError", *, times: int = 1) -> None:
        """Answer the next calls with an error, and do nothing."""
        self.before(method, _raising(Refusal(status, reason, f"The lab says {reason}")), times=times)

    def lose_reply(self, method: str, *, times: int = 1) -> None:
        """Carry out the next calls, and hang up."""
        self.after(method, _raising(Hangup()), times=times)

    def before(self, method: str, action: Callable[[], None], *, times: int = 1) -> None:
        self._before[method].extend([action] * times)

    def after(self, method: str, action: Callable[[], None], *, times: int = 1) -> None:
        """Call `action` once the next call is carried out, and before it is answered."""
        self._after[method].extend([action] * times)

    def made(self, method: str) -> list[Call]:
        return [call for call in self.calls if call.method == method]

    @property
    def pending(self) -> list[str]:
        """The methods whose faults have yet to fire."""
        return [method for table in (self._before, self._after) for method, queue in table.items() if queue]

    def clear(self) -> None:
        for each in (self.calls, self._before, self._after):
            each.clear()

    def around(self, call: Call, work: Callable[[], object]):
        self.calls.append(call)
        self._fire(self._before[call.method])
        result = work()
        self._fire(self._after[call.method])
        return result

    def _fire(self, queue: deque[Callable[[], None]]) -> None:
        with self._lock:
            action = queue.popleft() if queue else None
        if action:
            action()


def _raising(error: Exception) -> Callable[[], None]:
    def action() -> None:
        raise error

    return action
