"""One machine, from the order for it until it is gone."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable

from monkey.common.errors import MonkeyError
from monkey.common.units import format_duration
from monkey.providers.cloud import boot
from monkey.providers.cloud.backend import CloudError, Denied, Instance, NoCapacity, OverQuota, Phase, Rejected
from monkey.providers.cloud.instances import leftovers, purchase
from monkey.providers.cloud.instances.heartbeat import Heartbeat
from monkey.providers.cloud.instances.store import Entry
from monkey.providers.cloud.link import CloudLink
from monkey.providers.cloud.state import AccountState
from monkey.providers.contract import NotSent, Trouble
from monkey.providers.transport.link import Link
from monkey.providers.transport.timeouts import wait_at_most

log = logging.getLogger(__name__)

_TICK, _LONGEST_PAUSE = 0.5, 30.0
_SETTLED = 60.0  # after which a machine that the cloud does not list is not merely too new
_LAST_WORDS = 5.0
_BAD_BOOTS = 3


class InstanceController:
    """A task that makes one machine, keeps it while it is needed, and deletes it.

    Each step follows from the machine's entry in the store, so a new core goes on wherever a crash came. A step that
    fails is shown as `trouble`, and is tried again after a growing pause.
    """

    def __init__(
        self,
        state: AccountState,
        entry: Entry,
        on_change: Callable[[str], None],
        is_kept: Callable[["InstanceController"], bool],
        share_budget: Callable[[], Awaitable[None]],
    ) -> None:
        """`is_kept` says whether it is wanted though it has no job."""
        self._state = state
        self.entry = entry
        self._on_change = on_change
        self._is_kept = is_kept
        self._share_budget = share_budget
        self._lost_after: float = state.spec.options.get("lost_after", 600)
        self.link = CloudLink(entry.name, state.access, state.access.context.on_news, self._on_link)
        self.heartbeat = Heartbeat(state, entry, self.link)
        self.trouble: str | None = None
        self.fatal: str | None = None  # no other machine would do better for its jobs
        self.alive_at = time.monotonic()  # the last sign of life, over ssh or in the bucket
        self._asked = False
        self._was_up = False
        self._busy_at = self._began_at = time.monotonic()
        self._listed_at: float | None = None
        self._missed = 0
        self._deleted_at: float | None = None
        self._woken = asyncio.Event()
        self._dial()
        self.task = asyncio.create_task(self._live())

    @property
    def doing(self) -> str | None:
        """Why it runs no job now."""
        entry = self.entry
        if entry.ending or self.trouble:
            return "; ".join(filter(None, [entry.ending, self.trouble]))
        if entry.ready:
            return self.link.trouble
        if not entry.instance:
            return f"asking {self._state.spec.name} for a {entry.offer.machine_type} in {entry.offer.zone}"
        installing = f" and installing {', '.join(entry.request.install)}" if entry.request.install else ""
        return f"{entry.name} ({entry.offer.machine_type}, {entry.offer.zone}) is booting{installing}"

    @property
    def is_up(self) -> bool:
        return self.entry.ready and not self.link.trouble

    @property
    def is_waiting(self) -> bool:
        """For a job to ask for it."""
        return not (self._asked or self.entry.request_id or self.entry.instance or self.entry.blueprint)

    def ask(self) -> None:
        """A machine is made only once its job's files are in the bucket, so that it does not idle meanwhile."""
        self._asked = True
        self.wake()

    def wake(self) -> None:
        self._woken.set()

    def raise_if_lost(self) -> None:
        if self.fatal:
            raise MonkeyError(self.fatal)
        if self.entry.ending:
            raise NotSent(self.entry.ending)

    def end(self, why: str) -> None:
        """It takes no more jobs, and is deleted as soon as those that it has are accounted for."""
        if not self.entry.ending:
            self.entry.ending = why
            self._changed()

    def hear(self, instance: Instance | None) -> None:
        """What the cloud's latest list says of it."""
        entry = self.entry
        if entry.ended_at or not entry.instance:
            return
        self._missed = 0 if instance else self._missed + 1
        if instance:
            if instance.preempted:
                self._state.note_preemption(instance.zone)
            if not instance.phase.is_alive:
                self._note_ending(instance)
            else:
                entry.ran_until = time.time()
            if instance != entry.instance:
                entry.instance = instance
                self._changed()
            self._dial()
        is_known = (
            entry.ready or (self._deleted_at and self._listed_at) or time.time() - (entry.created_at or 0) > _SETTLED
        )
        if instance.phase is Phase.GONE if instance else self._missed > 1 and is_known and self.link.trouble:
            self._note_ending(instance)
            entry.ended_at = time.time()
            self._changed()
        elif instance:
            self._listed_at = time.monotonic()

    def _note_ending(self, instance: Instance | None) -> None:
        entry = self.entry
        said = f" ({instance.reason})" if instance and instance.reason else ""
        why = f"{entry.name} was preempted" if instance and instance.preempted else f"{entry.name} was ended{said}"
        if not entry.ready and not entry.ending and self._asked:
            self._state.note_refusal([entry.offer], f"{why} as it booted")
            if not (instance and instance.preempted):
                self._note_bad_boot(f"{why} as it booted")
        self.end(why)

    def _note_bad_boot(self, why: str) -> None:
        self._state.bad_boots[self.entry.request] += 1
        if self._state.bad_boots[self.entry.request] >= _BAD_BOOTS:
            self.fatal = f"{why}, like the machines before it; check `base_image`, `install` and `boot_timeout`"

    def _dial(self) -> None:
        if self.entry.instance and not self.entry.ended_at:
            self.link.dial(self.entry.instance)

    def _on_link(self, link: Link) -> None:
        if self.is_up:
            self.alive_at, self.entry.ran_until = time.monotonic(), time.time()
        if self._was_up == bool(link.trouble):
            self._was_up = not link.trouble
            self._changed(save=False)

    def _changed(self, *, save: bool = True) -> None:
        if save:
            with contextlib.suppress(OSError):  # on a full disk a machine must still end
                self._state.store.save()
        self.wake()
        self._on_change(self.entry.name)

    async def _live(self) -> None:
        pause = _TICK
        while self.entry.name in self._state.store.entries:
            self._woken.clear()
            try:
                await self._step()
                self.trouble, pause = None, _TICK
            except Exception as error:
                said = str(error) if isinstance(error, Trouble | OSError) else f"the core failed on it ({error!r})"
                if said != self.trouble:
                    log.warning("%s: %s", self.entry.name, said, exc_info=not isinstance(error, Trouble))
                self.trouble, pause = said, min(_LONGEST_PAUSE, pause * 1.5)
                self._woken.clear()
            await wait_at_most(pause, self._woken)

    async def _step(self) -> None:
        entry, launches = self.entry, self._state.launches_on(self.entry.name)
        if launches or self._is_kept(self):
            self._busy_at = time.monotonic()
        elif spent := self._state.out_of_budget():
            self.end(spent)
        elif not entry.ready and not entry.request_id and time.monotonic() - self._began_at > _TICK:
            self.end(f"no job wants {entry.name} any longer")
        if entry.ended_at:
            await self._wind_up(launches)
        elif not entry.instance:
            await self._buy()
        elif entry.ending and (not launches or self._is_past_saving(entry.instance)):
            await self._delete(entry.instance)
        elif not self.link.trouble:
            await self._tend(launches)
        else:
            self._mind_silence()

    def _is_past_saving(self, instance: Instance) -> bool:
        """One that is shutting down may still be publishing its jobs' last checkpoints."""
        quiet = time.monotonic() - self.alive_at
        timeout = self._lost_after if instance.phase is Phase.RUNNING else _LAST_WORDS
        return not self.entry.ready or (not self.is_up and quiet > timeout)

    async def _buy(self) -> None:
        entry, state = self.entry, self._state
        try:
            if entry.blueprint:
                await purchase.send(state, entry, entry.blueprint)
                self.alive_at = time.monotonic()
                self._dial()
            elif entry.ending:
                entry.ended_at = time.time()
            elif not (self._asked or entry.request_id):
                return
            elif await purchase.draw_up(state, entry, self._share_budget):
                return self.wake()
            else:
                self.end(f"{state.spec.name} had no {entry.offer.machine_type} to give")
        except (NoCapacity, OverQuota, Denied, Rejected) as refusal:  # after these it is certain that nothing was made
            entry.blueprint = None
            self._note_refusal(refusal)
        self._changed()

    def _note_refusal(self, refusal: CloudError) -> None:
        entry, state, why = self.entry, self._state, str(refusal)
        if isinstance(refusal, Rejected):
            self.fatal = why
            self.end(why)
        elif isinstance(refusal, Denied):
            state.note_denial(why)
            self.end(f"{state.spec.name} refused to make a machine")
        else:
            elsewhere = state.market().zones(entry.offer, entry.request) if isinstance(refusal, OverQuota) else []
            state.note_refusal([entry.offer, *elsewhere], why)

    async def _tend(self, launches: list[str]) -> None:
        entry = self.entry
        if self.heartbeat.is_due:
            await self.heartbeat.renew()
        told = self.heartbeat.state
        if failure := told.get("failure"):
            self.fatal = f"`{'setup' if failure.startswith('`') else 'install'}` failed on {entry.name}: {failure}"
            self.end(self.fatal)
        elif closing := told.get("closing"):
            self.end(closing)
        elif not entry.ready and not told.get("booted"):
            self._mind_silence()
        elif not entry.ready:
            self._note_ready()
        elif not launches and min(time.monotonic() - self._busy_at, self.heartbeat.unused_for) > entry.idle_timeout:
            self.end(f"{entry.name} was idle for {format_duration(entry.idle_timeout)}")

    def _note_ready(self) -> None:
        """It gets no job unless this is saved, since the next core takes a machine that is not ready to have none."""
        self.entry.ready = True
        try:
            self._state.store.save()
        except OSError:
            self.entry.ready = False
            raise
        self._busy_at = self.alive_at = time.monotonic()  # The time that it took to boot was no silence.
        del self._state.bad_boots[self.entry.request]
        self._changed(save=False)

    def _mind_silence(self) -> None:
        """Silence counts only while the cloud's API answers, since the fault may otherwise be ours."""
        entry, state, allowed = self.entry, self._state, boot.time_allowed(self._state.spec)
        quiet = state.heard_at - max(self.alive_at, state.answering_since)
        if not entry.ready and quiet > allowed:
            why = f"{entry.name} did not answer within {format_duration(allowed)} of its start"
            self._note_bad_boot(why)
            self.end(f"{why} ({self.link.trouble})")
        elif entry.ready and quiet > self._lost_after:
            self.end(f"{entry.name} was lost: no answer for {format_duration(self._lost_after)}")

    async def _delete(self, instance: Instance) -> None:
        if instance.phase is not Phase.ENDING and time.monotonic() - (self._deleted_at or -_SETTLED) >= _SETTLED:
            await self._state.access.call(lambda backend: backend.delete(instance))
            log.info("%s is deleting %s: %s", self._state.spec.name, instance.name, self.entry.ending)
            self._deleted_at = time.monotonic()
            self._on_change(self.entry.name)

    async def _wind_up(self, launches: list[str]) -> None:
        await self.link.close()
        self.link.trouble = self.entry.ending
        if not launches:  # its jobs' results are home
            await leftovers.settle(self.entry, self.link, self._state.access.context.left_at_sites())
            self._state.store.close(self.entry)
            self._on_change(self.entry.name)
