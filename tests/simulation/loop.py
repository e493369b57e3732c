"""An event loop with no I/O and no threads, so that only the seed decides what happens next."""

import asyncio
from types import SimpleNamespace


class Loop(asyncio.BaseEventLoop):
    _selector = SimpleNamespace(select=lambda timeout: ())

    def _process_events(self, events):
        pass

    def _write_to_self(self):
        pass

    def call_later(self, delay, callback, *arguments, context=None):
        """After all that is ready now: a short delay is over before the world's next move."""
        return self.call_soon(callback, *arguments, context=context)

    def run_in_executor(self, executor, function, *arguments):
        future = self.create_future()
        future.set_result(function(*arguments))
        return future

    async def settle(self):
        """Until every other task waits for the world."""
        for _ in range(10_000):
            if not self._ready:
                return
            await asyncio.sleep(0)
        raise AssertionError("the core spins")
