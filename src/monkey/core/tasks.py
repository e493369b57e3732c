"""Ending the core's background tasks."""

import asyncio
from collections.abc import Iterable


async def end(tasks: Iterable[asyncio.Task[None] | None]) -> None:
    """Cancel them, and wait until they are over, however they end."""
    running = [task for task in tasks if task and task.cancel()]
    await asyncio.gather(*running, return_exceptions=True)
