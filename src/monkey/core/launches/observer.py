"""Asks a machine about all the launches that are due in one query."""

import asyncio
from collections import defaultdict

from monkey.core import tasks
from monkey.core.jobs.model import Allocation
from monkey.core.launches.registry import Registry
from monkey.providers.contract import Presence, Seen, Trouble


class Observer:
    """Each question gets an answer. If the provider fails, or leaves a launch out, that is UNKNOWN with the reason."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._asked: defaultdict[tuple[str, str], dict[str, asyncio.Future[Seen]]] = defaultdict(dict)
        self._queries: set[asyncio.Task[None]] = set()

    async def observe(self, allocation: Allocation, launch: str) -> Seen:
        place = (allocation.provider, allocation.instance)
        if place not in self._asked:
            query = asyncio.create_task(self._query(*place))
            self._queries.add(query)
            query.add_done_callback(self._queries.discard)
        if launch not in self._asked[place]:
            self._asked[place][launch] = asyncio.get_running_loop().create_future()
        return await asyncio.shield(self._asked[place][launch])

    async def _query(self, provider: str, instance: str) -> None:
        """Runs after every controller that woke in this turn of the loop has asked."""
        asked = self._asked.pop((provider, instance))
        answers, reason = {}, f"{provider} left it out of its report"
        try:
            answers = dict(await self._registry.get(provider).observe(instance, list(asked)))
        except Trouble as error:
            reason = str(error)
        except Exception as error:
            reason = f"{provider} gave a report that is unreadable: {error!r}"
        finally:  # A provider may also let the cancellation of one of its own tasks through.
            for name, answer in asked.items():
                answer.set_result(answers.get(name) or Seen(Presence.UNKNOWN, reason))

    async def close(self) -> None:
        await tasks.end(self._queries)
