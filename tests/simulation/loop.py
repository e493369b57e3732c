"""An event loop with no I/O, no threads and no clock of its own, so that only the seed decides what happens next."""

import asyncio
import contextlib

MOMENT = 0.05  # a delay of up to this is over by the world's next move


class Loop(asyncio.BaseEventLoop):
    """One core's. A longer timer fires only when the world lets time pass, so it may be late, as on a busy machine."""

    def __init__(self, world):
        super().__init__()
        self.world = world
        self.tasks = []
        self._short, self._long = [], []

    def time(self):
        return self.world.now

    def __del__(self):
        pass

    def create_task(self, coroutine, **options):
        self.tasks.append(task := super().create_task(coroutine, **options))
        return task

    def call_at(self, when, callback, *arguments, context=None):
        timer = asyncio.TimerHandle(when, callback, arguments, self, context)
        (self._short if when - self.world.now < MOMENT * 1.5 else self._long).append(timer)
        return timer

    def call_soon_threadsafe(self, callback, *arguments, context=None):
        self.world.sooner_or_later(lambda: self.call_soon(callback, *arguments, context=context))

    def run_in_executor(self, executor, function, *arguments):
        future = self.create_future()
        future.set_result(function(*arguments))
        return future

    def call_exception_handler(self, context):
        if "handle" in context:
            self.world.note_error(context["exception"])

    def turn(self):
        for _ in range(len(self._ready)):
            if not (handle := self._ready.popleft()).cancelled():
                handle._run()

    def settle(self):
        """Run until every task waits for the world."""
        for _ in range(400):
            if not self._ready:
                return
            self.turn()
        raise AssertionError("the core spins")

    def fire_short_timers(self):
        """Returns whether there were any."""
        timers, self._short = [timer for timer in self._short if not timer.cancelled()], []
        self._ready.extend(timers)
        return bool(timers)

    def fire_long_timers(self):
        timers, now = sorted(timer for timer in self._long if not timer.cancelled()), self.world.now
        self._long = [timer for timer in timers if timer.when() > now]
        self._ready.extend(timer for timer in timers if timer.when() <= now)

    def unheard_errors(self):
        """Those that ended a task, and that nobody asked for."""
        return [task.exception() for task in self.tasks if task.done() and task._log_traceback]

    def kill(self):
        """Nothing more runs. The tasks let go of their locks, as those of a killed process do."""
        for task in self.tasks:
            task._log_destroy_pending = False
            while (coroutine := task.get_coro()).cr_frame:
                with contextlib.suppress(BaseException):  # it may have tried to wait while it cleared up
                    coroutine.close()
        self.tasks = []
        self._ready.clear()
