"""Ways to wait, but not for ever."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")
E = TypeVar("E", bound=Exception)

FIRST_CONTACT = 3.0  # how long a job waits for a machine's first answer before it looks further


async def wait_at_most(seconds: float | None, event: asyncio.Event) -> None:
    """Not by `wait_for`, which in Python 3.11 swallows a cancel that comes with the event."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    await asyncio.sleep(0)  # or a loop whose event is always set would starve the others


def retrying(work: Callable[[], T], kind: type[E], will_pass: Callable[[E], bool], timeout: float) -> T:
    """Blocks, and pauses for longer after each error that will pass."""
    deadline, pause = time.monotonic() + timeout, 0.05
    while True:
        try:
            return work()
        except kind as error:
            if not will_pass(error) or time.monotonic() > deadline:
                raise
        time.sleep(pause := min(5, pause * 2))
