"""What a job and a sweep have in common in the Python API."""

from monkey._errors import UsageError
from monkey.client import history
from monkey.client.connection import Client
from monkey.client.voice import Voice
from monkey.client.waiting import SETTLED, wait_for
from monkey.spec.units import parse_duration


class Handle:
    id: str
    _client: Client

    def __str__(self) -> str:
        return self.id

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.id!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Handle) and other.id == self.id

    def __hash__(self) -> int:
        return hash(self.id)

    def wait(self, timeout: float | str | None = None) -> str:
        """Block until it ends, and return `succeeded`, `failed`, `cancelled`, or for a sweep `held`.

        Raises TimeoutError.
        """
        try:
            seconds = parse_duration(timeout) if isinstance(timeout, str) else timeout
        except ValueError as error:
            raise UsageError(f"timeout: {error}.") from None
        (found,) = wait_for(self._client, [self.id], seconds)
        if found["state"] not in SETTLED:
            reason = f": {found['reason']}" if found["reason"] else ""
            raise TimeoutError(f"{self.id} is still {found['state']}{reason}")
        return str(found["state"])

    def cancel(self) -> None:
        self._client.post("actions/cancel", jobs=[self.id])

    def pause(self) -> None:
        self._client.post("actions/pause", jobs=[self.id])

    def resume(self) -> None:
        self._client.post("actions/resume", jobs=[self.id])

    def retry(self, *, latest_code: bool = False) -> None:
        history.retry(self._client, [self.id], latest_code=latest_code, voice=Voice())
