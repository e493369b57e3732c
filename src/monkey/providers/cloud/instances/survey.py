"""Asks the cloud which machines bear this provider's marks: to follow those in the store, and to end the others."""

import asyncio
import contextlib
import functools
import logging
import time

from monkey.providers.cloud.backend import Backend, Instance, Phase
from monkey.providers.cloud.instances.fleet import Fleet
from monkey.providers.cloud.state import AccountState
from monkey.providers.errors import NotSent, Trouble

log = logging.getLogger(__name__)

_SOON, _USUALLY, _WITH_NO_MACHINES = 1.0, 20.0, 600.0
_LONGEST_PAUSE = 60.0


class Survey:
    """A task that lists the machines, often while one is changing. On a failure it says why, and slows down."""

    def __init__(self, state: AccountState, fleet: Fleet) -> None:
        self._state = state
        self._fleet = fleet
        self.trouble: str | None = None
        self._asked_at = float("-inf")
        self._failures = 0
        self._strays = False
        self.task = asyncio.create_task(self._keep_asking())

    async def _keep_asking(self) -> None:
        while True:
            self._state.store.save_costs()
            if self._state.store.trouble:
                self._look_for_the_store()
            if self._state.forgive() or (self._state.catalog.trouble and self._state.access.context.jobs_wait()):
                self._state.access.context.on_machines()
            if self._has_an_account() and time.monotonic() - self._asked_at >= self._pause():
                self._asked_at = time.monotonic()
                try:
                    await self.ask()
                    self.trouble, self._failures = None, 0
                except Exception as error:
                    said = str(error) if isinstance(error, Trouble) else f"its machines cannot be listed ({error!r})"
                    if said != self.trouble:
                        log.warning("%s: %s", self._state.spec.name, said, exc_info=not isinstance(error, Trouble))
                    self.trouble, self._failures = said, self._failures + 1
            await asyncio.sleep(0.25 if self._fleet.controllers else _SOON)

    def _has_an_account(self) -> bool:
        """Its machines must be followed even if the record of its set-up has been lost."""
        return self._state.access.is_set_up or any(each.instance for each in self._state.store.alive())

    def _pause(self) -> float:
        if self._failures:
            return min(_LONGEST_PAUSE, _SOON * 1.5 ** min(self._failures, 20))
        made = [
            controller
            for controller in self._fleet.controllers.values()
            if controller.entry.instance and not controller.entry.ended_at
        ]
        if self._strays or any(controller.entry.ending or not controller.is_up for controller in made):
            return _SOON
        return _USUALLY if made else _WITH_NO_MACHINES

    async def ask(self) -> None:
        # A machine that is made while the list is on its way is rightly missing from it.
        followed = [controller for controller in self._fleet.controllers.values() if controller.entry.instance]
        listed = await self._state.access.call(lambda backend: backend.instances())
        if self._failures or time.monotonic() - self._state.heard_at > _LONGEST_PAUSE:
            self._state.answering_since = time.monotonic()
        self._state.heard_at = time.monotonic()
        if not self._state.store.is_known:
            self._look_for_the_store()
            self._state.store.compare(listed, self._state.access.context.billed(self._state.spec.name))
            self._state.access.context.on_machines()
        if not self._state.store.is_known:
            return  # every machine would look like a stray
        by_id = {instance.id: instance for instance in listed}
        for controller in followed:
            controller.hear(controller.entry.instance and by_id.get(controller.entry.instance.id))
        strays = [each for each in listed if each.phase not in (Phase.ENDING, Phase.GONE) and self._is_stray(each)]
        self._strays = bool(strays)
        for stray in strays:
            log.warning("%s is deleting %s (%s), which no job has", self._state.spec.name, stray.name, stray.id)
            with contextlib.suppress(Trouble):
                await self._state.access.call(functools.partial(_delete, stray))

    def _look_for_the_store(self) -> None:
        self._state.store.load()
        if self._state.store.is_known:
            self._fleet.follow_the_store()
            self._asked_at = float("-inf")
            self._state.access.context.on_machines()

    async def know_the_machines(self) -> None:
        """Raises NotSent, with what to do, if the store has been lost."""
        if not self._state.store.is_known:
            await self.ask()
        if trouble := self._state.store.trouble:
            raise NotSent(trouble)

    async def see_to_set_up(self) -> None:
        """Call this before a machine is made. The provider may have been written into providers.yml by hand."""
        access = self._state.access
        if not access.is_set_up:
            await access.call(lambda _: access.set_up(log.info))
        await self.know_the_machines()

    def _is_stray(self, instance: Instance) -> bool:
        entry = self._state.store.entries.get(instance.name)
        return not entry or bool(entry.ended_at) or bool(entry.instance and entry.instance.id != instance.id)


def _delete(instance: Instance, backend: Backend) -> None:
    backend.delete(instance)
