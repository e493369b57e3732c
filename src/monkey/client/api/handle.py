"""What a job and a sweep have in common in the Python API."""

import re
from collections.abc import Mapping, Sequence
from typing import Unpack

from monkey.client.api.waiting import SETTLED, wait_for
from monkey.client.connection.client import Client
from monkey.client.reporter import Reporter
from monkey.client.submit import history
from monkey.common.errors import UsageError
from monkey.common.units import parse_duration
from monkey.spec.job.options import RetryOptions


def refuse_unknown(given: Mapping[str, object], options: type) -> None:
    """Raise what Python itself would, if each option were a parameter."""
    for name in given.keys() - options.__annotations__:
        raise TypeError(f"unexpected keyword argument {name!r}; the options are {', '.join(options.__annotations__)}")


def is_id(kind: str, text: str) -> bool:
    """A name may begin as an id does."""
    return bool(re.fullmatch(kind + r"(-\d+){4}-[a-z]{3}", text))


class Handle:
    """A job or a sweep that the core knows. It holds only the id, so each call asks the core.

    A call raises UsageError if the request is wrong, as for an unknown id, and MonkeyError for any other failure.
    """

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

    def resume(self, *, anyway: bool = False) -> None:
        """With `anyway`, the jobs that it runs after need only end."""
        self._client.post("actions/resume", jobs=[self.id], anyway=anyway)

    def tag(self, *tags: str, remove: bool = False) -> None:
        """Add these tags, or take them off. `info()["tags"]` lists them."""
        self._client.post("tags", jobs=[self.id], tags=tags, remove=remove)

    def note(self, text: str) -> None:
        """Replace the note, which `info()["note"]` gives. Empty text removes it."""
        self._client.post("note", job=self.id, text=text)

    def retry(
        self,
        command: str | Sequence[object] | None = None,
        *,
        latest_code: bool = False,
        checkpoint: int | None = None,
        **changes: Unpack[RetryOptions],
    ) -> None:
        """Go on from the checkpoint. What is not given stays as it was."""
        refuse_unknown(changes, RetryOptions)
        history.retry(
            self._client,
            [self.id],
            changes,
            Reporter(),
            latest_code=latest_code,
            command=command,
            checkpoint=checkpoint,
        )
