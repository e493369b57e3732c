"""Ways for a thousand launches to cost a site little more than one."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable, Mapping
from typing import Generic, TypeVar

T = TypeVar("T")
A = TypeVar("A")


class Shared(Generic[T]):
    """Those who want the same thing at the same time share one piece of work. It ends if they all give up."""

    def __init__(self) -> None:
        self._tasks: dict[Hashable, asyncio.Future[T]] = {}
        self._users: Counter[Hashable] = Counter()

    async def run(self, key: Hashable, work: Callable[[], Awaitable[T]]) -> T:
        if key not in self._tasks:
            self._tasks[key] = asyncio.ensure_future(work())
        self._users[key] += 1
        try:
            return await asyncio.shield(self._tasks[key])
        finally:
            self._users[key] -= 1
            if not self._users[key]:
                del self._users[key]
                self._tasks.pop(key).cancel()


class Batcher(Generic[T, A]):
    """Makes one request of all that is asked at about the same time, or while the last is under way."""

    def __init__(self, serve: Callable[[dict[str, T]], Awaitable[Mapping[str, A] | None]]) -> None:
        self._serve = serve
        self._asked: dict[str, tuple[T, asyncio.Future[A | None]]] = {}
        self._task: asyncio.Task[None] | None = None
        self._linger = 0.0

    async def ask(self, name: str, question: T, *, linger: float = 0) -> A | None:
        """`linger`: how long to wait for company."""
        answer: asyncio.Future[A | None] = asyncio.get_running_loop().create_future()
        self._asked[name], self._linger = (question, answer), max(self._linger, linger)
        if not self._task or self._task.done():
            self._task = asyncio.create_task(self._work())
        return await answer

    async def _work(self) -> None:
        while count := len(self._asked):
            await asyncio.sleep(self._linger)
            if self._linger and len(self._asked) > count:
                continue
            asked = {name: each for name, each in self._asked.items() if not each[1].done()}
            self._asked, self._linger = {}, 0
            try:
                questions = {name: question for name, (question, _) in asked.items()}
                found = await self._serve(questions) if questions else None
            except Exception as error:
                for _, answer in asked.values():
                    if not answer.done():
                        answer.set_exception(error.with_traceback(None))
            else:
                for name, (_, answer) in asked.items():
                    if not answer.done():
                        answer.set_result((found or {}).get(name))
